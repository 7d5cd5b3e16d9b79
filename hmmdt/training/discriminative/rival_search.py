"""Finding each utterance's rivals: an N-best search, then a path for each string."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.statistics import Cells
from hmmdt.features.dataset import Batch, Dataset
from hmmdt.grammar.automata import String
from hmmdt.kernels.trellis import Graph, Scores
from hmmdt.search import pruning
from hmmdt.search.decoding_graph import DecodingGraph
from hmmdt.search.forward_backward import within_beam
from hmmdt.search.nbest import best_strings
from hmmdt.search.scoring import score_near, score_strided
from hmmdt.search.viterbi import Paths, best_paths
from hmmdt.support.arrays import Array, ranges, row_numbers
from hmmdt.training.discriminative.rivals import Rivals, rank

SLACK = 60  # nats; a rival so near the horizon is kept, as it may catch up before the next search

Divisor = Literal["differing", "length", "none"]


class _Pairs(NamedTuple):
    """A batch's paths: each utterance's reference, and after those all the rivals."""

    paths: Paths
    rival_paths: Array  # (rivals,) the number of each rival's path
    utterances: Array  # (rivals,) its utterance, which is also the number of the reference's path
    errors: Array  # (rivals,) its word errors


class Differences(NamedTuple):
    """Where some rivals differ from their references."""

    examples: Array  # (rivals,) the example that each belongs to, in ascending order
    frame_counts: Array  # (rivals,)
    offsets: Array  # (rivals,)
    divisors: Array  # (rivals,)
    errors: Array  # (rivals,)
    times: Array  # (differing frames,)
    reference_states: Array  # (differing frames,)
    rival_states: Array  # (differing frames,)

    def as_rivals(self, data: Dataset, utterances: Array, places: int, counted: int) -> Rivals:
        """Lay the rivals out in tables, with a row for each example. `Rivals` has the arguments."""
        columns = ranges(0, np.bincount(self.examples))

        def by_place(values: Array, kind: str) -> Array:
            table = np.zeros((len(utterances), places), kind)
            table[self.examples, columns] = values
            return table

        states = np.append(self.reference_states, self.rival_states)
        cells, which = _distinct(Cells(np.tile(self.times, 2), states))
        reference_cells, rival_cells = np.split(which, 2)
        return Rivals(
            data=data,
            utterances=utterances,
            counted=counted,
            first_always_counts=False,
            cells=cells,
            reference_cells=reference_cells,
            rival_cells=rival_cells,
            frame_counts=by_place(self.frame_counts, "i4"),
            offsets=by_place(self.offsets, "f8"),
            divisors=by_place(self.divisors, "i4"),
            errors=by_place(self.errors, "i4"),
        )


def _without_homophones(hmms: AcousticModel, strings: list[String]) -> list[String]:
    """Return the strings with homophones as one word, since no training can tell them apart."""
    first = hmms.lexicon.first_homophones.tolist()
    return [tuple(first[word] for word in string) for string in strings]


def _distinct(cells: Cells) -> tuple[Cells, Array]:
    """Return the distinct cells, sorted by state and time, and each given cell's place there."""
    packed = cells.states.astype(np.int64) << 32 | cells.times
    unique, which = np.unique(packed, return_inverse=True)
    distinct = Cells(times=unique.astype(np.uint32), states=(unique >> 32).astype(np.uint16))
    return distinct, which.astype(np.min_scalar_type(len(unique)))


