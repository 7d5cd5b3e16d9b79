"""How much an error rate owes to the choice of speakers. Speakers, not words, are what varies."""

import numpy as np
from scipy import stats

from hmmdt.support.arrays import Array

DRAWS = 2000  # enough to show a p of 0.001
DRAWS_AT_ONCE = 100  # bounds the memory that a large test set takes


def interval(errors: Array, totals: Array) -> tuple[float, float]:
    """The 95% bootstrap interval of 100 * errors / totals, from counts of shape (speakers,)."""

    def percent(errors: Array, totals: Array, axis: int = -1) -> Array:
        return 100 * errors.sum(axis) / np.maximum(totals.sum(axis), 1)

    if len(errors) < 2:  # one utterance says nothing of any other
        return 0.0, max(100.0, float(percent(errors, totals)))
    low, high = stats.bootstrap(
        (errors, totals),
        percent,
        paired=True,
        n_resamples=DRAWS,
        batch=DRAWS_AT_ONCE,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    return float(low), float(high)


def paired_p(errors: Array, other: Array) -> float:
    """The two-sided p of a permutation test that swaps two systems' counts within speakers."""
    differences = (errors - other)[errors != other]
    if len(differences) < 2:
        return 1.0
    result = stats.permutation_test(
        (differences,),
        np.sum,
        permutation_type="samples",
        n_resamples=DRAWS,
        batch=DRAWS_AT_ONCE,
        rng=np.random.default_rng(0),
    )
    return float(result.pvalue)


def paired_p_over_seeds(errors: Array, other: Array) -> float:
    """The two-sided p for counts of shape (seeds, speakers), where both are a matter of chance.

    It is a t test of the total difference, whose variance is the speakers' share plus the seeds',
    with Welch and Satterthwaite's degrees of freedom. With one seed it is `paired_p`.
    """
    differences = errors - other
    seeds, speakers = differences.shape
    if seeds == 1 or speakers == 1:
        return paired_p(errors[0], other[0])
    by_speakers = speakers * differences.mean(axis=0).var(ddof=1)
    by_seeds = differences.sum(axis=1).var(ddof=1) / seeds
    total, variance = differences.sum() / seeds, by_speakers + by_seeds
    if variance == 0:
        return paired_p(errors[0], other[0])
    freedom = variance**2 / (by_speakers**2 / (speakers - 1) + by_seeds**2 / (seeds - 1))
    return float(2 * stats.t.sf(abs(total) / np.sqrt(variance), freedom))
