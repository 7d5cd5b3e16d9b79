"""The one table of what each criterion's name stands for, and which settings it reads."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from hmmdt.settings import Discriminative, in_epoch
from hmmdt.support import archive, limits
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
    at_epoch,
    is_raw,
    measures_read_by,
    parameters_of,
    reads_epoch,
)
from hmmdt.training.discriminative.plugin import FileCriterion, digest_of_answers

Shifts = tuple[int, int]

PAPER_UTTERANCES = 8623  # utterances in TIDigits' training set, which the paper's width suits
MANY_RIVALS = 10  # rivals per utterance, as in the Parzen paper's N-best lists
# `shifts = "auto"` tries the margins that take in these shares of the training utterances.
COVERED_SHARES = (0.25, 0.5, 0.9)
WIDEST_SHIFTS = (PAPER_SHIFTS[0], 100)  # the widest range of shifts that "auto" may try
LOSS_SETTINGS = ("shifts", "gamma", "h", "kernel")  # the settings that shape a loss


@dataclass(frozen=True)
class Kind:
    """A kind of criterion: how to make it, and its defaults.

    Attributes
    ----------
    make
        A function that returns the criterion, given the settings, the shifts and the width h.
    shifts
        The first and last shift, unless the settings give others.
    weighs_many_rivals
        Whether it counts more rivals than the best one by default.
    reads
        The names in LOSS_SETTINGS that affect the criterion.
    """

    make: Callable[[Discriminative, Shifts, float], Criterion]
    shifts: Shifts = (0, 0)
    weighs_many_rivals: bool = False
    reads: tuple[str, ...] = LOSS_SETTINGS


def _smoothed_error(settings: Discriminative, shifts: Shifts, h: float) -> Criterion:
    return SmoothedError(shifts, h, settings.kernel)


def _hinge(_: Discriminative, shifts: Shifts, h: float) -> Criterion:
    return Hinge(shifts[1] + 0.5, h)  # the margin is where LM-MCE's ramp begins


def _kind_of_function(criterion: Criterion) -> Kind:
    """Return the kind of a plain function. If it reads raw scores, it weighs many rivals.

    Such a criterion needs them for its posteriors.
    """
    return Kind(lambda *_: criterion, weighs_many_rivals=is_raw(criterion), reads=())


KINDS = {
    "mce": Kind(_smoothed_error),
    "lm-mce": Kind(_smoothed_error, PAPER_SHIFTS),
    "parzen": Kind(_smoothed_error, weighs_many_rivals=True),
    "hinge": Kind(_hinge, PAPER_SHIFTS, reads=("shifts", "gamma", "h")),
    "mmi": _kind_of_function(baselines.mmi),
    "bmmi": _kind_of_function(baselines.boosted_mmi),
    "mwe": _kind_of_function(baselines.minimum_word_error),
    "sme": _kind_of_function(baselines.soft_margin),
}
NAMES = ("ml", *KINDS)
DEFAULT = "lm-mce"
FUNCTION = "function"  # the criterion's name when Python code passes the function itself


def names_a_file(criterion: str) -> bool:
    """Return whether a criterion's name has the form file.py:function."""
    return ":" in criterion


def _kind(settings: Discriminative, function: Criterion | None = None) -> Kind:
    """Return the kind of `function` if it is given, or else of the criterion in the settings."""
    if function is None and names_a_file(settings.criterion):
        function = FileCriterion(settings.criterion)
    if function is None and settings.criterion == FUNCTION:
        raise refuse("discriminative.criterion", "is no function", "Write file.py:function")
    return _kind_of_function(function) if function else KINDS[settings.criterion]


def unused_settings(settings: Discriminative) -> dict[str, str]:
    """Return the name of each setting that would have no effect, with the reason."""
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
    """Return a hash of the user's code that the criterion runs, or "" if it runs none."""
    sources = []
    if function is None and names_a_file(settings.criterion):
        function = FileCriterion(settings.criterion)
        sources = function.sources()
    if function is None:
        return ""
    epochs = range(1, settings.epoch_count + 1) if reads_epoch(function) else [1]
    return archive.digest(sources, [digest_of_answers(at_epoch(function, n)) for n in epochs])


def changes_with_epoch(settings: Discriminative, function: Criterion | None = None) -> bool:
    """Return whether some setting has a value for each epoch, or the criterion reads the epoch."""
    criterion = _kind(settings, function).make(settings, PAPER_SHIFTS, PAPER_WIDTH)
    return bool(settings.schedules) or reads_epoch(criterion)


def shifts_in(settings: Discriminative, epoch: int = 1) -> Shifts:
    """Return the shifts that the settings give for an epoch, or else the criterion's usual ones."""
    if pairs := settings.shift_pairs:
        return pairs[epoch - 1] if settings.has_shifts_by_epoch else pairs[0]
    return KINDS[settings.criterion].shifts if settings.criterion in KINDS else (0, 0)


def suggest_shifts(d: Array) -> list[Shifts]:
    """Return the ranges of shifts to try, given the d of each training utterance's best rival."""
    known = d[d > NO_RIVAL]
    margins = np.quantile(-known, COVERED_SHARES) if len(known) else np.zeros(1)
    last_shifts = np.unique(np.clip(margins.round(), 1, WIDEST_SHIFTS[1]))
    return [(PAPER_SHIFTS[0], int(last)) for last in last_shifts]


def rival_count(
    settings: Discriminative, other_strings: int | None, function: Criterion | None = None
) -> int:
    """Return how many rivals of each utterance count in the loss.

    `other_strings` is the number of wrong words in a grammar of isolated words, or else None.
    """
    if settings.rivals:
        return settings.rivals
    if _kind(settings, function).weighs_many_rivals:
        return min(other_strings or MANY_RIVALS, limits.RIVALS)
    return MANY_RIVALS if settings.eta else 1


def window_width(settings: Discriminative, utterances: int, epoch: int = 1) -> float:
    """Return the Parzen window's width h in an epoch, for this many training utterances."""
    if settings.h == "auto":  # a density's best Parzen width shrinks as n^(-1/5)
        return PAPER_WIDTH * (PAPER_UTTERANCES / utterances) ** 0.2
    if settings.h == "gamma":
        return 1 / in_epoch(settings.gamma, epoch)
    return in_epoch(settings.h, epoch)


def make_criterion(
    settings: Discriminative,
    utterances: int = PAPER_UTTERANCES,
    shifts: Shifts | None = None,
    function: Criterion | None = None,
    epoch: int = 1,
) -> Criterion:
    """Return the criterion of one epoch, for a training set of this many utterances.

    If given, `shifts` and `function` replace those of the settings. Raise InputError if the
    settings name a parameter that the criterion lacks, or set `eta` for one that reads more than d.
    """
    h, shifts = window_width(settings, utterances, epoch), shifts or shifts_in(settings, epoch)
    criterion = at_epoch(_kind(settings, function).make(settings, shifts, h), epoch)
    known = parameters_of(criterion)
    for name in settings.parameters.keys() - set(known):
        cause = f"{settings.criterion} has no parameter '{name}'"
        raise refuse("discriminative.parameters", cause, suggest(name, known))
    if settings.parameters:
        values = {name: in_epoch(value, epoch) for name, value in settings.parameters.items()}
        criterion = partial(criterion, **values)
    if not settings.eta:
        return criterion
    if is_raw(criterion) or measures_read_by(criterion):
        cause = f"merges the rivals' d, but {settings.criterion} reads more than d"
        raise refuse("discriminative.eta", cause, "Remove it")
    return SoftMaximum(criterion, settings.eta)
