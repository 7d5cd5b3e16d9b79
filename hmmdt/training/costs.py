"""The costs around the grammar, and the operating point of `--reject`, from held-out scenes."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.model import Costs, Model, Tuning
from hmmdt.evaluation.error_rates import count_errors
from hmmdt.features.cepstra import Cepstra
from hmmdt.features.dataset import Dataset
from hmmdt.search.decoding_graph import DecodingGraph
from hmmdt.search.operating_point import FALSE_ALARM_SCALE
from hmmdt.search.scoring import score_strided
from hmmdt.support.arrays import Array
from hmmdt.support.workers import Summable, Workers
from hmmdt.training.tuning import nearest_of_the_best, sample_for_search

# What is added to a cost in order to try it, in the model's units (see `Model.unit`).
COST_CHANGES = np.arange(-80, 81, 40)
REJECTION_COSTS = np.arange(-120, 601, 40)
# The false alarms in an hour of scenes that the usual sensitivity aims for, for each word. Scenes
# are made to be hard, so real sound raises fewer.
FALSE_ALARMS = 2.5
FALSE_ALARM_WEIGHT = 2  # in errors, since a listener hears more other sound than the scenes hold
COUNTABLE = 30  # false alarms: enough to measure their rate, and few enough to be the hardest ones
# The least cost of rejection for one word if no real talk was given. Fragments of a few words are
# much easier to reject than talk is, so they raise too few false alarms to go by.
COST_WITHOUT_TALK = 300


@dataclass
class _Counts(Summable):
    """What each of some graphs makes of the scenes. All have the shape (graphs,)."""

    errors: Array  # the word errors in the scenes that have words
    missed: Array  # those errors without the insertions
    false_alarms: Array  # the words found in the scenes that have none


def _count_chunk(
    hmms: AcousticModel, graphs: list[DecodingGraph], stride: int, chunk: Dataset
) -> _Counts:
    counts = _Counts(*np.zeros((3, len(graphs)), int))
    for part, batch in chunk.batches(hmms.state_count):
        scores = score_strided(hmms, batch, stride)
        for n, graph in enumerate(graphs):
            found = graph.best_paths(scores).strings()
            false_alarms = sum(len(found[u]) for u in np.flatnonzero(~part.has_words))
            errors = count_errors(part.transcripts, found)
            counts.errors[n] += errors.errors - false_alarms
            counts.missed[n] += errors.errors - errors.insertions
            counts.false_alarms[n] += false_alarms
    return counts


def _count(model: Model, graphs: list[DecodingGraph], scenes: Dataset, workers: Workers) -> _Counts:
    chunks = scenes.projected(model.projection).chunks()
    stride = 2 if isinstance(model.front_end, Cepstra) else 1  # their windows overlap
    return workers.sum(
        partial(_count_chunk, model.hmms, graphs, stride), chunks, "Tuning on scenes"
    )


def learn_costs(model: Model, scenes: Dataset, workers: Workers) -> Costs:
    """Return the costs that give the fewest errors in the scenes, found one cost at a time."""
    graph, costs = DecodingGraph.of(model), model.tuning.costs
    scenes = sample_for_search(scenes, [graph] * len(REJECTION_COSTS))  # as many searches in all
    for name in ("speech", "going_on", "after_speech", "entry"):
        values = (getattr(costs, name) + model.unit * COST_CHANGES).tolist()
        trials = [replace(costs, **{name: value}) for value in values]
        counts = _count(model, [graph.at(costs=trial) for trial in trials], scenes, workers)
        errors = counts.errors + FALSE_ALARM_WEIGHT * counts.false_alarms
        costs = trials[nearest_of_the_best(errors, usual=len(trials) // 2)]
    return costs


class Curve(NamedTuple):
    """A spotter's errors at each of some costs of rejection, in this many hours without words."""

    missed: Array  # in percent of the words
    false_alarms: Array  # an hour
    hours: float


def operating_curve(model: Model, scenes: Dataset, costs: Array, workers: Workers) -> Curve:
    """Return the misses and the false alarms in the scenes, at each of these costs of rejection."""
    graph = DecodingGraph.of(model)
    graphs = [graph.at(rejection=cost) for cost in costs.tolist()]
    scenes = sample_for_search(scenes, graphs)
    counts = _count(model, graphs, scenes, workers)
    words = max(sum(map(len, scenes.transcripts)), 1)
    hours = max(scenes.frame_counts[~scenes.has_words].sum(), 1) * model.front_end.hop / 3600
    return Curve(100 * counts.missed / words, counts.false_alarms / hours, float(hours))


def learn_rejection(model: Model, scenes: Dataset, has_talk: bool, workers: Workers) -> Tuning:
    """Return the model's tuning with the operating point of `--reject`. Misses play no part in it.

    The rate that is aimed for is too low to count. But false alarms fall exponentially with the
    cost, so they are counted where a few are left, and the cost is extrapolated from there:

        cost = cost where counted + FALSE_ALARM_SCALE * unit * log(rate there / rate aimed for)
    """
    tuning, words = model.tuning, len(model.words)
    costs = model.unit * REJECTION_COSTS
    wordless = scenes if scenes.has_words.all() else scenes[~scenes.has_words]
    curve = operating_curve(model, wordless, costs, workers)
    counted = min(int(np.sum(curve.false_alarms * curve.hours > COUNTABLE)), len(costs) - 1)
    cost = costs[counted]
    if rate := curve.false_alarms[counted]:
        cost += FALSE_ALARM_SCALE * model.unit * math.log(rate / (FALSE_ALARMS * words))
    # The more words there are, the more their fragments are like real talk.
    least = costs[0] if has_talk else COST_WITHOUT_TALK * model.unit / words**0.25
    cost = float(max(cost, least))
    # Decoding without `--reject` must not be the stricter of the two.
    entry = tuning.costs.entry + min(cost, 0)
    return replace(tuning, costs=replace(tuning.costs, entry=entry), rejection=max(cost, 0))
