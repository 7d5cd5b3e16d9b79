"""Measure an open model on tasks of which it has no recordings, with its default settings.

Each option names the data of one test, and a test without its data is left out.
"""

import argparse
import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import hmmdt
from hmmdt.corpus.kaldi import write_directory
from hmmdt.corpus.layouts import DIGITS
from hmmdt.corpus.reading import read_corpus, read_references
from hmmdt.corpus.records import Recording

sys.path.append(str(Path(__file__).parents[1] / "wake-word"))
from sounds import in_noise, read_levelled, write_sound


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--model", default="en")
    add("--orders", type=Path, help="a folder with orders.jsgf, slots.json and the clips in orders")
    add("--skip", default="", help="leave out the orders whose names start with one of these")
    add("--noise", type=Path, help="a recording to add to the orders, at 10 dB")
    add("--other", type=Path, help="DATA of sentences that are no orders")
    add("--words", type=Path, nargs="*", default=[], help="DATA of single words, one for each test")
    add("--digits", type=Path, help="DATA of digit strings, with speakers")
    return parser.parse_args()


def show(test: str, count: int, total: int) -> None:
    print(f"| {test} | {100 * count / total:.1f}% | {count} of {total} |", flush=True)


def orders(options: argparse.Namespace, scratch: Path) -> None:
    grammar, rng = options.orders / "orders.jsgf", np.random.default_rng(0)
    recognizer = hmmdt.load(options.model, grammar=grammar)
    slots = json.loads((options.orders / "slots.json").read_text())
    clips = [p for p in sorted(options.orders.glob("orders/*")) if p.name[0] not in options.skip]
    tests = {"Orders with every slot right": clips}
    if options.noise:
        noise = read_levelled(Recording(str(options.noise)))
        noisy = (in_noise(read_levelled(Recording(str(clip))), noise, rng) for clip in clips)
        paths = [scratch / f"{clip.stem}.wav" for clip in clips]
        tests["The same in noise"] = list(map(write_sound, paths, noisy))

    for test, paths in tests.items():
        results = list(recognizer.decode(*paths))
        right = [len(r.utterances) == 1 and r.slots == slots[r.id] for r in results]
        show(test, sum(right), len(right))
    if options.other:
        results = list(recognizer.decode(options.other))
        show("Other sentences taken as orders", sum(bool(r.words) for r in results), len(results))

    began = time.perf_counter()
    seconds = sum(recognizer.recognize(clip).seconds for clip in clips)
    print(f"| Times real time on one core | {seconds / (time.perf_counter() - began):.0f} | |")
    began = time.perf_counter()
    hmmdt.load(options.model, grammar=grammar).recognize(np.zeros(1600), 16000)
    print(f"| Loading the grammar again | {1000 * (time.perf_counter() - began):.0f} ms | |")


def errors(model: Path | str, data: Path, grammar: Path | list[str] | None = None) -> np.ndarray:
    """Return the word errors and the words. By default the grammar lists the data's words."""
    references = read_references(data)
    grammar = grammar or sorted({" ".join(words) for words in references.values()})
    results = hmmdt.load(model, grammar=grammar).decode(data, confidence=False)
    score = hmmdt.score(references, {result.id: result.text.split() for result in results})
    return np.array([score.errors, sum(map(len, references.values()))])


def digits(options: argparse.Namespace, scratch: Path) -> None:
    """Decode the digit strings as they are, and after adding those of the other speakers."""
    grammar = scratch / "digits.jsgf"
    grammar.write_text(f"public <digits> = ({' | '.join(DIGITS)})+;")
    show("Errors on digit strings", *errors(options.model, options.digits, grammar))

    utterances = read_corpus(options.digits).checked()
    speakers, total = sorted({u.speaker for u in utterances}), np.zeros(2, int)
    for fold in range(3):
        tested = speakers[fold::3]
        write_directory(scratch / "train", [u for u in utterances if u.speaker not in tested])
        write_directory(scratch / "test", [u for u in utterances if u.speaker in tested])
        hmmdt.train(scratch / "train", scratch / f"exp{fold}", from_model=options.model)
        total += errors(scratch / f"exp{fold}", scratch / "test", grammar)
    show("The same, with other speakers' strings added", *total)
    for data in options.words:
        show(f"Errors on {data} after that", *errors(scratch / "exp0", data))


def main() -> None:
    options = parse_options()
    print("| Test | Result | Count |\n|---|---|---|")
    with TemporaryDirectory() as scratch:
        if options.orders:
            orders(options, Path(scratch))
        for data in options.words:
            show(f"Errors on {data}", *errors(options.model, data))
        if options.digits:
            digits(options, Path(scratch))


if __name__ == "__main__":
    try:
        main()
    except hmmdt.InputError as error:
        sys.exit(f"error: {error}")
