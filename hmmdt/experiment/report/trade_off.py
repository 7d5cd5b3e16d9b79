"""Misses against false alarms at each sensitivity, on held-out words and background."""

from functools import partial
from typing import Any

import numpy as np

from hmmdt.acoustic.model import Model
from hmmdt.search.decoding_graph import DecodingGraph
from hmmdt.training import held_out
from hmmdt.training.calibration import collect_examples
from hmmdt.training.data import TrainingData

SENSITIVITIES = (0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95)


def trade_off(data: TrainingData, model: Model) -> dict[str, Any] | None:
    """Return the dev words missed, in percent, and the false alarms an hour at each sensitivity.

    The model must not have been trained on dev. The result is None if the model has no calibration
    or there is no held-out background, or if dev is too small.
    """
    if not (model.calibration and data.split.can_tune and (others := held_out.background(data))):
        return None
    speech, background = (
        held_out.without_speaker_ids(model, [part])
        for part in (data.dataset(data.split.dev), others[0])
    )
    collect = partial(collect_examples, model, DecodingGraph.of(model), with_unknown=False)
    spoken, unspoken = (data.workers.sum(collect, part.chunks()) for part in (speech, background))
    hits, false_alarms = (
        np.vstack(rows) @ model.calibration.known for rows in (spoken.right, unspoken.false_alarms)
    )
    words = sum(map(len, speech.transcripts))
    hours = background.frame_counts.sum() * model.front_end.hop / 3600
    thresholds = [
        DecodingGraph.of(model, sensitivity=s).point.known_threshold for s in SENSITIVITIES
    ]
    return {
        "sensitivities": SENSITIVITIES,
        "missed": [100 - 100 * float(np.sum(hits >= least)) / words for least in thresholds],
        "false_alarms": [float(np.sum(false_alarms >= least) / hours) for least in thresholds],
        "minutes": 60 * float(hours),
        "is_recorded": bool(data.recorded_background(held_out=True)),
    }
