"""One split of the data, as one system's settings see it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hmmdt import limits
from hmmdt.corpus.records import Utterance
from hmmdt.decoder import Request, decode, prepare
from hmmdt.errors import InputError, Problem, refuse
from hmmdt.experiment.material import Material
from hmmdt.features.dataset import Dataset
from hmmdt.hmms import Hmms
from hmmdt.model import Model
from hmmdt.parallel import Workers
from hmmdt.settings import Features, Settings
from hmmdt.training.baum_welch import fits
from hmmdt.words import vocabulary_of


@dataclass
class Sets:
    """With no dev utterances, choices are made on the training set."""

    material: Material
    train: Sequence[Utterance]
    dev: Sequence[Utterance]
    settings: Settings
    workers: Workers

    def heard(self, model: Model, utterances: Sequence[Utterance]) -> dict[str, tuple[str, ...]]:
        request = Request(model, model.graph(), self.settings.decoding.exact)
        results = decode(request, self.prepared(model, utterances), self.workers)
        return {result.id: tuple(word.text for word in result.words) for result in results}

    def prepared(self, model: Model, utterances: Sequence[Utterance]) -> Dataset:
        data = self.material.dataset(
            utterances, model.features, model.words, self.settings.examples.speakers
        )
        return prepare(model, data, model.graph(), self.workers)

    @cached_property
    def _share(self) -> Sequence[Utterance]:
        order = np.random.default_rng(self.settings.seed).permutation(len(self.train))
        count = max(1, round(self.settings.examples.share * len(order)))
        return [self.train[n] for n in np.sort(order[:count])]

    @cached_property
    def _vocabulary(self) -> tuple[str, ...]:
        words = vocabulary_of(u.words or () for u in self._share)
        if not 0 < len(words) <= limits.WORDS:
            remedy = f"hmmdt trains whole-word models for 1 to {limits.WORDS:,} words"
            raise refuse("The training data", f"has {len(words):,} different words", remedy)
        return words

    def _examples(self, model: Model | None = None) -> Dataset:
        """The training data in a model's features and words or, with none, in the settings'."""
        examples, seed = self.settings.examples, self.settings.seed
        return self.material.training_set(self._share, *self._terms(model), examples, seed)

    def _dev(self, model: Model | None = None) -> Dataset:
        speakers = self.settings.examples.speakers
        return self.material.dataset(self.dev or self._share, *self._terms(model), speakers)

    def _terms(self, model: Model | None) -> tuple[Features, Sequence[str]]:
        return (
            (model.features, model.words) if model else (self.settings.features, self._vocabulary)
        )

    def _dropped(self, hmms: Hmms, data: Dataset, vocabulary: Sequence[str]) -> list[str]:
        """The ids that training cannot use. Too many, or all of a word's, stop it."""
        usable = data[fits(hmms, data)]
        ids, trained = set(usable.ids), {word for words in usable.transcripts for word in words}
        dropped = [u for u in self._share if u.id not in ids]
        remedy = "Check the transcript, or lower ml.states"
        cause = "is silent, too short for its transcript, or has a word that the model lacks"
        problems = [u.blame(Problem(u.recording.path, cause, remedy)) for u in dropped]
        most = self.settings.examples.most_dropped
        lost = [word for number, word in enumerate(vocabulary) if number not in trained]
        if not ids or len(dropped) > most * len(self._share):
            cause = (
                f"{len(dropped)} of {len(self._share)} utterances cannot be used, over {most:.0%}"
            )
            raise InputError(
                *problems, Problem("Training", cause, "Fix them or raise examples.most_dropped")
            )
        if lost and vocabulary is self._vocabulary:
            cause = f"has no usable recording of {', '.join(lost)}"
            raise InputError(
                *problems, Problem("Training", cause, "Add one, or remove those above")
            )
        return [u.id for u in dropped]
