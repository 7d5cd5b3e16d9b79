"""Aligning the letters of a lexicon's words with their phones, by expectation and maximisation.

A graphone is one letter together with the phones that it stands for, which may be none. The word
"axe" is the three graphones a:AE, x:K-S and e:(none). No lexicon says which letter gives which
phones, so that is learnt as Baum-Welch learns an alignment: each way of dividing a word's phones
among its letters is weighted by the product of its graphones' probabilities.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hmmdt.support.arrays import Array

EM_PASSES = 6
# Bounds on the most phones that one letter may have. Alphabets need two, as for the x of
# "axe". A script with a character for each syllable needs more.
PHONES_PER_LETTER = (2, 5)
TYPICAL_SHARE = 0.9  # of the words; the rest, such as abbreviations, need not have an alignment


class Graphone(NamedTuple):
    """A letter, and the phones that it stands for."""

    letter: str
    phones: tuple[str, ...]


Spelt = tuple[str, tuple[str, ...]]  # a word's letters, and the phones of one pronunciation


def _candidates(words: Sequence[Spelt], longest: int, numbers: dict[Graphone, int]) -> Array:
    """Return the number of each graphone that some words could hold, adding new ones to `numbers`.

    The words all have L letters and P phones. The result has the shape (L, longest + 1, P + 1,
    words). Its entry [i, k, j, w] is the graphone of word w's letter i and the k phones before
    place j. It is 0 where there are not that many phones.
    """
    letter_count, phone_count = map(len, words[0])
    alphabet, letters = np.unique([list(word) for word, _ in words], return_inverse=True)
    table = np.zeros((letter_count, longest + 1, phone_count + 1, len(words)), np.int32)
    for size in range(min(longest, phone_count) + 1):
        run_numbers: dict[tuple[str, ...], int] = {}
        runs = [
            [
                run_numbers.setdefault(phones[end - size : end], len(run_numbers))
                for _, phones in words
            ]
            for end in range(size, phone_count + 1)
        ]
        # Pack each run of phones with each letter, in an array of shape (letters, ends, words).
        pairs = np.array(runs) * len(alphabet) + letters.T[:, None, :]
        distinct, places = np.unique(pairs, return_inverse=True)
        run_list, letter_list = list(run_numbers), alphabet.tolist()
        graphones = (
            Graphone(letter_list[pair % len(alphabet)], run_list[pair // len(alphabet)])
            for pair in distinct.tolist()
        )
        found = [numbers.setdefault(graphone, len(numbers)) for graphone in graphones]
        table[:, size, size:] = np.array(found)[places]
    return table


def _forward(weights: Array, combine: np.ufunc) -> Array:
    """Return alpha, in which [i, j, w] is the weight of word w's first i letters as j phones.

    `weights` has the shape of `_candidates`. `combine` adds the ways, or takes the best of them.
    """
    letter_count, sizes, places, word_count = weights.shape
    alpha = np.zeros((letter_count + 1, places, word_count))
    alpha[0, 0] = 1
    for i, size in np.ndindex(letter_count, min(sizes, places)):
        arriving = alpha[i, : places - size] * weights[i, size, size:]
        combine(alpha[i + 1, size:], arriving, out=alpha[i + 1, size:])
    return alpha


def _expected_counts(candidates: Array, probabilities: Array) -> Array:
    """Return how often each graphone is expected in some words, by forward-backward."""
    weights = probabilities[candidates]
    letter_count, sizes, places, _ = weights.shape
    alpha = _forward(weights, np.add)
    beta, posteriors = np.zeros_like(alpha), np.zeros_like(weights)
    beta[-1, -1] = 1 / np.maximum(alpha[-1, -1], 1e-300)
    for i in reversed(range(letter_count)):
        for size in range(min(sizes, places)):
            onward = weights[i, size, size:] * beta[i + 1, size:]
            beta[i, : places - size] += onward
            posteriors[i, size, size:] = alpha[i, : places - size] * onward
    return np.bincount(candidates.ravel(), posteriors.ravel(), len(probabilities))


def _best_alignments(candidates: Array, probabilities: Array) -> Array:
    """Return the most likely graphones of some words by Viterbi, of shape (words, letters)."""
    weights = probabilities[candidates]
    letter_count, sizes, places, word_count = weights.shape
    alpha = _forward(weights, np.maximum)
    words, all_sizes = np.arange(word_count), np.arange(sizes)[:, None]
    place, best = np.full(word_count, places - 1), np.empty((word_count, letter_count), int)
    for i in reversed(range(letter_count)):
        arriving = alpha[i, (place - all_sizes).clip(0), words] * weights[i][:, place, words]
        size = arriving.argmax(axis=0)
        best[:, i] = candidates[i, size, place, words]
        place -= size
    return best


def align_letters(words: Sequence[Spelt]) -> tuple[list[Graphone], Array]:
    """Return the graphones that the words need, and all the words written in them, end to end.

    Graphone 0 has no letter, and follows each word. A word with too many phones is left out.
    """
    ratio = np.quantile([len(phones) / len(letters) for letters, phones in words], TYPICAL_SHARE)
    longest = int(np.clip(math.ceil(ratio), *PHONES_PER_LETTER))
    by_shape: dict[tuple[int, int], list[Spelt]] = defaultdict(list)
    for letters, phones in words:
        if len(phones) <= longest * len(letters):
            by_shape[len(letters), len(phones)].append((letters, phones))

    numbers = {Graphone("", ()): 0}
    groups = [_candidates(group, longest, numbers) for group in by_shape.values()]
    # A small lexicon has many equally likely alignments, so one phone a letter starts ahead.
    probabilities = np.array([1 if len(each.phones) == 1 else 0.1 for each in numbers])
    probabilities[0] = 0
    for _ in range(EM_PASSES):
        counts = sum((_expected_counts(g, probabilities) for g in groups), np.zeros(len(numbers)))
        probabilities = counts / max(counts.sum(), 1)

    aligned = [np.pad(_best_alignments(g, probabilities), ((0, 0), (0, 1))).ravel() for g in groups]
    used, text = np.unique(np.concatenate([[0], *aligned]), return_inverse=True)
    graphones = list(numbers)
    return [graphones[number] for number in used], text.astype(np.uint32)
