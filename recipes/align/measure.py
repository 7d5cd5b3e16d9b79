#!/usr/bin/env python3
"""Measure the aligner: its boundaries, texts that do not fit, its confidences, and its speed."""

import argparse
import json
import subprocess
import sys
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import edits
import numpy as np
import peer
import soundfile
import timit

import hmmdt

UNHEARD_SPEAKERS = ["1867", "3242", "4680", "7367"]  # `en` was neither trained nor tuned on them
# The seconds in a passage, and the texts for each reader. A text has room for one long passage.
PASSAGES = {0.4: 1, 2: 1, 10: 1, 60: 1, 300: 3}
SWAPPED_SHARE, SWAP_SEEDS = 0.02, 3
BOUNDARY_COLUMNS = [
    "Words, ms",
    "Within 20 ms",
    "Compared",
    "Phones, ms",
    "Within 20 ms",
    "Compared",
]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("tests", nargs="+", choices=TESTS)
    add("--model", default="en")
    add("--timit", type=Path, help="TIMIT's sample, with a folder such as dr1-fvmh0 for a speaker")
    add("--librispeech", type=Path, help="Mini LibriSpeech's folder train-clean-5")
    add("--mfa", type=Path, help="the conda environment that has the Montreal Forced Aligner")
    return parser.parse_args()


def head(*names: str) -> None:
    print(f"\n| {' | '.join(names)} |\n{'|---' * len(names)}|")


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def share(flags: list[np.ndarray]) -> str:
    joined = np.concatenate(flags)
    return (
        f"{100 * joined.mean():.1f}% ({joined.sum():,} of {len(joined):,})" if len(joined) else ""
    )


def boundaries(options: argparse.Namespace) -> None:
    recognizer = hmmdt.load(options.model)
    head("Speakers", *BOUNDARY_COLUMNS)
    for speakers in ("dr[1-4]-*", "dr[12]-*", "dr[34]-*"):
        marked, found = timit.sentences(options.timit, speakers), []
        for path, tiers in marked.items():
            result = recognizer.align(path, " ".join(word for word, *_ in tiers.words))
            found.append(timit.Tiers([w[:3] for w in result.words], [p[:3] for p in result.phones]))
        row(speakers, *timit.error_cells(list(marked.values()), found))


def against_mfa(options: argparse.Namespace) -> None:
    marked = timit.sentences(options.timit, "dr[1-4]-*")
    head("Trained on an hour", *BOUNDARY_COLUMNS, "Training, s", "Aligning, s")
    with TemporaryDirectory() as work:
        for name, found, *seconds in peer.compare(
            options.mfa, options.librispeech, marked, Path(work)
        ):
            row(name, *timit.error_cells(list(marked.values()), found), *seconds)


def passages(options: argparse.Namespace) -> None:
    recognizer, rng = hmmdt.load(options.model), np.random.default_rng(0)
    readings = edits.readings(options.librispeech, UNHEARD_SPEAKERS)

    def times(reading: edits.Reading, words: list[str]) -> np.ndarray:
        result = recognizer.align(reading.samples, " ".join(words), edits.RATE)
        return np.array([(word.start, word.end) for word in result.words], float)  # None is NaN

    true_times = [times(reading, reading.words) for reading in readings]
    head("Each passage, s", "Spoken words within 0.1 s", "Unspoken words with a time")
    row("None", share([~np.isnan(each[:, 0]) for each in true_times]), "")
    for seconds, text_count in PASSAGES.items():
        in_place, timed, kinds = [], [], cycle(edits.KINDS)
        for n, (reading, truth) in enumerate(zip(readings, true_times, strict=True)):
            for _ in range(text_count):
                text, places = edits.with_passages(
                    reading.words, readings[n - 1].words, kinds, seconds, rng
                )
                found, is_spoken = times(reading, text), places >= 0
                gaps = np.abs(found[is_spoken] - truth[places[is_spoken]]).round(3)
                in_place.append((gaps <= 0.1).all(axis=1))
                timed.append(~np.isnan(found[~is_spoken, 0]))
        row(seconds, share(in_place), share(timed))


def swaps(options: argparse.Namespace) -> None:
    recognizer, rng = hmmdt.load(options.model), np.random.default_rng(0)
    found, flagged = [], []
    for reading in edits.readings(options.librispeech, UNHEARD_SPEAKERS) * SWAP_SEEDS:
        text, places = edits.with_swaps(reading.words, SWAPPED_SHARE, rng)
        result = recognizer.align(reading.samples, " ".join(text), edits.RATE)
        is_low = np.array([word.confidence < 0.5 for word in result.words])
        found.append(is_low[places < 0])
        flagged.append(is_low[places >= 0])
    head("Swapped words under 0.5", "Right words under 0.5")
    row(share(found), share(flagged))


def length(options: argparse.Namespace) -> None:
    """Time the whole command on the unheard speakers end to end, once and then ten times over."""
    readings = edits.readings(options.librispeech, UNHEARD_SPEAKERS)
    head("Hours", "Seconds", "MB", "Mismatches")
    for copies in (1, 10):
        with TemporaryDirectory() as work:
            with soundfile.SoundFile(f"{work}/long.flac", "w", edits.RATE, 1) as file:
                for reading in readings * copies:
                    file.write(reading.samples)
                hours = file.frames / edits.RATE / 3600
            words = [word for reading in readings * copies for word in reading.words]
            lines = (" ".join(words[first : first + 12]) for first in range(0, len(words), 12))
            Path(work, "long.txt").write_text("\n".join(lines))
            command = [sys.executable, "-m", "hmmdt", "align", options.model, f"{work}/long.flac"]
            # GNU time reports the command's own peak. A child of this process would inherit ours.
            timed = ["time", "-f", "%e %M", *command, "--json", "--textgrid", work]
            done = subprocess.run(timed, capture_output=True, text=True, check=True)
            seconds, kilobytes = done.stderr.split()[-2:]
            row(
                f"{hours:.2f}",
                seconds,
                int(kilobytes) // 1000,
                len(json.loads(done.stdout)["mismatches"]),
            )


TESTS = {
    test.__name__.replace("_", "-"): test
    for test in (boundaries, against_mfa, passages, swaps, length)
}

if __name__ == "__main__":
    chosen = parse_options()
    try:
        for test in chosen.tests:
            TESTS[test](chosen)
    except hmmdt.InputError as error:
        sys.exit(f"error: {error}")
