"""Text as people write it: its tokens, and the ways in which a model can say each of them.

A token is a word as it was written, with its punctuation. The model may say it as several words,
as it does "$3.50".
"""

import re
from collections.abc import Iterable, Sequence
from enum import Enum
from functools import cache, partial
from typing import NamedTuple

from hmmdt.acoustic import vocabulary
from hmmdt.acoustic.model import Model
from hmmdt.corpus import spoken_forms
from hmmdt.corpus.records import Line
from hmmdt.corpus.spoken_forms import Choice
from hmmdt.corpus.words import canonical, in_units, split_words
from hmmdt.corpus.words import readings as spellings_of
from hmmdt.grammar.automata import String
from hmmdt.support import limits
from hmmdt.support.errors import listing
from hmmdt.support.progress import log

_MARKER = r"\[[^\[\]]{1,80}\]|\{[^{}]{1,80}\}|<[^<>\s][^<>]{0,79}>"  # such as [breath] or <unk>
_PUNCTUATION = r"[^\w\s\[{<]*"
_MARKER_TOKEN = re.compile(rf"{_PUNCTUATION}(?:{_MARKER}){_PUNCTUATION}")
_CHUNK = re.compile(rf"{_MARKER_TOKEN.pattern}|(?:(?!{_MARKER})\S)+")
# A dash or an ellipsis between two words with no space, as in "wait—what". A hyphen is not one.
_DASH = re.compile(r"\w[^\w\s]{0,3}?(?:[—―…]|--|\.\.\.|(?<!\d)–)[-—.]{0,9}(?=[^\w\s]{0,3}\w)")
_SAYABLE = re.compile(rf"[^\W_]|[{re.escape(''.join(spoken_forms.SYMBOLS))}]")


class Wordless(Enum):
    """The kinds of token for which the model has no words."""

    MARKER = "a transcriber's note, which may stand for any sound or for none"
    UNKNOWN = "a word that cannot be pronounced, which stands for any speech"


# How a token is said. The token "5km" has two parts. Each part has wordings, of which one is said:
# "kilometer" or "kilometers" for the second. A wording is a String, a tuple of word numbers.
Reading = tuple[tuple[String, ...], ...] | Wordless


def tokens_in(text: str, model: Model) -> list[str]:
    """Return the tokens of a text. Lone punctuation is dropped, unless it is a word."""
    tokens: list[str] = []
    for chunk in _CHUNK.findall(text):
        if _MARKER_TOKEN.fullmatch(chunk):
            tokens.append(" ".join(chunk.split()))
        elif model.units == "characters":
            tokens += in_units(split_words(chunk), model.units)
        elif _SAYABLE.search(chunk):
            tokens += _DASH.sub(r"\g<0> ", chunk).split()
        elif model.has_word(chunk):
            tokens.append(chunk)
    return tokens


class _Pronouncer:
    """Finds the wordings of tokens, and keeps those that a model can say."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._knows = cache(lambda word: bool(vocabulary.can_say(model, [word])))

    def choices(self, token: str) -> list[Choice] | Wordless:
        """Return a choice of wordings for each part of a token, or the reason why it has none."""
        *punctuated, bare = spellings_of(token)
        with_stop = f"{bare}." if f"{bare}." in token else bare
        expansions = self._known(spoken_forms.other_wordings(with_stop))
        is_marker = bool(_MARKER_TOKEN.fullmatch(token))
        if is_marker:  # without its brackets, it would be another word
            bare = re.findall(_MARKER, token)[0]
        for form in filter(None, (token, bare) if is_marker else (*punctuated, bare)):
            if self._knows(form):
                return [[form, *expansions]]
            if vocabulary.markers_among(self._model, [form]):
                return Wordless.MARKER
        if is_marker:
            return Wordless.MARKER
        if expansions:
            return [expansions + self._known(spoken_forms.spelt_out(bare.replace(".", "")))]
        if len(bare) > limits.GUESSED_LETTERS:
            return Wordless.UNKNOWN

        guesses: set[str] = set()
        parts = spoken_forms.choices_in(bare, partial(self._of_letters, guesses))
        choices = [self._known(part, guesses) for part in parts]
        if all(choices) and any(map(any, choices)):
            return choices
        # In a language other than English, a digit may be a letter, like the tone in "ma3".
        return [[bare]] if vocabulary.can_say(self._model, [bare], True) else Wordless.UNKNOWN

    def _of_letters(self, guesses: set[str], letters: str) -> Choice:
        """Return the wordings of a run of letters. Add any that is a guess to `guesses`."""
        word = next((form for form in spellings_of(letters) if self._knows(form)), None)
        if word is not None:
            return [word, *spoken_forms.other_wordings(word)]
        word = spellings_of(letters)[-1]
        wordings = spoken_forms.other_wordings(word) + spoken_forms.spelt_out(word)
        if clitic := re.fullmatch(r"(.+)['’](.+)", word):  # as in "l'homme" or "should've"
            wordings += [clitic.expand(r"\1' \2"), clitic.expand(r"\1 '\2")]
        if vocabulary.can_say(self._model, [word], may_guess=True):
            guesses.add(word)
        return [word, *wordings]

    def _known(self, wordings: Choice, guesses: Iterable[str] = ()) -> Choice:
        """Return the different wordings that are guesses, or whose words the model all knows."""
        return [
            wording
            for wording in dict.fromkeys(wordings)
            if wording in guesses or all(map(self._knows, wording.split()))
        ]


class Pronounced(NamedTuple):
    """A model that has all the words of some texts, and the reading of each of their tokens."""

    model: Model
    readings: dict[str, Reading]


def pronounce(model: Model, lines: Iterable[Line]) -> Pronounced:
    """Return the readings of the tokens in these lines. Tell the user of any that are in doubt."""
    if model.phones:
        model = vocabulary.without_words(model)
    pronouncer = _Pronouncer(model)
    choices: dict[str, list[Choice] | Wordless] = {}
    places: dict[str, str] = {}  # where each word is first needed
    for line in lines:
        for token in tokens_in(line.text, model):
            if token not in choices:
                choices[token] = parts = pronouncer.choices(token)
                for part in () if isinstance(parts, Wordless) else parts:
                    for word in " ".join(part).split():
                        places.setdefault(word, line.where)

    extended = vocabulary.with_words(model, places, most=limits.OPEN_WORDS)
    vocabulary.log_guesses(model, extended)
    if unknown := [token for token, parts in choices.items() if parts is Wordless.UNKNOWN]:
        log.warning(
            f"The model cannot say these words, so any speech fits them: {listing(unknown)}"
        )

    def numbered(part: Sequence[str]) -> tuple[String, ...]:
        numbers = extended.word_numbers
        return tuple(tuple(numbers[canonical(w)] for w in wording.split()) for wording in part)

    return Pronounced(
        extended,
        {
            token: parts if isinstance(parts, Wordless) else tuple(map(numbered, parts))
            for token, parts in choices.items()
        },
    )
