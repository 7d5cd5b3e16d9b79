"""Rivals in scenes: each stretch of a scene that a wrong path disputes is an example of its own.

A scene says which word each frame belongs to, so no N-best list is needed. Three searches of the
decoding graph do instead:

1. The reference is the best path that is in the right word at every frame.
2. The first rival is the best path when every frame in a wrong word earns the margin as a bonus.
3. The second rival earns the same bonus, but must have words just where the scene has them. The
   first mostly loses a word to the background, and would hide the words that are easily confused.

A rival agrees with the reference on most frames. Where the two part and say different words, the
rival misses a word, raises a false alarm or confuses two words. It either wins that stretch, or
comes within the margin of winning it. A substitution that both rivals find counts twice.
"""

from dataclasses import dataclass

import numpy as np
from rapidfuzz.distance import Levenshtein

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.lexicon import BACKGROUND, SILENCE, Lexicon
from hmmdt.acoustic.statistics import Cells
from hmmdt.features.dataset import BATCH_FRAMES, Dataset
from hmmdt.kernels.trellis import Scores
from hmmdt.search.scoring import score_strided
from hmmdt.search.viterbi import best_steps
from hmmdt.support.arrays import Array, ranges, row_numbers
from hmmdt.training.discriminative.rival_search import Differences, RivalSearch
from hmmdt.training.discriminative.rivals import Rivals, measure

TOLERANCE = 3  # frames by which a word may begin or end outside its labels and still be right
FORCING_BONUS = 1000.0  # nats a frame: large enough to act as a hard constraint


def right_cells(lexicon: Lexicon, words: Array, bounds: Array) -> Cells:
    """Return the cells whose state belongs to a word that is said at or near their frame.

    Silence and the background count as one word, since it is no error to confuse them. A cell may
    be listed twice.

    Parameters
    ----------
    words : (frames,)
        The word or non-word of each frame.
    bounds : (scenes + 1,)
        Where each scene's frames start.
    """
    words = words.clip(-1)  # both non-words are negative, and become the one word -1
    edges = np.union1d(bounds, np.flatnonzero(np.diff(words)) + 1)  # of the runs of one word
    scenes, said = bounds.searchsorted(edges[:-1], "right") - 1, words[edges[:-1]]
    starts = np.maximum(edges[:-1] - TOLERANCE, bounds[scenes])
    ends = np.minimum(edges[1:] + TOLERANCE, bounds[scenes + 1])
    # The lexicon is sorted by word, so all of a word's states lie side by side.
    entry_words = lexicon.words.clip(-1)
    firsts = lexicon.bounds[entry_words.searchsorted(said)]
    state_counts = lexicon.bounds[entry_words.searchsorted(said, "right")] - firsts
    states = lexicon.states[ranges(firsts, state_counts)]
    starts, frame_counts = starts.repeat(state_counts), (ends - starts).repeat(state_counts)
    return Cells(ranges(starts, frame_counts), states.repeat(frame_counts))


def _force_words_where_said(
    scores: Scores, hmms: AcousticModel, right: Cells, is_right: Array
) -> None:
    """Change the scores in place, so that a path must be in some word just where the scene is.

    `is_right` marks the `right` cells in a table of shape (frames, states).
    """
    non_word_states = np.flatnonzero(hmms.is_non_word)
    is_word_cell = ~hmms.is_non_word[right.states]
    near_word = np.bincount(right.times, is_word_cell, len(is_right)) > 0
    near_non_word = is_right[:, non_word_states].any(axis=1)
    scores.values[np.ix_(~near_non_word, non_word_states)] -= FORCING_BONUS
    scores.values[np.ix_(~near_word, non_word_states)] += FORCING_BONUS
    scores.peaks[~near_word] += FORCING_BONUS


def _without_filler(found: Differences, hmms: AcousticModel, filled_by: Array) -> Differences:
    """Return the differences with the filler written out, as the state that fills each frame.

    The filler has no Gaussians of its own to rescore. Its cost becomes part of the offsets.
    """
    assert hmms.filler_cost is not None
    in_reference = found.reference_states == hmms.filler_state
    in_rival = found.rival_states == hmms.filler_state
    rivals, count = row_numbers(found.frame_counts), len(found.offsets)
    extra_frames = np.bincount(rivals, in_rival.astype(int) - in_reference, count)
    return found._replace(
        reference_states=np.where(in_reference, filled_by[found.times], found.reference_states),
        rival_states=np.where(in_rival, filled_by[found.times], found.rival_states),
        offsets=found.offsets - hmms.filler_cost * extra_frames,
    )


