"""From transcribed utterances to models.

`ml` trains by maximum likelihood, and `discriminative` goes on from there. `tuning` and
`calibration` then make their choices on held-out speech.
"""
