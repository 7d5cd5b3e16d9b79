"""Results as text: plain, N-best, JSON lines and CTM."""

import json
import re
from collections.abc import Iterable
from urllib.parse import quote

from hmmdt.corpus.records import Placement
from hmmdt.decoding.results import Result


def as_text(result: Result) -> str:
    """Return one line or, as in Kaldi's N-best lists, a line for each string with its rank."""
    if result.kind == "partial":
        return f"{result.id} (partial) {result.text}\n"
    if not result.alternatives:
        return f"{result.id} {result.text}".rstrip() + "\n"
    ranked = enumerate(result.alternatives, 1)
    return "".join(f"{result.id}-{rank} {string.text}".rstrip() + "\n" for rank, string in ranked)


def as_json(result: Result, live: bool = False) -> str:
    """Return one line of JSON, with each word's times and confidence."""
    return json.dumps(result.as_dict(live), ensure_ascii=False) + "\n"


def ctm_line(
    placement: Placement, text: str, start: float, end: float, confidence: float | None = None
) -> str:
    """Return a word or phone as a line of CTM, in the name and the time of the whole recording."""
    file, channel, offset = placement
    line = f"{file} {channel} {offset + start:.3f} {end - start:.3f} {text}"
    return line + ("\n" if confidence is None else f" {confidence:.3f}\n")


def as_ctm(result: Result) -> str:
    """Return a line of CTM for each word."""
    placement = result.placement or Placement(result.id, "1", 0.0)
    return "".join(ctm_line(placement, *word) for word in result.words)


def sorted_ctm(lines: Iterable[str]) -> list[str]:
    """Return CTM lines in order of recording, channel and time, as sclite needs them."""

    def place(line: str) -> tuple[str, str, float]:
        recording, channel, start, *_ = line.split()
        return recording, channel, float(start)

    return sorted(lines, key=place)


def formatted(result: Result, form: str, live: bool = False) -> str:
    """Return the result as "text", "json" or "ctm"."""
    if form == "json":
        return as_json(result, live)
    if form == "text":
        return as_text(result)
    return as_ctm(result)


def file_name(key: str) -> str:
    """Return an id as a file's name, with any unsafe characters escaped as in a URL."""
    return re.sub(r'[/\\%:*?"<>|\0]', lambda unsafe: quote(unsafe[0], ""), key)
