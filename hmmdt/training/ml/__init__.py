"""Maximum-likelihood training: each word's model is fitted to that word's speech alone.

Start at `loop`, which holds the plan. It begins with a `flat_start`, and runs passes of
`baum_welch` between these steps:

1. `topology` gives each whole word a number of states that suits its duration.
2. `triphones` ties the states of phones in context, with the decision trees of `tree`.
3. `lda` finds a better projection of the frames.
4. `splitting` grows the mixtures to their full size.

`sampling` chooses the utterances for the early passes, which do not need them all.

If training is on scenes, that model only aligns the recordings. `from_scenes` then fits the real
one, whose silence and background begin as `clusters`.
"""
