"""One split of the data as one system's settings see it: the datasets to train and tune on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.model import Model
from hmmdt.corpus.pronunciations import Pronunciations
from hmmdt.corpus.records import UNKNOWN, Utterance
from hmmdt.corpus.split import dev_share
from hmmdt.corpus.words import Units, canonical, vocabulary_of
from hmmdt.features.augmentation import UNALTERED, Augmentation, augmentations_for
from hmmdt.features.choice import AnyFrontEnd
from hmmdt.features.corpora import Corpora
from hmmdt.features.dataset import Dataset
from hmmdt.search.viterbi import can_align
from hmmdt.settings import Settings
from hmmdt.support import archive
from hmmdt.support.arrays import Array
from hmmdt.support.errors import InputError, Problem, listing
from hmmdt.support.workers import Workers
from hmmdt.training.discriminative.interface import Criterion
from hmmdt.training.splits import Split

BACKGROUND_RUN = 10  # pieces
DRAWS = 20  # of other transcripts, in search of one that differs


def _with_wrong_transcripts(transcripts: Array, chosen: Array, rng: np.random.Generator) -> Array:
    """The chosen utterances get another's transcript."""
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
    criterion_function
        A criterion in place of the one that the settings name.
    """

    corpora: Corpora
    split: Split
    settings: Settings
    front_end: AnyFrontEnd
    units: Units = "words"
    lexicon: Pronunciations | None = None
    given_model: Model | None = None
    criterion_function: Criterion | None = None

    @property
    def workers(self) -> Workers:
        """Those that share the work."""
        return self.corpora.workers

    @property
    def _has_background(self) -> bool:
        if self.given_model:
            return self.given_model.hmms.lexicon.has_background
        return self.settings.ml.background_mixtures > 0

    def without_workers(self) -> "TrainingData":
        """Return a copy that does all its work in one thread, and can be sent to another machine."""
        return replace(self, corpora=self.corpora.alone())

    def with_dev(self) -> "TrainingData | None":
        """Return the data of the final pass, in which dev is trained on too, if there is to be one."""
        if not (self.settings.examples.final_pass and self.split.dev):
            return None
        return replace(self, split=Split([*self.split.train, *self.split.dev]))

    @cached_property
    def utterances(self) -> list[Utterance]:
        """Those to train on: all, or the share that the settings ask for."""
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

    def dataset(
        self, utterances: Sequence[Utterance], augmentation: Augmentation = UNALTERED
    ) -> Dataset:
        """Of any of the experiment's utterances."""
        copies = (
            (UNALTERED,) if augmentation == UNALTERED else tuple(self._augmentations_and_background)
        )
        use_speakers, number = self.settings.examples.speakers, copies.index(augmentation)
        return self.corpora.dataset(
            utterances, self.front_end, self.words, use_speakers, copies, number
        )

    @cached_property
    def _augmentations_and_background(self) -> list[Augmentation]:
        """The kinds of copy that the settings ask for, and last the background if it is wanted."""
        kinds = augmentations_for(self.settings.examples, self.front_end, self._has_background)
        # By the whole training part, so that every fold and pass can use the same copies.
        hours = len(kinds) * self.corpora.size("train", self.front_end)["seconds"] / 3600
        share = round(
            self.settings.examples.copied_hours / max(hours, self.settings.examples.copied_hours), 3
        )
        return [kind._replace(share=share) for kind in kinds]

    def _augmentations(self) -> list[Augmentation]:
        return [
            UNALTERED,
            *(kind for kind in self._augmentations_and_background if not kind.background),
        ]

    def recorded_background(self, held_out: bool) -> list[Utterance]:
        """The user's own. Where there is a dev set to go with it, some is held out."""
        corpus = self.corpora.parts.get("background")
        pieces = corpus.utterances if corpus and self._has_background else []
        # In runs, as pieces that follow each other share a voice or a noise.
        runs = dev_share(range(len(pieces) // BACKGROUND_RUN), 0) if self.split.can_tune else ()
        return [u for n, u in enumerate(pieces) if (n // BACKGROUND_RUN in runs) == held_out]

    def synthetic_background(self, utterances: Sequence[Utterance]) -> list[Dataset]:
        """Examples of the background that are made from these utterances, if any can be."""
        if not any(kind.background for kind in self._augmentations_and_background):
            return []
        made = self.dataset(utterances, self._augmentations_and_background[-1]).without_speakers()
        made = made[made.frame_counts > 0]
        made.table["words"].fill(())
        made.table["id"] += " as background"
        return [made] if len(made) else []

    def training_set(self) -> Dataset:
        """With its altered copies, each of which counts as new speakers, and its background."""
        copies = [self.dataset(self.utterances, each) for each in self._augmentations()]
        rng = np.random.default_rng(self.settings.seed)
        turns = rng.permutation(len(self.utterances))
        is_wrong = turns < self.settings.examples.wrong_transcripts * len(turns)
        transcripts = _with_wrong_transcripts(copies[0].table["words"], is_wrong, rng)
        for number, copy in enumerate(copies):
            copy.table["words"] = transcripts
            # Half of the utterances go without their speaker, as a lone file will when decoded.
            copy.table["speaker"][(turns + number) % 2 == 1] = UNKNOWN
        if recorded := self.recorded_background(held_out=False):
            copies += [self.dataset(recorded, each) for each in self._augmentations()]
        data = Dataset.join([*copies, *self.synthetic_background(self.utterances)])
        return data[data.in_vocabulary & (data.frame_counts > 0)]

    @cached_property
    def digest(self) -> str:
        """Of all the data that training depends on."""
        dev = self.dataset(self.split.dev).identity() if self.split.dev else None
        are_phrases = all(u.is_phrase for u in self.utterances)
        train = self.training_set().identity()
        return archive.digest(
            self.front_end.digest,
            self.words,
            self.units,
            self.lexicon,
            self.given_model,
            train,
            dev,
            are_phrases,
        )

    def fingerprints(self) -> Array:
        """Of the recordings to train on, sorted."""
        return self.corpora.distinct_fingerprints(self.utterances, self.front_end)

    def unusable(self, hmms: AcousticModel, data: Dataset) -> dict[str, Problem]:
        """Why training must leave utterances out, by id. Too many, or all of a word's, stop it."""
        usable = data[can_align(hmms, data)]
        usable_ids, known = set(usable.ids), set(map(canonical, self.words))
        problems = {}
        for utterance in (u for u in self.utterances if u.id not in usable_ids):
            cause, remedy = (
                "is silent, or too short for its words",
                "Check them, or lower ml.states",
            )
            if new := {word for word in utterance.words or () if canonical(word) not in known}:
                cause, remedy = (
                    f"has words that the model lacks: {listing(new)}",
                    "Train a new model",
                )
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
