"""The first step of every command that trains: reading, checking and splitting its data."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import msgspec

from hmmdt.acoustic import vocabulary
from hmmdt.acoustic.model import Model
from hmmdt.acoustic.model_file import load_model
from hmmdt.corpus.dictionary import Dictionary
from hmmdt.corpus.pronunciations import read_lexicon
from hmmdt.corpus.records import places_of_words
from hmmdt.corpus.split import Needs, phones_of, words_of
from hmmdt.experiment.checks import check
from hmmdt.experiment.parts import read_parts
from hmmdt.experiment.workspace import Workspace
from hmmdt.features.corpora import Corpora
from hmmdt.settings import Data, Settings
from hmmdt.support import archive, limits
from hmmdt.support.errors import listing
from hmmdt.support.files import write
from hmmdt.support.outputs import Outputs
from hmmdt.support.progress import log
from hmmdt.training.data import TrainingData
from hmmdt.training.grammar_choice import with_transcripts
from hmmdt.training.splits import Split, cross_validation, single_split, split_after

GUESSES = "guesses.txt"


class Inputs:
    """The checked data of some systems. The constructor raises InputError with all its problems.

    Parameters
    ----------
    model
        A model to continue training. It fixes the front end and the dictionary. By default it is
        the one that `data.from` names, if any.
    redo
        Whether to ignore the features that are in the cache.
    for_training
        Whether the data will be trained on. If not, it needs no transcripts, and its background
        is not read.
    """

    def __init__(
        self,
        data: Data,
        systems: Sequence[Settings],
        space: Workspace,
        model: Model | None = None,
        redo: bool = False,
        for_training: bool = True,
    ) -> None:
        if data.from_model and model is None:
            model = load_model(data.from_model)
        paths = sorted({system.ml.lexicon for system in systems} - {""})
        self._dictionaries: dict[str, Dictionary] = {}
        if model is None:
            lexicons = {path: read_lexicon(Path(path)) for path in paths}
            self._dictionaries = {path: Dictionary.of(each) for path, each in lexicons.items()}
            dictionary = next(iter(self._dictionaries.values()), None)
            for others in list(lexicons.values())[1:]:
                dictionary = dictionary and dictionary.with_entries(others)
            has_phones = all(system.ml.lexicon for system in systems)
            with_background = for_training and any(s.ml.background_mixtures for s in systems)
            may_be_open = all(system.may_be_open for system in systems)
        else:
            for path in paths if data.from_model else ():
                model, _ = vocabulary.with_lexicon(model, path)
            data = msgspec.structs.replace(data, units=model.units, source=model.front_end.reads)
            dictionary = model.phones.dictionary if model.phones else None
            has_phones, with_background = bool(dictionary), model.has_background
            may_be_open = model.is_open

        parts = read_parts(data, space.allow_pipes, for_training, with_background, dictionary)
        most_words = limits.PHONE_WORDS if has_phones else limits.WORDS
        if may_be_open or not for_training:
            most_words = limits.OPEN_WORDS
        train = parts["train"].utterances
        places = places_of_words(train)
        self._dictionaries = {
            path: each.with_guesses(places) for path, each in self._dictionaries.items()
        }
        if model and train:
            model = with_transcripts(model, train, adapting=bool(data.from_model))
            dictionary = model.phones.dictionary if model.phones else None

        self._data, self._model = data, model
        self._needs: Needs = (
            partial(phones_of, dictionary) if dictionary and has_phones else words_of
        )
        self.corpora = Corpora(parts, space.cache.folder, space.workers, redo)
        self.front_end = model.front_end if model else self.corpora.front_end(systems[0].features)
        check(self.corpora, self.front_end, data, most_words)

    def digest(self) -> str:
        """Return a hash of all the lists, audio and lexicons, and of any starting model."""
        lexicons = list(self._dictionaries.values())
        return archive.digest(self.corpora.digest(self.front_end), lexicons, self._model)

    def write_guesses(self, outputs: Outputs) -> None:
        """List any pronunciations that were guessed, as the lines of a lexicon file."""
        dictionaries = list(self._dictionaries.values())
        if self._model and self._model.phones:
            dictionaries = [self._model.phones.dictionary]
        if guessed := {word for each in dictionaries for word in each.guessed}:
            write(outputs.output(GUESSES), "".join(d.lines(d.guessed) for d in dictionaries))
            log.warning(
                f"Guessed the phones of {listing(guessed, most=5)}. To correct any, copy its line "
                f"from {outputs.path / GUESSES} into your lexicon, and change it there"
            )

    def splits(self) -> list[Split]:
        """Return the one split into train, dev and test, or each fold's."""
        parts, fingerprint = self.corpora.parts, self.corpora.fingerprints(self.front_end)
        if self._model:
            needs_dev = not self._data.from_model
            return [split_after(self._model, parts, fingerprint, self._needs, needs_dev)]
        if self._data.folds:
            return cross_validation(parts, self._data.folds, fingerprint, self._needs)
        return [single_split(parts, fingerprint, self._needs)]

    def training_data(self, settings: Settings, split: Split) -> TrainingData:
        """Return what the recipe needs in order to train one system on one split."""
        front_end = self.front_end if self._model else self.corpora.front_end(settings.features)
        lexicon, units = self._dictionaries.get(settings.ml.lexicon), self._data.model_units
        return TrainingData(
            self.corpora,
            split,
            settings,
            front_end,
            units,
            lexicon,
            given_model=self._model,
            adapts=bool(self._data.from_model),
        )
