"""Criteria: from misclassification measures to losses and their slopes.

`d` has a row for each utterance and a column for each rival string:
d = (rival's score - transcript's score) / n, so that d >= 0 is an error.
"""

import runpy
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from hmmdt import limits
from hmmdt.arrays import Array
from hmmdt.errors import refuse
from hmmdt.settings import Discriminative

Criterion = Callable[[Array], tuple[Array, Array]]

NO_RIVAL = -1e6  # fills the row of an utterance that has fewer rivals than the others
NAMES = ("ml", "mce", "lm-mce", "parzen", "hinge")
PAPER_SHIFTS = (-3, 7)
PAPER_WIDTH, PAPER_UTTERANCES = 1 / 1.3, 8623
_GRID = np.linspace(-100, 100, 4001)[:, None]


def _logistic(u: Array) -> tuple[Array, Array]:
    """log(1 - F(u)) and F'(u) / (1 - F(u)), for the cumulative F of the kernel."""
    return special.log_expit(-u), special.expit(u)


def _gaussian(u: Array) -> tuple[Array, Array]:
    return special.log_ndtr(-u), np.sqrt(2 / np.pi) / special.erfcx(u / np.sqrt(2))


KERNELS = {"logistic": _logistic, "gaussian": _gaussian}


@dataclass(frozen=True)
class SmoothedError:
    """loss = 1 - mean over shifts k of the product over rivals i of (1 - F((d_i + shift_k) / h)).

    One rival and no shift is MCE; one rival and several shifts is large-margin MCE (Ratnagiri,
    Juang and Rabiner, eqs. 10 and 12); many rivals and no shift is the Parzen estimate of the
    error rate (McDermott and Katagiri, eq. 16).
    """

    shifts: tuple[int, int] = (0, 0)
    h: float = PAPER_WIDTH
    kernel: str = "logistic"

    def __call__(self, d: Array) -> tuple[Array, Array]:
        shifts = np.arange(self.shifts[0], self.shifts[1] + 1)[:, None, None]
        log_beaten, hazard = KERNELS[self.kernel]((d + shifts) / self.h)
        correct = np.exp(log_beaten.sum(axis=2, keepdims=True))
        return 1 - correct.mean(axis=0)[:, 0], (correct * hazard).mean(axis=0) / self.h


@dataclass(frozen=True)
class Hinge:
    """LM-MCE's ramp without its ceiling: the loss of an outlier has no bound."""

    margin: float
    h: float

    def __call__(self, d: Array) -> tuple[Array, Array]:
        u = (d + self.margin) / self.h
        return self.h * np.logaddexp(0, u).sum(axis=1), special.expit(u)


@dataclass(frozen=True)
class SoftMaximum:
    """Classic MCE's rivals, merged into one: log(mean(exp(eta d))) / eta."""

    criterion: Criterion
    eta: float

    def __call__(self, d: Array) -> tuple[Array, Array]:
        rivals = np.maximum((d > NO_RIVAL / 2).sum(axis=1), 1)
        merged = (special.logsumexp(self.eta * d, axis=1) - np.log(rivals)) / self.eta
        losses, slopes = self.criterion(merged[:, None])
        return losses, slopes * special.softmax(self.eta * d, axis=1)


def load_criterion(name: str) -> Criterion:
    """Run the user's file, as their config asks, and take the function from it."""
    path, _, function = name.rpartition(":")
    try:
        criterion = runpy.run_path(path)[function]
        losses, slopes = criterion(np.array([[-1.0, NO_RIVAL]]))
        if np.shape(losses) != (1,) or np.shape(slopes) != (1, 2) or not np.isfinite(slopes).all():
            raise ValueError("it returned the wrong shapes, or slopes that are not finite")
    except Exception as error:
        remedy = "Define f(d) to return a loss for each row of d, and a slope for each entry"
        raise refuse(name, f"is not a criterion ({error!r})", remedy) from None
    return criterion


def default_shifts(settings: Discriminative) -> tuple[int, int]:
    if isinstance(settings.shifts, tuple):
        return settings.shifts
    return PAPER_SHIFTS if settings.criterion in ("lm-mce", "hinge") else (0, 0)


def rival_count(settings: Discriminative, isolated_words: int) -> int:
    """`isolated_words` is the size of the vocabulary, or 0 for connected words."""
    if settings.criterion == "parzen":
        return settings.rivals or min(isolated_words, limits.RIVALS) or 10
    return settings.rivals or (10 if settings.eta else 1)


def kernel_width(settings: Discriminative, utterances: int) -> float:
    if settings.h == "auto":  # a density's best Parzen width shrinks as n^(-1/5)
        return PAPER_WIDTH * (PAPER_UTTERANCES / utterances) ** 0.2
    return 1 / settings.gamma if settings.h == "gamma" else settings.h


def make_criterion(settings: Discriminative, shifts: tuple[int, int], utterances: int) -> Criterion:
    h = kernel_width(settings, utterances)
    criterion: Criterion
    if settings.criterion == "hinge":
        criterion = Hinge(shifts[1] + 0.5, h)
    elif settings.criterion in NAMES:
        criterion = SmoothedError(shifts, h, settings.kernel)
    else:
        criterion = load_criterion(settings.criterion)
    return SoftMaximum(criterion, settings.eta) if settings.eta else criterion


def peak_slope(criterion: Criterion) -> float:
    """Dividing by it makes one learning rate mean the same under every criterion."""
    return float(np.abs(criterion(_GRID)[1]).max()) or 1.0


def reach(criterion: Criterion) -> float:
    """The d below which a rival is not worth rescoring, even if it gains a little."""
    pulling = np.abs(criterion(_GRID)[1]) >= 0.01 * peak_slope(criterion)
    return -np.inf if pulling[0] else float(_GRID[pulling].min(initial=0)) - 2


def suggest_shifts(d: Array) -> list[tuple[int, int]]:
    """Ranges whose margins reach a quarter, a half and nine tenths of the best rivals' d."""
    known = d[d > NO_RIVAL]
    margins = -np.quantile(known, [0.75, 0.5, 0.1]) if len(known) else np.zeros(1)
    return [(PAPER_SHIFTS[0], int(top)) for top in np.unique(np.clip(margins.round(), 1, 100))]
