"""What counts as a word, and as the same word."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Literal

from hmmdt.support.errors import refuse, suggest

Units = Literal["words", "characters"]

SPOKEN_MARKS = "#*%&@_"  # Unicode calls them punctuation, but people say them or name with them
APOSTROPHES = "'’"
BRACKETS = ("[]", "{}")  # transcribers put events in them: [noise] is not the word noise
UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")


def _is_decoration(character: str) -> bool:
    category = unicodedata.category(character)
    return category == "Cf" or (category.startswith("P") and character not in SPOKEN_MARKS)


@lru_cache(maxsize=65536)
def _bare(token: str) -> str:
    """The token without the punctuation around it, but for marks that make it another word."""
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
    """The words of a transcript, without the punctuation around them."""
    return tuple(filter(None, map(_bare, text.split())))


@lru_cache(maxsize=65536)
def readings(token: str) -> tuple[str, ...]:
    """Return the words that a token may stand for, from the token as written to the bare word.

    For (l', they are (l', then l' and then l. The bare word is empty if the token is punctuation.
    """
    bare = _bare(token)
    if bare == token:
        return (bare,)
    marks = set(filter(_is_decoration, token))
    with_stops = token.strip("".join(marks - {*APOSTROPHES, "."}))
    with_apostrophes = token.strip("".join(marks - {*APOSTROPHES}))
    forms = [form for form in (token, with_stops, with_apostrophes) if form]
    return (
        (token, bare) if "‘" in marks else (*forms, bare)
    )  # an opening quote makes the other a quote


def _characters(word: str) -> list[str]:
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
    """The words as they are, or cut into their characters."""
    if units == "words":
        return tuple(words)
    return tuple(character for word in words for character in _characters(word))


def is_unspaced(word: str) -> bool:
    """Whether it may be several words: a row of numerals, or of a script that has no spaces."""
    characters = _characters(word)
    return len(characters) > 1 and all(
        character.isdecimal() or unicodedata.name(character[0], "").startswith(UNSPACED_SCRIPTS)
        for character in characters
    )


@lru_cache(maxsize=65536)
def canonical(word: str) -> str:
    """Equal for words that differ only in letter case or Unicode form."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", word).casefold())
    return folded.replace("’", "'")


def vocabulary_of(transcripts: Iterable[Iterable[str]]) -> tuple[str, ...]:
    """Each word once, in its commonest spelling."""
    counts = Counter(word for transcript in transcripts for word in transcript)
    rarest_first = sorted(counts, key=lambda word: (counts[word], word))
    spellings = {canonical(word): word for word in rarest_first}
    return tuple(spellings[key] for key in sorted(spellings))


def numbering(vocabulary: Iterable[str]) -> dict[str, int]:
    """Each word's number, by its canonical form."""
    return {canonical(word): number for number, word in enumerate(vocabulary)}


# From words, and the place to name if one is unknown, to their numbers.
Numberer = Callable[[Sequence[str], str], tuple[int, ...]]


def numberer(vocabulary: Sequence[str]) -> Numberer:
    """A function that numbers a user's words, and refuses those that a model lacks."""
    numbers = numbering(vocabulary)

    def number(words: Sequence[str], where: str) -> tuple[int, ...]:
        for word in words:
            if canonical(word) not in numbers:
                remedy = suggest(canonical(word), numbers) + "; `hmmdt info --json` lists them all"
                raise refuse(where, f"the model has no word '{word}'", remedy)
        return tuple(numbers[canonical(word)] for word in words)

    return number
