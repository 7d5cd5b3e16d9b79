"""The datasets that one system trains and tunes on, built from its settings and one split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.model import Model
from hmmdt.corpus.dictionary import Dictionary
from hmmdt.corpus.records import UNKNOWN, Utterance
from hmmdt.corpus.split import dev_share
from hmmdt.corpus.words import Units, canonical, vocabulary_of
from hmmdt.features.choice import AnyFrontEnd
from hmmdt.features.corpora import Corpora
from hmmdt.features.dataset import Dataset
from hmmdt.search.viterbi import can_align
from hmmdt.settings import Settings
from hmmdt.support import archive, limits
from hmmdt.support.arrays import Array
from hmmdt.support.errors import InputError, Problem, listing
from hmmdt.support.workers import Workers
from hmmdt.training.discriminative.interface import Criterion
from hmmdt.training.splits import Split

BACKGROUND_RUN = 10  # consecutive segments of background that are held out or kept together
DRAWS = 20  # random transcripts drawn in search of one that differs from the true one


def _with_wrong_transcripts(transcripts: Array, chosen: Array, rng: np.random.Generator) -> Array:
    """Return a copy of the transcripts in which each `chosen` one is another utterance's."""
    changed = transcripts.copy()
    for n in np.flatnonzero(chosen):
        others = [other for other in rng.choice(transcripts, DRAWS) if other != transcripts[n]]
        changed[n] = others[0] if others else transcripts[n]
    return changed


