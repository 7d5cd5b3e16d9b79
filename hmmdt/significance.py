"""How much an error rate owes to the choice of speakers. Speakers, not words, are what varies."""

import numpy as np

from hmmdt.arrays import Array

DRAWS = 2000


def interval(errors: Array, totals: Array) -> tuple[float, float]:
    """The 95% bootstrap interval of 100 * errors / totals, from counts for each speaker."""
    rng, size = np.random.default_rng(0), len(errors)
    draws = (rng.integers(size, size=size) for _ in range(DRAWS))
    rates = [100 * errors[draw].sum() / max(totals[draw].sum(), 1) for draw in draws]
    low, high = np.quantile(rates, [0.025, 0.975])
    return float(low), float(high)


def paired_p(errors: Array, other: Array) -> float:
    """The two-sided p of a permutation test that swaps two systems' counts within speakers."""
    rng, gaps = np.random.default_rng(0), (errors - other)[errors != other]
    swapped = np.array([(2 * rng.integers(2, size=len(gaps)) - 1) @ gaps for _ in range(DRAWS)])
    return float((1 + np.sum(np.abs(swapped) >= abs(gaps.sum()))) / (1 + DRAWS))
