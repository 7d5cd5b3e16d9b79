"""Rivals for an open model: each frame of a scene is an example, and other phones are its rivals.

An open model meets grammars that training never sees, so its rivals cannot come from decoding.
But whatever the grammar, a wrong word wins only where its phones beat the state that was said, and
the filler wins only where any other state does. So that state is made to beat them by a margin.

Common states would learn to win by being common. The states therefore compete with their log priors
added. Decoding adds none, and is left with scores that favour no phone.
"""

from dataclasses import dataclass

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.lexicon import BACKGROUND, SILENCE
from hmmdt.features.dataset import Dataset
from hmmdt.search.scoring import score_all
from hmmdt.support.arrays import Array
from hmmdt.training.discriminative.rival_search import Differences
from hmmdt.training.discriminative.rivals import Rivals
from hmmdt.training.discriminative.stretches import StretchSearch

PRIOR_SCALE = 4.0  # multiplies the log priors, since Gaussians in many dimensions are too sure
# Silence's prior, as a multiple of the mean state's. It is far below the true one on purpose:
# training then leaves silence favoured, so that noises are not decoded as phones.
SILENCE_PRIOR = 2.0


def scaled_log_priors(hmms: AcousticModel, reels: list[Dataset]) -> Array:
    """Return what each state adds to its score in training: the phones' states, then silence."""
    labels = np.concatenate([reel.stored("states") for reel in reels])
    counts = np.bincount(labels[labels >= 0], minlength=np.sum(~hmms.is_non_word)) + 1
    priors = np.append(counts / counts.mean(), SILENCE_PRIOR)
    return (PRIOR_SCALE * np.log(priors)).astype(np.float32)


@dataclass(frozen=True, kw_only=True)
class PhoneSearch(StretchSearch):
    """The search for each frame's rivals: the best states of the `counted` best phones.

    A rival may be another tied state of the phone that was said.

    Attributes
    ----------
    first_states : (phones + 1,)
        The first state of each phone, and then silence's. A phone's states are consecutive.
    log_priors : (states of the phones + 1,)
        The result of `scaled_log_priors`.
    """

    first_states: Array
    log_priors: Array

    def find(self, hmms: AcousticModel, chunk: Dataset) -> Rivals:
        """Return the frames of these scenes in which another state comes within the margin."""
        batch, labels = chunk.batch(), chunk.stored("states")
        scores = score_all(hmms, batch).values[:, : len(self.log_priors)]
        scores += self.log_priors

        frames = np.arange(len(labels))
        said = np.where(labels == SILENCE, self.first_states[-1], labels.clip(0))
        said_scores = scores[frames, said]
        scores[frames, said] = -np.inf
        by_phone = np.maximum.reduceat(scores, self.first_states, axis=1)
        is_disputed = by_phone.max(axis=1) > said_scores - self.margin
        examples = np.flatnonzero(is_disputed & (labels != BACKGROUND))

        # Silence has only one state, so a frame of it has one phone fewer to choose among.
        count = min(self.counted, len(self.first_states) - 1)
        phones = np.argsort(-by_phone[examples], axis=1)[:, :count].ravel()
        times = examples.repeat(count)
        rival_states = self._best_states(scores, times, phones)

        ones = np.ones(len(times), int)
        found = Differences(
            examples=np.arange(len(examples)).repeat(count),
            frame_counts=ones,
            offsets=self.log_priors[rival_states] - self.log_priors[said[times]],
            divisors=ones,
            errors=ones,
            times=times,
            reference_states=said[times],
            rival_states=rival_states,
        )
        scenes = batch.bounds.searchsorted(examples, "right") - 1
        return found.as_rivals(chunk, scenes, places=count, counted=count)

    def _best_states(self, scores: Array, times: Array, phones: Array) -> Array:
        """Return the best state of phones[n] at times[n], for each n."""
        best, bounds = np.empty(len(times), int), [*self.first_states, scores.shape[1]]
        for phone in np.unique(phones):
            first, end, chosen = bounds[phone], bounds[phone + 1], phones == phone
            best[chosen] = first + scores[times[chosen], first:end].argmax(axis=1)
        return best
