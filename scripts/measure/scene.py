"""A long recording of commands among talk, noise and music, and the count of a spotter's errors."""

from collections.abc import Iterable, Sequence
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

import hmmdt
from hmmdt.corpus import audio
from hmmdt.corpus.records import Recording, Utterance
from hmmdt.corpus.words import canonical

RATE = 16000
SETTINGS = ("quiet", "between sentences", "inside a sentence", "under noise", "under music")
TOLERANCE = 0.25  # seconds by which a spotted word's middle may lie outside its clip


class Command(NamedTuple):
    """A word in a scene, its clip's times, and what surrounds it."""

    word: str
    start: float
    end: float
    setting: str


class Tally(NamedTuple):
    """How a spotter did."""

    missed: float  # percent of the commands
    false_alarms: float  # an hour
    sure_and_right: float  # percent of the words with a confidence over 0.9
    missed_by_setting: dict[str, float]


def load(recording: Recording) -> np.ndarray:
    """At the scene's rate, with a loudest tenth of a second of unit power."""
    samples = audio.read(recording).resampled(RATE).samples
    samples = samples - samples.mean()
    tenths = np.pad(samples, (0, -len(samples) % (RATE // 10))).reshape(-1, RATE // 10)
    return samples / max(tenths.std(axis=1).max(), 1e-9)


def music(count: int, rng: np.random.Generator) -> np.ndarray:
    """Plucked chords on a scale, with vibrato. Training hears nothing from this generator."""
    samples, beat = np.zeros(count), int(RATE * rng.uniform(0.2, 0.5))
    times = np.arange(2 * beat) / RATE
    root = rng.uniform(110, 220)
    for start in range(0, count, beat):
        for semitones in rng.choice([0, 2, 4, 7, 9, 12, 14, 16, 19, 24], 3):
            phase = 2 * np.pi * root * 2 ** (semitones / 12) * times + 0.8 * np.sin(35 * times)
            note = sum(np.sin(k * phase) * np.exp(-k * 2 * times) / k for k in range(1, 9))
            samples[start : start + len(note)] += note[: count - start]
    return samples / samples.std()


def without_words(talk: Sequence[Utterance], words: Iterable[str]) -> list[Utterance]:
    """The sentences that hold none of these words."""
    banned = set(map(canonical, words))
    return [u for u in talk if not banned & set(map(canonical, u.words or ()))]


def make_scene(
    path: Path,
    commands: Sequence[Utterance],
    talk: Sequence[Utterance],
    noises: Sequence[Path],
    seconds: float,
    seed: int = 0,
) -> list[Command]:
    """Write the scene: about five seconds for each command, in each of SETTINGS in turn."""
    rng = np.random.default_rng(seed)
    clips, sentences = (
        cycle([own[n] for n in rng.permutation(len(own))]) for own in (commands, talk)
    )
    truth: list[Command] = []

    def decibels(low: float, high: float) -> float:
        return 10 ** (rng.uniform(low, high) / 20)

    def pause(low: float, high: float) -> np.ndarray:
        return np.zeros(int(RATE * rng.uniform(low, high)))

    def noise(count: int) -> np.ndarray:
        clip = load(Recording(str(noises[rng.integers(len(noises))])))
        return np.resize(np.append(clip, clip[::-1]), count)

    with soundfile.SoundFile(path, "w", RATE, 1, "PCM_16") as file:
        for setting in cycle(SETTINGS):
            if file.frames > seconds * RATE:
                return truth
            utterance = next(clips)
            clip, before, after = load(utterance.recording), pause(1, 2.5), pause(1, 2.5)
            if setting == "between sentences":
                first, second = (
                    load(next(sentences).recording) * decibels(-6, 0) for _ in range(2)
                )
                before, after = np.append(first, pause(0, 0.5)), np.append(pause(0, 0.5), second)
            elif setting == "inside a sentence":
                sentence = load(next(sentences).recording) * decibels(-6, 0)
                before, after = np.split(sentence, [int(len(sentence) * rng.uniform(0.35, 0.65))])
                loud = np.flatnonzero(np.abs(clip) > 0.05 * np.abs(clip).max())
                clip = clip[max(loud[0] - RATE // 20, 0) : loud[-1] + RATE // 20]
            whole = np.concatenate([before, clip, after])
            whole += rng.normal(size=len(whole)) * decibels(-55, -40)
            if setting == "under noise":
                whole += noise(len(whole)) * decibels(-25, -12)
            elif setting == "under music":
                whole += music(len(whole), rng) * decibels(-25, -12)
            start = (file.frames + len(before)) / RATE
            truth.append(Command(utterance.words[0], start, start + len(clip) / RATE, setting))
            file.write((whole * decibels(-36, -24)).clip(-1, 1))
    return truth


def tally(truth: Sequence[Command], result: hmmdt.Result) -> Tally:
    """A word that is no hit is a false alarm, and so a confusion counts on both sides."""
    starts = np.array([command.start - TOLERANCE for command in truth])
    found, verdicts = set(), []
    for word in result.words:
        middle = (word.start + word.end) / 2
        n = max(int(np.searchsorted(starts, middle)) - 1, 0)
        is_hit = word.text == truth[n].word and starts[n] <= middle <= truth[n].end + TOLERANCE
        verdicts.append(is_hit and n not in found)
        if is_hit:
            found.add(n)
    sure = [
        right for right, word in zip(verdicts, result.words, strict=True) if word.confidence > 0.9
    ]
    by_setting = {
        setting: round(
            100
            * float(np.mean([n not in found for n, c in enumerate(truth) if c.setting == setting])),
            1,
        )
        for setting in SETTINGS
    }
    false_alarms = verdicts.count(False) * 3600 / result.seconds
    return Tally(
        100 - 100 * len(found) / len(truth),
        false_alarms,
        100 * float(np.mean(sure or [1])),
        by_setting,
    )
