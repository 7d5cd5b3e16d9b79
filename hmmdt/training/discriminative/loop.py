"""The discriminative loop: descend, watch dev, keep the best epoch, and back off on overshoot."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.features.dataset import Dataset
from hmmdt.support.arrays import Array
from hmmdt.support.progress import log, track
from hmmdt.training.checkpoint import UNSAVED, Checkpoint
from hmmdt.training.discriminative import catalogue
from hmmdt.training.discriminative.criteria import SmoothedError
from hmmdt.training.discriminative.descent import Candidate, Descent
from hmmdt.training.discriminative.interface import horizon
from hmmdt.training.discriminative.rivals import Rivals

TRIAL_RATES = (0.01, 0.03, 0.1)
CAUTION = 0.5  # the best rate for a single epoch is too high for many
USUAL_RATE = 0.015  # what the trials most often give, and so the rate where there is no dev
SAFE_D = -8  # a dev utterance this far ahead will not be lost before the next search
RISK = SmoothedError()  # on the best rival: a smoothed count of errors, steadier than the count


class Verdict(NamedTuple):
    """A model's wrong strings on dev, in percent: counted, and smoothed by RISK."""

    ser: float
    risk: float


@dataclass(frozen=True)
class Epoch:
    """One line of the history. Epoch 0 is the starting model. Error rates are in percent."""

    number: int
    rate: float
    loss: float
    train_ser: float
    dev_ser: float | None = None
    dev_risk: float | None = None


@dataclass(frozen=True, eq=False)
class Progress:
    """All that the epochs so far have made.

    Attributes
    ----------
    searched_with, pool
        The model and the utterances of the last search. Its rivals are a pure function of these,
        so a checkpoint need not hold them.
    learning_rate
        The first one, from which they fall linearly to zero.
    first_d : (utterances,)
        Of each training utterance's best rival, at the start.
    """

    current: Candidate
    best: Candidate
    best_risk: float
    searched_with: Candidate
    pool: Array
    learning_rate: float
    first_d: Array
    history: tuple[Epoch, ...]


class Search(NamedTuple):
    """What one search found: rivals for training, and d for each dev utterance."""

    rivals: list[Rivals]
    dev_d: Array


def _verdict(d: Array) -> Verdict:
    losses, _ = RISK(d[:, None])
    return Verdict(100 * float(np.mean(d >= 0)), 100 * float(losses.mean()))


def keep_or_back_off(progress: Progress, verdict: Verdict, dev_size: int) -> Progress:
    """Judge the current model: it is the new best, or it may go on, or the rate was too high.

    Dev is small, so a later epoch gets the benefit of one error's doubt.
    """
    one_error = 100 / dev_size
    if verdict.risk < progress.best_risk + one_error:
        return replace(
            progress, best=progress.current, best_risk=min(verdict.risk, progress.best_risk)
        )
    chance = np.sqrt(100 * progress.best_risk / dev_size)  # the spread of a count of errors
    if verdict.risk <= progress.best_risk + one_error + chance:
        return progress
    restart = replace(progress.best, rprop_steps=None)
    return replace(progress, current=restart, learning_rate=progress.learning_rate / 2)


