"""Misses against false alarms at each sensitivity, on held-out words and background."""

from functools import partial
from typing import Any

import numpy as np

from hmmdt.acoustic.model import Model
from hmmdt.decoding.decoder import rejection_threshold
from hmmdt.experiment.evaluator import Evaluator
from hmmdt.training.calibration import collect_examples

SENSITIVITIES = (0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95)


def trade_off(evaluator: Evaluator, model: Model) -> dict[str, Any] | None:
    """For a model that has not heard dev. None if it has no background, or dev is too small."""
    data, calibration = evaluator.data, model.calibration
    if not (
        model.has_background and calibration and data.split.can_tune and evaluator.background()
    ):
        return None
    speech, background = data.dataset(data.split.dev), evaluator.background()[0]
    spoken, unspoken = (
        data.corpora.workers.sum(
            partial(collect_examples, model, with_unknown=False),
            evaluator.lone(model, [own]).chunks(),
        )
        for own in (speech, background)
    )
    hits, false_alarms = (
        np.vstack(rows) @ calibration.known for rows in (spoken.right, unspoken.false_alarms)
    )
    words = sum(map(len, evaluator.lone(model, [speech]).transcripts))
    hours = evaluator.lone(model, [background]).frame_counts.sum() * model.front_end.hop / 3600
    thresholds = [rejection_threshold(calibration, own) for own in SENSITIVITIES]
    return {
        "sensitivities": SENSITIVITIES,
        "missed": [100 - 100 * float(np.sum(hits >= own)) / words for own in thresholds],
        "false_alarms": [float(np.sum(false_alarms >= own) / hours) for own in thresholds],
        "minutes": 60 * float(hours),
        "is_recorded": bool(data.recorded_background(held_out=True)),
    }
