"""The MCE family: from misclassification measures to losses and slopes. It never sees a model.

Each criterion takes `d` of shape (utterances, rivals), where

    d = (rival's log score - reference's log score) / n

so that d >= 0 is an error. It returns a loss of shape (utterances,), and its slope in each entry
of `d`.

References
----------
Ratnagiri, Juang and Rabiner, "Large margin - minimum classification error using sum of shifted
sigmoids as the loss function".

McDermott and Katagiri, "A new formalization of minimum classification error using a Parzen
estimate of classification chance".
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from hmmdt.support.arrays import Array
from hmmdt.training.discriminative.interface import NO_RIVAL, Criterion

PAPER_SHIFTS = (-3, 7)  # the first and last shift of Ratnagiri et al., in units of d
PAPER_WIDTH = 1 / 1.3  # their window width h, which is 1 / gamma


def _logistic(u: Array) -> tuple[Array, Array]:
    """Return log(1 - F(u)) and F'(u) / (1 - F(u)), where F is the logistic window's integral."""
    return special.log_expit(-u), special.expit(u)


def _gaussian(u: Array) -> tuple[Array, Array]:
    """Return log(1 - F(u)) and F'(u) / (1 - F(u)), where F is the Gaussian window's integral."""
    return special.log_ndtr(-u), np.sqrt(2 / np.pi) / special.erfcx(u / np.sqrt(2))


WINDOWS = {"logistic": _logistic, "gaussian": _gaussian}


@dataclass(frozen=True)
class SmoothedError:
    """A smoothed count of string errors.

        loss = 1 - mean over shifts k of the product over rivals i of (1 - F((d_i + shift_k) / h))

    One rival and no shift is MCE (Ratnagiri et al., eq. 10). One rival and several shifts is
    large-margin MCE (eq. 12). Many rivals and no shift is the Parzen estimate of the error rate
    (McDermott and Katagiri, eq. 16).

    Parameters
    ----------
    shifts
        The first and the last shift. Every whole number between them is a shift too.
    h
        The width of the Parzen window.
    window
        The shape of the window, "logistic" or "gaussian". F is its integral.
    """

    shifts: tuple[int, int] = (0, 0)
    h: float = PAPER_WIDTH
    window: str = "logistic"

    def __call__(self, d: Array) -> tuple[Array, Array]:
        first, last = self.shifts
        u = (d + np.arange(first, last + 1)[:, None, None]) / self.h  # (shifts, utterances, rivals)
        log_beaten, hazard = WINDOWS[self.window](u)
        all_beaten = np.exp(log_beaten.sum(axis=2))  # (shifts, utterances)
        losses = 1 - all_beaten.mean(axis=0)
        slopes = (all_beaten[:, :, None] * hazard).mean(axis=0) / self.h
        return losses, slopes


@dataclass(frozen=True)
class Hinge:
    """A smooth hinge: loss = sum over rivals of h log(1 + exp((d + margin) / h)).

    It is LM-MCE's ramp without its ceiling: the loss of an outlier has no bound.
    """

    margin: float
    h: float

    def __call__(self, d: Array) -> tuple[Array, Array]:
        u = (d + self.margin) / self.h
        return self.h * np.logaddexp(0, u).sum(axis=1), special.expit(u)


@dataclass(frozen=True)
class SoftMaximum:
    """A criterion applied to classic MCE's one measure for all rivals.

    That measure is a soft maximum of their d: log(mean(exp(eta d))) / eta.
    """

    criterion: Criterion
    eta: float

    def __call__(self, d: Array) -> tuple[Array, Array]:
        rival_counts = np.maximum((d > NO_RIVAL / 2).sum(axis=1), 1)
        merged = (special.logsumexp(self.eta * d, axis=1) - np.log(rival_counts)) / self.eta
        losses, slopes = self.criterion(merged[:, None])
        return losses, slopes * special.softmax(self.eta * d, axis=1)
