"""The grammars that users ask for when decoding."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from hmmdt import grammar, limits
from hmmdt.errors import refuse, suggest
from hmmdt.files import read_text
from hmmdt.words import fold, numbering, split_words

GrammarSpec = str | Path | Sequence[str]


def word_numberer(vocabulary: Sequence[str]) -> Callable[[str, str], int]:
    numbers = numbering(vocabulary)

    def number(word: str, where: str) -> int:
        if fold(word) not in numbers:
            remedy = suggest(fold(word), numbers) + "; `hmmdt info` lists them all"
            raise refuse(where, f"the model has no word '{word}'", remedy)
        return numbers[fold(word)]

    return number


def _check_size(name: object, arcs: int) -> None:
    if arcs > limits.GRAMMAR_ARCS:
        cause = f"has {arcs:,} words once expanded; the limit is {limits.GRAMMAR_ARCS:,}"
        raise refuse(name, cause, "Use a smaller grammar")


def _phrases(lines: Sequence[str], name: str, vocabulary: Sequence[str]) -> grammar.Grammar:
    number = word_numberer(vocabulary)
    strings = [
        [number(word, f"{name}:{line}") for word in words]
        for line, words in enumerate(map(split_words, lines), 1)
        if words
    ]
    if not strings:
        raise refuse(name, "lists no phrases", "Write one on each line")
    tree = grammar.phrases(strings)
    _check_size(name, len(tree.word))
    return tree


def read_grammar(spec: GrammarSpec, vocabulary: Sequence[str]) -> grammar.Grammar:
    """From "loop", "word", a count such as "4" or "2-7", a list of phrases, or a file."""
    if not isinstance(spec, str | Path):
        return _phrases(spec, "phrases", vocabulary)
    if spec == "loop":
        return grammar.loop(len(vocabulary))
    if spec == "word":
        return grammar.counted(len(vocabulary), 0, 1)
    if isinstance(spec, str) and (
        counts := re.fullmatch(r"(\d{1,9})(?:(?:-|\.\.)(\d{1,9}))?", spec)
    ):
        fewest, most = int(counts[1]), int(counts[2] or counts[1])
        if most < max(fewest, 1):
            raise refuse(f"grammar {spec}", "allows no words", "Write the smaller count first")
        _check_size(f"grammar {spec}", most * len(vocabulary))
        return grammar.counted(len(vocabulary), fewest, most)
    path = Path(spec)
    if not path.exists():
        remedy = "Give loop, word, a count such as 4 or 2-7, or a file of phrases or JSGF"
        raise refuse(spec, "is not a grammar", remedy)
    text = read_text(path)
    if path.suffix.lower() in (".jsgf", ".gram") or re.search(r"#JSGF|>\s*=", text):
        from hmmdt.jsgf import parse_jsgf

        return parse_jsgf(text, str(path), word_numberer(vocabulary))
    return _phrases(text.split("\n"), str(path), vocabulary)