@dataclass(frozen=True)
class RivalSearch:
    """What a reference competes with, and how the result is measured.

    Attributes
    ----------
    graph
        The decoding graph. Its strings are the possible rivals, and it prices every path.
    counted
        How many rivals count at a time.
    divisor
        The n in d: the differing frames, all frames, or 1.
    spares
        Further strings to keep, which take over when the model beats the first ones.
    horizon
        A rival whose d is lower than this is too far behind to matter. Its frames are not kept,
        so its d stays as it is until the next search.
    stride
        Where the graph has no selection beam, the search scores one frame in so many.
        Training still scores every frame of the paths that it finds.
    """

    graph: DecodingGraph
    counted: int = 1
    divisor: Divisor = "differing"
    spares: int = 0
    horizon: float = -np.inf
    stride: int = 1

    @property
    def _adds_nearest(self) -> bool:
        """Whether the best-scoring wrong word or phrase of a closed set is always a rival too.

        The best rival by score is mostly the right word with another added in a pause, since that
        changes only a few frames. Alone, it would hide the words that are easily confused.
        """
        return self.graph.grammar.kind == "closed set" and self.graph.can_repeat

    def find(self, hmms: AcousticModel, chunk: Dataset) -> Rivals:
        """Return the rivals of these utterances under this model."""
        parts = []
        first_utterance = first_frame = 0
        for part, batch in chunk.batches(hmms.state_count):
            scores = self._scores(hmms, part, batch)
            found = self._differences(self._pairs(part, scores), scores)
            examples, times = found.examples + first_utterance, found.times + first_frame
            parts.append(found._replace(examples=examples, times=times))
            first_utterance += len(part)
            first_frame += batch.bounds[-1]
        found = Differences(*map(np.concatenate, zip(*parts, strict=True)))
        counted = self.counted + self._adds_nearest
        rivals = found.as_rivals(chunk, np.arange(len(chunk)), counted + self.spares, counted)
        return replace(rivals, first_always_counts=self._adds_nearest)

    def divisors(self, differing_frames: Array, all_frames: Array) -> Array:
        """Return the n in each rival's d, given its differing frames and all of its utterance's."""
        return {
            "differing": np.maximum(differing_frames, 1),
            "length": all_frames,
            "none": np.ones(len(all_frames), int),
        }[self.divisor]

    def search_and_measure(self, hmms: AcousticModel, chunk: Dataset) -> Array:
        """Search anew, and return each utterance's highest d, of shape (utterances,)."""
        rivals = replace(self, counted=1, spares=0, horizon=np.inf).find(hmms, chunk)
        return rank(rivals, rivals.offsets).measures.d.max(axis=1)

    def _scores(self, hmms: AcousticModel, part: Dataset, batch: Batch) -> Scores:
        """Score each cell, a frame and a state, that the reference or a rival is likely to use."""
        graph, beam = self.graph.without_homophones, self.graph.point.selection_beam
        # In a closed set, rivals often differ in their pauses, which a coarse pass misjudges.
        if beam == pruning.EXACT or graph.grammar.kind == "closed set":
            return score_strided(hmms, batch, self.stride)
        coarse = pruning.score_coarsely(hmms, batch)
        references = best_paths(
            coarse, graph.transcripts(_without_homophones(hmms, part.transcripts))
        )
        lists = best_strings(coarse, graph.states, self.counted + 1)
        best = np.array([ranked[0].log_score if ranked else 0 for ranked in lists])
        last = np.array([ranked[-1].log_score if ranked else 0 for ranked in lists])
        worst = np.where(references.found, np.minimum(last, references.log_scores), last)
        return score_near(hmms, batch, within_beam(coarse, graph.states, best - worst + beam).cells)

    def _rival_strings(self, references: list[String], scores: Scores) -> list[list[String]]:
        """Return each utterance's rivals, best first, but with any nearest string before all."""

        def best_in(graph: Graph, count: int, excluded: set[String]) -> list[list[String]]:
            lists = best_strings(scores, graph, count + 1 + len(excluded))
            return [
                [words for words, _ in ranked if words != reference and words not in excluded][
                    :count
                ]
                for reference, ranked in zip(references, lists, strict=True)
            ]

        graph = self.graph.without_homophones
        rivals = best_in(graph.states, self.counted + self.spares, set())
        if not self._adds_nearest:
            return rivals
        nearest = best_in(graph.one_string, 1, excluded={()})
        return [list(dict.fromkeys(one + best)) for one, best in zip(nearest, rivals, strict=True)]

    def _pairs(self, part: Dataset, scores: Scores) -> _Pairs:
        """Return the best path of each reference and of each of its rivals."""
        references = _without_homophones(self.graph.hmms, part.transcripts)
        rivals = self._rival_strings(references, scores)
        utterances = row_numbers(np.array([len(strings) for strings in rivals]))
        strings = references + [string for of_utterance in rivals for string in of_utterance]
        graphs = self.graph.without_homophones.transcripts(strings)
        paths = best_paths(scores, graphs, np.append(np.arange(len(part)), utterances))
        pairs = zip(utterances, strings[len(part) :], strict=True)
        errors = np.array([Levenshtein.distance(references[u], rival) for u, rival in pairs], int)
        usable = np.flatnonzero(paths.found[utterances])
        return _Pairs(paths, len(part) + usable, utterances[usable], errors[usable])

    def _differences(self, pairs: _Pairs, scores: Scores) -> Differences:
        """Return the frames in which each rival's path is in another state than its reference's."""
        paths, rival_paths, utterances, errors = pairs
        count = len(utterances)
        all_frames = np.diff(scores.bounds)[utterances]
        rival_of_frame = row_numbers(all_frames)
        times = ranges(scores.bounds[utterances], all_frames)
        reference_states = paths.states[times]
        rival_states = paths.states[ranges(paths.bounds[rival_paths], all_frames)]
        differs = reference_states != rival_states
        divisors = self.divisors(np.bincount(rival_of_frame[differs], minlength=count), all_frames)

        advantages = paths.log_scores[rival_paths] - paths.log_scores[utterances]
        matters = advantages + SLACK >= self.horizon * divisors
        kept = np.flatnonzero(differs & matters[rival_of_frame])
        times, rival_of_frame = times[kept], rival_of_frame[kept]
        reference_states, rival_states = reference_states[kept], rival_states[kept]
        by_frame = scores.values[times, rival_states] - scores.values[times, reference_states]
        return Differences(
            examples=utterances,
            frame_counts=np.bincount(rival_of_frame, minlength=count),
            offsets=advantages - np.bincount(rival_of_frame, by_frame, count),
            divisors=divisors,
            errors=errors,
            times=times,
            reference_states=reference_states,
            rival_states=rival_states,
        )
