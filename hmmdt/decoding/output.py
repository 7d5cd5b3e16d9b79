"""Results as text: plain, N-best, JSON lines, CTM and Praat TextGrid."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from hmmdt.corpus.records import Placement
from hmmdt.decoding.results import Result, Word
from hmmdt.support.errors import refuse
from hmmdt.support.files import write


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


def as_ctm(result: Result, tier: Sequence[Word]) -> str:
    """Return a CTM line for each word or phone, in the name and the time of the whole recording."""
    file, channel, offset = result.placement or Placement(result.id, "1", 0.0)
    return "".join(
        f"{file} {channel} {offset + word.start:.3f} {word.end - word.start:.3f} {word.text}"
        + ("\n" if word.confidence is None else f" {word.confidence:.3f}\n")
        for word in tier
    )


def sorted_ctm(lines: Iterable[str]) -> list[str]:
    """Return CTM lines in order of recording, channel and time, as sclite needs them."""

    def place(line: str) -> tuple[str, str, float]:
        recording, channel, start, *_ = line.split()
        return recording, channel, float(start)

    return sorted(lines, key=place)


def as_textgrid(result: Result) -> bytes:
    """Return a TextGrid in Praat's long format, with a tier of words and any tier of phones."""
    from praatio.textgrid import IntervalTier, Textgrid

    end = max(result.seconds, *(word.end for word in result.words), 0)
    grid = Textgrid(0, end)
    tiers = {"words": result.words} | ({"phones": result.phones} if result.phones else {})
    for name, tier in tiers.items():
        intervals, reached = [], 0.0
        for word in tier:
            intervals.append((max(word.start, reached), word.end, word.text))
            reached = word.end
        grid.addTier(IntervalTier(name, intervals, 0, end))
    with TemporaryDirectory() as scratch:  # praatio writes only to a path, and in place
        grid.save(f"{scratch}/grid", "long_textgrid", includeBlankSpaces=True)
        return Path(scratch, "grid").read_bytes()


def formatted(result: Result, form: str, live: bool = False) -> str:
    """Return the result as "text", "json" or "ctm". The form "phones" is CTM of its phones."""
    if form == "json":
        return as_json(result, live)
    if form == "text":
        return as_text(result)
    return as_ctm(result, result.phones if form == "phones" else result.words)


def file_name(key: str) -> str:
    """Return an id as a file's name, with any unsafe characters escaped as in a URL."""
    return re.sub(r'[/\\%:*?"<>|\0]', lambda unsafe: quote(unsafe[0], ""), key)


def saving_textgrids(results: Iterable[Result], folder: Path, overwrite: bool) -> Iterator[Result]:
    """Pass the results on, and write each to a file in `folder`."""
    for result in results:
        path = folder / f"{file_name(result.id)}.TextGrid"
        grid = as_textgrid(result)
        if not overwrite and path.exists() and path.read_bytes() != grid:  # perhaps edited in Praat
            raise refuse(path, "exists and differs", "Choose another folder, or pass --overwrite")
        write(path, grid)
        yield result
