"""Maximum-likelihood training: a plan of steps, with a checkpoint after each."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain

import numpy as np

from hmmdt import limits
from hmmdt.adaptation import estimate_transforms
from hmmdt.arrays import Array, bounds_of, owners, ranges, row_sums
from hmmdt.errors import refuse
from hmmdt.features.dataset import Dataset
from hmmdt.features.view import View
from hmmdt.hmms import Hmms
from hmmdt.parallel import Workers
from hmmdt.progress import log, track
from hmmdt.settings import Ml
from hmmdt.training import start
from hmmdt.training.baum_welch import align, expect, fits
from hmmdt.training.checkpoint import UNSAVED, Checkpoint
from hmmdt.updates import grow, reestimate

EXAMPLES_PER_GAUSSIAN = 40  # of each word: all that an early pass needs
FEWEST_EXAMPLES = 2000  # of all words together
EARLY_PRIOR = 30  # keeps a word with one example from locking on to its first alignment
COARSENESS = 8  # Gaussians in a family, at full size


@dataclass(frozen=True, eq=False)
class MlState:
    hmms: Hmms
    view: View
    target: Hmms | None = None  # of speaker adaptation
    transforms: Array | None = None  # of the training speakers
    frames: Array | None = None  # that each state has in all the data
    likelihoods: tuple[float, ...] = ()  # per frame, before each pass
    steps_done: int = 0

    def see(self, data: Dataset) -> Dataset:
        """The training data as these models expect it."""
        return data.viewed(self.view).adapted(self.transforms)


Step = Callable[[MlState], MlState]


@dataclass
class MlTraining:
    data: Dataset
    lengths: Array  # states for each word, 0 where its duration decides; then silence's
    settings: Ml
    seed: int
    workers: Workers
    check_topology: Callable[[Hmms], object] = lambda hmms: None

    def run(self, view: View, checkpoint: Checkpoint = UNSAVED) -> MlState:
        state = checkpoint.resume(MlState) or MlState(self._start(view), view)
        steps = self._plan()[state.steps_done :]
        for step in track(steps, "Baum-Welch", len(steps)):
            state = replace(step(state), steps_done=state.steps_done + 1)
            checkpoint.save(state)
        hmms = state.hmms
        log.info(
            f"ML: {hmms.states:,} states, {len(hmms.weights):,} Gaussians, "
            f"log likelihood {state.likelihoods[-1]:.2f} a frame"
        )
        return state

    def _plan(self) -> list[Step]:
        settings = self.settings
        early: Step = partial(self._iterate, prior=max(settings.variance_prior, EARLY_PRIOR))
        quick = partial(self._iterate, prior=settings.variance_prior)
        plan: list[Step] = [early] * 4 + [self._fix_topology] + [early] * 3
        if settings.lda:
            plan += [self._learn_view, early, early]
        if settings.adapt:
            plan += [self._adapt, early, self._adapt, early]
        doublings = max(math.ceil(math.log2(settings.mixtures)), 1)  # silence may grow alone
        for left in reversed(range(doublings)):
            plan += [partial(self._grow, doublings_left=left), quick, quick]
        return plan + [partial(quick, everything=True)] * settings.iterations

    @cached_property
    def _turns(self) -> Array:
        """For each utterance, the fewest examples of one of its words that a shuffle puts first."""
        order = np.random.default_rng(self.seed).permutation(len(self.data))
        transcripts = [words or (len(self.lengths),) for words in self.data[order].transcripts]
        words = np.fromiter(chain.from_iterable(transcripts), np.int64)
        earlier = np.empty_like(words)
        earlier[np.argsort(words, kind="stable")] = ranges(0, np.bincount(words))
        turns = np.full(len(order), len(words))
        np.minimum.at(turns, order[owners(np.array([len(t) for t in transcripts]))], earlier)
        return turns

    def _enough(self, mixtures: float) -> Array:
        """A sample with enough of every word, however rare, for this many Gaussians a state."""
        return self._turns < max(
            EXAMPLES_PER_GAUSSIAN * mixtures, FEWEST_EXAMPLES / len(self.lengths)
        )

    def _word_counts(self, data: Dataset) -> Array:
        """Silence counts once in each utterance."""
        words = np.fromiter(chain.from_iterable(data.transcripts), np.int64)
        return np.append(np.bincount(words, minlength=len(self.lengths) - 1), len(data))

    @cached_property
    def _all_word_counts(self) -> Array:
        return self._word_counts(self.data)

    def _start(self, view: View) -> Hmms:
        words = np.array([max(len(transcript), 1) for transcript in self.data.transcripts])
        brisk = np.quantile(self.data.lengths / words, 0.02)
        lengths = self.lengths.copy()
        lengths[:-1][lengths[:-1] == 0] = np.clip(brisk, 1, start.PROVISIONAL_STATES)
        _check_size(lengths)
        sample = self.data.viewed(view)[self._enough(1)]
        return start.flat_start(sample, lengths, self.settings, self.workers)

    def _iterate(self, state: MlState, prior: float, everything: bool = False) -> MlState:
        hmms, data = state.hmms, state.see(self.data)
        if not everything:
            data = data[self._enough(hmms.sizes[: hmms.word_bounds[hmms.silence]].max())]
        statistics = self.workers.sum(expect, hmms, data.chunks())
        share = (self._word_counts(data) + 1e-9) / (self._all_word_counts + 1e-9)
        return replace(
            state,
            hmms=reestimate(hmms, statistics, prior),
            frames=row_sums(statistics.occupancy, hmms.state_bounds) / share[hmms.word_of_state],
            likelihoods=(*state.likelihoods, statistics.objective / max(statistics.count, 1)),
        )

    def _fix_topology(self, state: MlState) -> MlState:
        hmms = state.hmms
        if (self.lengths[:-1] == 0).any():
            sample = state.see(self.data)[self._enough(1)]
            measured = start.measured_lengths(
                hmms, sample, self.settings.frames_per_state, self.workers
            )
            lengths = np.where(self.lengths > 0, self.lengths, measured)
            _check_size(lengths)
            hmms = start.stretch(hmms, lengths)
        self.check_topology(hmms)
        return replace(state, hmms=hmms)

    def _learn_view(self, state: MlState) -> MlState:
        from hmmdt.training.lda import learn_view

        chosen = self._enough(10) & fits(state.hmms, self.data)
        hmms, view = learn_view(
            state.hmms, state.view, self.data, chosen, self.settings, self.workers
        )
        assert state.frames is not None
        return replace(state, hmms=start.grow_silence(hmms, state.frames, self.settings), view=view)

    def _adapt(self, state: MlState) -> MlState:
        hmms, data = state.hmms, state.see(self.data)
        target = replace(hmms, families=np.zeros_like(hmms.families)).coarse
        transforms = estimate_transforms(target, data, partial(align, hmms), self.workers)
        return replace(state, target=target, transforms=transforms)

    def _grow(self, state: MlState, doublings_left: int) -> MlState:
        hmms, settings = state.hmms, self.settings
        assert state.frames is not None
        if 2 ** (doublings_left + 1) >= COARSENESS:
            hmms = replace(hmms, families=np.arange(len(hmms.weights)))
        silent = hmms.word_of_state == hmms.silence
        most = np.where(
            silent, max(settings.silence_mixtures, settings.mixtures), settings.mixtures
        )
        supported = state.frames // settings.frames_per_gaussian
        sizes = np.minimum(np.ceil(most / 2**doublings_left), supported)
        return replace(
            state, hmms=grow(hmms, sizes, np.random.default_rng([self.seed, state.steps_done]))
        )


def _check_size(lengths: Array) -> None:
    if (states := bounds_of(lengths)[-1]) > limits.STATES:
        cause = f"gives {states:,} states in all; the limit is {limits.STATES:,}"
        raise refuse("ml.states", cause, "Use fewer states a word")
