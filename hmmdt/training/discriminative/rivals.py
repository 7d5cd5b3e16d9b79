"""Rival strings on fixed paths, and their misclassification measure d.

Searching is slow, so `rival_search` runs only now and then. In between, the paths that it found
are scored again under each new model. Where a rival's path is in the same state as the
reference's, their scores cancel, so only the other frames are kept: the differing frames.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hmmdt.acoustic.mixtures import Mixtures
from hmmdt.acoustic.statistics import Cells, score_cells
from hmmdt.features.dataset import Batch, Dataset
from hmmdt.support.array_file import ArrayFile
from hmmdt.support.arrays import Array, row_numbers
from hmmdt.training.discriminative.interface import NO_RIVAL, Measures


@dataclass(frozen=True, eq=False)
class Rivals:
    """The rivals of some examples. Each example has the same number of places for them.

    An example is a whole utterance, or one disputed stretch of a scene.

    Attributes
    ----------
    data
        The utterances.
    utterances : (examples,)
        The utterance that each example belongs to.
    counted
        How many of an example's rivals count at a time. The rest are spares.
    first_always_counts
        Whether the rival in the first place counts even when others score better.
    cells
        Every cell that some path needs, once, sorted by state.
    reference_cells, rival_cells : (differing frames of all rivals,)
        For each differing frame of each rival in turn, which of `cells` the two paths are in.
    frame_counts : (examples, places)
        How many of those frames each rival has.
    offsets : (examples, places)
        The rest of the rival's advantage: transitions, word penalties, and frames not kept.
    divisors : (examples, places)
        The n in d; 0 where the place is empty.
    errors : (examples, places)
        The rival's word errors.
    """

    data: Dataset
    utterances: Array
    counted: int
    first_always_counts: bool
    cells: Cells
    reference_cells: Array
    rival_cells: Array
    frame_counts: Array
    offsets: Array
    divisors: Array
    errors: Array

    def highest(self, d: Array) -> Array:
        """Return each utterance's highest d, from d of shape (examples, rivals)."""
        highest = np.full(len(self.data), NO_RIVAL)
        np.maximum.at(highest, self.utterances, d.max(axis=1))
        return highest


def kept_on_disk(chunks: Iterable[Rivals]) -> list[Rivals]:
    """Return the same rivals, with their paths in a mapped temporary file and not in memory.

    The paths take about a kilobyte for each utterance, which is most of what training holds.
    """

    def paths_of(chunk: Rivals) -> list[Array]:
        return [*chunk.cells, chunk.reference_cells, chunk.rival_cells]

    def with_paths(chunk: Rivals, paths: list[Array]) -> Rivals:
        times, states, in_references, in_rivals = paths
        cells = Cells(times, states)
        return replace(chunk, cells=cells, reference_cells=in_references, rival_cells=in_rivals)

    with ArrayFile() as file:
        written = []
        for chunk in chunks:
            places = [file.write(array) for array in paths_of(chunk)]
            emptied = with_paths(chunk, [np.empty(0) for _ in places])  # frees the paths' memory
            written.append((emptied, places))
        return [
            with_paths(emptied, [file.mapped(place) for place in places])
            for emptied, places in written
        ]


class Ranking(NamedTuple):
    """The rivals that count now: their measures, and their places in the tables of `Rivals`."""

    measures: Measures
    places: Array


def rank(rivals: Rivals, advantages: Array) -> Ranking:
    """Return the rivals that count now, given each one's log score less the reference's."""
    advantages = np.where(rivals.divisors > 0, advantages, -np.inf)
    priorities = advantages.copy()
    if rivals.first_always_counts:
        priorities[:, 0] = np.inf
    places = np.argsort(-priorities, axis=1, kind="stable")[:, : rivals.counted]
    advantages, divisors, errors = (
        np.take_along_axis(table, places, axis=1)
        for table in (advantages, np.maximum(rivals.divisors, 1), rivals.errors)
    )
    d = np.maximum(advantages / divisors, NO_RIVAL)
    lengths = np.broadcast_to(rivals.data.frame_counts[rivals.utterances, None], d.shape)
    return Ranking(Measures(d, divisors, errors, lengths), places)


def misclassification_measure(mixtures: Mixtures, rivals: Rivals, batch: Batch) -> Ranking:
    """Score the fixed paths under these mixtures, and return the rivals that count with their d.

    d = (g(rival) - g(reference)) / n, where g is a path's log score (Ratnagiri et al., eq. 4).
    """
    scores = score_cells(mixtures, batch, rivals.cells)
    by_frame = scores[rivals.rival_cells] - scores[rivals.reference_cells]
    rival_of_frame = row_numbers(rivals.frame_counts.ravel())
    by_rival = np.bincount(rival_of_frame, by_frame, rivals.offsets.size)
    return rank(rivals, by_rival.reshape(rivals.offsets.shape) + rivals.offsets)


def measure(mixtures: Mixtures, rivals: Rivals) -> Measures:
    """Return just the measures, each of shape (examples, counted)."""
    return misclassification_measure(mixtures, rivals, rivals.data.batch()).measures
