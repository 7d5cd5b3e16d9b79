"""Alignments as text: JSON lines, CTM, Praat TextGrids, subtitles, and messages on mismatches."""

import html
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path

from hmmdt.alignment.results import (
    QUOTED_WORDS,
    AlignedLine,
    AlignedWord,
    Alignment,
    Mismatch,
    of_whole_recording,
)
from hmmdt.corpus.records import Placement
from hmmdt.decoding.output import ctm_line, file_name
from hmmdt.decoding.results import Word
from hmmdt.support.errors import InputError, Problem
from hmmdt.support.files import replacing

JSON_ITEMS = 1000  # that are encoded at a time
SHORTEST_INTERVAL = 0.01  # seconds; a mismatch with no sound gets this much, so that Praat shows it

Interval = tuple[float, float, str]


def as_json(alignment: Alignment) -> Iterator[str]:
    """Yield one line of JSON, in pieces, since the whole of a long one would take much memory."""
    encode = json.JSONEncoder(ensure_ascii=False).encode
    yield f'{{"id": {encode(alignment.id)}, "text": {encode(alignment.text)}'
    for name, items in alignment.json_lists().items():
        yield f', "{name}": ['
        separator = ""
        while some := list(islice(items, JSON_ITEMS)):
            yield separator + encode(some)[1:-1]
            separator = ", "
        yield "]"
    yield "}\n"


def as_ctm(alignment: Alignment, tier: str) -> Iterator[str]:
    """Yield a line of CTM for each spoken word, or for each phone if `tier` is "phones"."""
    placement = alignment.placement or Placement(alignment.id, "1", 0.0)
    for start, end, text in _spoken(alignment.phones if tier == "phones" else alignment.words):
        yield ctm_line(placement, "_".join(text.split()), start, end)


def describe_mismatches(alignment: Alignment) -> Iterator[str]:
    """Yield a sentence for each mismatch, with its place in the text and in the whole recording."""
    name, _, offset = alignment.placement or Placement(alignment.id, "1", 0.0)
    words = alignment.words if alignment.mismatches else ()
    for mismatch in alignment.mismatches:
        times = f"from {offset + mismatch.start:.2f} to {offset + mismatch.end:.2f} s in '{name}'"
        count = mismatch.end_word - mismatch.first_word
        quoted = f'"{mismatch.summary}"' + (f" ({count:,} words)" if count > 1 else "")
        if mismatch.kind == "unspoken":
            yield f"{mismatch.where}: {quoted} is not spoken. Its place is {times}"
        elif mismatch.kind == "replaced":
            yield f"{mismatch.where}: {quoted} is not what is said {times}"
        else:
            next_words = words[mismatch.end_word : mismatch.end_word + QUOTED_WORDS]
            following = " ".join(word.text for word in next_words)
            place = f'before "{following}"' if following else "at its end"
            yield f"{mismatch.where}: the text lacks the speech {times}, {place}"


def _without_overlaps(intervals: Iterable[Interval], seconds: float) -> Iterator[Interval]:
    """Yield intervals that fill the time from 0 to `seconds`, as each tier of a TextGrid must."""
    reached = 0.0
    for start, end, label in intervals:
        start, end = max(start, reached), min(end, seconds)
        if end > start:
            if start > reached:
                yield reached, start, ""
            yield start, end, label
            reached = end
    if seconds > reached:
        yield reached, seconds, ""


def _voices(utterances: Iterable[AlignedLine]) -> dict[str, list[AlignedLine]]:
    """Return the spoken utterances by speaker. Any that overlap go to "NAME 2", and so on."""
    voices: dict[str, list[AlignedLine]] = defaultdict(list)
    for utterance in utterances:
        if utterance.start is not None:
            name = speaker = utterance.speaker or "speaker"
            number = 1
            while voices[name] and (voices[name][-1].end or 0) > utterance.start:
                number += 1
                name = f"{speaker} {number}"
            voices[name].append(utterance)
    return voices


def _mismatch_intervals(mismatches: Iterable[Mismatch], with_speakers: bool) -> list[Interval]:
    """Return a labelled interval for each mismatch. Any that overlap share one."""
    intervals: list[Interval] = []
    for mismatch in sorted(mismatches, key=lambda mismatch: mismatch.start):
        start = round(max(min(mismatch.start, mismatch.end - SHORTEST_INTERVAL), 0), 3)
        end = max(mismatch.end, SHORTEST_INTERVAL)
        label = f"{mismatch.kind}: {mismatch.summary}" if mismatch.text else mismatch.kind
        if with_speakers and mismatch.speaker:
            label = f"{mismatch.speaker} - {label}"
        if intervals and start < intervals[-1][1]:
            start, earlier_end, earlier_label = intervals.pop()
            end, label = max(end, earlier_end), f"{earlier_label}; {label}"
        intervals.append((start, end, label))
    return intervals


def _spoken(items: Iterable[AlignedWord | Word]) -> Iterator[Interval]:
    """Yield an interval for each word or phone that has a time."""
    for item in items:
        if item.start is not None and item.end is not None:
            yield item.start, item.end, item.text


