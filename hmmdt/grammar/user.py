"""The grammars that users ask for when decoding."""

import re
from collections.abc import Sequence
from pathlib import Path

from hmmdt.corpus.words import Numberer, Units, numberer, split_words
from hmmdt.grammar import automata
from hmmdt.grammar.automata import Grammar
from hmmdt.support import limits
from hmmdt.support.errors import refuse
from hmmdt.support.files import read_bytes, read_text

GrammarSpec = str | Path | Sequence[str]

_COUNTS = re.compile(r"(?P<fewest>\d{1,9})(?:(?:-|\.\.)(?P<most>\d{1,9}))?")


def _check_size(name: object, arcs: int) -> None:
    if arcs > limits.GRAMMAR_ARCS:
        cause = f"has {arcs:,} words once expanded; the limit is {limits.GRAMMAR_ARCS:,}"
        raise refuse(name, cause, "Use a smaller grammar")


def _phrases(lines: Sequence[str], name: str, number: Numberer) -> Grammar:
    strings = [
        number(words, f"{name}:{line}")
        for line, words in enumerate(map(split_words, lines), 1)
        if words
    ]
    if not strings:
        raise refuse(name, "lists no phrases", "Write one on each line")
    tree = automata.phrases(strings)
    _check_size(name, len(tree.words))
    return tree


def _counted(counts: re.Match[str], vocabulary_size: int) -> Grammar:
    name = f"grammar {counts.string}"
    fewest = int(counts["fewest"])
    most = int(counts["most"] or fewest)
    if most < max(fewest, 1):
        raise refuse(name, "allows no words", "Write the smaller count first")
    _check_size(name, most * vocabulary_size)
    return automata.counted(vocabulary_size, fewest, most)


def names_words(spec: GrammarSpec) -> bool:
    """Whether it is a list or a file, and so not a rule for all of a model's words."""
    return not (isinstance(spec, str) and (spec in ("loop", "word") or _COUNTS.fullmatch(spec)))


def is_arpa(spec: str | Path) -> bool:
    """Whether it is the file of a language model."""
    is_file = names_words(spec) and Path(spec).is_file()
    return is_file and bool(re.search(rb"\\data\\\s", read_bytes(Path(spec))))


def read_grammar(
    spec: GrammarSpec,
    vocabulary: Sequence[str],
    units: Units = "words",
    number: Numberer | None = None,
) -> Grammar:
    """From "loop", "word", a count such as "4" or "2-7", a list of phrases, or a file.

    Words get their numbers from the vocabulary, unless `number` gives them.
    """
    number = number or numberer(vocabulary, units)
    if not isinstance(spec, str | Path):
        return _phrases(spec, "phrases", number)
    if spec == "loop":
        return automata.loop(len(vocabulary))
    if spec == "word":
        return automata.counted(len(vocabulary), 0, 1)
    if isinstance(spec, str) and (counts := _COUNTS.fullmatch(spec)):
        return _counted(counts, len(vocabulary))
    path = Path(spec)
    if not path.exists():
        remedy = "Give loop, word, a count such as 4 or 2-7, or a file of phrases, JSGF or ARPA"
        raise refuse(spec, "is not a grammar", remedy)
    if path.suffix.lower() in (".jsgf", ".gram") or re.search(rb"#JSGF|>\s*=", read_bytes(path)):
        from hmmdt.grammar.jsgf import read_jsgf

        return read_jsgf(path, number)
    return _phrases(read_text(path).split("\n"), str(path), number)
