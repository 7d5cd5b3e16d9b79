#!/usr/bin/env python3
"""Make synthetic connected digits with espeak-ng.

demo      the small corpus that ships in the wheel, as Kaldi data directories
tidigits  a stand-in with the layout and size of the adult part of TIDigits
noisy     the same voices in more noise

In the demo, no espeak-ng variant is in both the training and the test set. The stand-in's voices
differ too, but like TIDigits' speakers they are drawn from one population.
"""

import argparse
import io
import shutil
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from string import ascii_lowercase

import numpy as np
import scipy.signal
import soundfile
import soxr
from tqdm import tqdm

from hmmdt.corpus.layouts import TIDIGITS_WORDS

ACCENTS = (
    "en-us", "en-gb", "en-gb-scotland", "en-gb-x-rp", "en-gb-x-gbclan", "en-gb-x-gbcwmd", "en-029",
)  # fmt: skip
VARIANTS = {
    ("train", "man"): "m1 m3 m5 m7 klatt klatt3 adam david john max michel robert Andy Denis Gene "
    "Lee Mario antonio boris ed iven norbert rob victor zac",
    ("train", "woman"): "f1 f3 f5 Annie belinda steph steph3 aunty grandma Alicia",
    ("test", "man"): "m2 m4 m6 m8 klatt2 benjamin edward paul quincy travis",
    ("test", "woman"): "f2 f4 Andrea linda steph2 anika",
}
STRING_LENGTHS = (2, 3, 4, 5, 7)
SNR_RANGES = {"demo": (12, 24), "tidigits": (8, 22), "noisy": (4, 18)}  # dB, over the voices


@dataclass(frozen=True)
class Voice:
    part: str
    sex: str
    number: int
    variants: str

    @property
    def name(self) -> str:
        return "".join(ascii_lowercase[digit] for digit in divmod(self.number, 26))


def voices(counts: dict[tuple[str, str], int], shared: bool) -> list[Voice]:
    groups = [group for group, count in counts.items() for _ in range(count)]
    pooled = {sex: f"{VARIANTS['train', sex]} {VARIANTS['test', sex]}" for _, sex in VARIANTS}
    return [
        Voice(part, sex, number, pooled[sex] if shared else VARIANTS[part, sex])
        for number, (part, sex) in enumerate(groups)
    ]


def strings(rng: np.random.Generator, singles: int, each_length: int) -> list[str]:
    """File names in TIDigits' style: the digits, then the take."""
    names = [digit + take for take in "ab" for digit in TIDIGITS_WORDS]
    names = list(rng.permutation(names)[:singles])
    for length in STRING_LENGTHS:
        wanted = len(names) + each_length
        while len(names) < wanted:
            name = "".join(rng.choice(list(TIDIGITS_WORDS), length)) + "a"
            if name not in names:
                names.append(name)
    return names


def speak(text: str, voice: str, pace: float, pitch: float) -> tuple[np.ndarray, int]:
    command = ["espeak-ng", "-v", voice, "-s", f"{pace:.0f}", "-p", f"{pitch:.0f}", "-a", "50"]
    wav = subprocess.run([*command, "-z", "--stdout", text], capture_output=True, check=True).stdout
    samples, rate = soundfile.read(io.BytesIO(wav), dtype="float32")
    return np.trim_zeros(samples), rate


