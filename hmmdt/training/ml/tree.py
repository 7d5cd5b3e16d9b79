"""Decision trees that tie the states of triphones, with questions that come from the data.

See Young, Odell and Woodland (1994), "Tree-based state tying for high accuracy acoustic modelling".
"""

import heapq
from typing import NamedTuple

import numpy as np

from hmmdt.support.arrays import Array


class Contexts(NamedTuple):
    """One part of one phone, in each pair of neighbours that it was seen between.

    Attributes
    ----------
    neighbours : (contexts, 2)
        Left and right.
    sums : (contexts, 1 + 2 dimensions)
        Of 1, x and x^2 over its frames.
    """

    neighbours: Array
    sums: Array

    def at(self, chosen: Array) -> "Contexts":
        """Some of them."""
        return Contexts(self.neighbours[chosen], self.sums[chosen])


class Split(NamedTuple):
    """Is the neighbour on this side, 0 or 1, in this question's set of phones?"""

    gain: float
    side: int
    question: int


class Leaf(NamedTuple):
    """A tied state: its phone and part, and which (left, right) neighbours lead to it."""

    root: tuple[int, int]
    covers: Array
    contexts: Contexts


def moments(sums: Array, floor: Array) -> tuple[Array, Array]:
    """The mean and variance for each row of sums."""
    first, second = np.split(sums[..., 1:] / np.maximum(sums[..., :1], 1e-9), 2, axis=-1)
    return first, np.maximum(second - first**2, floor)


def log_likelihood(sums: Array, floor: Array) -> Array:
    """Of each row's frames under their own Gaussian: a constant - n log(det(variances)) / 2."""
    _, variances = moments(sums, floor)
    return -sums[..., 0] * np.log(variances).sum(axis=-1) / 2


def questions_from(means: Array) -> Array:
    """Sets of phones that sound alike: every cluster that Ward's method forms on the way to one.

    From (phones, dimensions) means, masks of shape (questions, phones + 1). A word's edge is last.
    """
    from scipy.cluster.hierarchy import linkage

    count = len(means)
    sets = list(np.eye(count + 1, dtype=bool))
    clusters = sets[:count]
    for first, second, *_ in linkage(means, "ward").astype(int) if count > 1 else ():
        clusters.append(clusters[first] | clusters[second])
    return np.array([*clusters, sets[count]])


def best_split(contexts: Contexts, questions: Array, floor: Array, fewest_frames: float) -> Split:
    """The question that gains most likelihood, and leaves enough frames on both sides."""
    answers = questions[:, contexts.neighbours.T].swapaxes(0, 1)  # (sides, questions, contexts)
    total, yes = contexts.sums.sum(axis=0), answers @ contexts.sums
    no = total - yes
    gains = log_likelihood(yes, floor) + log_likelihood(no, floor) - log_likelihood(total, floor)
    gains[np.minimum(yes[..., 0], no[..., 0]) < fewest_frames] = -np.inf
    side, question = np.unravel_index(gains.argmax(), gains.shape)
    return Split(float(gains[side, question]), int(side), int(question))


def grow_trees(
    roots: dict[tuple[int, int], Contexts],
    questions: Array,
    floor: Array,
    fewest_frames: float,
    most_leaves: int,
) -> list[Leaf]:
    """Split whichever leaf of all the trees gains most, until there are enough or none can be."""
    size = questions.shape[1]
    leaves = [Leaf(root, np.ones((size, size), bool), own) for root, own in roots.items()]
    queue: list[tuple[float, int, Split]] = []

    def consider(number: int) -> None:
        split = best_split(leaves[number].contexts, questions, floor, fewest_frames)
        if split.gain > 0:
            heapq.heappush(queue, (-split.gain, number, split))

    for number in range(len(leaves)):
        consider(number)
    while queue and len(leaves) < most_leaves:
        _, number, split = heapq.heappop(queue)
        (root, covers, contexts), members = leaves[number], questions[split.question]
        in_set = members[:, None] if split.side == 0 else members[None, :]
        yes = members[contexts.neighbours[:, split.side]]
        leaves[number] = Leaf(root, covers & in_set, contexts.at(yes))
        leaves.append(Leaf(root, covers & ~in_set, contexts.at(~yes)))
        consider(number)
        consider(len(leaves) - 1)
    return sorted(leaves, key=lambda leaf: leaf.root)
