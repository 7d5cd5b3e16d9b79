"""List the English model's corpora as the Kaldi data directories train, dev and test.

No speaker is in two of them. Test is never trained or tuned on: it serves as other people's talk.
Speechocean's strings of digits go to the directory digits, ESC-10 to noise, and AN4's test to none.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

import hmmdt
from hmmdt.corpus.kaldi import write_directory
from hmmdt.corpus.layouts import DIGITS, read_layout
from hmmdt.corpus.reading import read_corpus
from hmmdt.corpus.records import Utterance
from hmmdt.corpus.words import canonical

Parts = dict[str, list[Utterance]]
LIBRISPEECH_TEST = ("1867", "3242", "4680", "7367")  # two women and two men
LIBRISPEECH_DEV = ("226", "7312")
MOST_CLIPS = 40  # of one Common Voice speaker, since a few of them have read hundreds


def librispeech(folder: Path) -> Parts:
    parts: Parts = {"train": [], "dev": [], "test": []}
    part_of = dict.fromkeys(LIBRISPEECH_TEST, "test") | dict.fromkeys(LIBRISPEECH_DEV, "dev")
    for utterance in read_corpus(folder / "train-clean-5").checked():
        parts[part_of.get(str(utterance.speaker), "train")].append(utterance)
    return parts


def speechocean(folder: Path) -> Parts:
    parts: Parts = {"train": [], "dev": [], "test": [], "digits": []}
    for part, utterances in read_layout("speechocean", folder).items():
        for utterance in utterances:
            is_digits = all(canonical(word) in DIGITS for word in utterance.words or ())
            parts["digits" if is_digits else part].append(utterance)
    return parts


def common_voice(folder: Path) -> Parts:
    """Read the validated sentences. One speaker in twenty goes to dev, and another to test."""
    utterances = read_corpus(folder / "validated.tsv").checked()
    speakers = sorted({str(utterance.speaker) for utterance in utterances})
    part_of = dict.fromkeys(speakers[5::20], "dev") | dict.fromkeys(speakers[15::20], "test")
    parts: Parts = {"train": [], "dev": [], "test": []}
    clips: Counter[str] = Counter()
    for utterance in utterances:
        speaker = str(utterance.speaker)
        clips[speaker] += 1
        if clips[speaker] <= MOST_CLIPS and utterance.text.replace("’", "").isascii():
            parts[part_of.get(speaker, "train")].append(utterance._replace(speaker=speaker[:12]))
    return parts


def an4(folder: Path) -> Parts:
    parts = read_layout("sphinx", folder)
    return {"train": parts["train"] + parts["dev"]}


def main() -> None:
    readers = (librispeech, speechocean, common_voice, an4)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="the folder that holds a folder for each corpus")
    parser.add_argument("out", type=Path)
    options = parser.parse_args()

    pooled: Parts = {}
    for read in readers:
        name = read.__name__.replace("_", "-")
        for part, utterances in read(options.corpus / name).items():
            pooled.setdefault(part, []).extend(
                u._replace(id=f"{name}-{u.speaker}-{u.id}", speaker=f"{name}-{u.speaker}")
                for u in utterances
            )
    pooled["noise"] = read_corpus(options.corpus / "esc-10", transcribed=False).checked()
    for part, utterances in pooled.items():
        write_directory(options.out / part, sorted(utterances, key=lambda u: u.id))


if __name__ == "__main__":
    try:
        main()
    except hmmdt.InputError as error:
        sys.exit(f"error: {error}")
