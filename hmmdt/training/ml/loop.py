"""Maximum-likelihood training: a plan of steps, with a checkpoint after each."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.lexicon import BACKGROUND
from hmmdt.acoustic.mixtures import Mixtures
from hmmdt.acoustic.phones import Phones
from hmmdt.decoding.adaptation import estimate_transforms
from hmmdt.features.dataset import Dataset
from hmmdt.features.projection import Projection
from hmmdt.search.viterbi import align, can_align
from hmmdt.settings import Ml
from hmmdt.support.arrays import Array
from hmmdt.support.progress import log, track
from hmmdt.support.workers import Workers
from hmmdt.training.checkpoint import UNSAVED, Checkpoint
from hmmdt.training.ml import topology, triphones
from hmmdt.training.ml.background import MOST_CLUSTERS, Clusters, with_background
from hmmdt.training.ml.baum_welch import Expectation, expect, expect_best_path, maximise
from hmmdt.training.ml.flat_start import EARLY_VARIANCE_PRIOR, flat_start
from hmmdt.training.ml.lda import fit_classes
from hmmdt.training.ml.sampling import Sampler, transcript_visits
from hmmdt.training.ml.splitting import grow, grow_silence

CLUSTER_SIZE = 8  # Gaussians at full size; merged, they still find nearly the same paths
LDA_SAMPLE = 20  # LDA needs as many examples as this many Gaussians a state do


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
    phones: Phones | None = None
    steps_done: int = 0

    @property
    def for_speech(self) -> AcousticModel:
        """Without the background, which would take the words' faint edges and learn them."""
        return replace(self.hmms, lexicon=self.hmms.lexicon.without(BACKGROUND))


Step = Callable[[MlProgress], MlProgress]
Expect = Callable[[AcousticModel, Dataset], Expectation]


