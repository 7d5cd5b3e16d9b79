"""Train hmmdt and the Montreal Forced Aligner on the same hour, and align the same sentences."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
from praatio import textgrid
from timit import Tiers

import hmmdt
from hmmdt.corpus.reading import read_corpus

TRAINING_SECONDS = 3600


def write_pairs(folder: Path, sentences: dict[Path, Tiers]) -> None:
    """Write the sentences as both tools read them: a folder of WAV and .lab files for a speaker."""
    for path, marked in sentences.items():
        (own := folder / path.parent.name).mkdir(parents=True, exist_ok=True)
        (own / f"{path.stem}.wav").write_bytes(path.read_bytes())
        (own / f"{path.stem}.lab").write_text(" ".join(word for word, *_ in marked.words))


def _write_hour(folder: Path, librispeech: Path) -> None:
    utterances, seconds = read_corpus(librispeech).checked(), 0.0
    for n in np.random.default_rng(0).permutation(len(utterances)):
        utterance = utterances[n]
        if (
            seconds := seconds + soundfile.info(utterance.recording.path).duration
        ) > TRAINING_SECONDS:
            return
        (own := folder / utterance.speaker).mkdir(parents=True, exist_ok=True)
        shutil.copy(utterance.recording.path, own)
        (own / f"{utterance.id}.lab").write_text(utterance.text.lower())


def _read_grid(path: Path) -> Tiers:
    if not path.exists():
        return Tiers([], [])
    grid = textgrid.openTextgrid(path, False)
    return Tiers(
        *([(e.label, e.start, e.end) for e in grid.getTier(n).entries] for n in Tiers._fields)
    )


def compare(
    mfa: Path, librispeech: Path, sentences: dict[Path, Tiers], work: Path
) -> Iterator[tuple[str, list[Tiers], str, str]]:
    """Yield each tool's name, its alignments, and how long it takes to train and to align."""
    _write_hour(work / "hour", librispeech)
    write_pairs(work / "test", sentences)
    words = sorted({word for lab in work.rglob("*.lab") for word in lab.read_text().split()})
    dictionary = hmmdt.load_model("en").phones.dictionary.with_guesses(dict.fromkeys(words, ""))
    (work / "words.dict").write_text(dictionary.lines(words))

    environment = os.environ | {
        "PATH": f"{mfa.absolute() / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "MFA_ROOT_DIR": str(work / "mfa"),
    }

    def seconds_of(command: str, program: list[str]) -> str:
        """Return the seconds that a command takes, and in brackets those of all the cores."""
        before = os.times()
        done = subprocess.run(
            [*program, *command.split()], cwd=work, env=environment, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(f"{command} failed:\n{done.stderr}")
        _, _, user, system, elapsed = np.subtract(os.times(), before)
        return f"{elapsed:.1f} ({user + system:.1f})"

    ours, theirs, jobs = [sys.executable, "-m", "hmmdt"], ["mfa"], len(os.sched_getaffinity(0))
    training = seconds_of("train-ml hour model --set ml.lexicon=words.dict", ours)
    aligning = seconds_of("align model test --textgrid ours", ours)
    grids = [work / f"ours/{path.parent.name}-{path.stem}.TextGrid" for path in sentences]
    yield "hmmdt", list(map(_read_grid, grids)), training, aligning

    training = seconds_of(f"train hour words.dict model.zip -j {jobs}", theirs)
    aligning = seconds_of(f"align test words.dict model.zip theirs -j {jobs}", theirs)
    grids = [work / f"theirs/{path.parent.name}/{path.stem}.TextGrid" for path in sentences]
    yield "Montreal Forced Aligner", list(map(_read_grid, grids)), training, aligning
