"""Training: from transcribed utterances to models.

Start at `recipe`, which runs these stages in order:

1. `ml_stage` trains by maximum likelihood, with the algorithms in `ml`. Or `map_stage` adds the
   recordings to a finished model. For a new model of phones, `boundary_stage` follows.
2. `discriminative_stage` improves that model, with the algorithms in `discriminative`.

Both may train on `scenes`, which are made of the recordings; `scene_supply` says how many. After
each stage, `held_out` decodes what was not trained on. It calls `costs` and `tuning` to choose the
search's settings, and `calibration` to fit the confidences. An open model has `open_tuning` instead
of the first two. `grammar_choice` gives a model its default grammar.

`splits` divides the utterances into train, dev and test, and `data` builds the datasets of one
split. `records` holds what training returns, and `checkpoint` lets an interrupted loop resume.
"""
