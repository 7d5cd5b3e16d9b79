"""The ways in which English speakers read out numbers, dates, money, symbols and abbreviations.

Nothing here tries to pick the right way. "1984" may be a year, a quantity or a code, so it gets a
wording for each, and the aligner takes the one that fits the sound.
"""

import re
from collections.abc import Callable, Iterator

from hmmdt.corpus import numerals

# Wordings of which one is said. Each is words with spaces between them, and may be empty.
Choice = list[str]

MONTHS = [
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
]  # fmt: skip
CURRENCIES = {"$": ("dollar", "cents"), "£": ("pound", "pence"), "€": ("euro", "cents")}
FRACTIONS = {"½": "1/2", "⅓": "1/3", "⅔": "2/3", "¼": "1/4", "¾": "3/4"}
SYMBOLS = {
    "&": ["and"], "%": ["percent"], "@": ["at"], "+": ["plus"], "=": ["equals", "is"],
    "#": ["number", "hash", "hashtag"], "°": ["degrees", "degree"], "×": ["times", "by"],
    "§": ["section"], "$": ["dollars"], "£": ["pounds"], "€": ["euros"],
}  # fmt: skip
# These marks between two parts of a word may be said, as in "10-20", "3.x" or "km/h".
JOINERS = {"-": ["", "to"], "–": ["", "to"], ".": ["", "dot", "point"], "/": ["", "slash", "per"]}
UNITS = {
    "km": "kilometer", "m": "meter", "cm": "centimeter", "mm": "millimeter", "mi": "mile",
    "kg": "kilogram", "g": "gram", "mg": "milligram", "lb": "pound", "lbs": "pound", "oz": "ounce",
    "ml": "milliliter", "h": "hour", "hr": "hour", "hrs": "hour", "min": "minute", "sec": "second",
    "ms": "millisecond", "kb": "kilobyte", "mb": "megabyte", "gb": "gigabyte", "kw": "kilowatt",
}  # fmt: skip
ABBREVIATIONS = {
    "mr": ["mister"], "mrs": ["missus"], "dr": ["doctor", "drive"], "prof": ["professor"],
    "st": ["saint", "street"], "rev": ["reverend"], "capt": ["captain"], "col": ["colonel"],
    "gen": ["general"], "lt": ["lieutenant"], "sgt": ["sergeant"], "gov": ["governor"],
    "sen": ["senator"], "jr": ["junior"], "sr": ["senior"], "mme": ["madame"],
    "mt": ["mount"], "ave": ["avenue"], "rd": ["road"], "blvd": ["boulevard"],
    "co": ["company"], "corp": ["corporation"], "inc": ["incorporated"], "ltd": ["limited"],
    "dept": ["department"], "no.": ["number"], "vol": ["volume"], "ch": ["chapter"],
    "fig.": ["figure"], "p.": ["page"], "pp": ["pages"], "approx": ["approximately"],
    "etc": ["et cetera", "and so on"], "e.g": ["for example"], "i.e": ["that is"],
    "vs": ["versus"], "v.": ["versus"], "sept": ["september"],
    "mon": ["monday"], "tue": ["tuesday"], "wed.": ["wednesday"], "thu": ["thursday"],
    "fri": ["friday"], "sat.": ["saturday"], "sun.": ["sunday"],
    "ft": ["feet", "foot", "fort"], "mph": ["miles per hour", "miles an hour"], "hz": ["hertz"],
    "khz": ["kilohertz"], "c": ["celsius"], "f": ["fahrenheit"], "k": ["thousand"],
    "am": ["a. m."],
    # "$5 million" is read as "five million dollars".
    **{n: [f"{n} {name}s" for name, _ in CURRENCIES.values()] for n in ("million", "billion")},
    **{short: [unit, f"{unit}s"] for short, unit in UNITS.items()},
    **{month[:3]: [month] for month in MONTHS},
}  # fmt: skip
ROMAN = {
    "X" * tens + units: 10 * tens + n
    for tens in range(4)
    for n, units in enumerate(["", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"])
    if 10 * tens + n > 1  # "I" is nearly always the pronoun
}
LONGEST_ACRONYM = 5  # letters


def _said(numeral: str | int) -> str:
    return " ".join(numerals.in_words(str(numeral)))


def _ordinal(number: str | int) -> str:
    return _said(f"{int(number)}th")


def _quantity(numeral: str) -> Choice:
    words = numerals.in_words(numeral)
    return [" ".join(wording) for wording in (words, *numerals.other_wordings(words))]


def _two_digits(digits: str) -> str:
    """Return how a year, a time or a room number ends: "eighty four", "oh five" or "hundred"."""
    if digits == "00":
        return "hundred"
    return f"oh {_said(digits[1])}" if digits[0] == "0" else _said(digits)


def _day(number: str | int) -> Choice:
    """Return the wordings of a day, in "March 3" or "3 March"."""
    day = _ordinal(number)
    return [day, f"the {day}", f"{day} of", f"the {day} of"]


def _whole_number(digits: str) -> Choice:
    one_by_one = " ".join(map(_said, digits))
    wordings = [*_quantity(digits), one_by_one, one_by_one.replace("zero", "oh"), " ".join(digits)]
    if len(digits) in (3, 4) and digits[0] != "0":
        hundreds, rest = _said(digits[:-2]), digits[-2:]
        wordings.append(f"{hundreds} {_two_digits(rest)}")
        if int(rest):
            wordings += [f"{hundreds} hundred{link} {_said(int(rest))}" for link in ("", " and")]
    if len(digits) <= 2 and 1 <= int(digits) <= 31:
        wordings += _day(digits)
    return wordings


def _number(numeral: str) -> list[Choice]:
    whole, _, fraction = numeral.partition(".")
    if not fraction:
        return [_whole_number(whole) if whole.isdecimal() else _quantity(whole)]
    before_point = _quantity(whole) if whole.strip("0") else ["", "zero", "oh", "nought"]
    return [before_point, ["point"], _whole_number(fraction)]


def _ordinal_number(digits: str) -> list[Choice]:
    is_day = len(digits) <= 2
    return [_day(digits) if is_day else _quantity(f"{digits}th")]


def _decade(digits: str) -> list[Choice]:
    return [[re.sub("y$", "ie", wording) + "s" for wording in _whole_number(digits)]]


def _fraction(above: str, below: str) -> list[Choice]:
    names = {2: ["half", "halves"], 4: ["quarter", "quarters", "fourth", "fourths"]}
    parts = names.get(int(below), [_ordinal(below), f"{_ordinal(below)}s"])
    whole = _said(int(below))
    return [
        ["", "and"],
        [_said(int(above)), "a"],
        [*parts, whole, f"over {whole}", f"out of {whole}"],
    ]


def _money(symbol: str, whole: str, cents: str | None, fraction: str | None) -> list[Choice]:
    unit, small_unit = CURRENCIES[symbol]
    units = [f"{unit}s", unit, ""]
    if not cents or cents == "00":
        return [*_number(whole + (fraction or "")), units]
    amount = [*_quantity(whole), ""] if whole == "0" else _quantity(whole)
    return [amount, units, ["", "and"], [_said(int(cents)), _two_digits(cents)], [small_unit, ""]]


def _time(hours: str, minutes: str) -> list[Choice]:
    hour = [_said(int(hours)), _said((int(hours) - 1) % 12 + 1)]
    return [hour, ["", "o'clock", "hundred"] if minutes == "00" else [_two_digits(minutes)]]


def _date(year: str, first: str, second: str) -> list[Choice]:
    """Return the choices for a date, in which either of the two numbers may be the month."""
    wordings = [f"{_said(int(first))} {_said(int(second))}"]
    for month, day in ((int(first), int(second)), (int(second), int(first))):
        if 1 <= month <= len(MONTHS):
            name = MONTHS[month - 1]
            for said in (*_day(day), _said(day)):
                wordings += [f"{name} {said}", f"{said} {name}"]
    return [wordings, [*_whole_number(year), _two_digits(year[-2:])]]


_WHOLE = r"[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+"
_TWO = r"([0-9]{1,2})"
# Each pattern's groups are the arguments of its function. The first pattern that matches is used.
_PATTERNS: list[tuple[str, Callable[..., list[Choice]]]] = [
    (rf"([0-9]{{4}})-{_TWO}-{_TWO}\b", _date),
    (rf"{_TWO}[-./]{_TWO}[-./]([0-9]{{4}}|[0-9]{{2}})\b", lambda a, b, year: _date(year, a, b)),
    (rf"([$£€])({_WHOLE})(?:\.([0-9]{{2}})(?![0-9])|(\.[0-9]+))?", _money),
    (rf"{_TWO}:([0-9]{{2}})(?![0-9])", _time),
    (rf"{_TWO}/{_TWO}(?![0-9])", _fraction),
    (r"([0-9]+0)['’]?s\b", _decade),
    (r"([0-9]+)(?:st|nd|rd|th)\b", _ordinal_number),
    (rf"((?:{_WHOLE})(?:\.[0-9]+)?|^\.[0-9]+)", _number),
    (r"^[-−](?=[0-9.])", lambda: [["minus", "negative", ""]]),
    (f"([{re.escape(''.join(SYMBOLS))}])", lambda symbol: [SYMBOLS[symbol]]),
    (r"(?<=\d)([-–])(?=[\d$£€])|(?<=\w)([./])(?=\w)", lambda dash, mark: [JOINERS[dash or mark]]),
]
_COMPILED = [(re.compile(pattern, re.IGNORECASE), function) for pattern, function in _PATTERNS]
# Anything up to a digit, a symbol or punctuation. So accents and vowel signs stay in their word.
_LETTERS = re.compile(r"[^\W0-9_][^\s!-&(-@\[-`{-¿×–—―“”„…€]*")


def other_wordings(word: str) -> Choice:
    """Return what a word of letters may stand for, as an abbreviation or a Roman numeral."""
    bare = word.rstrip(".")
    wordings = ABBREVIATIONS.get(word.lower()) or ABBREVIATIONS.get(bare.lower(), [])
    if number := ROMAN.get(bare):
        return [*wordings, _said(number), _ordinal(number), f"the {_ordinal(number)}"]
    return wordings


def spelt_out(word: str) -> Choice:
    """Return the letters of a word that may be an acronym, and nothing for any other word."""
    is_plural = word[:-1].isupper() and word.endswith("s")
    letters, ending = (word[:-1], "'s") if is_plural else (word, "")
    is_acronym = letters.isupper() or not set(letters.lower()) & set("aeiouy")
    if not (is_acronym and len(letters) <= LONGEST_ACRONYM):
        return []
    # CMUdict lists a letter's name with a full stop, which tells "a." from the article.
    return [". ".join(letters) + "." + ending, " ".join(letters) + ending]


def choices_in(token: str, of_letters: Callable[[str], Choice]) -> Iterator[Choice]:
    """Yield a choice for each part of a token such as "$3.50", "mid-1980s" or "5km", in order.

    `of_letters` gives the choice for a run of letters. Silent punctuation is passed over.
    """
    for symbol, fraction in FRACTIONS.items():
        token = token.replace(symbol, f" {fraction}")
    place = 0
    while place < len(token):
        for pattern, function in _COMPILED:
            if match := pattern.match(token, place):
                yield from function(*match.groups())
                break
        else:
            if match := _LETTERS.match(token, place):
                yield of_letters(match[0])
        place = match.end() if match else place + 1
