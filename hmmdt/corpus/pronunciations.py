"""Pronunciation lexicons, as CMU, Sphinx, Kaldi and the Montreal Forced Aligner write them."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from hmmdt.corpus.words import canonical
from hmmdt.support import limits
from hmmdt.support.errors import InputError, Problem, listing, refuse
from hmmdt.support.files import read_text

_VARIANT = re.compile(r"(?<=.)\(\d+\)$")  # as in tomato(2)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_STRESSED_VOWEL = re.compile(r"(A[AEHOWX]|AY|AXR|E[HRY]|I[HXY]|O[WY]|U[HWX])[012]", re.IGNORECASE)
_COMMENT = re.compile(r"^(;;;|##|# [^A-Z]).*|\s#(\s.*)?$")
_IPA_MARKS = str.maketrans("", "", "\u02c8\u02cc.")  # the two stresses, and the syllable break
_FORM = "Write a word, perhaps a probability, and then its phones with spaces between them"


class Pronunciation(NamedTuple):
    """One way to say a word, and its probability relative to the others."""

    phones: tuple[str, ...]
    probability: float = 1.0


class Entry(NamedTuple):
    """A word as the lexicon spells it, and the ways to say it."""

    spelling: str
    pronunciations: list[Pronunciation]


Pronunciations = dict[str, Entry]  # by each word's canonical form


@cache
def _without_stress(phone: str) -> str:
    if _STRESSED_VOWEL.fullmatch(phone):
        return phone[:-1]
    return unicodedata.normalize("NFC", phone.translate(_IPA_MARKS))


def _fields(line: str) -> list[str]:
    line = line.lstrip("\ufeff \t")
    return (_COMMENT.sub("", line) if "#" in line or ";" in line else line).split()


def _pronunciation(fields: list[str], is_weighted: bool) -> Pronunciation:
    """The aligner's form has three more numbers after the probability, all about pauses.

    SAMPA has phones such as 3, so a whole number is a probability only if all lines have one.
    """
    numbers = int(is_weighted)
    while numbers < len(fields) and "." in fields[numbers] and _NUMBER.fullmatch(fields[numbers]):
        numbers += 1
    probability = float(fields[0]) if numbers else 1.0
    phones = tuple(filter(None, map(_without_stress, fields[numbers:])))
    if not phones:
        raise ValueError("has no phones")
    if not 0 < probability <= 1:
        raise ValueError(f"has the probability {fields[0]}, which is not above 0 and at most 1")
    return Pronunciation(phones, probability)


def parse_lexicon(text: str, name: str) -> Pronunciations:
    """Stress is dropped. Every bad line is reported."""
    lines = text.split("\n")
    if len(lines) > limits.LEXICON_LINES:
        cause = f"has {len(lines):,} lines; the limit is {limits.LEXICON_LINES:,}"
        raise refuse(name, cause, "Keep the words that you may use")
    rows = [(number, fields) for number, fields in enumerate(map(_fields, lines), 1) if fields]
    is_weighted = all(fields[1:] and _NUMBER.fullmatch(fields[1]) for _, fields in rows)
    lexicon: Pronunciations = {}
    problems = []
    for number, fields in rows:
        word = _VARIANT.sub("", fields[0]) if fields[0][-1] == ")" else fields[0]
        try:
            said = _pronunciation(fields[1:], is_weighted)
        except ValueError as error:
            problems.append(Problem(f"{name}:{number}", f"'{word}' {error}", _FORM))
            continue
        lexicon.setdefault(canonical(word), Entry(word, [])).pronunciations.append(said)
    if problems:
        raise InputError(*problems)
    if not lexicon:
        raise refuse(name, "holds no pronunciations", _FORM)
    return lexicon


def read_lexicon(path: Path) -> Pronunciations:
    """From a file."""
    return parse_lexicon(read_text(path), str(path))


def lexicon_text(lexicon: Pronunciations) -> str:
    """In the form of Kaldi's lexiconp.txt."""
    return "".join(
        f"{entry.spelling} {said.probability:g} {' '.join(said.phones)}\n"
        for entry in lexicon.values()
        for said in entry.pronunciations
    )


def require_words(lexicon: Pronunciations, words: Iterable[str], where: object) -> None:
    """Raise with all the words that the lexicon lacks."""
    if missing := {word for word in words if canonical(word) not in lexicon}:
        cause = f"the lexicon lacks {listing(missing, most=len(missing))}"
        raise refuse(where, cause, "Add a line for each, and pass the file as --lexicon")
