"""Minimum classification error training, and its relatives.

Start with `plain`, which is one whole step in NumPy. The fast path does the same in four parts:

1. `rival_search` finds each utterance's rival strings, or `stretches` finds the rivals in a scene.
   An open model gets `phone_rivals` instead. `rivals` measures d: how far each rival is ahead.
2. `criteria` and `baselines` turn d into a loss and its slopes, as `interface` lays down.
3. `gradient` carries the slopes back to the means, variances and weights, and `feature_transform`
   carries them to the features.
4. `optimisers` or `extended_baum_welch` takes a step.

`descent` or `scene_descent` runs an epoch of steps, and `loop` decides on dev which epoch to keep.
`long_utterances` cuts long utterances into parts. `catalogue` says what each criterion's name
stands for. `plugin` loads a user's criterion from a file, and `gradcheck` tests its slopes.
"""
