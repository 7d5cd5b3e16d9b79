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

NEAREST_STRINGS = 2  # of a closed set; one of them may be the empty string
SLACK = 60  # nats; over a few frames, a rival can gain this much between searches


class _Pairs(NamedTuple):
    """A batch's paths: each utterance's reference, and after those all the rivals."""

    paths: Paths
    rival_paths: Array  # (rivals,) the number of each rival's path
    utterances: Array  # (rivals,) its utterance, which is also the number of the reference's path
    errors: Array  # (rivals,) its word errors


class _Differences(NamedTuple):
    """Where some rivals differ from their references."""

    utterances: Array  # (rivals,)
    frame_counts: Array  # (rivals,)
    offsets: Array  # (rivals,)
    divisors: Array  # (rivals,)
    errors: Array  # (rivals,)
    times: Array  # (differing frames,)
    reference_states: Array  # (differing frames,)
    rival_states: Array  # (differing frames,)


def _as_heard(hmms: AcousticModel, strings: list[String]) -> list[String]:
    """With homophones as one word, since no training can tell them apart."""
    first = hmms.lexicon.first_homophones.tolist()
    return [tuple(first[word] for word in string) for string in strings]


def _distinct(cells: Cells) -> tuple[Cells, Array]:
    """Each cell once, sorted by state and then time; and which of those each given cell is."""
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
        A rival with a lower d keeps that d until the next search, and none of its frames.
    stride
        Where the graph has no selection beam, the search scores one frame in so many. Training scores them all.
    """

    graph: DecodingGraph
    counted: int = 1
    divisor: Literal["differing", "length", "none"] = "differing"
    spares: int = 0
    horizon: float = -np.inf
    stride: int = 1

    @property
    def _is_closed_set(self) -> bool:
        return self.graph.grammar.kind == "closed set"

    @property
    def _places(self) -> int:
        """How many rivals an utterance may have."""
        return self.counted + self.spares + (NEAREST_STRINGS if self._is_closed_set else 0)

    def find(self, hmms: AcousticModel, chunk: Dataset) -> Rivals:
        """The rivals of these utterances under this model."""
        parts = []
        first_utterance = first_frame = 0
        for part, batch in chunk.batches(hmms.state_count):
            scores = self._scores(hmms, part, batch)
            own = self._differences(self._pairs(part, scores), scores)
            parts.append(
                own._replace(
                    utterances=own.utterances + first_utterance, times=own.times + first_frame
                )
            )
            first_utterance += len(part)
            first_frame += batch.bounds[-1]
        return self._collect(chunk, _Differences(*map(np.concatenate, zip(*parts, strict=True))))

    def measure_afresh(self, hmms: AcousticModel, chunk: Dataset) -> Array:
        """d of each utterance's best rival, by a search of its own: of shape (utterances,)."""
        rivals = replace(self, counted=1, spares=0, horizon=np.inf).find(hmms, chunk)
        return rank(rivals, rivals.offsets).measures.d[:, 0]

    def _scores(self, hmms: AcousticModel, part: Dataset, batch: Batch) -> Scores:
        """Score every cell that the reference or a rival may pass, however far behind they are."""
        graph, beam = self.graph.without_homophones, self.graph.point.selection_beam
        if beam == pruning.EXACT:
            return score_strided(hmms, batch, self.stride)
        coarse = pruning.score_coarsely(hmms, batch)
        references = best_paths(coarse, graph.transcripts(_as_heard(hmms, part.transcripts)))
        lists = best_strings(coarse, graph.states, self.counted + 1)
        best = np.array([ranked[0].log_score if ranked else 0 for ranked in lists])
        last = np.array([ranked[-1].log_score if ranked else 0 for ranked in lists])
        worst = np.where(references.found, np.minimum(last, references.log_scores), last)
        return score_near(hmms, batch, within_beam(coarse, graph.states, best - worst + beam).cells)

    def _rival_strings(self, references: list[String], scores: Scores) -> list[list[String]]:
        """Return each utterance's best strings but its reference.

        In a closed set those are mostly the right word with another added, which differ from the
        reference in only a few frames. So the nearest different words are rivals as well.
        """

        def best_in(graph: Graph, count: int) -> list[list[String]]:
            lists = zip(references, best_strings(scores, graph, count + 1), strict=True)
            return [[h.words for h in ranked if h.words != said][:count] for said, ranked in lists]

        graph = self.graph.without_homophones
        rivals = best_in(graph.states, self.counted + self.spares)
        if not self._is_closed_set:
            return rivals
        nearest = best_in(graph.one_string, NEAREST_STRINGS)
        return [
            list(dict.fromkeys(best + others)) for best, others in zip(rivals, nearest, strict=True)
        ]

    def _pairs(self, part: Dataset, scores: Scores) -> _Pairs:
        references = _as_heard(self.graph.hmms, part.transcripts)
        rivals = self._rival_strings(references, scores)
        utterances = row_numbers(np.array([len(own) for own in rivals]))
        strings = references + [string for own in rivals for string in own]
        graphs = self.graph.without_homophones.transcripts(strings)
        paths = best_paths(scores, graphs, np.append(np.arange(len(part)), utterances))
        pairs = zip(utterances, strings[len(part) :], strict=True)
        errors = np.array([Levenshtein.distance(references[u], rival) for u, rival in pairs], int)
        usable = np.flatnonzero(paths.found[utterances])
        return _Pairs(paths, len(part) + usable, utterances[usable], errors[usable])

    def _differences(self, pairs: _Pairs, scores: Scores) -> _Differences:
        paths, rival_paths, utterances, errors = pairs
        count = len(utterances)
        all_frames = np.diff(scores.bounds)[utterances]
        rival_of_frame = row_numbers(all_frames)
        times = ranges(scores.bounds[utterances], all_frames)
        reference_states = paths.states[times]
        rival_states = paths.states[ranges(paths.bounds[rival_paths], all_frames)]
        differs = reference_states != rival_states
        divisors = {
            "differing": np.maximum(np.bincount(rival_of_frame[differs], minlength=count), 1),
            "length": all_frames,
            "none": np.ones(count, int),
        }[self.divisor]

        advantages = paths.log_scores[rival_paths] - paths.log_scores[utterances]
        matters = advantages + SLACK >= self.horizon * divisors
        kept = np.flatnonzero(differs & matters[rival_of_frame])
        times, rival_of_frame = times[kept], rival_of_frame[kept]
        reference_states, rival_states = reference_states[kept], rival_states[kept]
        by_frame = scores.values[times, rival_states] - scores.values[times, reference_states]
        return _Differences(
            utterances=utterances,
            frame_counts=np.bincount(rival_of_frame, minlength=count),
            offsets=advantages - np.bincount(rival_of_frame, by_frame, count),
            divisors=divisors,
            errors=errors,
            times=times,
            reference_states=reference_states,
            rival_states=rival_states,
        )

    def _collect(self, chunk: Dataset, found: _Differences) -> Rivals:
        places = ranges(0, np.bincount(found.utterances))

        def by_place(values: Array, kind: str) -> Array:
            table = np.zeros((len(chunk), self._places), kind)
            table[found.utterances, places] = values
            return table

        states = np.append(found.reference_states, found.rival_states)
        cells, which = _distinct(Cells(np.tile(found.times, 2), states))
        reference_cells, rival_cells = which.reshape(2, -1)
        return Rivals(
            data=chunk,
            counted=self.counted,
            are_ranked_by_d=self._is_closed_set,
            cells=cells,
            reference_cells=reference_cells,
            rival_cells=rival_cells,
            frame_counts=by_place(found.frame_counts, "i4"),
            offsets=by_place(found.offsets, "f8"),
            divisors=by_place(found.divisors, "i4"),
            errors=by_place(found.errors, "i4"),
        )
