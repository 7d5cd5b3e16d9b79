"""The discriminative loop: descend a criterion, watch dev, keep the best, back off on overshoot."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from hmmdt.arrays import Array
from hmmdt.criteria import NO_RIVAL, Criterion, SmoothedError, peak_slope, reach
from hmmdt.features.dataset import Dataset
from hmmdt.hmms import Hmms
from hmmdt.parallel import Workers
from hmmdt.progress import log
from hmmdt.settings import Discriminative
from hmmdt.training.checkpoint import UNSAVED, Checkpoint
from hmmdt.training.rivals import Contest, Rivals, descend, find_rivals, measure, measure_afresh
from hmmdt.updates import gpd_step, rprop_step

RATES = (0.003, 0.01, 0.03, 0.1)
CAUTION = 0.5  # the best rate for a single epoch is too high for many
CHUNKS, SMALLEST_CHUNK, LARGEST_CHUNK = 32, 500, 24_000  # frames
HISTOGRAM_UTTERANCES = 1000
SAFE_D = -8
SPARES = 2  # rivals kept in reserve between searches
RISK = SmoothedError()  # on the best rival: a smoothed count of errors, which is the steadier guide


@dataclass(frozen=True)
class Epoch:
    """Percentages, but for the rate and the loss. Epoch 0 is the starting model."""

    number: int
    rate: float
    loss: float
    train_ser: float
    dev_ser: float
    dev_risk: float


@dataclass(frozen=True, eq=False)
class Candidate:
    hmms: Hmms
    rates: tuple[float, ...] = ()  # of the epochs that led to it


@dataclass(frozen=True, eq=False)
class Search:
    """The rivals in use are a pure function of this, so a checkpoint need not hold them."""

    hmms: Hmms
    pool: Array  # the training utterances that were searched


@dataclass(frozen=True, eq=False)
class GpdState:
    current: Candidate
    best: Candidate
    searched: Search
    rate: float
    before: Array  # d of each training utterance's best rival, at the start
    after: Array  # and under the best model
    best_risk: float
    history: tuple[Epoch, ...]
    rprop: Array | None = None


def _ser_and_risk(d: Array) -> tuple[float, float]:
    best = d.max(axis=1, keepdims=True)
    return 100 * float(np.mean(best >= 0)), 100 * float(RISK(best)[0].mean())


@dataclass
class Descent:
    train: Dataset
    contest: Contest
    criterion: Criterion
    settings: Discriminative
    seed: int
    workers: Workers
    _found: tuple[Search, list[Rivals]] | None = field(default=None, init=False)
    _judged: tuple[Hmms, Array] | None = field(default=None, init=False)

    def run(self, start: Hmms, dev: Dataset, checkpoint: Checkpoint = UNSAVED) -> GpdState:
        state = checkpoint.resume(GpdState) or self._begin(start, dev)
        while len(state.history) <= self.settings.epochs:
            state = self._advance(state, dev)
            checkpoint.save(state)
            e = state.history[-1]
            log.info(
                f"{self.settings.criterion} epoch {e.number}: rate {e.rate:.4f}, "
                f"loss {e.loss:.4f}, string errors {e.train_ser:.2f}% train, "
                f"{e.dev_ser:.2f}% dev, dev risk {e.dev_risk:.2f}%"
            )
        sample = self.train[:: len(self.train) // HISTOGRAM_UTTERANCES + 1]
        after = self._afresh(state.best.hmms, sample, self.contest.scale)
        return replace(state, after=after.max(axis=1))

    def replay(self, start: Hmms, rates: Sequence[float], checkpoint: Checkpoint = UNSAVED) -> Hmms:
        """Epochs at rates that an earlier run chose, with no dev set."""
        none = np.empty(0)
        state = checkpoint.resume(GpdState) or GpdState(
            Candidate(start), Candidate(start), self._first_search(start), 0, none, none, 0, ()
        )
        for number, rate in list(enumerate(rates))[len(state.current.rates) :]:
            if number and number % self.settings.search_every == 0:
                state = self._next_search(state)
            state, _, _ = self._epoch(state, rate, number)
            checkpoint.save(state)
        return state.current.hmms

    def first_measures(self, start: Hmms) -> Array:
        return self._measures(start, self._rivals(self._first_search(start))).max(axis=1)

    def _begin(self, start: Hmms, dev: Dataset) -> GpdState:
        search = self._first_search(start)
        d = self._measures(start, self._rivals(search))
        ser, risk = self._judge(start, start, dev)
        first = Epoch(0, 0.0, float(self.criterion(d)[0].mean()), _ser_and_risk(d)[0], ser, risk)
        best = d.max(axis=1)
        state = GpdState(
            Candidate(start), Candidate(start), search, 1.0, best, best, risk, (first,)
        )
        if self.settings.optimiser == "rprop":
            return state
        if self.settings.rate:
            return replace(state, rate=self.settings.rate)
        risks: dict[float, float] = {}
        for rate in RATES:
            risks[rate] = self._judge(self._epoch(state, rate, 0)[0].current.hmms, start, dev)[1]
            if risks[rate] > min(risks.values()):
                break
        return replace(state, rate=CAUTION * min(risks, key=risks.__getitem__))

    def _advance(self, state: GpdState, dev: Dataset) -> GpdState:
        done, settings = len(state.history) - 1, self.settings
        if done and done % settings.search_every == 0:
            state = self._next_search(state)
        rate = state.rate * (1 - done / settings.epochs)
        state, loss, train_ser = self._epoch(state, rate, done)
        ser, risk = self._judge(state.current.hmms, state.searched.hmms, dev)
        state = replace(
            state, history=(*state.history, Epoch(done + 1, rate, loss, train_ser, ser, risk))
        )
        if risk < state.best_risk and ser <= state.history[0].dev_ser:
            return replace(state, best=state.current, best_risk=risk)
        chance = np.sqrt(100 * state.best_risk / len(dev))  # the spread of a count of errors
        if not risk <= state.best_risk + chance:
            return replace(state, current=state.best, rate=state.rate / 2, rprop=None)
        return state

    def _epoch(self, state: GpdState, rate: float, number: int) -> tuple[GpdState, float, float]:
        """The state after one pass, and the mean loss and string error rate met on the way."""
        rivals = self._rivals(state.searched)
        hmms, rprop, peak = state.current.hmms, state.rprop, peak_slope(self.criterion)
        order = np.random.default_rng([self.seed, number]).permutation(len(rivals))
        batch = 2 if self._chunk_frames < LARGEST_CHUNK else 4
        batch = len(rivals) if self.settings.optimiser == "rprop" else batch
        loss = errors = 0.0
        for first in range(0, len(order), batch):
            chunks = [rivals[i] for i in order[first : first + batch]]
            statistics = self.workers.sum(descend, (hmms, self.criterion, peak), chunks)
            loss, errors = loss + statistics.objective, errors + statistics.errors
            if self.settings.optimiser == "rprop":
                hmms, rprop = rprop_step(hmms, statistics, rate, rprop)
            else:
                hmms = gpd_step(hmms, statistics, rate)
        state = replace(state, current=Candidate(hmms, (*state.current.rates, rate)), rprop=rprop)
        return state, loss / len(self.train), 100 * errors / len(self.train)

    def _judge(self, hmms: Hmms, searched: Hmms, dev: Dataset) -> tuple[float, float]:
        """By a new search, since a model can beat old paths and still lose to new ones.

        It leaves out the utterances that were safe by a wide margin under `searched`.
        """
        if self._judged is None or self._judged[0] is not searched:
            self._judged = searched, self._afresh(searched, dev, "differing")
        d = self._judged[1].copy()
        if hmms is not searched and (close := d[:, 0] > SAFE_D).any():
            d[close] = self._afresh(hmms, dev[close], "differing")
        return _ser_and_risk(d)

    def _afresh(self, hmms: Hmms, data: Dataset, scale: str) -> Array:
        job = hmms, self.contest._replace(rivals=1, scale=scale)
        return np.concatenate([*self.workers.map(measure_afresh, job, data.chunks())])

    def _first_search(self, start: Hmms) -> Search:
        return Search(start, np.random.default_rng(self.seed).permutation(len(self.train)))

    def _next_search(self, state: GpdState) -> GpdState:
        """Utterances that the last search found to be beyond the loss's reach drop out."""
        last = state.searched
        near = self._measures(last.hmms, self._rivals(last)).max(axis=1) > reach(self.criterion)
        pool = last.pool[near] if near.any() else last.pool
        return replace(state, searched=Search(state.current.hmms, pool))

    @cached_property
    def _chunk_frames(self) -> int:
        return int(np.clip(self.train.lengths.sum() // CHUNKS + 1, SMALLEST_CHUNK, LARGEST_CHUNK))

    def _rivals(self, search: Search) -> list[Rivals]:
        if self._found is None or self._found[0] is not search:
            self._found, chunks = None, self.train[search.pool].split(self._chunk_frames)
            job = search.hmms, self.contest._replace(spares=SPARES, reach=reach(self.criterion))
            self._found = search, [*self.workers.map(find_rivals, job, chunks, "Finding rivals")]
        return self._found[1]

    def _measures(self, hmms: Hmms, rivals: list[Rivals]) -> Array:
        return np.concatenate([*self.workers.map(measure, hmms, rivals)])


def histogram(d: Array) -> dict[str, list[float]]:
    """Of the best rivals' d, in bins of width 1/2, as densities."""
    known = np.clip(d[d > NO_RIVAL], -49.9, 19.9)
    counts, edges = np.histogram(known, np.arange(-50, 20.5, 0.5))
    return {"edges": edges.tolist(), "density": (2 * counts / max(len(known), 1)).round(5).tolist()}
