"""Misses against false alarms at each sensitivity, on held-out scenes."""

from typing import Any

import numpy as np

from hmmdt.search.operating_point import rejection_at
from hmmdt.training import held_out
from hmmdt.training.costs import operating_curve
from hmmdt.training.data import TrainingData
from hmmdt.training.recipe import Trained

SENSITIVITIES = (0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95)


def trade_off(data: TrainingData, trained: Trained) -> dict[str, Any] | None:
    """Return the words missed, in percent, and the false alarms an hour at each sensitivity.

    The result is None unless the model has words and a background, and was trained on scenes.
    """
    model = trained.chosen.model  # the final pass has heard dev
    if model.is_open or not model.has_background:
        return None
    if (scenes := held_out.scenes(data, trained.start.model)) is None:
        return None
    costs = np.array([rejection_at(model, s) for s in SENSITIVITIES])
    curve = operating_curve(model, scenes, costs, data.workers)
    return {
        "sensitivities": SENSITIVITIES,
        "missed": curve.missed.tolist(),
        "false_alarms": curve.false_alarms.tolist(),
        "minutes": 60 * curve.hours,
        "is_recorded": bool(data.talk(held_out=True)),
        "has_new_words": held_out.has_dev(data, model),
    }