@dataclass(frozen=True, eq=False)
class DiscriminativeTraining:
    """Epochs of one descent.

    Attributes
    ----------
    dev
        Prepared utterances that the starting model has not seen. With none, the last epoch is kept.
    fixed_rates
        A rate for each epoch, as an earlier run chose them.
    """

    descent: Descent
    dev: Dataset | None = None
    fixed_rates: Sequence[float] | None = None

    def first_search(self, start: AcousticModel) -> Search:
        """The search that `run` begins with. Runs from the same start can share it."""
        return self._search(Candidate(start), self._first_pool())

    def run(
        self, start: AcousticModel, checkpoint: Checkpoint = UNSAVED, first: Search | None = None
    ) -> Progress:
        """Every epoch that the checkpoint lacks."""
        settings = self.descent.settings
        if progress := checkpoint.resume(Progress):
            search = self._search(progress.searched_with, progress.pool)
        else:
            search = first or self.first_search(start)
            progress = self._begin(Candidate(start), search)
        epochs = settings.epoch_count if self.fixed_rates is None else len(self.fixed_rates)
        left = range(len(progress.history) - 1, epochs)
        for done in track(left, settings.criterion, len(left)):
            if done and done % settings.epochs_a_search == 0:
                pool = self._still_in_reach(progress, search)
                progress = replace(progress, searched_with=progress.current, pool=pool)
                del search  # two sets of rivals would double the peak memory
                search = self._search(progress.searched_with, pool)
            progress = self._epoch(progress, search, done)
            checkpoint.save(progress)
            if self.fixed_rates is None:
                self._log(progress.history[-1])
        return progress

    def _first_pool(self) -> Array:
        return np.random.default_rng(self.descent.seed).permutation(len(self.descent.data))

    def _still_in_reach(self, progress: Progress, search: Search) -> Array:
        """The pool, less the utterances that the last search found far beyond the margin."""
        d = self.descent.assess(progress.searched_with, search.rivals).d
        matters = d > horizon(self.descent.criterion)
        return progress.pool[matters] if matters.any() else progress.pool

    def _search(self, model: Candidate, pool: Array) -> Search:
        dev_d = np.empty(0) if self.dev is None else self._measure_dev(model, self.dev)
        return Search(self.descent.find_rivals(model, pool), dev_d)

    def _measure_dev(self, model: Candidate, dev: Dataset) -> Array:
        """At every frame, and with the divisor that RISK expects."""
        return self.descent.measure_afresh(model, dev, divisor="differing", stride=1)

    def _evaluate(self, model: Candidate, search: Search) -> Verdict:
        """By a new search, since a model can beat old paths and still lose to new ones."""
        assert self.dev is not None
        d, close = search.dev_d.copy(), search.dev_d > SAFE_D
        if close.any():
            d[close] = self._measure_dev(model, self.dev[close])
        return _verdict(d)

    def _begin(self, start: Candidate, search: Search) -> Progress:
        losses, first_d = self.descent.assess(start, search.rivals)
        epoch = Epoch(0, 0.0, float(losses.mean()), _verdict(first_d).ser)
        if self.dev is not None:
            verdict = _verdict(search.dev_d)
            epoch = replace(epoch, dev_ser=verdict.ser, dev_risk=verdict.risk)
        return Progress(
            current=start,
            best=start,
            best_risk=epoch.dev_risk or 0.0,
            searched_with=start,
            pool=self._first_pool(),
            learning_rate=self._first_rate(start, search),
            first_d=first_d,
            history=(epoch,),
        )

    def _first_rate(self, start: Candidate, search: Search) -> float:
        settings = self.descent.settings
        if settings.optimiser != "gpd":
            return 1.0  # of its own steps
        if settings.rate or self.dev is None:
            return settings.rate or USUAL_RATE
        risks: dict[float, float] = {}
        for rate in TRIAL_RATES:
            trial = self.descent.train_epoch(start, search.rivals, rate, 0)
            risks[rate] = self._evaluate(trial.candidate, search).risk
            if risks[rate] > min(risks.values()):
                break
        return CAUTION * min(risks, key=lambda rate: risks[rate])

    def _epoch(self, progress: Progress, search: Search, done: int) -> Progress:
        if self.fixed_rates is None:
            rate = progress.learning_rate * (1 - done / self.descent.settings.epoch_count)
        else:
            rate = self.fixed_rates[done]
        trained = self.descent.train_epoch(progress.current, search.rivals, rate, done)
        progress = replace(progress, current=trained.candidate)
        epoch = Epoch(done + 1, rate, trained.loss, trained.ser)
        if self.dev is not None:
            verdict = self._evaluate(progress.current, search)
            epoch = replace(epoch, dev_ser=verdict.ser, dev_risk=verdict.risk)
        if self.dev is None or self.descent.settings.keep == "last":
            progress = replace(progress, best=progress.current, best_risk=epoch.dev_risk or 0.0)
        else:
            progress = keep_or_back_off(progress, verdict, len(self.dev))
        return replace(progress, history=(*progress.history, epoch))

    def _log(self, epoch: Epoch) -> None:
        line = (
            f"{self.descent.settings.criterion} epoch {epoch.number}: rate {epoch.rate:.4f}, "
            f"loss {epoch.loss:.4f}, string errors {epoch.train_ser:.2f}% train"
        )
        if self.dev is not None:
            line += f", {epoch.dev_ser:.2f}% dev, dev risk {epoch.dev_risk:.2f}%"
        is_last = epoch.number == self.descent.settings.epoch_count
        log.log(logging.INFO if is_last else logging.DEBUG, line)


def choose_on_dev(
    descent: Descent, start: AcousticModel, dev: Dataset | None, checkpoint: Checkpoint = UNSAVED
) -> tuple[Descent, Progress]:
    """Train from `start`, and return the descent and the progress that did best on dev.

    There is one run or, with `shifts = "auto"`, one for each of a few ranges of shifts.
    """
    ranges, first = [descent.shifts], None
    if descent.settings.shifts == "auto" and dev is not None:
        # The widest shifts keep every rival that any narrower ones would.
        widest = replace(descent, chosen_shifts=catalogue.WIDEST_SHIFTS)
        first = DiscriminativeTraining(widest, dev).first_search(start)
        ranges = catalogue.suggest_shifts(widest.assess(Candidate(start), first.rivals).d)
    runs = []
    for shifts in ranges:
        trial = replace(descent, chosen_shifts=shifts)
        runs.append(
            (trial, DiscriminativeTraining(trial, dev).run(start, checkpoint.part(shifts), first))
        )
    return min(runs, key=lambda run: run[1].best_risk)


def repeat(
    descent: Descent, start: AcousticModel, rates: Sequence[float], checkpoint: Checkpoint = UNSAVED
) -> Candidate:
    """Train from `start` with no dev set, for one epoch at each of these learning rates."""
    return DiscriminativeTraining(descent, None, rates).run(start, checkpoint).best
