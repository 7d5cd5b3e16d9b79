"""Maximum-likelihood training: each word's model is fitted to that word's speech alone.

`loop` holds the plan: a `flat_start`, passes of `baum_welch`, a `topology` from the measured
durations, `lda`, and `splitting` Gaussians until the mixtures are full.
"""
