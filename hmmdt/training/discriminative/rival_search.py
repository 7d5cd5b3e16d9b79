"""Finding each utterance's rivals: an N-best search, then a path for each string."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.model import Language
from hmmdt.acoustic.statistics import Cells
from hmmdt.features.dataset import Batch, Dataset
from hmmdt.grammar.automata import String
from hmmdt.kernels.trellis import Graph, Scores
from hmmdt.search import pruning
from hmmdt.search.forward_backward import within_beam
from hmmdt.search.graph import compile_graph, transcript_graphs
from hmmdt.search.nbest import best_strings
from hmmdt.search.scoring import score_near, score_strided
from hmmdt.search.viterbi import Paths, best_paths
from hmmdt.support.arrays import Array, ranges, row_numbers
from hmmdt.training.discriminative.rivals import Rivals, rank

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
    language
        The strings that may be rivals, and the word penalty.
    counted
        How many rivals count at a time.
    beam
        For pruning.
    divisor
        The n in d: the differing frames, all frames, or 1.
    spares
        Further strings to keep, which take over when the model beats the first ones.
    horizon
        A rival with a lower d keeps that d until the next search, and none of its frames.
    stride
        Where there is no beam, the search scores one frame in so many. Training scores them all.
    """

    language: Language
    counted: int = 1
    beam: float = pruning.EXACT
    divisor: Literal["differing", "length", "none"] = "differing"
    spares: int = 0
    horizon: float = -np.inf
    stride: int = 1

    def find(self, hmms: AcousticModel, chunk: Dataset) -> Rivals:
        """The rivals of these utterances under this model."""
        graph = compile_graph(self.language, hmms)
        is_word = graph.arcs["word"] >= 0
        graph.arcs["word"][is_word] = hmms.lexicon.first_homophones[graph.arcs["word"][is_word]]
        parts = []
        first_utterance = first_frame = 0
        for part, batch in chunk.batches(hmms.state_count):
            scores = self._scores(hmms, graph, part, batch)
            own = self._differences(self._pairs(hmms, graph, part, scores), scores)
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

    def _scores(self, hmms: AcousticModel, graph: Graph, part: Dataset, batch: Batch) -> Scores:
        """Scored wherever the reference or a rival may pass, however far behind they are."""
        if self.beam == pruning.EXACT:
            return score_strided(hmms, batch, self.stride)
        coarse = pruning.score_coarsely(hmms, batch)
        references = best_paths(
            coarse, transcript_graphs(part.transcripts, hmms, self.language.penalty)
        )
        lists = best_strings(coarse, graph, self.counted + 1)
        best = np.array([ranked[0].log_score if ranked else 0 for ranked in lists])
        last = np.array([ranked[-1].log_score if ranked else 0 for ranked in lists])
        worst = np.where(references.found, np.minimum(last, references.log_scores), last)
        return score_near(hmms, batch, within_beam(coarse, graph, best - worst + self.beam).cells)

    def _pairs(self, hmms: AcousticModel, graph: Graph, part: Dataset, scores: Scores) -> _Pairs:
        references, kept = _as_heard(hmms, part.transcripts), self.counted + self.spares
        rivals = [
            [hypothesis.words for hypothesis in ranked if hypothesis.words != reference][:kept]
            for reference, ranked in zip(
                references, best_strings(scores, graph, kept + 1), strict=True
            )
        ]
        utterances = row_numbers(np.array([len(own) for own in rivals]))
        strings = references + [string for own in rivals for string in own]
        graphs = transcript_graphs(strings, hmms, self.language.penalty)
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
            table = np.zeros((len(chunk), self.counted + self.spares), kind)
            table[found.utterances, places] = values
            return table

        states = np.append(found.reference_states, found.rival_states)
        cells, which = _distinct(Cells(np.tile(found.times, 2), states))
        reference_cells, rival_cells = which.reshape(2, -1)
        return Rivals(
            data=chunk,
            counted=self.counted,
            cells=cells,
            reference_cells=reference_cells,
            rival_cells=rival_cells,
            frame_counts=by_place(found.frame_counts, "i4"),
            offsets=by_place(found.offsets, "f8"),
            divisors=by_place(found.divisors, "i4"),
            errors=by_place(found.errors, "i4"),
        )
