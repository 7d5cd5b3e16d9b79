"""A stand-in for the background, for a model that has none and is asked to reject.

It is the classic filler of keyword spotting: all the words' sounds in one state, in any order. A
true word fits its own states better, since the filler spreads its probability over all of them.
Other speech fits the filler better, since it does not come in any word's order.
"""

from dataclasses import replace

import numpy as np

from hmmdt.acoustic.lexicon import BACKGROUND
from hmmdt.acoustic.model import Model


def with_filler(model: Model) -> Model:
    """Return the model with a background, which is made of its own words' states if it has none."""
    if model.has_background:
        return model
    hmms, target = model.hmms, model.adaptation_target
    sounds = hmms.mixtures.merged().of_states(np.flatnonzero(~hmms.is_non_word))
    filler = sounds.as_one_state(np.ones(len(sounds.weights)))
    target = target and target.followed_by(filler.merged())
    return replace(model, hmms=hmms.with_non_word(BACKGROUND, filler), adaptation_target=target)
