"""The grammars that users ask for when decoding: rules such as "2-7", phrases, and JSGF files."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hmmdt.corpus.numerals import other_wordings
from hmmdt.corpus.words import split_words
from hmmdt.grammar import automata
from hmmdt.grammar.acceptor import Acceptor
from hmmdt.grammar.automata import EPSILON, Grammar, String
from hmmdt.grammar.interpreter import Interpreter, Network
from hmmdt.support import limits
from hmmdt.support.errors import refuse
from hmmdt.support.files import read_bytes, read_text


@dataclass(frozen=True)
class TypedGrammar:
    """The text of a file of phrases or of JSGF, for a grammar that is in no file."""

    text: str


GrammarSpec = str | Path | Sequence[str] | TypedGrammar

_COUNTS = re.compile(r"(?P<fewest>\d{1,9})(?:(?:-|\.\.)(?P<most>\d{1,9}))?")
_JSGF = re.compile(r"#JSGF|>\s*=")  # its header, or the start of a rule


def _check_size(name: object, arcs: int) -> None:
    if arcs > limits.GRAMMAR_ARCS:
        cause = f"has {arcs:,} words once expanded; the limit is {limits.GRAMMAR_ARCS:,}"
        raise refuse(name, cause, "Use a smaller grammar")


def is_rule(spec: GrammarSpec) -> bool:
    """Return whether `spec` is "loop", "word" or a count: a rule that names no words itself."""
    return isinstance(spec, str) and (spec in ("loop", "word") or bool(_COUNTS.fullmatch(spec)))


def rule_grammar(rule: str, vocabulary_size: int) -> Grammar:
    """Return the grammar of "loop", "word", or a count of words such as "4" or "2-7"."""
    if rule == "loop":
        return automata.loop(range(vocabulary_size))
    if rule == "word":
        return automata.counted(vocabulary_size, 0, 1)
    counts = _COUNTS.fullmatch(rule)
    assert counts is not None
    fewest = int(counts["fewest"])
    most = int(counts["most"] or fewest)
    if most < max(fewest, 1):
        raise refuse(f"grammar {rule}", "allows no words", "Write the smaller count first")
    _check_size(f"grammar {rule}", most * vocabulary_size)
    return automata.counted(vocabulary_size, fewest, most)


def read_grammar_text(path: Path) -> str:
    """Read a file of phrases or of JSGF, in the encoding that its header names or in UTF-8."""
    named = re.match(rb"#JSGF\s+V[\d.]+[ \t]+([A-Za-z][\w.:-]*)", read_bytes(path))
    if not named:
        return read_text(path)
    try:
        return read_text(path, named[1].decode())
    except (LookupError, ValueError):
        cause = f"names the encoding {named[1].decode()}, in which it cannot be read"
        raise refuse(f"{path}:1", cause, "Save it as UTF-8, and write that there") from None


class WrittenGrammar:
    """A list of phrases, or a file of phrases or JSGF, read before any model's words are known.

    Parameters
    ----------
    split
        The function that splits a text into words.
    has_word
        The function that says whether a word can be recognised, and so be part of a number.

    Attributes
    ----------
    places : dict
        The file and line where each spelling of a word first appears, by that spelling.
    """

    def __init__(
        self,
        spec: GrammarSpec,
        split: Callable[[str], Sequence[str]] = split_words,
        has_word: Callable[[str], bool] = bool,
    ) -> None:
        self.places: dict[str, str] = {}
        self._split = split
        self._has_word = has_word
        self._numbers: dict[str, int] = {}  # each spelling's number, in order of appearance
        self._phrases: list[String] = []
        if isinstance(spec, TypedGrammar):
            self._automaton, self._network = self._read(spec.text, Path("grammar"))
        elif not isinstance(spec, str | Path):
            self._automaton, self._network = self._read_phrases(spec, "phrases")
        elif (path := Path(spec)).exists():
            self._automaton, self._network = self._read(read_grammar_text(path), path)
        else:
            remedy = "Give loop, word, a count such as 4 or 2-7, or a file of phrases, JSGF or ARPA"
            raise refuse(spec, "is not a grammar", remedy)

    def over(self, word_numbers: Sequence[int]) -> Grammar:
        """Return the grammar over a model's words.

        `word_numbers` gives the model's number for each spelling in `places`, in order.
        """
        if self._phrases:  # spellings of one word share a branch of the tree
            return automata.phrases([word_numbers[n] for n in phrase] for phrase in self._phrases)
        written = self._automaton.words
        is_word = written != EPSILON
        words = written.copy()
        words[is_word] = np.array(word_numbers, np.int64)[written[is_word]]
        return self._automaton._replace(words=words)

    def interpreter(self) -> Interpreter:
        """Return what gives a recognised string its spelling, rule and slots in this grammar."""
        return Interpreter(list(self.places), self._network)

    def words(self, text: str, where: str) -> String:
        """Return the numbers of the text's spellings, giving new ones the next numbers."""
        return self._numbered(self._split(text), where)

    def ways_to_say(self, number: int, where: str) -> list[String]:
        """Return the numbers of the words in each way to say a whole number."""
        usual = tuple(self._split(str(number)))
        others = [words for words in other_wordings(usual) if all(map(self._has_word, words))]
        return [self._numbered(words, where) for words in (usual, *others)]

    def _numbered(self, words: Sequence[str], where: str) -> String:
        for word in words:
            self.places.setdefault(word, where)
        return tuple(self._numbers.setdefault(word, len(self._numbers)) for word in words)

    def _read(self, text: str, path: Path) -> tuple[Grammar, Network]:
        if path.suffix.lower() in (".jsgf", ".gram") or _JSGF.search(text):
            from hmmdt.grammar.jsgf import parse_jsgf

            return parse_jsgf(text, path, self)
        return self._read_phrases(text.split("\n"), str(path))

    def _read_phrases(self, lines: Sequence[str], name: str) -> tuple[Grammar, Network]:
        numbered = (self.words(text, f"{name}:{line}") for line, text in enumerate(lines, 1))
        self._phrases = list(filter(None, numbered))
        if not self._phrases:
            raise refuse(name, "lists no phrases", "Write one on each line")
        tree = automata.phrases(self._phrases)
        _check_size(name, len(tree.words))
        finals = np.flatnonzero(np.isfinite(tree.finals)).tolist()
        return tree, Network(Acceptor(tree).arcs, frozenset(finals))
