"""Forced alignment: when each word of a text is said, even where the text only partly fits.

`text` splits the text into words as they were written, and lists the ways to say each. `frames`
analyses the recording once, into a temporary file, and `fit` scores its frames.

`anchors` finds roughly where the text and the sound agree. `search` then takes the recording a
window at a time, through a `graph` that may skip written words and pass through unwritten speech.
`boundaries` makes the times exact, and `confidence` judges each word.

`aligner` runs these steps for one recording. Its `timeline` joins the path's `sounds` to the text
again, and gives the `results`. `corpora` aligns many recordings, and `output` writes the files.
"""
