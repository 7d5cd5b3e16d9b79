"""Maximum-likelihood training: a plan of steps, with a checkpoint after each."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.mixtures import Mixtures
from hmmdt.acoustic.phones import Phones
from hmmdt.decoding.adaptation import estimate_transforms
from hmmdt.features.dataset import Dataset
from hmmdt.features.projection import Projection
from hmmdt.search.viterbi import align, can_align
from hmmdt.settings import Ml
from hmmdt.support.arrays import Array
from hmmdt.support.progress import track
from hmmdt.support.workers import Workers
from hmmdt.training.checkpoint import UNSAVED, Checkpoint
from hmmdt.training.ml import topology, triphones
from hmmdt.training.ml.baum_welch import Expectation, expect, expect_best_path, maximise
from hmmdt.training.ml.flat_start import EARLY_VARIANCE_PRIOR, flat_start
from hmmdt.training.ml.lda import aligned_chunk, fit_classes
from hmmdt.training.ml.sampling import Sampler, transcript_visits
from hmmdt.training.ml.splitting import grow, grow_silence, with_own_clusters

LDA_SAMPLE = 20  # LDA uses the sample that would suit this many Gaussians per state


@dataclass(frozen=True, eq=False)
class MlProgress:
    """The state of maximum-likelihood training after some steps. A checkpoint holds it.

    Attributes
    ----------
    state_frames : (states,)
        The number of frames that each state has in all the data, as the last pass estimated it.
    adaptation_target, transforms
        The Gaussians that speaker-adaptive training adapts towards, and each speaker's transform.
    likelihoods
        The log likelihood per frame before each pass.
    new_features
        The passes, counted from 0, that are the first in a new projection or adaptation.
    """

    hmms: AcousticModel
    projection: Projection
    state_frames: Array
    adaptation_target: Mixtures | None = None
    transforms: Array | None = None
    likelihoods: tuple[float, ...] = ()
    new_features: tuple[int, ...] = ()
    phones: Phones | None = None
    steps_done: int = 0

    def in_new_features(self, **changes: Any) -> "MlProgress":
        """Return the state with changed features. Later likelihoods do not compare with earlier."""
        return replace(self, new_features=(*self.new_features, len(self.likelihoods)), **changes)


Step = Callable[[MlProgress], MlProgress]
Expect = Callable[[AcousticModel, Dataset], Expectation]


@dataclass
class MlTraining:
    """The maximum-likelihood training of a model of whole words, or of phones.

    Attributes
    ----------
    data
        The training utterances, not yet projected.
    word_states : (words,)
        The number of states of each word, or `topology.MEASURED`.
    check_topology
        A function that is called once the number of states is settled, and may stop the training.
    monophones, words
        The phones to build words from, if any, and the vocabulary. With phones, only the length of
        `word_states` is used.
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
        """Run the plan's steps, and return the final state.

        Training resumes from the checkpoint, or else makes a flat start in this `projection`.
        """
        progress = checkpoint.resume(MlProgress) or self._start(projection)
        steps = self._plan()[progress.steps_done :]
        for step in track(steps, "Baum-Welch", len(steps)):
            progress = replace(step(progress), steps_done=progress.steps_done + 1)
            checkpoint.save(progress)
        return progress

    def _plan(self) -> list[Step]:
        """Return the steps that follow the flat start, in order."""
        settings = self.settings
        early_prior = max(settings.variance_prior, EARLY_VARIANCE_PRIOR)
        first_pass: Step = partial(self._reestimate, expect, early_prior)
        early_pass: Step = partial(self._reestimate, expect_best_path, early_prior)
        sample_pass = partial(self._reestimate, expect_best_path, settings.variance_prior)
        full_pass = partial(self._reestimate, expect, settings.variance_prior, on_all=True)

        # The first passes use forward-backward, since Viterbi would cling to the rough flat start.
        plan: list[Step] = [first_pass] * 4 + [self._settle_topology] + [early_pass] * 3
        if self.monophones and settings.lda:  # LDA improves the alignments that the trees use
            plan += [self._refit_classes, *[early_pass] * 4]
        if self.monophones and settings.context == "triphone":
            plan += [self._tie, early_pass, early_pass]
        if settings.lda:
            plan += [self._refit_classes, early_pass, early_pass]
        if settings.adapt:
            plan += [self._adapt, early_pass, self._adapt, early_pass]
        doublings = max(math.ceil(math.log2(settings.mixtures)), 1)  # silence may still grow
        for left in reversed(range(doublings)):
            plan += [partial(self._grow, doublings_left=left), sample_pass, sample_pass]
        return plan + [full_pass] * settings.iterations

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self.data, len(self.word_states), self.seed)

    @cached_property
    def _projected(self) -> Callable[[Projection], Dataset]:
        """A function that projects the data. It caches one result, which most steps reuse."""
        return lru_cache(maxsize=1)(self.data.projected)

    def _vectors(self, progress: MlProgress) -> Dataset:
        """Return the data under the current projection and speaker transforms."""
        return self._projected(progress.projection).adapted(progress.transforms)

    def _start(self, projection: Projection) -> MlProgress:
        """Return the state after a flat start in this projection."""
        if self.monophones:
            lexicon = triphones.first_lexicon(
                self.monophones, self.words, self.settings.silence_states
            )
        else:
            word_states = topology.provisional_states(self.word_states, self.data)
            lexicon = topology.whole_word_lexicon(word_states, self.settings.silence_states)
        sample = self._projected(projection)[self._sampler.enough_for(1)]
        hmms = flat_start(sample, lexicon, self.settings, self.workers)
        return MlProgress(hmms, projection, np.zeros(hmms.state_count), phones=self.monophones)

    def _reestimate(
        self, expect: Expect, variance_prior: float, progress: MlProgress, on_all: bool = False
    ) -> MlProgress:
        """Run one pass of expectation and maximisation, on a sample unless `on_all` is set."""
        hmms, data = progress.hmms, self._vectors(progress)
        if not on_all:
            data = data[self._sampler.enough_for(hmms.mixtures.sizes[~hmms.is_non_word].max())]
        expectation = self.workers.sum(partial(expect, hmms), data.chunks())
        frames = hmms.mixtures.state_sums(expectation.statistics.occupancy)
        sample_visits = transcript_visits(hmms.lexicon, data)
        all_visits = transcript_visits(hmms.lexicon, self.data)
        likelihood = expectation.log_likelihood / max(expectation.frames, 1)
        return replace(
            progress,
            hmms=maximise(hmms, expectation, variance_prior),
            state_frames=frames * all_visits / np.maximum(sample_visits, 1),
            likelihoods=(*progress.likelihoods, likelihood),
        )

    def _settle_topology(self, progress: MlProgress) -> MlProgress:
        """Give each MEASURED word the states that its duration calls for, and check the result."""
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
        """Replace the monophones with tied triphones."""
        assert progress.phones is not None
        data = self._vectors(progress)[self.data.has_words]
        hmms, phones, sources = triphones.tie(
            progress.hmms,
            progress.phones,
            self.words,
            data,
            self.settings.tied_states,
            self.workers,
        )
        return replace(
            progress, hmms=hmms, phones=phones, state_frames=progress.state_frames[sources]
        )

    def _refit_classes(self, progress: MlProgress) -> MlProgress:
        """Refit the states with single Gaussians in a new LDA projection, and regrow silence."""
        hmms, settings = progress.hmms, self.settings
        chosen = self._sampler.enough_for(LDA_SAMPLE) & can_align(hmms, self.data)
        data = self._projected(progress.projection)[chosen]
        chunks = list(self.workers.map(partial(aligned_chunk, hmms), data.chunks()))
        # Silence is left out: it has most of the frames, and would take directions that words need.
        is_speech = ~hmms.is_non_word
        frames = sum(is_speech[chunk.states].sum() for chunk in chunks)
        classes = fit_classes(
            chunks, is_speech, progress.projection, frames, settings, self.workers
        )
        hmms = grow_silence(
            hmms.with_mixtures(classes.gaussians), progress.state_frames, settings.silence_mixtures
        )
        return progress.in_new_features(hmms=hmms, projection=classes.projection)

    def _adapt(self, progress: MlProgress) -> MlProgress:
        """Estimate each speaker's feature transform, for speaker-adaptive training."""
        target, guide = progress.hmms.mixtures.merged(), partial(align, progress.hmms)
        data = self._vectors(progress)
        transforms = estimate_transforms(target, data, guide, self.workers, passes=1)
        return progress.in_new_features(adaptation_target=target, transforms=transforms)

    def _grow(self, progress: MlProgress, doublings_left: int) -> MlProgress:
        """Grow each mixture to its final size over 2 ** `doublings_left`, if it has the frames."""
        hmms, settings = progress.hmms, self.settings
        mixtures = with_own_clusters(hmms.mixtures, doublings_left)
        for_silence = max(settings.silence_mixtures, settings.mixtures)
        final_sizes = np.where(hmms.is_non_word, for_silence, settings.mixtures)
        supported = progress.state_frames // settings.frames_per_gaussian
        sizes = np.minimum(np.ceil(final_sizes / 2**doublings_left), supported)
        rng = np.random.default_rng([self.seed, progress.steps_done])
        return replace(progress, hmms=hmms.with_mixtures(grow(mixtures, sizes, rng)))
