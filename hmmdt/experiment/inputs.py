"""The first step of every command that trains: reading, checking and splitting its data."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import msgspec

from hmmdt.acoustic.model import Model
from hmmdt.corpus.pronunciations import Pronunciations, read_lexicon, require_words
from hmmdt.corpus.split import Needs, phones_of, words_of
from hmmdt.experiment.checks import check
from hmmdt.experiment.parts import read_parts
from hmmdt.experiment.workspace import Workspace
from hmmdt.features.corpora import Corpora
from hmmdt.settings import Data, Settings
from hmmdt.support import archive
from hmmdt.training.data import TrainingData
from hmmdt.training.splits import Split, cross_validation, single_split, split_after


class Inputs:
    """The checked data of some systems. The constructor raises InputError with all its problems.

    Parameters
    ----------
    model
        A model to continue training. It fixes the front end, the words and the lexicon.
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
        paths = sorted({system.ml.lexicon for system in systems} - {""})
        self._lexicons = {} if model else {path: read_lexicon(Path(path)) for path in paths}
        lexicon: Pronunciations = {
            word: entry for each in self._lexicons.values() for word, entry in each.items()
        }
        has_phones = all(system.ml.lexicon for system in systems)
        with_background = for_training and any(s.ml.background_mixtures for s in systems)
        if model:
            data = msgspec.structs.replace(data, units=model.units, source=model.front_end.reads)
            lexicon = model.phones.pronunciations if model.phones else {}
            has_phones, with_background = bool(lexicon), model.has_background
        self._data, self._model = data, model
        self._needs: Needs = partial(phones_of, lexicon) if has_phones else words_of

        parts = read_parts(data, space.allow_pipes, for_training, with_background, lexicon)
        words = {word for utterance in parts["train"].utterances for word in utterance.words or ()}
        for path, each in self._lexicons.items():
            require_words(each, words, path, "Add a line for each to that file")
        self.corpora = Corpora(parts, space.cache.folder, space.workers, redo)
        self.front_end = model.front_end if model else self.corpora.front_end(systems[0].features)
        check(self.corpora, self.front_end, data, has_phones or not for_training)

    def digest(self) -> str:
        """Return a hash of all the lists, audio and lexicons, and of any starting model."""
        lexicons = list(self._lexicons.values())
        return archive.digest(self.corpora.digest(self.front_end), lexicons, self._model)

    def splits(self) -> list[Split]:
        """Return the one split into train, dev and test, or each fold's."""
        parts, fingerprint = self.corpora.parts, self.corpora.fingerprints(self.front_end)
        if self._model:
            return [split_after(self._model, parts, fingerprint, self._needs)]
        if self._data.folds:
            return cross_validation(parts, self._data.folds, fingerprint, self._needs)
        return [single_split(parts, fingerprint, self._needs)]

    def training_data(self, settings: Settings, split: Split) -> TrainingData:
        """Return what the recipe needs in order to train one system on one split."""
        front_end = self.front_end if self._model else self.corpora.front_end(settings.features)
        lexicon, units = self._lexicons.get(settings.ml.lexicon), self._data.model_units
        return TrainingData(self.corpora, split, settings, front_end, units, lexicon, self._model)