@dataclass(frozen=True)
class TrainingData:
    """All that the recipe needs in order to train one system.

    Attributes
    ----------
    lexicon
        The pronunciations, for a new model of phones.
    given_model
        A model to go on from, in place of training by maximum likelihood.
    adapts
        Whether the recordings are added to the given model, so that only their words change.
    criterion_function
        A criterion to use in place of the one that the settings name.
    """

    corpora: Corpora
    split: Split
    settings: Settings
    front_end: AnyFrontEnd
    units: Units = "words"
    lexicon: Dictionary | None = None
    given_model: Model | None = None
    adapts: bool = False
    criterion_function: Criterion | None = None

    @property
    def workers(self) -> Workers:
        """The workers that share the computation."""
        return self.corpora.workers

    @property
    def scene_hours(self) -> float:
        """The setting `scenes.hours`, resolved. Features made elsewhere cannot be mixed."""
        has_background = self.settings.ml.background_mixtures > 0
        if self.given_model:
            has_background = self.given_model.has_background
        is_sound = self.front_end.reads == "audio"
        return self.settings.scenes.hours_for(has_background) if is_sound else 0.0

    @property
    def uses_scenes(self) -> bool:
        """Whether training is on scenes, and not on the recordings as they are."""
        return self.scene_hours > 0

    @property
    def is_open(self) -> bool:
        """Whether the model is to be an open one. It is if no search could hold all its words."""
        if self.given_model:
            return self.given_model.is_open
        return self.settings.decoding.grammar == "open" or len(self.words) > limits.PHONE_WORDS

    def without_workers(self) -> "TrainingData":
        """Return a copy that works in one thread, and can be sent to another machine."""
        return replace(self, corpora=self.corpora.without_workers())

    def with_dev(self) -> "TrainingData | None":
        """Return the data of the final pass, which trains on dev too, or None if there is none."""
        if not (self.settings.examples.final_pass and self.split.dev):
            return None
        return replace(self, split=Split([*self.split.train, *self.split.dev]))

    @cached_property
    def utterances(self) -> list[Utterance]:
        """The utterances to train on: all of them, or the share that the settings ask for."""
        train = self.split.train
        order = np.random.default_rng(self.settings.seed).permutation(len(train))
        count = max(1, round(self.settings.examples.share * len(train)))
        return [train[n] for n in np.sort(order[:count])]

    @cached_property
    def words(self) -> tuple[str, ...]:
        """The vocabulary."""
        if self.given_model:
            return self.given_model.words
        utterances = self.utterances
        if self.lexicon and self.split.was_held_out and self.settings.examples.share == 1:
            utterances = [*utterances, *self.split.dev]  # their phones are all in training
        return vocabulary_of(u.words or () for u in utterances)

    @cached_property
    def recorded_words(self) -> list[int]:
        """The numbers of the words that the training utterances hold."""
        return sorted({word for words in self.training_set().transcripts for word in words})

    def dataset(self, utterances: Sequence[Utterance], as_spectra: bool = False) -> Dataset:
        """Return some utterances' transcripts, with their features or their mel energies."""
        use_speakers = self.settings.examples.speakers
        return self.corpora.dataset(
            utterances, self.front_end, self.words, use_speakers, as_spectra
        )

    def talk(self, held_out: bool) -> list[Utterance]:
        """Return the user's recordings that hold none of the words: those held out, or the rest.

        False alarms are counted on the held-out ones, so not even the final pass trains on them.
        """
        corpus = self.corpora.parts.get("background")
        segments = corpus.utterances if corpus else []
        # Whole runs are held out, since consecutive segments share a voice or a noise.
        dev_runs = dev_share(range(len(segments) // BACKGROUND_RUN), 0)
        chosen = [
            u for n, u in enumerate(segments) if (n // BACKGROUND_RUN in dev_runs) == held_out
        ]
        return chosen + [
            u for u in (self.split.dev if held_out else self.utterances) if not u.words
        ]

    def training_set(self) -> Dataset:
        """Return the utterances to train on, as they were recorded."""
        data = self.dataset(self.utterances)
        rng = np.random.default_rng(self.settings.seed)
        random_ranks = rng.permutation(len(data))
        is_wrong = random_ranks < self.settings.examples.wrong_transcripts * len(data)
        data.table["words"] = _with_wrong_transcripts(data.table["words"], is_wrong, rng)
        # Half of the utterances are normalised as if their speaker were unknown, since decoding
        # must handle files without speaker ids.
        data.table["speaker"][random_ranks % 2 == 1] = UNKNOWN
        return data[data.in_vocabulary & (data.frame_counts > 0)]

    @cached_property
    def held_out_scenes(self) -> dict[str, Dataset]:
        """The cache of `held_out.scenes`."""
        return {}

    @cached_property
    def digest(self) -> str:
        """A hash of all the data that training depends on."""
        dev = self.dataset(self.split.dev).identity() if self.split.dev else None
        are_phrases = all(u.is_phrase for u in self.utterances)
        train = self.training_set().identity()
        background = None
        if self.uses_scenes and "background" in self.corpora.parts:
            background = self.corpora.store("background", self.front_end).contents.entries["digest"]
        return archive.digest(
            self.front_end.digest,
            self.words,
            self.units,
            self.lexicon,
            self.given_model,
            self.adapts,
            train,
            dev,
            background,
            are_phrases,
        )

    def fingerprints(self) -> Array:
        """Return the sorted fingerprints of the recordings to train on."""
        return self.corpora.distinct_fingerprints(self.utterances, self.front_end)

    def seen_after_training(self, model: Model) -> Array | None:
        """Return `Model.seen` with these recordings added, or None if the model keeps no list."""
        return None if model.seen is None else np.union1d(model.seen, self.fingerprints())

    def unusable(self, hmms: AcousticModel, data: Dataset) -> dict[str, Problem]:
        """Return the reason why each unusable training utterance must be left out, by id.

        Raise InputError if there are too many, or if a new model of whole words would be left with
        no recording of some word.
        """
        usable = data[can_align(hmms, data)]
        usable_ids, known = set(usable.ids), set(map(canonical, self.words))
        problems = {}
        for utterance in (u for u in self.utterances if u.id not in usable_ids):
            cause = "is silent, or too short for its words"
            remedy = "Check them, or lower ml.states"
            if new := {word for word in utterance.words or () if canonical(word) not in known}:
                cause = f"has words that the model lacks: {listing(new)}"
                remedy = "Train a new model, or start from one of phones"
            problems[utterance.id] = utterance.blame(
                Problem(utterance.recording.path, cause, remedy)
            )

        count, most = len(self.utterances), self.settings.examples.most_dropped
        if not usable_ids or len(problems) > most * count:
            cause = f"{len(problems)} of {count} utterances cannot be used, over {most:.0%}"
            remedy = "Fix them or raise examples.most_dropped"
            raise InputError(*problems.values(), Problem("Training", cause, remedy))
        trained = {word for words in usable.transcripts for word in words}
        lost = [word for number, word in enumerate(self.words) if number not in trained]
        if lost and self.given_model is None and hmms.lexicon.has_whole_words:
            cause = f"has no usable recording of {', '.join(lost)}"
            raise InputError(
                *problems.values(), Problem("Training", cause, "Add one, or remove those above")
            )
        return problems
