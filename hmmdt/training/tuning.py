"""The search's settings, chosen on dev: word penalty, bigram scale and beam."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.model import USUAL_PENALTY, Model, Tuning
from hmmdt.evaluation.error_rates import count_errors
from hmmdt.features.dataset import Dataset
from hmmdt.grammar.automata import loop
from hmmdt.search import pruning
from hmmdt.search.decoding_graph import DecodingGraph
from hmmdt.search.graph import slot_count
from hmmdt.search.scoring import score_all
from hmmdt.support.arrays import Array
from hmmdt.support.workers import Summable, Workers

# The word penalties and bigram scales to try, in the model's units (see `Model.unit`).
PENALTIES = (0, 15, 30, 45, 60, 80, 110, 150)
BIGRAM_SCALES, BIGRAM_PENALTIES = (7, 13, 20), (5, 30, 55)
MOST_CELLS = 5_000_000_000  # frames times states to search in all: about ten seconds of work


@dataclass
class _Trials(Summable):
    """The results of decoding some utterances with each candidate graph."""

    errors: Array  # word errors under each graph
    needed_beams: list[float]  # the beam that keeps each best path, at the usual penalty


def _try_graphs(
    hmms: AcousticModel, graphs: list[DecodingGraph], usual: int, chunk: Dataset
) -> _Trials:
    """Decode a chunk with each graph. Measure the needed beams with graph number `usual`."""
    trials = _Trials(np.zeros(len(graphs), int), [])
    for part, batch in chunk.batches(hmms.state_count):
        scores = score_all(hmms, batch)
        paths = [graph.best_paths(scores) for graph in graphs]
        trials.errors += [count_errors(part.transcripts, best.strings()).errors for best in paths]
        if pruning.is_worthwhile(hmms):
            beams = pruning.needed_beams(hmms, batch, graphs[usual].states, paths[usual])
            trials.needed_beams += beams.tolist()
    return trials


def _smoothed(errors: Array) -> Array:
    """Return a grid of errors with each point averaged with its neighbours, to reduce noise."""

    def smooth(line: Array) -> Array:
        return np.convolve(np.pad(line, 1, "edge"), [0.25, 0.5, 0.25], "valid")

    for axis in range(errors.ndim):
        errors = np.apply_along_axis(smooth, axis, errors)
    return errors


def _chance_difference(errors: float) -> float:
    """Return by how many errors two settings may differ by chance, if each makes about `errors`.

    It is only half of a count's standard deviation, since the settings share most of their errors.
    """
    return float(np.sqrt(errors)) / 2


def nearest_of_the_best(errors: Array, usual: int) -> int:
    """Return the index nearest to `usual` whose smoothed errors are within chance of the fewest.

    Errors rise slowly on either side, so a small dev set's very best may lie far out.
    """
    errors = _smoothed(errors)
    good = np.flatnonzero(errors <= errors.min() + _chance_difference(errors.min()))
    return int(good[np.abs(good - usual).argmin()])


def sample_for_search(dev: Dataset, graphs: list[DecodingGraph]) -> Dataset:
    """Return all of dev or, if the graphs are large, a sample that is quick to search in each."""
    cells = int(dev.frame_counts.sum()) * sum(slot_count(graph.states) for graph in graphs)
    return dev[:: cells // MOST_CELLS + 1]


def tune(model: Model, dev: Dataset, workers: Workers, penalty: float | None = None) -> Tuning:
    """Return the search's settings that give the fewest word errors on dev, allowing for chance.

    The bigram is used only if it wins by more than chance. A given `penalty` is kept, with or
    without the bigram.
    """
    hmms, bigram = model.hmms, model.bigram
    penalties, scales, bigram_penalties = (
        [model.unit * value for value in grid]
        for grid in (PENALTIES, BIGRAM_SCALES, BIGRAM_PENALTIES)
    )
    if penalty is not None:
        penalties, bigram_penalties = [penalty], [penalty]
    flat = DecodingGraph.of(model, loop(range(len(model.words))))
    graphs = [flat.at(word_penalty=value) for value in penalties]
    if bigram is not None:
        weighted, grid = DecodingGraph.of(model, bigram), product(scales, bigram_penalties)
        graphs += [weighted.at(grammar_scale=scale, word_penalty=value) for scale, value in grid]
    usual = PENALTIES.index(USUAL_PENALTY) if penalty is None else 0
    sample = sample_for_search(dev, graphs)
    trials = workers.sum(partial(_try_graphs, hmms, graphs, usual), sample.chunks(), "Tuning")
    beam = pruning.choose_beam(np.array(trials.needed_beams))
    flat_errors, bigram_errors = np.split(trials.errors, [len(penalties)])
    best = nearest_of_the_best(flat_errors, usual)
    tuning = replace(model.tuning, penalty=penalties[best], beam=beam, bigram_scale=0.0)
    if bigram is not None:
        bigram_errors = bigram_errors.reshape(len(scales), len(bigram_penalties))
        row, column = np.unravel_index(_smoothed(bigram_errors).argmin(), bigram_errors.shape)
        if bigram_errors[row, column] < flat_errors[best] - _chance_difference(flat_errors[best]):
            return replace(
                tuning, bigram_scale=scales[row], bigram_penalty=bigram_penalties[column]
            )
    return tuning
