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
NEVER = -99  # the log10 probability that ARPA files give to what cannot happen
MOST_BYTES = 2**26  # the most bytes read; the largest allowed bigram model takes fewer
_DATA_LINE = re.compile(rb"\\data\\\s")
_SECTION = re.compile(r"\\(\d+)-grams:")
_DECLARED = re.compile(r"ngram\s+(\d+)\s*=\s*(\d+)")


class Ngram(NamedTuple):
    """One n-gram of an ARPA file, with its weights converted to natural logarithms."""

    words: tuple[str, ...]
    log_probability: float
    log_backoff: float


def _parse_ngram(fields: list[str], order: int, where: str) -> Ngram:
    try:
        backoff_fields = fields[order + 1 :] or ["0"]  # the backoff weight is optional
        probability, backoff = map(float, [fields[0], *backoff_fields])
        if len(fields) <= order or not (probability <= 0 and backoff < -NEVER):
            raise ValueError
    except ValueError:
        remedy = f"Write a log probability, {order} words and perhaps a backoff weight"
        raise refuse(where, f"is not a {order}-gram", remedy) from None
    logs = (max(log10, NEVER) * math.log(10) for log10 in (probability, backoff))
    return Ngram(tuple(fields[1 : order + 1]), *logs)


def _leading_bytes(path: Path) -> bytes:
    """Return the file's lines up to MOST_BYTES, unpacked if it is gzipped.

    In a model within the limits, any n-grams beyond them are longer than bigrams.
    """
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = file.read(MOST_BYTES)
    except (OSError, EOFError, zlib.error) as error:
        cause = f"cannot be read ({getattr(error, 'strerror', None) or error})"
        raise refuse(path, cause, "Check the path, or copy the file again") from None
    return content if len(content) < MOST_BYTES else content.rpartition(b"\n")[0]


def is_arpa(path: Path) -> bool:
    """Return whether the path is a file that looks like an ARPA language model."""
    return path.is_file() and bool(_DATA_LINE.search(_leading_bytes(path)))


def read_arpa(path: Path) -> list[Ngram]:
    """Read the unigrams and bigrams of an ARPA file. Longer n-grams are left out with a warning.

    Raise InputError if the file is malformed or has too many bigrams.
    """
    declared: dict[int, int] = {}
    ngrams, order = [], 0
    lines = enumerate(map(str.strip, decode_text(_leading_bytes(path), path).split("\n")), 1)
    # Any text may come before the \data\ line, even text that looks like a model.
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
            ngrams.append(_parse_ngram(line.split(), order, f"{path}:{number}"))
    expected = declared.get(1, 0) + declared.get(2, 0)
    if not ngrams or len(ngrams) != expected:
        cause = f"declares {expected:,} unigrams and bigrams, but has {len(ngrams):,}"
        raise refuse(path, cause, "Copy or make it again")
    if max(declared) > 2:
        log.warning(f"{path} is a {max(declared)}-gram model. Only its bigrams are used")
    return ngrams


def words_of(ngrams: list[Ngram]) -> list[str]:
    """Return the words of the unigrams, without the markers <s>, </s> and <unk>."""
    words = (ngram.words[0] for ngram in ngrams if len(ngram.words) == 1)
    return [word for word in words if canonical(word) not in (START, END, UNKNOWN_WORD)]


def arpa_grammar(ngrams: list[Ngram], numbers: dict[str, int], name: object) -> Grammar:
    """Return the automaton of the n-grams, over the words that have a number.

    `numbers` maps each word's canonical form to its number. Other words are left out with a warning
    that cites `name`. Raise InputError if no word is left.
    """
    missing = [word for word in words_of(ngrams) if canonical(word) not in numbers]
    if len(missing) == len(words_of(ngrams)):
        raise refuse(name, "has none of the model's words", "`hmmdt info --json` lists them")
    if missing:
        log.warning(f"{name}: left out, as the model cannot say them: {listing(missing)}")
    boundary = len(numbers)  # stands for <s> as a history, and for </s> as a successor
    as_history, as_successor = numbers | {START: boundary}, numbers | {END: boundary}
    log_unigram, log_backoff = np.full(boundary + 1, -np.inf), np.zeros(boundary + 1)
    log_unigram[boundary] = 0  # ending is free if the file has no </s>
    pairs = []
    for words, log_probability, backoff in ngrams:
        history = as_history.get(canonical(words[0]))
        successor = as_successor.get(canonical(words[-1]))
        if len(words) == 1 and history is not None:
            log_backoff[history] = backoff
        if len(words) == 1 and successor is not None:
            log_unigram[successor] = log_probability
        elif history is not None and successor is not None:
            pairs.append((history, successor, log_probability))
    return backoff_automaton(log_unigram, log_backoff, pairs)