@dataclass
class MlTraining:
    """Trains models of whole words, or of phones.

    Attributes
    ----------
    data
        Not yet projected.
    word_states : (words,)
        The states of each word, or `topology.MEASURED`.
    check_topology
        Called once the number of states is settled, so that it can stop a hopeless training.
    monophones, words
        If given, the words are built from these phones, and `word_states` is only their number.
    """

    data: Dataset
    word_states: Array
    settings: Ml
    seed: int
    workers: Workers
    check_topology: Callable[[AcousticModel], object] = lambda hmms: None
    monophones: Phones | None = None
    words: Sequence[str] = ()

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
        first_pass: Step = partial(self._reestimate, expect, early_prior)
        early_pass: Step = partial(self._reestimate, expect_best_path, early_prior)
        sample_pass = partial(self._reestimate, expect_best_path, settings.variance_prior)
        full_pass = partial(self._reestimate, expect, settings.variance_prior, on_all=True)

        # At first the alignment is a guess, and a best path alone would hold on to it.
        plan: list[Step] = [first_pass] * 4 + [self._settle_topology] + [early_pass] * 3
        if self.monophones and settings.lda:  # for better alignments, which the trees will trust
            plan += [partial(self._classify_afresh, joins_background=False), *[early_pass] * 4]
        if self.monophones and settings.context == "triphone":
            plan += [self._tie, early_pass, early_pass]
        if settings.lda or self.has_background:
            plan += [self._classify_afresh, early_pass, early_pass]
        if settings.adapt:
            plan += [self._adapt, early_pass, self._adapt, early_pass]
        doublings = max(math.ceil(math.log2(settings.mixtures)), 1)  # silence may grow alone
        for left in reversed(range(doublings)):
            plan += [partial(self._grow, doublings_left=left), sample_pass, sample_pass]
        return plan + [full_pass] * settings.iterations

    @cached_property
    def has_background(self) -> bool:
        """Whether one is wanted, and there are examples to learn it from."""
        return self.settings.background_mixtures > 0 and not self.data.has_words.all()

    def _usable(self, has_joined: bool) -> Array:
        """The background's examples wait for it. Otherwise silence would learn them."""
        if self.has_background and not has_joined:
            return self.data.has_words
        return np.ones(len(self.data), bool)

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self.data, len(self.word_states), self.seed)

    @cached_property
    def _projected(self) -> Callable[[Projection], Dataset]:
        """Most steps keep the last one's projection."""
        return lru_cache(maxsize=1)(self.data.projected)

    def _vectors(self, progress: MlProgress) -> Dataset:
        return self._projected(progress.projection).adapted(progress.transforms)

    def _start(self, projection: Projection) -> MlProgress:
        if self.monophones:
            lexicon = triphones.first_lexicon(
                self.monophones, self.words, self.settings.silence_states
            )
        else:
            word_states = topology.provisional_states(self.word_states, self.data)
            lexicon = topology.whole_word_lexicon(word_states, self.settings.silence_states)
        sample = self._projected(projection)[self._sampler.enough_for(1) & self._usable(False)]
        hmms = flat_start(sample, lexicon, self.settings, self.workers)
        return MlProgress(hmms, projection, np.zeros(hmms.state_count), phones=self.monophones)

    def _reestimate(
        self, expect: Expect, variance_prior: float, progress: MlProgress, on_all: bool = False
    ) -> MlProgress:
        hmms, chosen = progress.hmms, self._usable(progress.hmms.lexicon.has_background)
        if not on_all:
            chosen &= self._sampler.enough_for(hmms.mixtures.sizes[~hmms.is_non_word].max())
        data = self._vectors(progress)[chosen]
        expectation = Expectation.zeros(hmms)
        for model, own in ((progress.for_speech, data.has_words), (hmms, ~data.has_words)):
            if own.any():
                expectation += self.workers.sum(partial(expect, model), data[own].chunks())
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
        if is_measured.any() and not self.monophones:
            sample = self._vectors(progress)[self._sampler.enough_for(1)]
            measured = topology.measured_states(
                hmms, sample, self.settings.frames_per_state, self.workers
            )
            word_states = np.where(is_measured, measured, self.word_states)
            lexicon = topology.whole_word_lexicon(word_states, self.settings.silence_states)
            hmms = topology.stretch(hmms, lexicon)
        self.check_topology(hmms)
        return replace(progress, hmms=hmms)

    def _tie(self, progress: MlProgress) -> MlProgress:
        assert progress.phones is not None
        data = self._vectors(progress)[self.data.has_words]
        hmms, phones, sources = triphones.tie(
            progress.hmms, progress.phones, self.words, data, self.workers
        )
        return replace(
            progress, hmms=hmms, phones=phones, state_frames=progress.state_frames[sources]
        )

    def _classify_afresh(self, progress: MlProgress, joins_background: bool = True) -> MlProgress:
        """Single Gaussians again: in the space that LDA finds, and with the background's."""
        hmms, settings, clusters = progress.hmms, self.settings, None
        chosen = self._sampler.enough_for(LDA_SAMPLE) & can_align(hmms, self.data)
        chosen &= self._usable(joins_background)
        if self.has_background and joins_background:
            examples = self._vectors(progress)[~self.data.has_words]
            supported = int(examples.frame_counts.sum() // settings.frames_per_gaussian)
            count = min(max(supported, 1), settings.background_mixtures, MOST_CLUSTERS)
            clusters = Clusters(examples, count, self.seed)
        classes = fit_classes(
            hmms, clusters, progress.projection, self.data, chosen, settings, self.workers
        )
        hmms = grow_silence(
            hmms.with_mixtures(classes.gaussians.of_states(np.arange(hmms.state_count))),
            progress.state_frames,
            settings.silence_mixtures,
        )
        progress = replace(progress, hmms=hmms, projection=classes.projection)
        if clusters is None:
            return progress
        own = np.arange(hmms.state_count, len(classes.counts))
        joined = with_background(hmms, classes.gaussians.of_states(own), classes.counts[own])
        return replace(progress, hmms=joined)

    def _adapt(self, progress: MlProgress) -> MlProgress:
        target, guide = progress.hmms.mixtures.merged(), partial(align, progress.for_speech)
        data = self._vectors(progress)
        transforms = estimate_transforms(target, data, guide, self.workers, passes=1)
        return replace(progress, adaptation_target=target, transforms=transforms)

    def _grow(self, progress: MlProgress, doublings_left: int) -> MlProgress:
        hmms, settings = progress.hmms, self.settings
        mixtures = hmms.mixtures
        if 2 ** (doublings_left + 1) >= CLUSTER_SIZE:  # each Gaussian now founds a cluster
            mixtures = replace(mixtures, clusters=np.arange(hmms.gaussian_count))
        for_silence = max(settings.silence_mixtures, settings.mixtures)
        final_sizes = np.where(hmms.is_non_word, for_silence, settings.mixtures)
        final_sizes[hmms.lexicon.states_used_by([BACKGROUND])] = settings.background_mixtures
        supported = progress.state_frames // settings.frames_per_gaussian
        sizes = np.minimum(np.ceil(final_sizes / 2**doublings_left), supported)
        rng = np.random.default_rng([self.seed, progress.steps_done])
        return replace(progress, hmms=hmms.with_mixtures(grow(mixtures, sizes, rng)))
