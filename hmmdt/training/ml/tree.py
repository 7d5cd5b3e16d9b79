"""Decision trees that tie the states of triphones, with questions that come from the data.

See Young, Odell and Woodland (1994), "Tree-based state tying for high accuracy acoustic modelling".
"""

import heapq
from typing import NamedTuple

import numpy as np

from hmmdt.support.arrays import Array


class Contexts(NamedTuple):
    """The statistics of one part of one phone, for each pair of neighbours that it was seen with.

    Attributes
    ----------
    neighbours : (contexts, 2)
        The phones to the left and to the right.
    sums : (contexts, 1 + 2 dimensions)
        The sums of 1, x and x^2 over each context's frames.
    """

    neighbours: Array
    sums: Array

    def at(self, chosen: Array) -> "Contexts":
        """Return the contexts that the mask `chosen` selects."""
        return Contexts(self.neighbours[chosen], self.sums[chosen])


class Split(NamedTuple):
    """A way to split a leaf, and the log likelihood that it gains.

    It asks whether the neighbour on `side` (0 is left, 1 is right) is in the set of phones that has
    the number `question`.
    """

    gain: float
    side: int
    question: int


class Leaf(NamedTuple):
    """A tied state: its phone and part, and which (left, right) neighbours lead to it."""

    root: tuple[int, int]
    covers: Array
    contexts: Contexts


def moments(sums: Array, floor: Array) -> tuple[Array, Array]:
    """Return the means and floored variances for each row of sums of 1, x and x^2."""
    first, second = np.split(sums[..., 1:] / np.maximum(sums[..., :1], 1e-9), 2, axis=-1)
    return first, np.maximum(second - first**2, floor)


def log_likelihood(sums: Array, floor: Array) -> Array:
    """Return the log likelihood of each row's n frames under the Gaussian that is fitted to them.

    The result is -n log(det(variances)) / 2. A constant is left out, since it cancels in a split.
    """
    _, variances = moments(sums, floor)
    return -sums[..., 0] * np.log(variances).sum(axis=-1) / 2


def questions_from(means: Array) -> Array:
    """Return sets of phones that sound alike: every cluster that Ward's method forms.

    `means` has shape (phones, dimensions). The result is masks of shape (questions, phones + 1),
    whose last column stands for the edge of a word.
    """
    from scipy.cluster.hierarchy import linkage

    count = len(means)
    sets = list(np.eye(count + 1, dtype=bool))
    clusters = sets[:count]
    for first, second, *_ in linkage(means, "ward").astype(int) if count > 1 else ():
        clusters.append(clusters[first] | clusters[second])
    return np.array([*clusters, sets[count]])


def best_split(contexts: Contexts, questions: Array, floor: Array, fewest_frames: float) -> Split:
    """Return the split that gains most likelihood and leaves `fewest_frames` on both sides.

    Its gain is minus infinity if no question leaves enough frames.
    """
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
    """Grow a tree from each root, and return the leaves of all the trees, sorted by root.

    Each step splits the leaf that gains most, until there are `most_leaves` or no split gains.
    """
    size = questions.shape[1]
    leaves = [Leaf(root, np.ones((size, size), bool), contexts) for root, contexts in roots.items()]
    queue: list[tuple[float, int, Split]] = []

    def consider(number: int) -> None:
        split = best_split(leaves[number].contexts, questions, floor, fewest_frames)
        if split.gain > 0:
            heapq.heappush(queue, (-split.gain, number, split))

    for number in range(len(leaves)):
        consider(number)
    while queue and len(leaves) < most_leaves:
        _, number, split = heapq.heappop(queue)
        root, covers, contexts = leaves[number]
        members = questions[split.question]
        in_set = members[:, None] if split.side == 0 else members[None, :]
        yes = members[contexts.neighbours[:, split.side]]
        leaves[number] = Leaf(root, covers & in_set, contexts.at(yes))
        leaves.append(Leaf(root, covers & ~in_set, contexts.at(~yes)))
        consider(number)
        consider(len(leaves) - 1)
    return sorted(leaves, key=lambda leaf: leaf.root)
