"""Praat TextGrids as transcripts: a tier for each speaker, and an interval for each utterance."""

import re
from pathlib import Path
from typing import NamedTuple

from hmmdt.corpus.records import Line, as_id
from hmmdt.support.errors import refuse

# These tiers are named after what they hold, and only perhaps after a speaker: "anna - text".
_GENERIC_NAME = re.compile(
    r"(?:(?P<speaker>.+) - )?(?:(?:utterance|sentence|transcript|transcription|text|speech)s?|ort)",
    re.I,
)
_ALIGNMENT_TIER = re.compile(r"(?:.+ - )?(?:(?P<words>words?)|phones?|mismatches)", re.I)


class Turn(NamedTuple):
    """One utterance in a file. Times are in seconds, and an `end` of None is the file's end."""

    text: str
    speaker: str | None
    start: float = 0.0
    end: float | None = None
    lines: tuple[Line, ...] = ()


def read_turns(path: Path) -> list[Turn]:
    """Return the labelled intervals of every tier that holds utterances.

    An aligner's tiers of words, phones and mismatches are skipped. If the file has nothing else,
    all its words together are the transcript of the whole recording.
    """
    from praatio import textgrid

    try:
        grid = textgrid.openTextgrid(str(path), False, "silence", "rename")
    except Exception as error:  # praatio fails in many ways on damaged text
        cause = f"is not a TextGrid in Praat's text format ({type(error).__name__}: {error})"
        raise refuse(path, cause, "In Praat, choose Save as text file") from None
    turns, words = [], []
    for tier in grid.tiers:
        if not isinstance(tier, textgrid.IntervalTier):
            continue
        intervals = [interval for interval in tier.entries if interval.label.strip()]
        if aligned := _ALIGNMENT_TIER.fullmatch(tier.name):
            words += intervals if aligned["words"] else []
        else:
            generic = _GENERIC_NAME.fullmatch(tier.name)
            name = generic["speaker"] if generic else tier.name
            speaker = as_id(name) if name else None
            turns += [Turn(label, speaker, max(start, 0), end) for start, end, label in intervals]
    return turns or [Turn(" ".join(word.label for word in sorted(words)), None)]
