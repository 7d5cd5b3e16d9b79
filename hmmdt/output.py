"""Results as text: plain, N-best, JSON lines, CTM and Praat TextGrid."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from urllib.parse import quote

from hmmdt.decoder import Result
from hmmdt.errors import refuse
from hmmdt.files import write


def as_text(result: Result) -> str:
    """One line or, as in Kaldi's N-best lists, one for each string with its rank in the id."""
    if not result.alternatives:
        return f"{result.id} {result.text}".rstrip() + "\n"
    ranked = enumerate(result.alternatives, 1)
    return "".join(f"{result.id}-{rank} {string.text}".rstrip() + "\n" for rank, string in ranked)


def as_json(result: Result) -> str:
    words = [
        {"word": w.text, "start": w.start, "end": w.end, "confidence": w.confidence}
        for w in result.words
    ]
    record: dict[str, object] = {"id": result.id, "text": result.text, "words": words}
    if result.alternatives:
        record["nbest"] = [string._asdict() for string in result.alternatives]
    return json.dumps(record, ensure_ascii=False) + "\n"


def as_ctm(result: Result) -> str:
    return "".join(
        f"{result.id} 1 {word.start:.3f} {word.end - word.start:.3f} {word.text}"
        + ("\n" if word.confidence is None else f" {word.confidence:.3f}\n")
        for word in result.words
    )


def as_textgrid(result: Result) -> str:
    """Praat's long format: one tier of words, with empty intervals between them."""
    intervals, time = [], 0.0
    for word in result.words:
        if word.start > time + 0.002:
            intervals.append((time, word.start, ""))
            time = word.start
        intervals.append((time, word.end, word.text.replace('"', '""')))
        time = word.end
    end = max(result.seconds, time + 0.001)
    intervals.append((time, end, ""))
    lines = [
        'File type = "ooTextFile"',
        'Object class = "TextGrid"',
        "",
        "xmin = 0",
        f"xmax = {end}",
    ]
    lines += ["tiers? <exists>", "size = 1", "item []:", "    item [1]:"]
    tier = ['class = "IntervalTier"', 'name = "words"', "xmin = 0", f"xmax = {end}"]
    tier.append(f"intervals: size = {len(intervals)}")
    for number, (start, stop, text) in enumerate(intervals, 1):
        tier += [f"intervals [{number}]:", f"    xmin = {start}", f"    xmax = {stop}"]
        tier.append(f'    text = "{text}"')
    return "\n".join(lines + [" " * 8 + line for line in tier]) + "\n"


FORMATS: dict[str, Callable[[Result], str]] = {"text": as_text, "json": as_json, "ctm": as_ctm}


def saving_textgrids(results: Iterable[Result], folder: Path, overwrite: bool) -> Iterator[Result]:
    """Pass the results on, and write each to a file in `folder`."""
    for result in results:
        path = folder / (
            re.sub(r'[/\\%:*?"<>|\0]', lambda m: quote(m[0], ""), result.id) + ".TextGrid"
        )
        grid = as_textgrid(result).encode()
        if not overwrite and path.exists() and path.read_bytes() != grid:  # perhaps edited in Praat
            raise refuse(path, "exists and differs", "Choose another folder, or pass --overwrite")
        write(path, grid)
        yield result