def _words_in_each(steps: Array, stretches: Array, count: int, lexicon: Lexicon) -> list[list[int]]:
    """Return the words that a path begins in each stretch, with homophones as one word."""
    begins_word = steps["entered"] >= 0
    words: list[list[int]] = [[] for _ in range(count)]
    entered = lexicon.first_homophones[steps["entered"][begins_word]]
    for stretch, word in zip(stretches[begins_word].tolist(), entered.tolist(), strict=True):
        words[stretch].append(word)
    return words


@dataclass(frozen=True)
class StretchSearch(RivalSearch):
    """The search for rivals in scenes. Each example has one rival, and there are no spares.

    Attributes
    ----------
    margin
        The rivals' bonus for each frame in a wrong word, in nats.
    """

    margin: float = 0.0

    def find(self, hmms: AcousticModel, chunk: Dataset) -> Rivals:
        """Return the disputed stretches of these scenes under this model."""
        batch, labels = chunk.batch(), chunk.stored("words")
        scores = score_strided(hmms, batch, self.stride)
        filled_by = scores.values[:, : hmms.filler_state].argmax(1) if hmms.filler_state else None
        right = right_cells(hmms.lexicon, labels, batch.bounds)
        is_right = np.zeros(scores.values.shape, bool)
        is_right[right] = True

        # The reference may not take talk for silence, or silence would be trained to fit speech.
        in_silence = np.isin(right.states, hmms.lexicon.states_used_by([SILENCE]))
        in_talk = (labels[right.times] == BACKGROUND) & hmms.lexicon.has_background
        allowed = right.at(~(in_silence & in_talk))
        reference = self._best_steps(scores, allowed, FORCING_BONUS)
        rivals = [self._best_steps(scores, right, -self.margin)]
        if hmms.lexicon.vocabulary_size > 1:
            _force_words_where_said(scores, hmms, right, is_right)
            rivals.append(self._best_steps(scores, right, -self.margin))

        parts = [self._disputes(reference, rival, is_right, batch.frame_counts) for rival in rivals]
        found = Differences(*map(np.concatenate, zip(*parts, strict=True)))
        if filled_by is not None:
            found = _without_filler(found, hmms, filled_by)
        scenes, stretches = found.examples, np.arange(len(found.examples))
        return found._replace(examples=stretches).as_rivals(chunk, scenes, places=1, counted=1)

    def search_and_measure(self, hmms: AcousticModel, chunk: Dataset) -> Array:
        """Search anew, and return each scene's highest d, of shape (scenes,)."""
        found = (self.find(hmms, part) for part in chunk.split(BATCH_FRAMES))
        return np.concatenate([each.highest(measure(hmms.mixtures, each).d) for each in found])

    def _best_steps(self, scores: Scores, cells: Cells, bonus: float) -> Array:
        """Return the frames of the best paths when each of these cells earns `bonus`."""
        plain = scores.values[cells]
        scores.values[cells] = plain + np.float32(bonus)
        shifted = scores._replace(peaks=scores.peaks + np.float32(bonus))
        _, steps = best_steps(shifted, self.graph.states, np.arange(len(scores.bounds) - 1))
        scores.values[cells] = plain
        return steps

    def _disputes(
        self, reference: Array, rival: Array, is_right: Array, scene_frames: Array
    ) -> Differences:
        """Return the stretches in which the rival is wrong. Their `examples` are their scenes."""
        # Number the stretches. Each takes in the frame at which the paths meet again, since they
        # may pay differently to get there.
        scenes = row_numbers(scene_frames)
        is_apart = rival["slot"] != reference["slot"]
        was_apart = np.append(False, is_apart[:-1] & (scenes[1:] == scenes[:-1]))
        begins = is_apart & ~was_apart
        times = np.flatnonzero(is_apart | was_apart)
        stretches, count = np.cumsum(begins)[times] - 1, int(begins.sum())
        rival, reference = rival[times], reference[times]

        def total(values: Array) -> Array:
            return np.bincount(stretches, values, count)

        lexicon = self.graph.hmms.lexicon
        said, heard = (
            _words_in_each(path, stretches, count, lexicon) for path in (reference, rival)
        )
        errors = np.array([*map(Levenshtein.distance, said, heard)], int)
        # The reference goes wrong where a word is too fast for its states, and is then no example.
        is_example = (errors > 0) & (total(~is_right[times, reference["state"]]) == 0)
        is_example &= total(~is_right[times, rival["state"]]) > 0
        differs = rival["state"] != reference["state"]
        frame_counts = total(differs)[is_example].astype(int)
        scenes, kept = scenes[begins][is_example], differs & is_example[stretches]
        return Differences(
            examples=scenes,
            frame_counts=frame_counts,
            offsets=total(rival["log_weight"] - reference["log_weight"])[is_example],
            divisors=self.divisors(frame_counts, scene_frames[scenes]),
            errors=errors[is_example],
            times=times[kept],
            reference_states=reference["state"][kept],
            rival_states=rival["state"][kept],
        )
