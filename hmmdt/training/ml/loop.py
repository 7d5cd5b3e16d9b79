"""Maximum-likelihood training: a plan of steps, with a checkpoint after each."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.mixtures import Mixtures
from hmmdt.decoding.adaptation import estimate_transforms
from hmmdt.features.dataset import Dataset
from hmmdt.features.projection import Projection
from hmmdt.search.viterbi import align, can_align
from hmmdt.settings import Ml
from hmmdt.support.arrays import Array
from hmmdt.support.progress import log, track
from hmmdt.support.workers import Workers
from hmmdt.training.checkpoint import UNSAVED, Checkpoint
from hmmdt.training.ml import topology
from hmmdt.training.ml.baum_welch import expect, maximise
from hmmdt.training.ml.flat_start import EARLY_VARIANCE_PRIOR, flat_start
from hmmdt.training.ml.lda import learn_projection
from hmmdt.training.ml.sampling import Sampler, transcript_visits
from hmmdt.training.ml.splitting import grow, grow_silence

FAMILY_SIZE = 8  # Gaussians at full size; merged, they still find nearly the same paths
LDA_SAMPLE = 10  # LDA needs as many examples as this many Gaussians a state do


@dataclass(frozen=True, eq=False)
class MlProgress:
    """All that the steps so far have made.

    Attributes
    ----------
    state_frames : (states,)
        How many frames each state has in all the data, by the last pass.
    adaptation_target, transforms
        Of speaker-adaptive training.
    likelihoods
        The log likelihood a frame, before each pass.
    """

    hmms: AcousticModel
    projection: Projection
    state_frames: Array
    adaptation_target: Mixtures | None = None
    transforms: Array | None = None
    likelihoods: tuple[float, ...] = ()
    steps_done: int = 0


Step = Callable[[MlProgress], MlProgress]


@dataclass
class MlTraining:
    """Trains whole-word models.

    Attributes
    ----------
    data
        Not yet projected.
    word_states : (words,)
        The states of each word, or `topology.MEASURED`.
    check_topology
        Called once the number of states is settled, so that it can stop a hopeless training.
    """

    data: Dataset
    word_states: Array
    settings: Ml
    seed: int
    workers: Workers
    check_topology: Callable[[AcousticModel], object] = lambda hmms: None

    def run(self, projection: Projection, checkpoint: Checkpoint = UNSAVED) -> MlProgress:
        """Every step that the checkpoint lacks, starting in this projection."""
        progress = checkpoint.resume(MlProgress) or self._start(projection)
        steps = self._plan()[progress.steps_done :]
        for step in track(steps, "Baum-Welch", len(steps)):
            progress = replace(step(progress), steps_done=progress.steps_done + 1)
            checkpoint.save(progress)
        log.info(
            f"ML: {progress.hmms.state_count:,} states, {progress.hmms.gaussian_count:,} "
            f"Gaussians, log likelihood {progress.likelihoods[-1]:.2f} a frame"
        )
        return progress

    def _plan(self) -> list[Step]:
        settings = self.settings
        early_prior = max(settings.variance_prior, EARLY_VARIANCE_PRIOR)
        early_pass: Step = partial(self._baum_welch, variance_prior=early_prior)
        sample_pass = partial(self._baum_welch, variance_prior=settings.variance_prior)
        full_pass = partial(sample_pass, on_all=True)

        plan: list[Step] = [early_pass] * 4 + [self._settle_topology] + [early_pass] * 3
        if settings.lda:
            plan += [self._learn_projection, early_pass, early_pass]
        if settings.adapt:
            plan += [self._adapt, early_pass, self._adapt, early_pass]
        doublings = max(math.ceil(math.log2(settings.mixtures)), 1)  # silence may grow alone
        for left in reversed(range(doublings)):
            plan += [partial(self._grow, doublings_left=left), sample_pass, sample_pass]
        return plan + [full_pass] * settings.iterations

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self.data, len(self.word_states), self.seed)

    def _vectors(self, progress: MlProgress) -> Dataset:
        return self.data.projected(progress.projection).adapted(progress.transforms)

    def _start(self, projection: Projection) -> MlProgress:
        word_states = topology.provisional_states(self.word_states, self.data)
        lexicon = topology.whole_word_lexicon(word_states, self.settings.silence_states)
        sample = self.data.projected(projection)[self._sampler.enough_for(1)]
        hmms = flat_start(sample, lexicon, self.settings, self.workers)
        return MlProgress(hmms, projection, np.zeros(hmms.state_count))

    def _baum_welch(
        self, progress: MlProgress, variance_prior: float, on_all: bool = False
    ) -> MlProgress:
        hmms, data = progress.hmms, self._vectors(progress)
        if not on_all:
            data = data[self._sampler.enough_for(hmms.mixtures.sizes[~hmms.is_non_word].max())]
        expectation = self.workers.sum(partial(expect, hmms), data.chunks())
        frames = hmms.mixtures.state_sums(expectation.statistics.occupancy)
        in_sample, in_all = (transcript_visits(hmms.lexicon, own) for own in (data, self.data))
        likelihood = expectation.log_likelihood / max(expectation.frames, 1)
        return replace(
            progress,
            hmms=maximise(hmms, expectation, variance_prior),
            state_frames=frames * in_all / np.maximum(in_sample, 1),
            likelihoods=(*progress.likelihoods, likelihood),
        )

    def _settle_topology(self, progress: MlProgress) -> MlProgress:
        hmms, is_measured = progress.hmms, self.word_states == topology.MEASURED
        if is_measured.any():
            sample = self._vectors(progress)[self._sampler.enough_for(1)]
            measured = topology.measured_states(
                hmms, sample, self.settings.frames_per_state, self.workers
            )
            word_states = np.where(is_measured, measured, self.word_states)
            lexicon = topology.whole_word_lexicon(word_states, self.settings.silence_states)
            hmms = topology.stretch(hmms, lexicon)
        self.check_topology(hmms)
        return replace(progress, hmms=hmms)

    def _learn_projection(self, progress: MlProgress) -> MlProgress:
        chosen = self._sampler.enough_for(LDA_SAMPLE) & can_align(progress.hmms, self.data)
        hmms, projection = learn_projection(
            progress.hmms, progress.projection, self.data, chosen, self.settings, self.workers
        )
        hmms = grow_silence(hmms, progress.state_frames, self.settings.silence_mixtures)
        return replace(progress, hmms=hmms, projection=projection)

    def _adapt(self, progress: MlProgress) -> MlProgress:
        target, guide = progress.hmms.mixtures.merged(), partial(align, progress.hmms)
        data = self._vectors(progress)
        transforms = estimate_transforms(target, data, guide, self.workers, passes=1)
        return replace(progress, adaptation_target=target, transforms=transforms)

    def _grow(self, progress: MlProgress, doublings_left: int) -> MlProgress:
        hmms, settings = progress.hmms, self.settings
        mixtures = hmms.mixtures
        if 2 ** (doublings_left + 1) >= FAMILY_SIZE:  # each Gaussian now founds a family
            mixtures = replace(mixtures, families=np.arange(hmms.gaussian_count))
        for_silence = max(settings.silence_mixtures, settings.mixtures)
        final_sizes = np.where(hmms.is_non_word, for_silence, settings.mixtures)
        supported = progress.state_frames // settings.frames_per_gaussian
        sizes = np.minimum(np.ceil(final_sizes / 2**doublings_left), supported)
        rng = np.random.default_rng([self.seed, progress.steps_done])
        return replace(progress, hmms=hmms.with_mixtures(grow(mixtures, sizes, rng)))