def _tiers(alignment: Alignment) -> Iterator[tuple[str, Iterable[Interval]]]:
    """Yield the name and the labelled intervals of each tier."""
    voices = _voices(alignment.utterances) or {"speaker": []}
    for speaker, utterances in voices.items():
        prefix = f"{speaker} - " if len(voices) > 1 else ""
        lines = (AlignedWord(" ".join(u.line.text.split()), u.start, u.end) for u in utterances)
        yield f"{prefix}utterances", _spoken(lines)
        yield f"{prefix}words", _spoken(word for u in utterances for word in u.words)
        if alignment.has_phones:
            yield f"{prefix}phones", _spoken(phone for u in utterances for phone in u.phones)

    yield "mismatches", _mismatch_intervals(alignment.mismatches, len(voices) > 1)


def as_textgrid(alignment: Alignment) -> Iterator[str]:
    """Yield a TextGrid in Praat's long format, in which a quotation mark is written twice."""

    def quoted(text: str) -> str:
        return '"' + text.replace('"', '""') + '"'

    seconds = alignment.seconds
    sizes = [sum(1 for _ in _without_overlaps(tier, seconds)) for _, tier in _tiers(alignment)]
    yield 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n'
    yield f"xmin = 0\nxmax = {seconds}\ntiers? <exists>\nsize = {len(sizes)}\nitem []:\n"
    for tier_number, (name, tier) in enumerate(_tiers(alignment)):
        yield (
            f"    item [{tier_number + 1}]:\n"
            f'        class = "IntervalTier"\n'
            f"        name = {quoted(name)}\n"
            f"        xmin = 0\n"
            f"        xmax = {seconds}\n"
            f"        intervals: size = {sizes[tier_number]}\n"
        )
        for number, (start, end, label) in enumerate(_without_overlaps(tier, seconds), 1):
            yield (
                f"        intervals [{number}]:\n"
                f"            xmin = {start}\n"
                f"            xmax = {end}\n"
                f"            text = {quoted(label)}\n"
            )


def _cues(alignment: Alignment, suffix: str) -> Iterator[tuple[str, str]]:
    """Yield the times and the text of each spoken line, as a file with this suffix has them."""

    def clock(time: float) -> str:
        minutes, seconds = divmod(round(time, 3), 60)
        text = f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
        return text.replace(".", ",") if suffix == ".srt" else text

    spoken = [
        (u.start, u.end, u.line) for u in alignment.utterances if u.start is not None and u.end
    ]
    for start, end, line in sorted(spoken, key=lambda cue: cue[0]):
        # A blank line would end the cue.
        text = "\n".join(filter(str.strip, line.text.splitlines()))
        if line.markup and line.file.lower().endswith(suffix):
            text = line.markup
        elif suffix == ".vtt":  # SubRip has no way to escape anything
            text = html.escape(text, quote=False)
        yield f"{clock(start)} --> {clock(end)}", text


def as_srt(alignment: Alignment) -> Iterator[str]:
    """Yield SubRip subtitles, with a cue for each line that is spoken."""
    for number, (times, text) in enumerate(_cues(alignment, ".srt"), 1):
        yield f"{number}\n{times}\n{text}\n\n"


def as_vtt(alignment: Alignment) -> Iterator[str]:
    """Yield WebVTT subtitles, with a cue for each line that is spoken."""
    yield "WEBVTT\n\n"
    for times, text in _cues(alignment, ".vtt"):
        yield f"{times}\n{text}\n\n"


def _has_content(path: Path, pieces: Iterable[bytes]) -> bool:
    with path.open("rb") as file:
        return all(file.read(len(piece)) == piece for piece in pieces) and not file.read(1)


# Each format is made in pieces, since a long recording's whole file would take much memory.
FORMATS: dict[str, Callable[[Alignment], Iterator[str]]] = {
    ".TextGrid": as_textgrid,
    ".srt": as_srt,
    ".vtt": as_vtt,
}


def saving(
    alignments: Iterable[Alignment], folders: Mapping[str, Path], overwrite: bool
) -> Iterator[Alignment]:
    """Pass the alignments on, and write files for each whole recording.

    `folders` gives the folder for each suffix of FORMATS that is wanted. Any problems are raised as
    one InputError, once all the other files are written.
    """
    problems: list[Problem] = []

    def save(recording: Alignment) -> None:
        for suffix, folder in folders.items():
            path = folder / (file_name(recording.id) + suffix)
            pieces = map(str.encode, FORMATS[suffix](recording))
            if overwrite or not path.exists():
                with replacing(path) as file:
                    file.writelines(pieces)
            elif not _has_content(path, pieces):  # it may have been corrected
                remedy = "Choose another folder, or pass --overwrite"
                problems.append(Problem(str(path), "exists and differs", remedy))

    segments: dict[str, list[Alignment]] = defaultdict(list)  # a list may have them in any order
    try:
        for alignment in alignments:
            if alignment.placement:
                segments[alignment.placement.file].append(alignment)
            else:
                save(alignment)
            yield alignment
    except InputError as error:
        problems += error.problems
    for of_one_recording in segments.values():
        save(of_whole_recording(of_one_recording))
    if problems:
        raise InputError(*problems)
