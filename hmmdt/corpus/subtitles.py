"""Subtitles in SubRip (.srt) and WebVTT (.vtt) files, as the lines of a transcript.

Their times are not read, since they are often what the user wants to mend.
"""

import html
import re
from pathlib import Path

from hmmdt.corpus.records import Line
from hmmdt.support.errors import refuse
from hmmdt.support.files import read_text

SUFFIXES = (".srt", ".vtt")

_TIMING = re.compile(r"\s*[0-9:.,]+\s*--?>\s*[0-9:.,]+")
# Tags that only say how a cue looks, or who speaks. Others, such as <unk>, are part of the text.
_STYLE = re.compile(
    r"</?(?:[biuscv]|font|lang|ruby|rt)(?:[.\s][^<>]{0,200})?>|<[0-9:.]+>|\{\\[^{}]{0,200}\}",
    re.IGNORECASE,
)
_LINE_BREAK = re.compile(r"<br ?/?>", re.IGNORECASE)


def _cue_lines(after_timing: list[str], is_webvtt: bool, is_last: bool) -> list[str]:
    """Return a cue's own lines, among all those between its times and the next cue's."""
    lines = [line.strip() for line in after_timing]
    if is_webvtt and "" in lines:  # comments and the next cue's name may follow a blank line
        return lines[: lines.index("")]
    if lines and lines[-1].isdecimal() and not is_last:  # the next cue's number
        lines.pop()
    return [line for line in lines if line]


def read_subtitles(path: Path) -> tuple[Line, ...]:
    """Return a line for each cue that has text."""
    lines = read_text(path).split("\n")
    timings = [n for n, line in enumerate(lines) if _TIMING.match(line)]
    if not timings:
        cause = "has no subtitles, whose times look like 00:01:02,500 --> 00:01:04,000"
        raise refuse(path, cause, "If it is plain text, end its name with .txt")
    cues, is_webvtt = [], lines[0].startswith("WEBVTT")
    for timing, end in zip(timings, [*timings[1:], len(lines)], strict=True):
        markup = "\n".join(_cue_lines(lines[timing + 1 : end], is_webvtt, end == len(lines)))
        if text := html.unescape(_STYLE.sub("", _LINE_BREAK.sub("\n", markup))).strip():
            cues.append(Line(text, str(path), timing + 2, markup))
    return tuple(cues)
