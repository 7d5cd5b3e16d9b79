"""The main figures of the working tree beside those of a commit, to show that nothing got worse.

Both sides train and decode through the command line, on the same files. The commit's words are
kept in WORK, so only the first comparison with it takes the full time.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

import hmmdt
from hmmdt.corpus.kaldi import write_directory
from hmmdt.corpus.records import Recording, Utterance
from hmmdt.support import archive
from hmmdt.support.source import source_digest
from measure import listening, scene
from measure.accuracy import RATE, held_out, room_tone
from measure.harness import CONF, Setup, table

ROOT = CONF.parent
SIGNIFICANT = 0.05  # a p under this marks a figure as better or worse


class Trial(NamedTuple):
    """One figure: a corpus to train on, options for `train`, and what to decode with which."""

    name: str
    corpus: str
    training: tuple[str, ...]
    test: str
    decoding: tuple[str, ...] = ()


ENCODER = ("--encoder", "whisper-tiny")
TRIALS = [
    Trial("AN4, with speaker ids", "an4", (), "an4"),
    Trial("AN4, no speaker ids", "an4", (), "an4-lone"),
    Trial("AN4, encoder", "an4", ENCODER, "an4-lone"),
    Trial("Commands, with speaker ids", "commands", (), "commands"),
    Trial("Commands, no speaker ids", "commands", (), "commands-lone"),
    Trial("Commands, after room noise", "commands", (), "commands-padded"),
    Trial("Commands, `--reject`", "commands", (), "commands-lone", ("--reject",)),
    Trial("Commands, encoder", "commands", ENCODER, "commands-lone"),
    Trial("Four commands, `--grammar 4`", "commands", (), "pins", ("--grammar", "4")),
    Trial("Scene", "commands", (), "scene"),
    Trial("Scene, `--reject`", "commands", (), "scene", ("--reject",)),
    Trial("Scene, encoder and `--reject`", "commands", ENCODER, "scene", ("--reject",)),
]


def _write_clips(folder: Path, clips: Iterator[tuple[np.ndarray, tuple[str, ...]]]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    utterances = []
    for number, (samples, words) in enumerate(clips):
        soundfile.write(path := folder / f"{number:04d}.wav", samples, RATE)
        utterances.append(Utterance(path.stem, Recording(str(path)), words))
    write_directory(folder, utterances)


def _after_room_noise(utterance: Utterance) -> tuple[np.ndarray, tuple[str, ...]]:
    clip, _ = soundfile.read(utterance.recording.path)
    return np.append(room_tone(clip, 1), clip).clip(-1, 1), utterance.words


def _make_tests(setup: Setup, folder: Path) -> None:
    for corpus in ("an4", "commands"):
        test = held_out(setup, corpus)
        write_directory(folder / corpus, test)
        write_directory(folder / f"{corpus}-lone", [u._replace(speaker=None) for u in test])
    _write_clips(folder / "commands-padded", map(_after_room_noise, test))
    _write_clips(folder / "pins", listening.strings_of_four(test))
    (folder / "scene").mkdir(exist_ok=True)
    truth = listening.write_scene(setup, folder / "scene/scene.wav")
    (folder / "scene.json").write_text(json.dumps(truth))


def _decoded(setup: Setup, code: Path, folder: Path, trial: Trial, seed: int) -> list[dict]:
    """Return what the code in this folder prints for a trial, training first if need be."""

    def run(*arguments: object) -> str:
        command = [sys.executable, "-P", "-m", "hmmdt", *map(str, arguments)]
        environment = os.environ | {"PYTHONPATH": str(code)}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        return done.stdout

    model, data = folder / "-".join([trial.corpus, *trial.training[1:], str(seed)]), setup.data
    words = model / ("-".join([trial.test, *trial.decoding]) + ".jsonl")
    if not (model / "model.npz").exists():
        sets = data / trial.corpus / "train", model, "--dev", data / trial.corpus / "dev"
        run("train", *sets, *trial.training, f"--set=seed={seed}", "--overwrite")
        shutil.rmtree(model / "features")
    if not words.exists():
        words.write_text(
            run("decode", model, folder.parent / "tests" / trial.test, "--json", *trial.decoding)
        )
    return [json.loads(line) for line in words.read_text().splitlines()]


def _row(name: str, figures: np.ndarray, p: float | None = None) -> list[str]:
    """Lay out one figure, from its values for (commit and working tree, seeds)."""
    means, spreads = figures.mean(axis=1), figures.std(axis=1, ddof=min(figures.shape[1] - 1, 1))
    cells = [
        f"{mean:.2f} ± {spread:.2f}" if spread else f"{mean:.2f}"
        for mean, spread in zip(means, spreads, strict=True)
    ]
    if p is None:
        return [name, *cells, ""]
    verdict = "" if p >= SIGNIFICANT else " worse" if means[1] > means[0] else " better"
    return [name, *cells, f"{max(p, 0.001):.3f}{verdict}"]


def _rows(trial: Trial, tests: Path, sides: list[list[list[dict]]]) -> Iterator[list[str]]:
    """Score the printed lines of each side and seed."""
    if trial.test == "scene":
        truth = [scene.Command(*row) for row in json.loads((tests / "scene.json").read_text())]
        seconds = soundfile.info(tests / "scene/scene.wav").duration

        def tally(line: dict) -> tuple[float, float]:
            words = tuple(hmmdt.Word(*word.values()) for word in line["words"])
            return scene.tally(truth, hmmdt.Result("", words, seconds=seconds))[:2]

        tallies = np.array([[tally(line) for (line,) in seeds] for seeds in sides])
        yield _row(f"{trial.name}: missed", tallies[..., 0])
        yield _row(f"{trial.name}: false alarms an hour", tallies[..., 1])
        return
    lines = (tests / trial.test / "text").read_text().splitlines()
    said = {key: words for key, *words in map(str.split, lines)}
    heard = [[{line["id"]: line["text"] for line in lines} for lines in seeds] for seeds in sides]
    rates = np.array([[hmmdt.score(said, texts).wer for texts in seeds] for seeds in heard])

    def pooled(seeds: list[dict]) -> dict:
        return {f"{n}-{key}": text for n, texts in enumerate(seeds) for key, text in texts.items()}

    seed_count = rates.shape[1]
    utterance_of = pooled([{key: key for key in said}] * seed_count)  # its seeds go together
    p = hmmdt.compare(pooled([said] * seed_count), *map(pooled, heard), speakers=utterance_of)
    yield _row(trial.name, rates, p)


def guard(setup: Setup) -> None:
    """Models with the encoder get one seed, as they take longer."""
    folder = setup.work / "guard"
    git = "git", "-C", ROOT
    commit = subprocess.check_output(
        [*git, "rev-parse", "--short", setup.commit], text=True
    ).strip()
    if not (checkout := folder / commit / "code").exists():
        subprocess.run([*git, "clone", "--quiet", "--no-checkout", ".", checkout], check=True)
        subprocess.run(["git", "-C", checkout, "checkout", "--quiet", commit], check=True)
    if not (folder / "tests/scene.json").exists():
        _make_tests(setup, folder / "tests")
    configs = archive.digest([path.read_text() for path in sorted(CONF.glob("*.toml"))])
    sides = {checkout: folder / commit, ROOT: folder / f"tree-{source_digest()}-{configs}"}
    rows = []
    for trial in (trial for trial in TRIALS if setup.of([trial.corpus])):
        seeds = range(1 if trial.training else setup.seeds)
        printed = [
            [_decoded(setup, *side, trial, seed) for seed in seeds] for side in sides.items()
        ]
        rows += _rows(trial, folder / "tests", printed)
    table("Errors in percent, and the p of a paired test", ["", commit, "Working tree", "p"], rows)
