"""The acoustic model: left-to-right HMMs, as a lexicon over a bank of states."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hmmdt.acoustic.lexicon import Lexicon
from hmmdt.acoustic.mixtures import Mixtures
from hmmdt.support.arrays import Array

FIRST_SELF_LOOP = 0.7  # before any is measured: a state lasts about three frames


@dataclass(frozen=True, eq=False)
class AcousticModel:
    """HMMs with no skips. It never changes: each step of training makes a new one.

    Attributes
    ----------
    mixtures : Mixtures
        Each state's output density.
    self_loops : (states,)
        The probability of staying in each state for another frame.
    lexicon : Lexicon
        The states of each word.
    """

    mixtures: Mixtures
    self_loops: Array
    lexicon: Lexicon

    @property
    def state_count(self) -> int:
        """How many states the bank has."""
        return len(self.self_loops)

    @property
    def gaussian_count(self) -> int:
        """How many Gaussians all states have together."""
        return len(self.mixtures.weights)

    @cached_property
    def is_non_word(self) -> Array:
        """Whether each state belongs to silence or the background, and not to speech."""
        mask = np.zeros(self.state_count, bool)
        mask[self.lexicon.states_used_by(self.lexicon.non_words)] = True
        return mask

    @cached_property
    def expected_frames(self) -> Array:
        """How long each word lasts on average: the sum of 1 / (1 - self-loop) over its states."""
        return self.lexicon.word_minima(self.lexicon.entry_sums(1 / (1 - self.self_loops)))

    @cached_property
    def coarse(self) -> "AcousticModel":
        """The same HMMs with fewer, broader Gaussians, for a quick first search."""
        return self.with_mixtures(self.mixtures.coarse)

    def contrast(self) -> float:
        """How far a frame's own state outscores a state of another sound, on average, in nats.

        It is the variance of the speech states' means over their own variance, summed over the
        dimensions.
        """
        states, speech = self.mixtures.merged(), ~self.is_non_word
        return float(
            np.sum(states.means[speech].var(axis=0) / states.variances[speech].mean(axis=0))
        )

    def with_mixtures(self, mixtures: Mixtures) -> "AcousticModel":
        """The same HMMs with other output densities."""
        return replace(self, mixtures=mixtures)
