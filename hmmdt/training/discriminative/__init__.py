"""Minimum classification error training, and its relatives.

Start with `plain`, which is one whole step in NumPy. The fast path does the same in four parts:

1. `rivals` finds each utterance's rival strings, and measures how far each is ahead: d.
2. `criteria` and `baselines` turn that into a loss and its slopes, through `interface`.
3. `gradient` carries the slopes back to the means, variances and weights.
4. `optimisers` or `extended_baum_welch` takes a step.

`descent` runs an epoch of steps, and `loop` decides on dev which epoch to keep. `catalogue` says
what each criterion's name stands for.
"""
