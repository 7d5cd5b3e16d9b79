"""The acoustic model: left-to-right HMMs, as a lexicon over a bank of states."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hmmdt.acoustic.lexicon import BACKGROUND, Lexicon
from hmmdt.acoustic.mixtures import Mixtures
from hmmdt.support.arrays import Array

FIRST_SELF_LOOP = 0.7  # the self-loop probability before training: about three frames a state
NON_WORD_FRAMES = 3  # the shortest duration of a one-state non-word, or it would take odd frames
NON_WORD_SELF_LOOP = 0.95


@dataclass(frozen=True, eq=False)
class AcousticModel:
    """Left-to-right HMMs with no skips. They are immutable: each training step makes new ones.

    Attributes
    ----------
    mixtures : Mixtures
        Each state's output density.
    self_loops : (states,)
        The probability of staying in each state for another frame.
    lexicon : Lexicon
        The states of each word.
    filler_cost
        If it is given, the phones serve as the model of other speech. In each frame, the
        background's state then scores this many nats less than the best state numbered before it.
    """

    mixtures: Mixtures
    self_loops: Array
    lexicon: Lexicon
    filler_cost: float | None = None

    @property
    def state_count(self) -> int:
        """The number of HMM states."""
        return len(self.self_loops)

    @property
    def gaussian_count(self) -> int:
        """The number of Gaussians in all the states together."""
        return len(self.mixtures.weights)

    @cached_property
    def is_non_word(self) -> Array:
        """A mask of the states that belong to silence or the background."""
        mask = np.zeros(self.state_count, bool)
        mask[self.lexicon.states_used_by(self.lexicon.non_words)] = True
        return mask

    @cached_property
    def filler_state(self) -> int | None:
        """The state of the background if the phones serve as its model, and otherwise None."""
        return None if self.filler_cost is None else int(self.lexicon.spell([BACKGROUND])[0])

    @cached_property
    def expected_frames(self) -> Array:
        """Each word's mean duration in frames: the sum of 1 / (1 - self-loop) over its states.

        A word with several entries gets the duration of the shortest.
        """
        entry_frames = self.lexicon.entry_sums(1 / (1 - self.self_loops))
        return self.lexicon.word_minima(entry_frames)

    @cached_property
    def coarse(self) -> "AcousticModel":
        """The same HMMs with fewer, broader Gaussians, for a quick first search."""
        return self.with_mixtures(self.mixtures.coarse)

    def contrast(self) -> float:
        """Return how far a frame's true state outscores that of another sound, in nats on average.

        This is the variance between the speech states' means over the variance within a state,
        summed over the dimensions.
        """
        states, is_speech = self.mixtures.merged(), ~self.is_non_word
        between_states = states.means[is_speech].var(axis=0)
        within_states = states.variances[is_speech].mean(axis=0)
        return float(np.sum(between_states / within_states))

    def with_non_word(self, non_word: int, mixture: Mixtures) -> "AcousticModel":
        """Return the model with one more state, which is SILENCE or BACKGROUND."""
        return AcousticModel(
            self.mixtures.followed_by(mixture),
            np.append(self.self_loops, NON_WORD_SELF_LOOP),
            self.lexicon.with_entry(non_word, [self.state_count] * NON_WORD_FRAMES),
        )

    def with_mixtures(self, mixtures: Mixtures) -> "AcousticModel":
        """Return the same HMMs with these output densities."""
        return replace(self, mixtures=mixtures)
