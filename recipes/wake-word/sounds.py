"""The test sounds of the wake-word recipe, written as 16 kHz WAV files that every spotter hears."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from hmmdt.corpus import audio
from hmmdt.corpus.reading import read_inputs
from hmmdt.corpus.records import Recording

RATE = 16000
SNR = 10  # dB by which the loudest 128 ms of the noise lie under those of the word
FILE_SECONDS = 600


class Sound(NamedTuple):
    """A file, and the wake word that is said in it, if any. A trial holds it once, in noise."""

    path: Path
    word: str = ""
    is_trial: bool = False


def _loudest(samples: np.ndarray) -> float:
    """Return the root mean square of the loudest 128 ms."""
    size = min(round(0.128 * RATE), len(samples) - 1)
    energies = np.cumsum(samples**2)
    return max(float((energies[size:] - energies[:-size]).max() / size) ** 0.5, 1e-9)


def read_levelled(recording: Recording) -> np.ndarray:
    """Return the samples at a level that leaves room for their peaks."""
    samples = audio.read(recording).resampled(RATE).samples.astype(float)
    samples -= samples.mean()
    return samples * 0.08 / _loudest(samples)


def in_noise(take: np.ndarray, noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the samples with a random stretch of the noise added, at SNR."""
    part = np.resize(np.roll(noise, rng.integers(len(noise))), len(take))
    return take + part * _loudest(take) / _loudest(part) / 10 ** (SNR / 20)


def write_sound(path: Path, samples: np.ndarray) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples.clip(-1, 1), RATE, "PCM_16")
    return path


def write_sounds(
    folder: Path, clips: dict[str, list[Path]], others: list[Path], noise_path: Path | None
) -> list[Sound]:
    """Write each word's clips in noise, the same clips clean and in a row, and all the others."""
    rng, sounds = np.random.default_rng(0), []
    noise = read_levelled(Recording(str(noise_path))) if noise_path else np.zeros(RATE)
    for word, paths in clips.items():
        takes = [read_levelled(Recording(str(path))) for path in paths]
        sounds.append(Sound(write_sound(folder / f"{word}.wav", np.concatenate(takes)), word))
        for number, take in enumerate(takes):
            noisy = in_noise(take, noise, rng)
            sounds.append(Sound(write_sound(folder / word / f"{number}.wav", noisy), word, True))

    corpora = read_inputs(others, False, "audio")
    recordings = [utterance.recording for corpus in corpora for utterance in corpus.checked()]
    waiting: list[np.ndarray] = []
    for number, recording in enumerate(recordings, 1):
        waiting.append(read_levelled(recording))
        if sum(map(len, waiting)) > FILE_SECONDS * RATE or number == len(recordings):
            sounds.append(
                Sound(write_sound(folder / f"other-{number}.wav", np.concatenate(waiting)))
            )
            waiting = []
    return sounds
