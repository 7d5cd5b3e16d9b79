"""Forced alignment: when each word of a text is said, even where the text only partly fits.

The modules, in the order of their work:

- `text` splits the text into words as they were written, and lists the ways to say each.
- `frames` analyses the recording once, into a temporary file.
- `fit` scores the frames.
- `anchors` finds roughly where the text and the recording agree.
- `graph` lets a path skip written words, and pass through speech that is not written.
- `search` finds the best path through that graph, a window at a time.
- `intervals` reads the phones off the path, and `boundaries` refines their times.
- `confidence` judges each word.
- `timeline` gives the times back to the written words, and lists the mismatches.

`aligner` runs those steps for one recording, and `corpora` for many. `results` has what they
return, and `output` writes it to files.
"""
