"""Pronunciation lexicons, as CMU, Sphinx, HTK, Kaldi and the Montreal Forced Aligner write them."""

import re
import unicodedata
from collections.abc import Collection
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from hmmdt.corpus.words import canonical
from hmmdt.support import limits
from hmmdt.support.errors import InputError, Problem, refuse
from hmmdt.support.files import read_lines

_VARIANT = re.compile(r"(?<=.)\(\d+\)$")  # as in tomato(2)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_VOWELS = "AA|AE|AH|AO|AW|AX|AXR|AY|EH|ER|EY|IH|IX|IY|OW|OY|UH|UW|UX"
_CONSONANTS = "[BDFGKLMNPQRSTVWYZ]|[CDHJSTWZ]H|DX|E[LMN]|N[GX]"
_ARPABET = re.compile(f"({_VOWELS})[012]?|{_CONSONANTS}", re.IGNORECASE)
_STRESSED_VOWEL = re.compile(f"({_VOWELS})[012]", re.IGNORECASE)
_IPA_MARKS = str.maketrans("", "", "\u02c8\u02cc.")  # deletes stress and syllable marks
# Silence, HTK's short pause, Kaldi's spoken and other noise, and Sphinx's fillers such as +UM+.
_NOT_SPEECH = re.compile(r"sil|sp|spn|nsn|\+\w+\+", re.IGNORECASE)
_COMMENT = re.compile(r"^(;;;|##).*|\s#(\s.*)?$")
# The numbers before the phones in a Montreal Forced Aligner lexicon: a probability, and three
# numbers about pauses.
ALIGNER_NUMBERS = 4
_FORMAT_REMEDY = "Write a word, perhaps a probability, and then its phones with spaces between them"


class Pronunciation(NamedTuple):
    """One way to say a word, and its probability relative to the other ways."""

    phones: tuple[str, ...]
    probability: float = 1.0


class Entry(NamedTuple):
    """A word as the lexicon spells it, and its pronunciations.

    A marker of silence or noise, such as <UNK> or !SIL, has no pronunciations.
    """

    spelling: str
    pronunciations: list[Pronunciation]


Pronunciations = dict[str, Entry]  # by each word's canonical form


class _Line(NamedTuple):
    number: int
    word: str
    fields: list[str]  # all that follows the word


def _split_lines(lines: list[str]) -> list[_Line]:
    """Return the lines that are entries, without comments or HTK's [output symbols]."""
    entries = []
    for number, line in enumerate(lines, 1):
        line = line.lstrip("\ufeff \t")
        if "#" in line or ";" in line:
            line = _COMMENT.sub("", line)
        if fields := line.split():
            word = fields.pop(0)
            if fields and fields[0][0] + fields[0][-1] == "[]":
                del fields[0]
            if word[-1] == ")":
                word = _VARIANT.sub("", word)
            entries.append(_Line(number, word, fields))
    # A lone # begins a comment, unless phones follow it: then it is the word "#".
    symbols = {field for entry in entries if entry.word != "#" for field in entry.fields}

    def is_comment(entry: _Line) -> bool:
        phones = {field for field in entry.fields if not _NUMBER.fullmatch(field)}
        return entry.word == "#" and not (phones and phones <= symbols)

    return [entry for entry in entries if not is_comment(entry)]


def _numbers_before_phones(lines: list[_Line]) -> list[int]:
    """Return how many of each line's fields are numbers, and not phones.

    SAMPA has phones such as 1 and 3. In a lexicon that has those, a whole number counts as a
    probability only if every line starts with a number.
    """
    counts = [len(list(takewhile(_NUMBER.fullmatch, line.fields))) for line in lines]
    symbols = {s for line, count in zip(lines, counts, strict=True) for s in line.fields[count:]}
    # A leading 1 may be a probability, but any other whole number there must be a phone.
    symbols |= {line.fields[0] for line in lines if line.fields} - {"1"}
    if not any(symbol.isdecimal() for symbol in symbols):
        return counts
    all_start_with_number = all(counts)
    for index, (line, count) in enumerate(zip(lines, counts, strict=True)):
        if count >= ALIGNER_NUMBERS:
            counts[index] = ALIGNER_NUMBERS
        elif count:
            counts[index] = 1 if all_start_with_number or not line.fields[0].isdecimal() else 0
    return counts


