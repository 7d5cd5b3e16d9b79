"""Splitting transcripts into words, and deciding when two spellings are the same word."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Literal

from hmmdt.support.errors import refuse, suggest

Units = Literal["words", "characters"]

SPOKEN_MARKS = "#*%&@_"  # punctuation to Unicode, but kept since they are spoken or used in names
APOSTROPHES = "'’"
BRACKETS = ("[]", "{}")  # transcribers put events in them: [noise] is not the word noise
# Scripts written without spaces between words, as their characters' Unicode names begin.
UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")


def _is_decoration(character: str) -> bool:
    """Return whether the character is unspoken punctuation or an invisible formatting mark."""
    category = unicodedata.category(character)
    return category == "Cf" or (category.startswith("P") and character not in SPOKEN_MARKS)


@lru_cache(maxsize=65536)
def _bare_word(token: str) -> str:
    """Return the token without the punctuation around it.

    Marks that make it another word are kept: the brackets of [noise], and a number's leading minus
    sign or decimal point.
    """
    word = token.strip("".join(filter(_is_decoration, token)))
    if not word:
        return ""
    before, _, after = token.partition(word)
    if before[-1:] + after[:1] in BRACKETS:
        word = before[-1] + word + after[0]
    elif word[0].isdigit() and (sign_and_point := re.search(r"(?<![-.])(-\.|-|\.)$", before)):
        word = sign_and_point[0] + word
    return unicodedata.normalize("NFC", word)


@lru_cache(maxsize=65536)  # so that equal transcripts share their memory
def split_words(text: str) -> tuple[str, ...]:
    """Return the words of a transcript, without the punctuation around them."""
    return tuple(filter(None, map(_bare_word, text.split())))


@lru_cache(maxsize=65536)
def readings(token: str) -> tuple[str, ...]:
    """Return the words that a token may stand for, from the token as written to the bare word.

    The token "(l'" may be "(l'", "l'" or "l". The bare word is empty if the token is punctuation.
    """
    bare = _bare_word(token)
    if bare == token:
        return (bare,)
    marks = set(filter(_is_decoration, token))
    with_stops = token.strip("".join(marks - {*APOSTROPHES, "."}))
    with_apostrophes = token.strip("".join(marks - {*APOSTROPHES}))
    forms = [form for form in (token, with_stops, with_apostrophes) if form]
    if "‘" in marks:  # after an opening quote, an apostrophe is the closing quote
        return (token, bare)
    return (*forms, bare)


def _characters(word: str) -> list[str]:
    """Return the word's characters, without punctuation. A word in brackets stays whole."""
    if word[0] + word[-1] in (*BRACKETS, "<>"):
        return [word]
    characters: list[str] = []
    for character in word:
        if characters and unicodedata.category(character).startswith("M"):
            characters[-1] += character  # an accent, or a vowel sign
        elif not _is_decoration(character):
            characters.append(character)
    return characters


def in_units(words: Sequence[str], units: Units) -> tuple[str, ...]:
    """Return the words as they are, or split into characters, as `units` asks."""
    if units == "words":
        return tuple(words)
    return tuple(character for word in words for character in _characters(word))


def is_unspaced(word: str) -> bool:
    """Return whether the word may be several: a run of digits, or of a script without spaces."""
    characters = _characters(word)
    return len(characters) > 1 and all(
        character.isdecimal() or unicodedata.name(character[0], "").startswith(UNSPACED_SCRIPTS)
        for character in characters
    )


@lru_cache(maxsize=65536)
def canonical(word: str) -> str:
    """Return a form of the word that ignores letter case, Unicode form and apostrophe style."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", word).casefold())
    return folded.replace("’", "'")


def vocabulary_of(transcripts: Iterable[Iterable[str]]) -> tuple[str, ...]:
    """Return each word of the transcripts once, sorted, in its commonest spelling."""
    counts = Counter(word for transcript in transcripts for word in transcript)
    rarest_first = sorted(counts, key=lambda word: (counts[word], word))
    spellings = {canonical(word): word for word in rarest_first}
    return tuple(spellings[key] for key in sorted(spellings))


def numbering(vocabulary: Iterable[str]) -> dict[str, int]:
    """Return each word's index in the vocabulary, keyed by its canonical form."""
    return {canonical(word): number for number, word in enumerate(vocabulary)}


# A function that takes words, and the place to name in an error, and returns the words' numbers.
Numberer = Callable[[Sequence[str], str], tuple[int, ...]]


def numberer(vocabulary: Sequence[str]) -> Numberer:
    """Return a function that maps words to their indexes in the vocabulary.

    The function raises InputError for a word that the vocabulary lacks.
    """
    numbers = numbering(vocabulary)

    def number(words: Sequence[str], where: str) -> tuple[int, ...]:
        for word in words:
            if canonical(word) not in numbers:
                remedy = suggest(canonical(word), numbers) + "; `hmmdt info --json` lists them all"
                raise refuse(where, f"the model has no word '{word}'", remedy)
        return tuple(numbers[canonical(word)] for word in words)

    return number
