"""Reading the user's data: audio, lists of utterances, transcripts and lexicons.

DATA is the command line's name for a data set: a Kaldi data directory, a folder of audio or a
table. `reading.read_corpus` turns any of them into `records.Utterance`s. This package does not
depend on features or models.

`pronunciations` parses a lexicon, and `dictionary` looks words up in one. For the words that it
lacks, `numerals` reads numbers, and `guesser` guesses phones from the alignment in `graphones`.
"""
