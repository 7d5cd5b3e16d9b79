"""The pronunciation lexicons that an experiment's systems name."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

from hmmdt.corpus.pronunciations import Pronunciations, read_lexicon, require_words
from hmmdt.corpus.records import Corpus
from hmmdt.corpus.split import Needs, phones_of, words_of
from hmmdt.settings import Settings
from hmmdt.support import archive


class Lexicons:
    """Each file is read once, however many systems use it.

    Attributes
    ----------
    merged
        The words of all of them, by which transcripts are read.
    are_all_phones
        Whether every system has a lexicon.
    """

    def __init__(self, systems: Iterable[Settings]) -> None:
        paths = {system.ml.lexicon for system in systems}
        self._by_path = {path: read_lexicon(Path(path)) for path in sorted(paths - {""})}
        self.are_all_phones = "" not in paths
        self.merged: Pronunciations = {}
        for lexicon in self._by_path.values():
            self.merged |= lexicon

    def of(self, system: Settings) -> Pronunciations | None:
        """Return the system's lexicon, or None if it has whole words."""
        return self._by_path.get(system.ml.lexicon)

    def require_training_words(self, parts: Mapping[str, Corpus]) -> None:
        """Raise InputError if a lexicon lacks a word of the training data."""
        words = {word for u in parts["train"].utterances for word in u.words or ()}
        for path, lexicon in self._by_path.items():
            require_words(lexicon, words, path, "Add a line for each to that file")

    @property
    def needs(self) -> Needs:
        """What must stay in training when dev is held out: each phone, or else each word."""
        return partial(phones_of, self.merged) if self.are_all_phones else words_of

    def digest(self) -> str:
        """Return a hash of all the pronunciations."""
        return archive.digest(list(self._by_path.values()))
