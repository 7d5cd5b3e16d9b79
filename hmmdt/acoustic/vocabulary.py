"""Giving a phone model words that it was not trained on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from hmmdt.acoustic.model import Model
from hmmdt.corpus.dictionary import Dictionary
from hmmdt.corpus.pronunciations import read_lexicon
from hmmdt.corpus.records import Utterance, places_of_words
from hmmdt.corpus.words import canonical
from hmmdt.support import limits
from hmmdt.support.errors import InputError, refuse
from hmmdt.support.files import Where
from hmmdt.support.progress import log


def _rebuilt(model: Model, words: Sequence[str], dictionary: Dictionary) -> Model:
    """Return a phone model with this vocabulary, whose words are built as the dictionary says."""
    assert model.phones is not None
    phones = replace(model.phones, dictionary=dictionary)
    hmms = replace(model.hmms, lexicon=phones.lexicon(words, model.hmms.lexicon))
    return replace(model, words=tuple(words), phones=phones, hmms=hmms)


def with_lexicon(model: Model, path: Where) -> tuple[Model, list[str]]:
    """Return the model with a file's pronunciations in its dictionary, and the words of that file.

    The file's pronunciations replace those that a word already has. Raise InputError if the model
    has no phones.
    """
    if model.phones is None:
        cause = "is for a model of phones, but this one has whole words"
        raise refuse(
            path, cause, "Use `hmmdt train --lexicon` to make one, or record the new words"
        )

    added = read_lexicon(Path(path), model.phones.names)
    words = [entry.spelling for entry in added.values() if entry.pronunciations]
    return _rebuilt(model, model.words, model.phones.dictionary.with_entries(added)), words


def markers_among(model: Model, words: Iterable[str]) -> set[str]:
    """Return those of the words that the model's dictionary marks as silence or noise."""
    if model.phones is None:
        return set()
    dictionary = model.phones.dictionary
    return {word for word in words if word in dictionary and not dictionary.pronunciations(word)}


def can_say(model: Model, words: Iterable[str], may_guess: bool = False) -> list[str]:
    """Return those of the words that the model has, or can build from phones that it has."""
    known, phones = model.word_numbers, model.phones

    def can_build(word: str) -> bool:
        if phones is None:
            return False
        if may_guess and word not in phones.dictionary:
            guess = phones.dictionary.guess(canonical(word))
            return bool(guess) and phones.can_say(guess)
        return any(phones.can_say(way.phones) for way in phones.dictionary.pronunciations(word))

    return [word for word in words if canonical(word) in known or can_build(word)]


def words_of(model: Model, utterances: Iterable[Utterance]) -> dict[str, str]:
    """Return each word that the model finds in the transcripts, with its first place."""
    return places_of_words([u._replace(words=model.words_in(u.text)) for u in utterances])


def with_words(model: Model, places: Mapping[str, str], most: int = limits.PHONE_WORDS) -> Model:
    """Return the model with any new words among these added to the end of its vocabulary.

    `places` says where each word was written. Pronunciations that the dictionary lacks are guessed.
    A whole-word model is returned unchanged. Raise InputError if a word cannot be built, or if
    there would be more than `most`.
    """
    known = model.word_numbers
    new = {canonical(word): word for word in places if canonical(word) not in known}
    if model.phones is None or not new:
        return model

    words = (*model.words, *new.values())
    if len(words) > most:
        cause = f"brings the words in use to {len(words):,}; the limit is {most:,}"
        raise refuse(places[words[-1]], cause, "Use fewer different words at once")

    extended = _rebuilt(model, words, model.phones.dictionary.with_guesses(places))
    if (pairs := model.word_pairs) is not None:
        pairs = pairs.copy()
        # The number after the last word stands for a string's ends, so it moves up.
        pair_words = pairs[:, :2]
        pair_words[pair_words == len(model.words)] = len(words)
    return replace(extended, word_pairs=pairs)


def log_guesses(before: Model, after: Model) -> str:
    """Tell the user of the pronunciations that were guessed between two models, and return them."""
    if not (before.phones and after.phones):
        return ""
    dictionary, earlier = after.phones.dictionary, set(before.phones.dictionary.guessed)
    if lines := dictionary.lines(word for word in dictionary.guessed if word not in earlier):
        log.warning(
            "The lexicon lacks these words, so their phones are guessed. To correct any, put its "
            f"line in a file, and pass that as --lexicon.\n{lines.rstrip()}"
        )
    return lines


def no_words() -> InputError:
    """Return the error for an open model that was not told what to listen for."""
    remedy = "Give what it is to hear as --grammar: a file of phrases, one on each line, or of JSGF"
    return refuse("The model", "has no words of its own", remedy)


def without_words(model: Model) -> Model:
    """Return an open model with no vocabulary, as it is stored."""
    assert model.phones is not None
    return _rebuilt(model, (), model.phones.dictionary)
