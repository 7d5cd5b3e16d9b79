"""How a criterion is called: it is a pure function that names what it needs.

Its first argument is the variable that it returns slopes in, of shape (utterances, rivals). That is
the raw score difference if it is called `advantage`, and otherwise d. Further arguments with no
default name attributes of `Measures`. Those with defaults are its parameters, which a config can
set. An argument named `epoch` gets the epoch's number, counted from 1. It returns a loss of shape
(utterances,), and that loss's slope in each entry of the variable.

    def mce(d): ...
    def boosted_mmi(advantage, errors, acoustic_scale=0.1, boost=0.5): ...
"""

from collections.abc import Callable
from functools import partial
from inspect import Parameter, signature
from typing import NamedTuple

import numpy as np

from hmmdt.support.arrays import Array

Criterion = Callable[..., tuple[Array, Array]]

NO_RIVAL = -1e6  # the d that pads the row of an utterance with fewer rivals than the others
NEGLIGIBLE_SLOPE = 0.01  # the share of the steepest slope below which a rival does not matter
DRIFT = 2  # about how much a rival's d can rise between searches


class Measures(NamedTuple):
    """All that a criterion may know of the rivals. Each field is (utterances, rivals).

    Attributes
    ----------
    d
        The misclassification measure, advantage / divisors, so that d >= 0 is an error. It is
        NO_RIVAL where there is no rival.
    divisors
        The number n that the advantage is divided by. It is at least 1.
    errors
        The rival's word errors.
    lengths
        The number of frames in the rival's utterance.
    """

    d: Array
    divisors: Array
    errors: Array
    lengths: Array

    @property
    def advantage(self) -> Array:
        """The rival's log score, less the reference's."""
        return self.d * self.divisors

    @staticmethod
    def of(d: Array) -> "Measures":
        """Return measures with this d, one error, a divisor of 1 and a length of 100 frames."""
        ones = np.ones(d.shape)
        return Measures(d, ones, ones, 100 * ones)


def _arguments(criterion: Criterion) -> tuple[Parameter, list[Parameter]]:
    """Return the criterion's first argument, and its others apart from *args and **kwargs."""
    first, *others = signature(criterion).parameters.values()
    return first, [p for p in others if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def is_raw(criterion: Criterion) -> bool:
    """Return whether the criterion's variable is the raw advantage, rather than d."""
    first, _ = _arguments(criterion)
    return first.name == "advantage"


def reads_epoch(criterion: Criterion) -> bool:
    """Return whether the criterion has an argument named `epoch`."""
    _, others = _arguments(criterion)
    return any(p.name == "epoch" for p in others)


def at_epoch(criterion: Criterion, epoch: int = 1) -> Criterion:
    """Return the criterion with its argument `epoch` filled in, if it has one."""
    return partial(criterion, epoch=epoch) if reads_epoch(criterion) else criterion


def measures_read_by(criterion: Criterion) -> list[str]:
    """Return the names of the measures that the criterion asks for, besides its variable."""
    _, others = _arguments(criterion)
    return [p.name for p in others if p.default is p.empty]


def parameters_of(criterion: Criterion) -> list[str]:
    """Return the names of the criterion's parameters, which a config may set."""
    _, others = _arguments(criterion)
    return [p.name for p in others if p.default is not p.empty]


def evaluate(criterion: Criterion, measures: Measures) -> tuple[Array, Array]:
    """Return the criterion's losses on these measures, and their slopes in its variable."""
    variable = measures.advantage if is_raw(criterion) else measures.d
    requested = {name: getattr(measures, name) for name in measures_read_by(criterion)}
    return criterion(variable, **requested)


# One rival at each of a wide range of d, to trace the shape of a criterion's slope.
_PROBE = Measures.of(np.linspace(-100, 100, 4001)[:, None])


def peak_slope(criterion: Criterion) -> float:
    """Return the criterion's steepest slope, or 1 if it is flat.

    Dividing by it makes a learning rate mean the same under any loss.
    """
    _, slopes = evaluate(criterion, _PROBE)
    return float(np.abs(slopes).max()) or 1.0


def horizon(criterion: Criterion) -> float:
    """Return the d below which a rival is not worth rescoring, even if it gains a little.

    It is minus infinity if the slope never fades, or if the criterion depends on more than d.
    """
    _, slopes = evaluate(criterion, _PROBE)
    matters = np.abs(slopes) >= NEGLIGIBLE_SLOPE * peak_slope(criterion)
    if matters[0] or is_raw(criterion) or measures_read_by(criterion):
        return -np.inf
    return float(_PROBE.d[matters].min(initial=0)) - DRIFT
