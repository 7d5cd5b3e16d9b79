"""How well each state fits each frame, on a scale that is the same for every model and recording.

Log likelihoods lie far apart in clean speech under a good model, and close together in noise. So no
cost in nats could suit both. Instead, each frame's scores are divided by their own spread:

    spread = best score - the 90th percentile of the states' scores
    misfit of a state = (best score - its score) / spread

Words that were not said have a mean misfit of about 0.9, whatever the model and the noise. Words
that were said have 0.1 in clean speech, and 0.5 in bad conditions. A filler state, which stands for
any speech, has a fixed misfit of about 0.6. So it wins only where the text is wrong.

Sound that is unlike any that the model knows gives all the states much the same score. The spread
has a floor, so that such frames count for less.
"""

from dataclasses import replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from hmmdt.acoustic.hmms import NON_WORD_FRAMES, NON_WORD_SELF_LOOP, AcousticModel
from hmmdt.acoustic.lexicon import BACKGROUND, SILENCE, Lexicon
from hmmdt.acoustic.mixtures import Mixtures
from hmmdt.alignment.frames import Stretch
from hmmdt.features.dataset import Dataset
from hmmdt.kernels.trellis import Scores
from hmmdt.search.scoring import score_all
from hmmdt.support.arrays import Array

LOST = -4  # a non-word, like BACKGROUND: the speech in a long passage that the text does not fit
FILLER_STATES = 2  # BACKGROUND's and LOST's, which are numbered after the model's own

NATS_PER_SECOND = 1000.0  # what a misfit of 1 costs a path
TOP_SHARE, FEWEST_AT_TOP = 0.1, 8  # the spread spans this share of the states, or else this many
LEAST_SPREAD = 0.45  # as a share of its mean in frames that are drawn from the model itself
DRAWN_FRAMES = 256
WORST_MISFIT = 3.0  # so that no single frame can decide much
BACKGROUND_MISFIT, LOST_MISFIT = 0.65, 0.6
PAUSE_MISFIT = 0.01  # what those two pay for a pause, so that silence is preferred where it fits


class Fits(NamedTuple):
    """The scores of some frames for the search, which are their misfits as negative costs.

    `is_speech` marks the frames that the filler fits better than a pause does.
    """

    scores: Scores
    is_speech: Array


def _spreads(scores: Scores) -> Array:
    """Return the spread of each frame's scores."""
    state_count = scores.values.shape[1]
    rank = min(max(round(TOP_SHARE * state_count), FEWEST_AT_TOP), state_count - 1)
    return scores.peaks - np.partition(scores.values, -1 - rank, axis=1)[:, -1 - rank]


@lru_cache(maxsize=8)
def _usual_spread(mixtures: Mixtures) -> float:
    """Return the mean spread of frames that are drawn from the states' own Gaussians."""
    rng = np.random.default_rng(0)
    drawn = rng.choice(
        len(mixtures.weights), DRAWN_FRAMES, p=mixtures.weights / mixtures.weights.sum()
    )
    vectors = rng.normal(mixtures.means[drawn], np.sqrt(mixtures.variances[drawn]))
    hmms = AcousticModel(mixtures, np.zeros(len(mixtures.sizes)), Lexicon.whole_words([], 0))
    return float(_spreads(score_all(hmms, Dataset.of_vectors([vectors]).batch())).mean())


class Fitter:
    """Scores frames in a model's states, and in two fillers: those of BACKGROUND and of LOST."""

    def __init__(self, hmms: AcousticModel, hop: float) -> None:
        self._hmms = hmms
        self.lost_state = hmms.state_count + 1
        self.nats_per_misfit = np.float32(NATS_PER_SECOND * hop)
        self._silence = np.unique(hmms.lexicon.states_used_by([SILENCE]))
        self._least_spread = max(LEAST_SPREAD * _usual_spread(hmms.mixtures), 1e-3)

    @property
    def unknown_word(self) -> int:
        """The number of one more word in `hmms`, which is made of the filler."""
        return self._hmms.lexicon.vocabulary_size

    @cached_property
    def hmms(self) -> AcousticModel:
        """The HMMs with the two more states. They serve to compile graphs, and not to score."""
        background, lost = self._hmms.state_count, self.lost_state
        lexicon = self._hmms.lexicon.without(BACKGROUND)
        for word, state in (
            (BACKGROUND, background),
            (self.unknown_word, background),
            (LOST, lost),
        ):
            lexicon = lexicon.with_entry(word, [state] * NON_WORD_FRAMES)
        self_loops = np.append(self._hmms.self_loops, [NON_WORD_SELF_LOOP] * FILLER_STATES)
        return replace(self._hmms, lexicon=lexicon, self_loops=self_loops)

    def __call__(self, frames: Stretch) -> Fits:
        """Return the fits of these frames."""
        scores = score_all(self._hmms, frames.batch)
        log_likelihoods, best = scores.values, scores.peaks  # (frames, states) and (frames,)
        spreads = np.maximum(_spreads(scores), self._least_spread)

        misfits = np.empty((len(best), self._hmms.state_count + FILLER_STATES), np.float32)
        of_states = misfits[:, :-FILLER_STATES]
        np.subtract(best[:, None], log_likelihoods, out=of_states)
        of_states /= spreads[:, None]
        np.minimum(of_states, WORST_MISFIT, out=of_states)
        of_states[frames.is_gap] = WORST_MISFIT
        of_states[np.ix_(frames.is_gap, self._silence)] = 0

        of_pause = of_states[:, self._silence].min(axis=1, initial=WORST_MISFIT) + PAUSE_MISFIT
        misfits[:, -FILLER_STATES:] = np.minimum(
            of_pause[:, None], [BACKGROUND_MISFIT, LOST_MISFIT]
        )
        misfits *= -self.nats_per_misfit
        columns = np.arange(misfits.shape[1], dtype=np.uint16)[None]
        peaks = np.zeros(len(best), np.float32)  # the best state has no misfit
        return Fits(Scores(misfits, peaks, scores.bounds, columns), of_pause > BACKGROUND_MISFIT)
