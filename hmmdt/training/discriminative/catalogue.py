"""What each criterion's name stands for, and which settings it reads. Only this file knows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from hmmdt.settings import Discriminative
from hmmdt.support import limits
from hmmdt.support.arrays import Array
from hmmdt.support.errors import refuse, suggest
from hmmdt.training.discriminative import baselines
from hmmdt.training.discriminative.criteria import (
    PAPER_SHIFTS,
    PAPER_WIDTH,
    Hinge,
    SmoothedError,
    SoftMaximum,
)
from hmmdt.training.discriminative.interface import (
    NO_RIVAL,
    Criterion,
    is_raw,
    measures_read_by,
    parameters_of,
)
from hmmdt.training.discriminative.plugin import FileCriterion, digest_of_answers

Shifts = tuple[int, int]

PAPER_UTTERANCES = 8623  # in TIDigits' training set, which the paper's width suits
MANY_RIVALS = 10  # as in the Parzen paper's N-best lists
COVERED_SHARES = (0.25, 0.5, 0.9)  # of the training utterances, by the margins that `auto` tries
WIDEST_SHIFTS = (PAPER_SHIFTS[0], 100)  # that `auto` tries
LOSS_SETTINGS = ("shifts", "gamma", "h", "kernel")


@dataclass(frozen=True)
class Kind:
    """A family of criteria.

    Attributes
    ----------
    make
        The criterion, from the settings, the shifts and h.
    shifts
        Its own, unless the settings give others.
    weighs_many_rivals
        Whether it looks past the best one by default.
    reads
        Those of LOSS_SETTINGS that change it.
    """

    make: Callable[[Discriminative, Shifts, float], Criterion]
    shifts: Shifts = (0, 0)
    weighs_many_rivals: bool = False
    reads: tuple[str, ...] = LOSS_SETTINGS


def _smoothed_error(settings: Discriminative, shifts: Shifts, h: float) -> Criterion:
    return SmoothedError(shifts, h, settings.kernel)


def _hinge(_: Discriminative, shifts: Shifts, h: float) -> Criterion:
    return Hinge(shifts[1] + 0.5, h)  # where LM-MCE's ramp begins


def _function(criterion: Criterion) -> Kind:
    """One on raw scores needs many rivals, for its posteriors."""
    return Kind(lambda *_: criterion, weighs_many_rivals=is_raw(criterion), reads=())


KINDS = {
    "mce": Kind(_smoothed_error),
    "lm-mce": Kind(_smoothed_error, PAPER_SHIFTS),
    "parzen": Kind(_smoothed_error, weighs_many_rivals=True),
    "hinge": Kind(_hinge, PAPER_SHIFTS, reads=("shifts", "gamma", "h")),
    "mmi": _function(baselines.mmi),
    "bmmi": _function(baselines.boosted_mmi),
    "mwe": _function(baselines.minimum_word_error),
    "sme": _function(baselines.soft_margin),
}
NAMES = ("ml", *KINDS)
DEFAULT = "lm-mce"
FUNCTION = "function"  # as a name, where Python code passes the criterion itself


def names_a_file(criterion: str) -> bool:
    """Whether it has the form file.py:function."""
    return ":" in criterion


def _kind(settings: Discriminative, function: Criterion | None = None) -> Kind:
    if function is None and names_a_file(settings.criterion):
        function = FileCriterion(settings.criterion)
    if function is None and settings.criterion == FUNCTION:
        raise refuse("discriminative.criterion", "is no function", "Write file.py:function")
    return _function(function) if function else KINDS[settings.criterion]


def unused_settings(settings: Discriminative) -> dict[str, str]:
    """The names of those that would change nothing, each with the reason."""
    if not settings.is_on:
        names = set(Discriminative.__struct_fields__) - {"criterion"}
        return dict.fromkeys(names, "there is no criterion")
    reads = KINDS[settings.criterion].reads if settings.criterion in KINDS else ()
    unread = set(LOSS_SETTINGS) - set(reads)
    unused = dict.fromkeys(unread, f"the criterion {settings.criterion} does not read it")
    if settings.h != "gamma":
        unused.setdefault("gamma", "h gives the width")
    if settings.optimiser != "gpd":
        unused["rate"] = f"{settings.optimiser} finds its own steps"
    if settings.optimiser != "ebw":
        unused["smoothing"] = "the optimiser is not ebw"
    return unused


def code_digest(settings: Discriminative, function: Criterion | None = None) -> str:
    """Of the user's code that the criterion runs, if any."""
    if function:
        return digest_of_answers(function)
    return FileCriterion(settings.criterion).digest() if names_a_file(settings.criterion) else ""


def default_shifts(settings: Discriminative) -> Shifts:
    """Those that the settings give, or else the criterion's own."""
    if isinstance(settings.shifts, tuple):
        return settings.shifts
    return KINDS[settings.criterion].shifts if settings.criterion in KINDS else (0, 0)


def suggest_shifts(d: Array) -> list[Shifts]:
    """Ranges to try, from each training utterance's best rival."""
    known = d[d > NO_RIVAL]
    margins = np.quantile(-known, COVERED_SHARES) if len(known) else np.zeros(1)
    return [
        (PAPER_SHIFTS[0], int(last))
        for last in np.unique(np.clip(margins.round(), 1, WIDEST_SHIFTS[1]))
    ]


def rival_count(
    settings: Discriminative, other_strings: int | None, function: Criterion | None = None
) -> int:
    """How many rivals count. A grammar of isolated words has so many `other_strings` in all."""
    if settings.rivals:
        return settings.rivals
    if _kind(settings, function).weighs_many_rivals:
        return min(other_strings or MANY_RIVALS, limits.RIVALS)
    return MANY_RIVALS if settings.eta else 1


def window_width(settings: Discriminative, utterances: int) -> float:
    """h, for a training set of this size."""
    if settings.h == "auto":  # a density's best Parzen width shrinks as n^(-1/5)
        return PAPER_WIDTH * (PAPER_UTTERANCES / utterances) ** 0.2
    return 1 / settings.gamma if settings.h == "gamma" else settings.h


def make_criterion(
    settings: Discriminative,
    utterances: int = PAPER_UTTERANCES,
    shifts: Shifts | None = None,
    function: Criterion | None = None,
) -> Criterion:
    """The criterion that the settings describe, perhaps with other shifts, or as this function."""
    h = window_width(settings, utterances)
    criterion = _kind(settings, function).make(settings, shifts or default_shifts(settings), h)
    known = parameters_of(criterion)
    for name in settings.parameters.keys() - set(known):
        cause = f"{settings.criterion} has no parameter '{name}'"
        raise refuse("discriminative.parameters", cause, suggest(name, known))
    if settings.parameters:
        criterion = partial(criterion, **settings.parameters)
    if not settings.eta:
        return criterion
    if is_raw(criterion) or measures_read_by(criterion):
        cause = f"merges the rivals' d, but {settings.criterion} reads more than d"
        raise refuse("discriminative.eta", cause, "Remove it")
    return SoftMaximum(criterion, settings.eta)
