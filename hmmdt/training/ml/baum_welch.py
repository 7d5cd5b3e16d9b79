"""Baum-Welch: the expectation step, its Viterbi approximation, and the maximisation step.

See Rabiner (1989), "A tutorial on hidden Markov models", eqs. 40 and 52 to 54.
"""

from dataclasses import dataclass, replace

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.mixtures import SMALLEST_WEIGHT, Mixtures
from hmmdt.acoustic.statistics import Cells, Statistics
from hmmdt.features.dataset import Dataset
from hmmdt.search.forward_backward import posteriors
from hmmdt.search.graph import transcript_graphs
from hmmdt.search.pruning import score_transcripts
from hmmdt.search.viterbi import CONTINUES, align
from hmmdt.support.arrays import Array
from hmmdt.support.workers import Summable

SMALLEST_POSTERIOR = 1e-4  # a (frame, state) cell with a lower posterior is not accumulated
FEWEST_FRAMES = 1e-3  # frames of occupancy that a Gaussian or a state needs to be re-estimated
SELF_LOOP_RANGE = (0.05, 0.99)  # limits on the probability, so that every duration stays possible


@dataclass
class Expectation(Summable):
    """The sums that the expectation step collects.

    Attributes
    ----------
    statistics
        The Gaussians' statistics, with each (frame, state) cell weighted by its posterior.
    visits : (states,)
        The number of times that each state was entered.
    log_likelihood, frames
        The total log likelihood and the number of frames of the utterances that could be aligned.
    """

    statistics: Statistics
    visits: Array
    log_likelihood: float = 0.0
    frames: int = 0

    @staticmethod
    def zeros(hmms: AcousticModel) -> "Expectation":
        """Return empty sums for this model."""
        return Expectation(Statistics.zeros(hmms.mixtures), np.zeros(hmms.state_count))

    def count(self, log_scores: Array, frame_counts: Array) -> None:
        """Add the log scores and frame counts of the utterances that could be aligned."""
        aligned = np.isfinite(log_scores)
        self.log_likelihood += float(log_scores[aligned].sum())
        self.frames += int(frame_counts[aligned].sum())


def expect(hmms: AcousticModel, chunk: Dataset) -> Expectation:
    """Run forward-backward through each utterance's transcript, and return the summed results.

    An utterance that is too short for its transcript adds nothing.
    """
    total = Expectation.zeros(hmms)
    for part, batch in chunk.batches(hmms.state_count):
        graphs = transcript_graphs(part.transcripts, hmms)
        pruned = posteriors(score_transcripts(hmms, batch, graphs), graphs, SMALLEST_POSTERIOR)
        total.statistics.add(hmms.mixtures, batch, pruned.cells, np.exp(pruned.gaps))
        total.visits += pruned.visits
        total.count(pruned.log_scores, part.frame_counts)
    return total


def expect_best_path(hmms: AcousticModel, chunk: Dataset) -> Expectation:
    """Return the sums for Viterbi training, in which each frame belongs wholly to one state.

    That state is the one on the coarse model's best path. This costs a fraction of `expect`, and
    serves while the model is still taking shape.
    """
    total = Expectation.zeros(hmms)
    for part, batch in chunk.batches():
        paths = align(hmms.coarse, part, batch)
        times = batch.frames_of(paths.found)
        states = paths.states[times]
        total.statistics.add(hmms.mixtures, batch, Cells(times, states), np.ones(len(times)))
        begins_word = paths.entered[times] != CONTINUES
        previous_states = np.roll(states, 1)
        is_new = begins_word | (states != previous_states)
        total.visits += np.bincount(states[is_new], minlength=hmms.state_count)
        total.count(paths.log_scores, part.frame_counts)
    return total


def reestimate(mixtures: Mixtures, statistics: Statistics, variance_prior: float = 0) -> Mixtures:
    """Return the most likely mixtures for the statistics. A Gaussian with no frames stays put.

    With n a Gaussian's occupancy and tau the `variance_prior`, in frames:

        mean = sum(r x) / n
        variance = (sum(r (x - mean)^2) + tau * pooled variance) / (n + tau)
        weight = n / its state's n
    """
    count = statistics.occupancy[:, None]
    reached = count > FEWEST_FRAMES
    means = statistics.first_order / np.maximum(count, FEWEST_FRAMES)
    scatter = np.where(reached, statistics.second_order - count * means**2, 0)
    pooled = scatter.sum(axis=0) / max(count.sum(), 1)
    variances = (scatter + variance_prior * pooled) / np.maximum(
        count + variance_prior, FEWEST_FRAMES
    )
    variances = np.maximum(variances, mixtures.variance_floor)
    # Adding a trace of the old weights preserves them in a state that no frame reached.
    weights = mixtures.normalised(statistics.occupancy + 1e-9 * mixtures.weights)
    return replace(
        mixtures,
        weights=mixtures.normalised(np.maximum(weights, SMALLEST_WEIGHT)),
        means=np.where(reached, means, mixtures.means).astype(np.float32),
        variances=np.where(reached, variances, mixtures.variances).astype(np.float32),
    )


def maximise(
    hmms: AcousticModel, expectation: Expectation, variance_prior: float = 0
) -> AcousticModel:
    """Return the model with re-estimated mixtures, and self-loops of 1 - visits / frames."""
    frames = hmms.mixtures.state_sums(expectation.statistics.occupancy)
    self_loops = np.clip(
        1 - expectation.visits / np.maximum(frames, FEWEST_FRAMES), *SELF_LOOP_RANGE
    )
    return replace(
        hmms,
        mixtures=reestimate(hmms.mixtures, expectation.statistics, variance_prior),
        self_loops=np.where(frames > FEWEST_FRAMES, self_loops, hmms.self_loops),
    )
