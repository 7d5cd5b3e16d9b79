"""The English model's times through the command line, the Python API and the server."""

import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.request import urlopen

import numpy as np
import soundfile
from threadpoolctl import threadpool_limits

import hmmdt
from hmmdt.corpus import audio
from hmmdt.corpus.samples import Sound
from measure.accuracy import RATE
from measure.harness import Setup, table, timed
from measure.speed import quickest, utterances

ORDERS = (
    "public <order> = (make | get) me (a | two) (small | large) {size} (coffee | latte) {drink};"
)
WAKE_WORD = "hey zorblax"  # no dictionary has it, so its phones are guessed
SENTENCES = 30  # in the large input
CHUNK_SAMPLES = RATE // 20


class Talk(NamedTuple):
    """Some read sentences as one WAV file, whose text is in a file beside it."""

    path: Path
    samples: np.ndarray
    text: str


def _talk(setup: Setup, sentence_count: int) -> Talk:
    sentences = utterances(setup, "test", "speechocean")[:sentence_count]
    sounds = [audio.read(u.recording).resampled(RATE).samples for u in sentences]
    samples = np.concatenate([16000 * x / np.abs(x).max() for x in sounds]).astype(np.int16)
    text = "\n".join(u.text for u in sentences)
    soundfile.write(path := setup.work / f"talk-{sentence_count}.wav", samples, RATE)
    path.with_suffix(".txt").write_text(text)
    return Talk(path, samples, text)


def _chunks(talk: Talk) -> list[bytes]:
    starts = range(0, len(talk.samples), CHUNK_SAMPLES)
    return [talk.samples[start : start + CHUNK_SAMPLES].tobytes() for start in starts]


@contextmanager
def _server(*options: str) -> Iterator[str]:
    """Run `hmmdt serve en` on a free port of this machine, and yield its host and port."""
    command = ["hmmdt", "serve", "en", "--port", "0", "--wyoming-port", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            addresses = (re.search(r"http://([\d.:]+)", line) for line in process.stderr)
            yield next(filter(None, addresses))[1]
        finally:
            process.terminate()


def _post(address: str, talk: Talk) -> None:
    urlopen(f"http://{address}/recognize", talk.path.read_bytes()).read()


def _stream(address: str, talk: Talk) -> None:
    from websockets.sync.client import connect

    with connect(f"ws://{address}/listen", max_queue=None) as server:
        for chunk in _chunks(talk):
            server.send(chunk)
        server.send("end")
        list(server)


def _recognition_rows(name: str, grammar: Path, reject: bool, talks: list[Talk]) -> list[list]:
    options = ["--grammar", str(grammar)]
    if reject:
        options.append("--reject")
    recognizer = hmmdt.load("en", grammar=grammar, reject=reject)

    def piped(talk: Talk) -> None:
        with talk.path.open("rb") as pipe:
            timed("decode", "en", "-", "--json", "--partial", *options, stdin=pipe)

    with _server(*options) as address:
        jobs = {
            "`decode --json`": lambda talk: timed("decode", "en", talk.path, "--json", *options),
            "`recognize`": lambda talk: recognizer.recognize(talk.path),
            "HTTP": partial(_post, address),
            "`decode - --partial`": piped,
            "`events`": lambda talk: [*recognizer.events(_chunks(talk), RATE, partial=True)],
            "WebSocket": partial(_stream, address),
        }
        return [[name, interface, *_times(job, talks)] for interface, job in jobs.items()]


def _times(job, talks: list[Talk]) -> list[float]:
    """Return the seconds for the small and the large input, and the latter's times real time."""
    small, large = talks
    small_seconds = quickest(partial(job, small), repeat=3)
    large_seconds = quickest(partial(job, large), repeat=1)
    return [small_seconds, large_seconds, len(large.samples) / RATE / large_seconds]


def english(setup: Setup) -> None:
    talks, aligner = [_talk(setup, 1), _talk(setup, SENTENCES)], hmmdt.load("en")
    (orders := setup.work / "orders.jsgf").write_text(ORDERS)
    (wake_word := setup.work / "wake.txt").write_text(WAKE_WORD)
    rows = _recognition_rows("Orders with slots", orders, False, talks)
    rows += _recognition_rows("Spotting a guessed word", wake_word, True, talks)
    aligning = {
        "`align --json`": lambda talk: timed("align", "en", talk.path, "--json", "--jobs", 1),
        "`align`, in Python": lambda talk: aligner.align(talk.path, talk.text, jobs=1),
    }
    rows += [["Aligning", interface, *_times(job, talks)] for interface, job in aligning.items()]
    seconds = " and ".join(f"{len(talk.samples) / RATE:.0f}" for talk in talks)
    header = ["Job", "Interface", "Small, s", "Large, s", "Times real time"]
    table(f"The English model on one core, with {seconds} s of talk", header, rows)

    windows = [Sound(x, RATE) for x in talks[1].samples[: 16 * RATE].reshape(8, -1).astype("f4")]
    with threadpool_limits(1):
        encoding = quickest(partial(aligner.model.front_end.analyse, windows), 20)
    print(f"\nThe encoder alone runs at {16 / encoding:.0f} times real time.")
