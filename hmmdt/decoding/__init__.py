"""From feature vectors to words.

`pipeline` scores the frames of each segment, and hands them to an `online` decoder. That advances a
beam search (`stream_search`), asks `endpointing` whether an utterance is over, and returns
`results`. Files reach the pipeline through `corpora`, and live audio through `live`.
"""
