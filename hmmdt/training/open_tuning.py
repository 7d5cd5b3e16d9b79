"""The search's settings for an open model, which has no grammar to tune them on.

They all follow from one measurement on held-out scenes. The gap is how far the state that was said
lies behind each frame's best state, on average. Words that were said lose about one gap in each
frame, and words that were not lose far more, so the filler's cost is set between the two.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.model import Costs, Model, Tuning
from hmmdt.features.dataset import Dataset
from hmmdt.search.scoring import score_all
from hmmdt.support.arrays import Array
from hmmdt.support.workers import Workers

# Multiples of the gap. They were tuned together on dev sets of orders, commands, digits and wake
# words, so that one setting serves every kind of grammar.
FILLER_COST, WORD_PENALTY, REJECTION = 1.5, 3.0, 9.0
COSTS = Costs(entry=0, after_speech=5, speech=2, going_on=15, unfinished=40, in_clip=4)


def _gaps(hmms: AcousticModel, chunk: Dataset) -> list[Array]:
    gaps = []
    for part, batch in chunk.batches(hmms.state_count):
        scores, labels = score_all(hmms, batch), part.stored("states")
        times = np.flatnonzero(labels >= 0)
        gaps.append(scores.peaks[times] - scores.values[times, labels[times]])
    return gaps


def mean_gap(model: Model, scenes: Dataset, workers: Workers) -> float:
    """Return the gap in the words of some scenes, in nats a frame."""
    chunks = scenes.projected(model.projection).chunks()
    return float(np.concatenate(workers.sum(partial(_gaps, model.hmms), chunks)).mean())


def at_gap(model: Model, gap: float) -> Model:
    """Return an open model with the filler's cost and the tuning that suit this gap."""
    tuning = Tuning(WORD_PENALTY * gap, costs=COSTS.times(gap), rejection=REJECTION * gap)
    return replace(model, hmms=replace(model.hmms, filler_cost=FILLER_COST * gap), tuning=tuning)