def record(
    voice: Voice, rate: int, singles: int, each_length: int, snr_range: tuple[float, float]
) -> Iterator[tuple[str, np.ndarray]]:
    """One voice's strings, all in one room with one kind of noise."""
    rng = np.random.default_rng([rate, voice.number])
    variant = f"{rng.choice(ACCENTS)}+{rng.choice(voice.variants.split())}"
    pace, pitch, tract = rng.uniform(135, 205), rng.uniform(30, 70), rng.uniform(0.92, 1.08)
    snr, noise_colour = rng.uniform(*snr_range), rng.uniform(0.3, 0.95)
    echo_length = int(rng.uniform(0.1, 0.5) * rate)
    room = rng.normal(size=echo_length) * np.logspace(0, -3, echo_length)
    room *= rng.uniform(0.2, 0.9) / np.linalg.norm(room)
    room[0] = 1
    for name in strings(rng, singles, each_length):
        text = " ".join(TIDIGITS_WORDS[d] + ("," if rng.random() < 0.06 else "") for d in name[:-1])
        dry, dry_rate = speak(
            text, variant, pace * rng.uniform(0.85, 1.15), pitch + rng.uniform(-12, 12)
        )
        dry = soxr.resample(dry, dry_rate * tract * rng.uniform(0.98, 1.02), rate)
        padded = np.pad(dry / dry.std(), (rng.uniform(0.2, 0.45, 2) * rate).astype(int))
        wet = scipy.signal.fftconvolve(padded, room)[: len(padded)]
        noise = scipy.signal.lfilter([1], [1, -noise_colour], rng.normal(size=len(wet)))
        mixed = wet + noise / noise.std() * 10 ** (-(snr + rng.uniform(-3, 3)) / 20)
        yield name, mixed * rng.uniform(0.2, 0.7) / np.abs(mixed).max()


def write_tidigits_voice(out: Path, snr_range: tuple[float, float], voice: Voice) -> None:
    folder = out / voice.part / voice.sex / voice.name
    folder.mkdir(parents=True, exist_ok=True)
    for name, samples in record(voice, 20000, 22, 11, snr_range):
        soundfile.write(folder / f"{name}.wav", samples, 20000, "PCM_16")


def write_demo_voice(
    out: Path, snr_range: tuple[float, float], voice: Voice
) -> dict[str, list[str]]:
    """One compressed recording a voice keeps the wheel small; `segments` cuts it up."""
    rate, start, pieces = 8000, 0, []
    tables: dict[str, list[str]] = {"segments": [], "text": [], "utt2spk": []}
    for name, samples in record(voice, rate, 2, 2, snr_range):
        key, end = f"{voice.name}-{name}", start + len(samples)
        tables["segments"].append(f"{key} {voice.name} {start / rate:.4f} {end / rate:.4f}")
        tables["text"].append(" ".join([key, *(TIDIGITS_WORDS[d] for d in name[:-1])]))
        tables["utt2spk"].append(f"{key} {voice.name}")
        pieces.append(samples)
        start = end
    path = out / voice.part / f"{voice.name}.ogg"
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.concatenate(pieces), rate, compression_level=0.95)
    return tables | {"wav.scp": [f"{voice.name} {path.name}"]}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("corpus", choices=SNR_RANGES)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    if not shutil.which("espeak-ng"):
        sys.exit("espeak-ng is not installed; on Debian or Ubuntu: apt install espeak-ng")
    demo = args.corpus == "demo"
    counts = (31, 31, 10, 10) if demo else (55, 57, 56, 57)
    speakers = voices(dict(zip(VARIANTS, counts, strict=True)), shared=not demo)
    if args.out.exists():
        sys.exit(f"{args.out} exists already; give a new folder")
    unfinished = args.out.with_name(args.out.name + ".partial")
    write = partial(
        write_demo_voice if demo else write_tidigits_voice, unfinished, SNR_RANGES[args.corpus]
    )
    with ProcessPoolExecutor() as pool:
        written = list(tqdm(pool.map(write, speakers), "voices", len(speakers), disable=None))
    for part in ("train", "test") if demo else ():
        tables = [t for voice, t in zip(speakers, written, strict=True) if voice.part == part]
        for name in tables[0]:
            lines = sorted(line for table in tables for line in table[name])
            (unfinished / part / name).write_text("\n".join(lines) + "\n")
    unfinished.rename(args.out)


if __name__ == "__main__":
    main()
