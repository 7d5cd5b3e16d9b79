"""Language models in the ARPA format, up to bigrams."""

import gzip
import math
import re
import zlib
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hmmdt.corpus.words import canonical
from hmmdt.grammar.automata import Grammar
from hmmdt.grammar.ngram import backoff_automaton
from hmmdt.support import limits
from hmmdt.support.errors import listing, refuse
from hmmdt.support.files import decode_text
from hmmdt.support.progress import log

START, END, UNKNOWN_WORD = "<s>", "</s>", "<unk>"
NEVER = -99  # as a log probability, by convention
MOST_BYTES = 2**26  # that are read; the most unigrams and bigrams take fewer
_DATA_LINE = re.compile(rb"\\data\\\s")
_SECTION = re.compile(r"\\(\d+)-grams:")
_DECLARED = re.compile(r"ngram\s+(\d+)\s*=\s*(\d+)")


class Ngram(NamedTuple):
    """One line, with natural logarithms."""

    words: tuple[str, ...]
    log_probability: float
    log_backoff: float


def _ngram(fields: list[str], order: int, where: str) -> Ngram:
    try:
        probability, backoff = map(float, [fields[0], *(fields[order + 1 :] or ["0"])])
        if len(fields) <= order or not (probability <= 0 and backoff < -NEVER):
            raise ValueError
    except ValueError:
        remedy = f"Write a log probability, {order} words and perhaps a backoff weight"
        raise refuse(where, f"is not a {order}-gram", remedy) from None
    logs = (max(own, NEVER) * math.log(10) for own in (probability, backoff))
    return Ngram(tuple(fields[1 : order + 1]), *logs)


def _content(path: Path) -> bytes:
    """Return the file's first lines, unpacked. Any n-grams beyond them are longer than bigrams."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = file.read(MOST_BYTES)
    except (OSError, EOFError, zlib.error) as error:
        cause = f"cannot be read ({getattr(error, 'strerror', None) or error})"
        raise refuse(path, cause, "Check the path, or copy the file again") from None
    return content if len(content) < MOST_BYTES else content.rpartition(b"\n")[0]


def is_arpa(path: Path) -> bool:
    """Return whether it is the file of a language model."""
    return path.is_file() and bool(_DATA_LINE.search(_content(path)))


def read_arpa(path: Path) -> list[Ngram]:
    """Its unigrams and bigrams. If it has longer n-grams, a warning says that they are left out."""
    declared: dict[int, int] = {}
    ngrams, order = [], 0
    lines = enumerate(map(str.strip, decode_text(_content(path), path).split("\n")), 1)
    # Any text may come before the model, even text that looks like one.
    for number, line in dropwhile(lambda numbered: numbered[1] != "\\data\\", lines):
        if line == "\\end\\" or order > 2:
            break
        if section := _SECTION.fullmatch(line):
            order = int(section[1])
        elif not order and (count := _DECLARED.fullmatch(line)):
            declared[int(count[1])] = int(count[2])
            if declared.get(2, 0) > limits.BIGRAMS:
                cause = f"has {declared[2]:,} bigrams; the limit is {limits.BIGRAMS:,}"
                raise refuse(path, cause, "Prune it")
        elif line and order in (1, 2):
            ngrams.append(_ngram(line.split(), order, f"{path}:{number}"))
    expected = declared.get(1, 0) + declared.get(2, 0)
    if not ngrams or len(ngrams) != expected:
        cause = f"declares {expected:,} unigrams and bigrams, but has {len(ngrams):,}"
        raise refuse(path, cause, "Copy or make it again")
    if max(declared) > 2:
        log.warning(f"{path} is a {max(declared)}-gram model. Only its bigrams are used")
    return ngrams


def words_of(ngrams: list[Ngram]) -> list[str]:
    """Those that can be said."""
    words = (own.words[0] for own in ngrams if len(own.words) == 1)
    return [word for word in words if canonical(word) not in (START, END, UNKNOWN_WORD)]


def arpa_grammar(ngrams: list[Ngram], numbers: dict[str, int], name: object) -> Grammar:
    """Over the words that have a number, by their canonical form. The rest are left out, aloud."""
    missing = [word for word in words_of(ngrams) if canonical(word) not in numbers]
    if len(missing) == len(words_of(ngrams)):
        raise refuse(name, "has none of the model's words", "`hmmdt info --json` lists them")
    if missing:
        log.warning(f"{name}: left out, as the model cannot say them: {listing(missing)}")
    edge = len(numbers)
    as_history, as_successor = numbers | {START: edge}, numbers | {END: edge}
    log_unigram, log_backoff = np.full(edge + 1, -np.inf), np.zeros(edge + 1)
    log_unigram[edge] = 0  # in case it does not model the end
    pairs = []
    for words, log_probability, backoff in ngrams:
        history, successor = (
            as_history.get(canonical(words[0])),
            as_successor.get(canonical(words[-1])),
        )
        if len(words) == 1 and history is not None:
            log_backoff[history] = backoff
        if len(words) == 1 and successor is not None:
            log_unigram[successor] = log_probability
        elif history is not None and successor is not None:
            pairs.append((history, successor, log_probability))
    return backoff_automaton(log_unigram, log_backoff, pairs)
