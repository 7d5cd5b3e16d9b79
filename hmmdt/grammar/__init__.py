"""Which word strings are allowed, and how likely each is: automata, n-grams and users' grammars.

Words are numbers here. Nothing in this folder knows of sound.
"""
