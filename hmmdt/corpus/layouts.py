"""Readers for published corpora, in the layouts that their publishers use."""

import re
from collections.abc import Callable
from pathlib import Path

from hmmdt.corpus import kaldi
from hmmdt.corpus.folders import audio_files
from hmmdt.corpus.reading import read_corpus
from hmmdt.corpus.records import Corpus, Recording, Utterance
from hmmdt.corpus.speakers import with_speakers
from hmmdt.corpus.sphinx import read_lists
from hmmdt.corpus.split import needs_nothing, split_dev, words_of
from hmmdt.support.errors import refuse
from hmmdt.support.files import read_text
from hmmdt.support.progress import log

Parts = dict[str, list[Utterance]]  # the utterances of train, dev and test

DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
TIDIGITS_WORDS = {str(n): DIGITS[n] for n in range(1, 10)} | {"z": "zero", "o": "oh"}
TIDIGITS_COUNTS = {"train": 8623, "test": 8700}  # adult utterances in the complete corpus


def _read_tidigits(source: Path) -> Parts:
    """Read the adult speakers of TIDigits, which are the ones that published results use."""
    parts: dict[str, dict[str, Utterance]] = {"train": {}, "test": {}}
    for path in audio_files(source):
        pattern = r"/(train|test)/(man|woman)/([^/\s]+)/([1-9zo]{1,7})([ab])\.(wav|sph|flac)$"
        if match := re.search(pattern, path.as_posix().lower()):
            part, sex, name, digits, take, _ = match.groups()
            speaker, words = f"{sex}-{name}", tuple(TIDIGITS_WORDS[digit] for digit in digits)
            key = f"{speaker}-{digits}{take}"
            parts[part].setdefault(key, Utterance(key, Recording(str(path)), words, speaker))
    for part, expected in TIDIGITS_COUNTS.items():
        if parts["train"] and len(parts[part]) != expected:
            log.warning(
                f"Found {len(parts[part]):,} adult {part} utterances where TIDigits has "
                f"{expected:,}: results will not compare with published ones"
            )
    return {part: list(found.values()) for part, found in parts.items()}


def _read_sphinx(source: Path) -> Parts:
    parts = {}
    for part in ("train", "test"):
        if control := min(source.glob(f"etc/*_{part}.fileids"), default=None):
            parts[part] = read_lists(source, control)
    return parts


def _read_fsdd(source: Path) -> Parts:
    """Read the Free Spoken Digit Dataset. Takes 0-4 are test, 5-9 dev, and the rest train."""
    parts: Parts = {"train": [], "dev": [], "test": []}
    for path in audio_files(source):
        if match := re.fullmatch(r"(\d)_(\S+)_(\d+)", path.stem):
            digit, speaker, take = int(match[1]), match[2], int(match[3])
            part = "test" if take < 5 else "dev" if take < 10 else "train"
            parts[part].append(
                Utterance(path.stem, Recording(str(path)), (DIGITS[digit],), speaker)
            )
    return parts


def _read_arabic(source: Path) -> Parts:
    """Read Arabic Speech Commands, split by speaker as its three CSV files say.

    A command is one word, named by its folder: the clips in "zoom in" say zoom_in.
    """
    parts: Parts = {}
    for part, name in (("train", "train.csv"), ("dev", "val.csv"), ("test", "test.csv")):
        listed = read_text(source / name) if (source / name).exists() else ""
        for folder, stem, speaker in re.findall(r"dataset/(.+)/((\d+)_\w+)\.wav", listed):
            word = folder.replace(" ", "_")
            recording = Recording(str(source.absolute() / "dataset" / folder / f"{stem}.wav"))
            utterance = Utterance(f"{stem}-{word}", recording, (word,), speaker)
            parts.setdefault(part, []).append(utterance)
    return parts


def _read_any_data(source: Path) -> Parts:
    """Read any DATA, split by its folders or by Speech Commands' list files if it has them."""
    part_of = {
        (source.absolute() / line.strip()).with_suffix(""): part
        for part, name in (("dev", "validation_list.txt"), ("test", "testing_list.txt"))
        if (source / name).exists()
        for line in read_text(source / name).split("\n")
        if line.strip()
    }
    parts: Parts = {}
    for utterance in read_corpus(source).checked():
        stem = Path(utterance.recording.path).with_suffix("")
        part = utterance.part or part_of.get(stem, "train")
        parts.setdefault(part, []).append(utterance)
    return parts


def _read_speechocean(source: Path) -> Parts:
    """Read speechocean's training half. One speaker in ten goes to dev, and another to test."""
    utterances = read_corpus(source / "train").checked()
    speakers = sorted({str(u.speaker) for u in utterances})
    part_of = dict.fromkeys(speakers[3::10], "dev") | dict.fromkeys(speakers[7::10], "test")
    parts: Parts = {}
    for utterance in utterances:
        parts.setdefault(part_of.get(str(utterance.speaker), "train"), []).append(utterance)
    return parts


LAYOUTS: dict[str, Callable[[Path], Parts]] = {
    "tidigits": _read_tidigits,
    "sphinx": _read_sphinx,
    "fsdd": _read_fsdd,
    "arabic": _read_arabic,
    "speechocean": _read_speechocean,
    "librispeech": _read_any_data,
    "folders": _read_any_data,
    "table": _read_any_data,
}


def read_layout(layout: str, source: Path, speaker_pattern: str | None = None) -> Parts:
    """Read a corpus in the named layout, and return its train, dev and test parts.

    If the publisher gives no dev part, one is split off the training data.
    """
    parts = LAYOUTS[layout](source)
    if not parts.get("train"):
        cause = f"holds no training recordings in the {layout} layout"
        raise refuse(source, cause, "Give the folder that the corpus was unpacked into")
    root = source if layout == "folders" and not kaldi.is_directory(source) else None
    for part, utterances in parts.items():
        parts[part] = with_speakers(Corpus(utterances), speaker_pattern, root).checked()
    if not parts.get("dev"):
        # In a published corpus, dev speakers are held out whole, even if training loses a word.
        needs = words_of if layout in ("folders", "table") else needs_nothing
        parts["train"], parts["dev"] = split_dev(parts["train"], needs)
    return {part: parts[part] for part in ("train", "dev", "test") if parts.get(part)}
