"""Which word strings are allowed, and how likely each is: automata, n-grams and users' grammars.

`automata` defines the weighted automaton that every grammar becomes, and `acceptor` answers
questions about one. `ngram` estimates a bigram model, and `arpa` reads one. `user` builds the
grammars that users ask for, `jsgf` reads JSGF files, and `interpreter` gives a recognised
string its spelling, its rule and its slots.

Words are numbers here. Nothing in this folder knows of sound.
"""
