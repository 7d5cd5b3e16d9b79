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
from hmmdt.training.discriminative.rivals import Rivals

TRIAL_RATES = (0.01, 0.03, 0.1)  # learning rates to try on dev, for one epoch each
CAUTION = 0.5  # multiplies the best trial rate, which suits one epoch but is too high for many
USUAL_RATE = 0.015  # the learning rate where there is no dev set to try rates on
SAFE_D = -8  # a dev utterance with a lower d is taken to stay correct until the next search
RISK = SmoothedError()  # a smoothed count of errors by the best rival, steadier than the true count


class Verdict(NamedTuple):
    """A model's string error rate in percent: `ser` is counted, and `risk` is smoothed by RISK."""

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
    """The state of discriminative training after some epochs. A checkpoint holds it.

    Attributes
    ----------
    current, best
        The model that the next epoch starts from, and the model to keep.
    best_risk
        The dev risk that a later model is compared with, in percent.
    searched_with, pool
        The model and the utterance numbers of the last search. Its rivals are a pure function of
        these, so a checkpoint need not hold them.
    learning_rate
        The rate from which the epochs' rates fall linearly to zero. Backing off halves it.
    first_d : (utterances,)
        The d of each training utterance's best rival under the starting model.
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
    """Return the string error rate and the risk, given the d of each utterance's best rival."""
    losses, _ = RISK(d[:, None])
    return Verdict(100 * float(np.mean(d >= 0)), 100 * float(losses.mean()))


def keep_or_back_off(progress: Progress, verdict: Verdict, dev_size: int) -> Progress:
    """Return the progress after judging the current model by its `verdict` on dev.

    Dev is small, so the model becomes the best if its risk is within one error of the lowest. If it
    is worse by no more than chance, training just goes on. Otherwise training returns to the best
    model, and halves the learning rate.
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
    """The epochs of one descent, with the searches for rivals between them.

    Attributes
    ----------
    dev
        Prepared utterances that the starting model was not trained on. Without them, the last epoch
        is kept.
    fixed_rates
        The learning rate of each epoch, if an earlier run has chosen them.
    """

    descent: Descent
    dev: Dataset | None = None
    fixed_rates: Sequence[float] | None = None

    def first_search(self, start: AcousticModel) -> Search:
        """Return the search that `run` begins with. Runs from the same start can share it."""
        return self._search(Candidate(start), self._first_pool())

    def run(
        self, start: AcousticModel, checkpoint: Checkpoint = UNSAVED, first: Search | None = None
    ) -> Progress:
        """Train from `start`, or resume from the checkpoint, and return the final progress.

        `first` is the result of `first_search`, if the caller already has it.
        """
        settings = self.descent.settings
        if progress := checkpoint.resume(Progress):
            search = self._search(progress.searched_with, progress.pool)
        else:
            search = first or self.first_search(start)
            progress = self._begin(Candidate(start), search)
        epochs = settings.epoch_count if self.fixed_rates is None else len(self.fixed_rates)
        remaining = range(len(progress.history) - 1, epochs)
        for done in track(remaining, settings.criterion, len(remaining)):
            if done and done % settings.epochs_per_search == 0:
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
        """Return the numbers of all the training utterances, shuffled."""
        return np.random.default_rng(self.descent.seed).permutation(len(self.descent.data))

    def _still_in_reach(self, progress: Progress, search: Search) -> Array:
        """Return the pool without the utterances that the last search found safely correct."""
        d = self.descent.assess(progress.searched_with, search.rivals).d
        matters = d > self.descent.horizon
        return progress.pool[matters] if matters.any() else progress.pool

    def _search(self, model: Candidate, pool: Array) -> Search:
        """Find the rivals of the utterances in `pool`, and measure d on all of dev."""
        dev_d = np.empty(0) if self.dev is None else self.descent.measure_dev(model, self.dev)
        return Search(self.descent.find_rivals(model, pool), dev_d)

    def _evaluate(self, model: Candidate, search: Search) -> Verdict:
        """Return the model's verdict on dev, searching again the utterances that are near an error.

        A new search is needed because a model can beat the old paths and still lose to new ones.
        """
        assert self.dev is not None
        d, close = search.dev_d.copy(), search.dev_d > SAFE_D
        if close.any():
            d[close] = self.descent.measure_dev(model, self.dev[close])
        return _verdict(d)

    def _begin(self, start: Candidate, search: Search) -> Progress:
        """Return the progress before any training, with the starting model as epoch 0."""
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
        """Return the first learning rate, by trials on dev if GPD's is not given."""
        settings = self.descent.settings
        if settings.optimiser != "gpd" or isinstance(settings.rate, tuple):
            return 1.0  # the optimiser or the settings give each step's size, and this scales it
        if settings.rate or self.dev is None:
            return settings.rate or USUAL_RATE
        risks: dict[float, float] = {}
        for rate in TRIAL_RATES:
            trial = self.descent.train_epoch(start, search.rivals, rate, 0)
            risks[rate] = self._evaluate(trial.candidate, search).risk
            if risks[rate] > min(risks.values()):
                break
        return CAUTION * min(risks, key=lambda rate: risks[rate])

    def _rate(self, progress: Progress, done: int) -> float:
        """Return the learning rate of the epoch that follows the `done` earlier ones."""
        settings = self.descent.settings
        if self.fixed_rates is not None:
            return self.fixed_rates[done]
        if isinstance(settings.rate, tuple):
            return progress.learning_rate * settings.rate[done]
        return progress.learning_rate * (1 - done / settings.epoch_count)

    def _epoch(self, progress: Progress, search: Search, done: int) -> Progress:
        """Train one epoch after the `done` earlier ones, judge it, and return the new progress."""
        rate, descent = self._rate(progress, done), self.descent.in_epoch(done + 1)
        trained = descent.train_epoch(progress.current, search.rivals, rate, done)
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
        progress = DiscriminativeTraining(trial, dev).run(start, checkpoint.part(shifts), first)
        runs.append((trial, progress))
    return min(runs, key=lambda run: run[1].best_risk)


def repeat(
    descent: Descent, start: AcousticModel, rates: Sequence[float], checkpoint: Checkpoint = UNSAVED
) -> Candidate:
    """Train from `start` with no dev set, for one epoch at each of these learning rates."""
    return DiscriminativeTraining(descent, None, rates).run(start, checkpoint).best
