"""Each utterance's rival strings: found by a search, then rescored on those paths for a while."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hmmdt import pruning
from hmmdt.arrays import Array, bounds_of, owners, ranges
from hmmdt.criteria import NO_RIVAL, Criterion
from hmmdt.features.dataset import Batch, Dataset
from hmmdt.grammar import Grammar, chains
from hmmdt.graph import compile_graph
from hmmdt.hmms import Hmms
from hmmdt.kernels.trellis import Graph, Scores
from hmmdt.search import Cells, Paths, best_paths, best_strings, forward_backward, score_all
from hmmdt.statistics import Statistics, score_cells

NEGLIGIBLE_WEIGHT = 1e-4
SLACK = 60  # in log score; over a few frames, a rival can gain this much between searches


class Contest(NamedTuple):
    """What a transcript competes with, and how the result is measured."""

    grammar: Grammar
    penalty: float
    beam: float
    rivals: int
    scale: str = "differing"
    spares: int = 0  # further strings to keep, which take over when the model beats the first ones
    reach: float = -np.inf  # a rival with a lower d keeps it until the next search

    @property
    def kept(self) -> int:
        return self.rivals + self.spares


@dataclass(frozen=True, eq=False)
class Rivals:
    """For a chunk of utterances. Where a rival's path agrees with the transcript's, their scores
    cancel, so only the other frames are kept.
    """

    data: Dataset
    contenders: int  # how many of an utterance's rivals count at a time
    winners: list[tuple[int, ...]]  # each utterance's best string
    times: Array  # with `states`, every cell that some path needs, sorted by state
    states: Array
    # For each differing frame of each rival, the two paths' cells:
    said: Array
    heard: Array
    # For each utterance and rival:
    differing: Array
    offsets: Array  # the rest of the rival's lead, such as transitions and penalties
    divisors: Array  # n; 0 where there is no such rival

    def leads(self, hmms: Hmms, frames: Array) -> Array:
        """Each rival's score less the transcript's."""
        scores = score_cells(hmms, frames, self.times, self.states)
        rival = owners(self.differing.ravel())
        sums = np.bincount(rival, scores[self.heard] - scores[self.said], self.offsets.size)
        return sums.reshape(self.offsets.shape) + self.offsets

    def measures(self, hmms: Hmms, frames: Array) -> tuple[Array, tuple[Array, Array]]:
        """The misclassification measures d of the rivals that now score best, and their places."""
        leads = np.where(self.divisors > 0, self.leads(hmms, frames), -np.inf)
        best = np.argsort(-leads, axis=1, kind="stable")[:, : self.contenders]
        places = np.arange(len(leads))[:, None], best
        return np.maximum(leads[places] / np.maximum(self.divisors[places], 1), NO_RIVAL), places

    def pull(self, hmms: Hmms, frames: Array, weights: Array, statistics: Statistics) -> None:
        """Accumulate each rival's weight for the transcript's cells, and against its own."""
        each = np.repeat(weights.ravel(), self.differing.ravel())
        size = len(self.times)
        net = np.bincount(self.said, each, size) - np.bincount(self.heard, each, size)
        kept = np.abs(net) > NEGLIGIBLE_WEIGHT * min(np.abs(weights).max(initial=0), 1)
        statistics.add(hmms, frames, Cells(self.times[kept], self.states[kept], net[kept]))


def _scores(hmms: Hmms, contest: Contest, graph: Graph, part: Dataset, batch: Batch) -> Scores:
    """Exact wherever the transcript or one of its rivals may pass, however far behind they are."""
    if contest.beam == pruning.EXACT:
        return score_all(hmms, batch)
    coarse = score_all(hmms.coarse, batch)
    spoken = best_paths(coarse, compile_graph(chains(part.transcripts), hmms, contest.penalty))
    strings = best_strings(coarse, graph, hmms.silence, contest.rivals + 1)
    best, last = (np.array([found[k][1] if found else 0 for found in strings]) for k in (0, -1))
    behind = best - np.minimum(last, np.where(np.isfinite(spoken.totals), spoken.totals, last))
    _, cells = forward_backward(coarse, graph, behind + contest.beam)
    return pruning.score_near(hmms, batch, cells)


def _race(
    hmms: Hmms, contest: Contest, graph: Graph, part: Dataset, scores: Scores
) -> tuple[list[tuple[int, ...]], Paths, Array]:
    """Each utterance's best string; the paths of the transcripts, then of all their rivals;
    and the utterance of each rival.
    """
    strings, winners, counts = part.transcripts, [], []
    for u, found in enumerate(best_strings(scores, graph, hmms.silence, contest.kept + 1)):
        winners.append(found[0][0] if found else ())
        others = [string for string, _ in found if string != strings[u]][: contest.kept]
        strings += others
        counts.append(len(others))
    own, chained = owners(np.array(counts)), compile_graph(chains(strings), hmms, contest.penalty)
    return winners, best_paths(scores, chained, np.append(np.arange(len(part)), own)), own


def find_rivals(job: tuple[Hmms, Contest], chunk: Dataset) -> Rivals:
    hmms, contest = job
    graph = compile_graph(contest.grammar, hmms, contest.penalty)
    shape = (len(chunk), contest.kept)
    differing, offsets, divisors = np.zeros(shape, "i4"), np.zeros(shape), np.zeros(shape, "i4")
    winners: list[tuple[int, ...]] = []
    said, heard, frame_bounds = [], [], bounds_of(chunk.lengths)
    for part, batch in chunk.batches(hmms.states):
        scores, first = _scores(hmms, contest, graph, part, batch), len(winners)
        best, paths, own = _race(hmms, contest, graph, part, scores)
        winners += best
        aligned = np.flatnonzero(np.isfinite(paths.totals[own]))
        rival, own = len(part) + aligned, own[aligned]
        place = first + own, np.arange(len(own)) - np.searchsorted(own, own)

        lengths, lead = part.lengths[own], paths.totals[rival] - paths.totals[own]
        times, owner = ranges(batch.bounds[own], lengths), owners(lengths)
        right, wrong = paths.states[times], paths.states[ranges(paths.bounds[rival], lengths)]
        count = np.maximum(np.bincount(owner[right != wrong], minlength=len(own)), 1)
        divisors[place] = {"differing": count, "length": lengths, "none": 1}[contest.scale]

        near = lead + SLACK >= contest.reach * divisors[place]
        kept = np.flatnonzero((right != wrong) & near[owner])
        times, right, wrong, owner = times[kept], right[kept], wrong[kept], owner[kept]
        emitted = scores.values[times, wrong] - scores.values[times, right]
        differing[place] = np.bincount(owner, minlength=len(own))
        offsets[place] = lead - np.bincount(owner, emitted, len(own))
        said.append(right.astype(np.int64) << 32 | times + frame_bounds[first])
        heard.append(wrong.astype(np.int64) << 32 | times + frame_bounds[first])
    cells, which = np.unique(np.concatenate(said + heard), return_inverse=True)
    ours, theirs = which.astype(np.min_scalar_type(len(cells))).reshape(2, -1)
    listed = cells.astype(np.uint32), (cells >> 32).astype(np.uint16), ours, theirs
    return Rivals(chunk, contest.rivals, winners, *listed, differing, offsets, divisors)


def descend(job: tuple[Hmms, Criterion, float | None], rivals: Rivals) -> Statistics:
    """Statistics whose `updates.gradient` points down the loss.

    With a peak slope, they give the step that training takes: slopes are divided by it, and not
    by n, so that every differing frame pulls alike. With None, they give the true gradient.
    """
    hmms, criterion, peak = job
    frames = rivals.data.batch().frames
    d, places = rivals.measures(hmms, frames)
    losses, slopes = criterion(d)
    statistics, weights = Statistics.empty(hmms), np.zeros(rivals.offsets.shape)
    weights[places] = slopes / (peak or np.maximum(rivals.divisors[places], 1))
    rivals.pull(hmms, frames, weights, statistics)
    statistics.objective, statistics.count = float(losses.sum()), len(d)
    statistics.errors = int((d.max(axis=1) >= 0).sum())
    return statistics


def measure(hmms: Hmms, rivals: Rivals) -> Array:
    return rivals.measures(hmms, rivals.data.batch().frames)[0]


def measure_afresh(job: tuple[Hmms, Contest], chunk: Dataset) -> Array:
    hmms, contest = job
    rivals = find_rivals((hmms, contest._replace(reach=np.inf)), chunk)
    return rivals.measures(hmms, np.empty((0, 0), np.float32))[0]
