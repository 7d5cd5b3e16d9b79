"""Confidence intervals and significance tests for error rates.

They resample speakers and not words, because one speaker's errors are correlated.
"""

import numpy as np
from scipy import stats

from hmmdt.support.arrays import Array

DRAWS = 2000  # random resamples; enough to show a p-value of 0.001
DRAWS_AT_ONCE = 100  # resamples in one batch, which bounds the memory for a large test set


def interval(errors: Array, totals: Array) -> tuple[float, float]:
    """Return the 95% bootstrap interval of 100 * sum(errors) / sum(totals).

    Both arrays hold counts of shape (speakers,).
    """

    def percent(errors: Array, totals: Array, axis: int = -1) -> Array:
        return 100 * errors.sum(axis) / np.maximum(totals.sum(axis), 1)

    if len(errors) < 2:  # a single count says nothing about the spread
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


def gain_interval(errors: Array, baseline: Array) -> tuple[float, float]:
    """Return the 95% bootstrap interval of the percentage of the baseline's errors that are gone.

    Both arrays hold counts of shape (seeds, speakers). Both the seeds and the speakers are drawn
    again, and each draw is the same for the two systems.
    """
    rng, (seeds, speakers) = np.random.default_rng(0), errors.shape
    gains = np.empty(DRAWS)
    for draw in range(DRAWS):
        drawn = np.ix_(rng.integers(seeds, size=seeds), rng.integers(speakers, size=speakers))
        gains[draw] = relative_gain(errors[drawn], baseline[drawn])
    low, high = np.percentile(gains, [2.5, 97.5])
    return float(low), float(high)


def relative_gain(errors: Array, baseline: Array) -> float:
    """Return how many fewer errors there are in all, as a percentage of the baseline's."""
    return float(100 * (baseline.sum() - errors.sum()) / max(baseline.sum(), 1))


def paired_p(errors: Array, other: Array) -> float:
    """Return the two-sided p-value of a paired permutation test of two systems' error counts.

    Both arrays have shape (speakers,). The test swaps the systems' counts within speakers.
    """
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
    """Return the two-sided p-value for two systems' error counts of shape (seeds, speakers).

    Both the seeds and the speakers count as random. It is a t test of the total difference, whose
    variance is the speakers' share plus the seeds', with Welch and Satterthwaite's degrees of
    freedom. With one seed, one speaker or no variance, it is `paired_p` of the first seed.
    """
    differences = errors - other
    seeds, speakers = differences.shape
    if seeds == 1 or speakers == 1:
        return paired_p(errors[0], other[0])
    speaker_variance = speakers * differences.mean(axis=0).var(ddof=1)
    seed_variance = differences.sum(axis=1).var(ddof=1) / seeds
    total, variance = differences.sum() / seeds, speaker_variance + seed_variance
    if variance == 0:
        return paired_p(errors[0], other[0])
    freedom = variance**2 / (speaker_variance**2 / (speakers - 1) + seed_variance**2 / (seeds - 1))
    t_statistic = abs(total) / np.sqrt(variance)
    return float(2 * stats.t.sf(t_statistic, freedom))
