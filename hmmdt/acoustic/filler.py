"""Fillers: models of other speech that are made of a model's own states.

An open model's phones can follow any speech, so its filler is simply the best of its states in each
frame, less a cost. The string that was said trails the best state by less than that cost, so it
beats the filler. A wrong string trails by more.

Other models usually have a trained background. One that has none and is asked to reject gets
the classic filler of keyword spotting: all the words' sounds in one state, in any order. A true
word fits its own states better, since the filler spreads its probability over all of them. Other
speech fits the filler better, since it does not come in any word's order.
"""

from dataclasses import replace

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.lexicon import BACKGROUND
from hmmdt.acoustic.model import Model


def with_phone_filler(hmms: AcousticModel, cost: float) -> AcousticModel:
    """Return phone HMMs with a background that scores `cost` nats less than their best state."""
    # Every state needs a Gaussian, though this one's scores are overwritten.
    states = hmms.mixtures.merged()
    all_sounds = states.as_one_state(np.ones(hmms.state_count)).merged()
    return replace(hmms.with_non_word(BACKGROUND, all_sounds), filler_cost=cost)


def with_filler(model: Model) -> Model:
    """Return the model with a background, which is made of its own words' states if it has none."""
    if model.has_background:
        return model
    hmms, target = model.hmms, model.adaptation_target
    sounds = hmms.mixtures.merged().of_states(np.flatnonzero(~hmms.is_non_word))
    filler = sounds.as_one_state(np.ones(len(sounds.weights)))
    target = target and target.followed_by(filler.merged())
    return replace(model, hmms=hmms.with_non_word(BACKGROUND, filler), adaptation_target=target)
