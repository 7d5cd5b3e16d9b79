"""Numerals as the English words that are said for them."""

import re
from functools import cache, lru_cache
from typing import Any

Words = tuple[str, ...]

_NUMERAL = re.compile(
    r"(?P<sign>-)?(?P<whole>\d{1,3}(,\d{3})+|\d*)((?P<fraction>\.\d+)|(?P<ordinal>st|nd|rd|th))?",
    re.ASCII | re.IGNORECASE,
)
LONGEST_NUMBER = 12  # digits; more are a code, which is read digit by digit
ROUND_NUMBERS = ("hundred", "thousand", "million", "billion")


@cache
def _engine() -> Any:
    import inflect  # it takes a second to import

    return inflect.engine()


def _spelt(digits: str, as_ordinal: bool = False) -> Words:
    text = _engine().number_to_words(digits, andword="")
    return tuple(re.findall("[a-z]+", _engine().ordinal(text) if as_ordinal else text))


def _digit_by_digit(digits: str) -> Words:
    return tuple(word for digit in digits for word in _spelt(digit))


@lru_cache(maxsize=65536)
def in_words(token: str) -> Words:
    """Return the words for a numeral such as 42, -3.5, 1,000 or 21st, and none for any other."""
    numeral = _NUMERAL.fullmatch(token)
    if not numeral or not (numeral["whole"] or numeral["fraction"]):
        return ()

    digits = numeral["whole"].replace(",", "")
    if 0 < len(digits) <= LONGEST_NUMBER and digits == str(int(digits)):
        words = _spelt(digits, as_ordinal=bool(numeral["ordinal"]))
    else:  # such as 007
        words = _digit_by_digit(digits)
    if numeral["fraction"]:
        words += ("point", *_digit_by_digit(numeral["fraction"][1:]))
    return ("minus", *words) if numeral["sign"] else words


def other_wordings(words: Words) -> list[Words]:
    """Return the other ways to say a whole number: "a hundred five", "one hundred and five"."""
    wordings = [words]
    round_places = [n for n, word in enumerate(words) if word in ROUND_NUMBERS]
    if round_places and (rest := round_places[-1] + 1) < len(words):
        wordings.append((*words[:rest], "and", *words[rest:]))
    if 1 in round_places and words[0] == "one":
        wordings += [("a", *wording[1:]) for wording in wordings]
    return wordings[1:]