def _phones_of_symbols(symbols: set[str], known_phones: Collection[str]) -> dict[str, str]:
    """Return the phone that each symbol stands for, which is empty for a pause or a noise.

    Digits mark stress only in ARPAbet, where they are dropped. In other phone sets they are tones,
    and stay. If a model's `known_phones` are given, stress is dropped unless they have it.
    """
    speech = {s for s in symbols if s in known_phones or not _NOT_SPEECH.fullmatch(s)}
    if known_phones:
        digits_are_stress = not any(map(_STRESSED_VOWEL.fullmatch, known_phones))
    else:
        digits_are_stress = all(map(_ARPABET.fullmatch, speech))
    phones = dict.fromkeys(symbols, "")
    for symbol in speech:
        if digits_are_stress and symbol == "AH0" and "AX" in known_phones:
            phones[symbol] = "AX"  # the schwa, which CMUdict writes as an unstressed AH
        elif digits_are_stress and _STRESSED_VOWEL.fullmatch(symbol):
            phones[symbol] = symbol[:-1]
        else:
            phones[symbol] = unicodedata.normalize("NFC", symbol.translate(_IPA_MARKS))
    return phones


def parse_lexicon(
    lines: list[str], name: str, known_phones: Collection[str] = ()
) -> Pronunciations:
    """Return the lexicon on these lines. Raise InputError that lists every bad line."""
    if len(lines) > limits.LEXICON_LINES:
        cause = f"has {len(lines):,} lines; the limit is {limits.LEXICON_LINES:,}"
        raise refuse(name, cause, "Keep the words that you may use")
    entries = _split_lines(lines)
    counts = _numbers_before_phones(entries)
    symbols = {s for line, count in zip(entries, counts, strict=True) for s in line.fields[count:]}
    phone_of = _phones_of_symbols(symbols, known_phones)
    lexicon: Pronunciations = {}
    problems = []
    for (number, word, fields), count in zip(entries, counts, strict=True):
        probability = float(fields[0]) if count else 1.0
        if len(fields) == count:
            problems.append(Problem(f"{name}:{number}", f"'{word}' has no phones", _FORMAT_REMEDY))
        elif not 0 < probability <= 1:
            cause = f"'{word}' has the probability {fields[0]}, which is not above 0 and at most 1"
            problems.append(Problem(f"{name}:{number}", cause, _FORMAT_REMEDY))
        else:
            entry = lexicon.setdefault(canonical(word), Entry(word, []))
            if phones := tuple(filter(None, map(phone_of.get, fields[count:]))):
                entry.pronunciations.append(Pronunciation(phones, probability))
    if problems:
        raise InputError(*problems)
    if not lexicon:
        raise refuse(name, "holds no pronunciations", _FORMAT_REMEDY)
    return lexicon


def read_lexicon(path: Path, known_phones: Collection[str] = ()) -> Pronunciations:
    """Read a lexicon file. Lines that are not UTF-8 are skipped, with a warning."""
    return parse_lexicon(read_lines(path), str(path), known_phones)


def lexicon_text(lexicon: Pronunciations) -> str:
    """Return the text that a model stores: sorted lines of a word, a probability and phones."""
    return "".join(
        f"{entry.spelling} {variant.probability:g} {' '.join(variant.phones)}\n"
        for _, entry in sorted(lexicon.items())
        for variant in entry.pronunciations or [Pronunciation(())]
    )


def from_lexicon_text(text: str) -> Pronunciations:
    """Parse the text that `lexicon_text` returns. Raise ValueError if it is damaged."""
    lexicon: Pronunciations = {}
    for word, probability, *phones in map(str.split, text.split("\n")[:-1]):
        if not 0 < float(probability) <= 1:
            raise ValueError("a probability is out of range")
        entry = lexicon.setdefault(canonical(word), Entry(word, []))
        if phones:
            entry.pronunciations.append(Pronunciation(tuple(phones), float(probability)))
    return lexicon
