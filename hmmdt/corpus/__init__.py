"""What users bring: audio, lists of utterances in the forms that people keep them, and words.

`reading.read_corpus` turns any form of DATA into `records.Utterance`s. Nothing here knows of
features or models.
"""
