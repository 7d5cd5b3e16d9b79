"""What words sound like: a bank of mixtures, a lexicon over it, their statistics, and the file.

`hmms.AcousticModel` is what training changes. `model.Model` adds all else that decoding needs.
"""
