#!/usr/bin/env python3
"""Measure the error rates in docs/accuracy.md. Finished experiments in WORK are reused."""

import json
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.signal
import soundfile
from hmmdt.features.mfcc import CEPSTRA, cepstra
from measuring import CONF, PARTS, Setup, run_sections, table

import hmmdt
from hmmdt import audio
from hmmdt.corpus import read_corpus, read_references
from hmmdt.corpus.folders import audio_files
from hmmdt.corpus.kaldi import write_directory
from hmmdt.corpus.records import Recording, Utterance
from hmmdt.experiment.run import read_corpora, splits
from hmmdt.settings import Data, Features

FOLDS = {"an4": 5, "commands": 5, "fsdd": 6}
WIDEBAND, RATE = ("an4", "commands"), 16000


def experiment(setup: Setup, config: str, corpus: str, name: str, settings: dict[str, Any]) -> Any:
    sets = {part: setup.data / corpus / part for part in PARTS}
    out = setup.work / f"{corpus}-{name}"
    return hmmdt.run(CONF / config, out, **sets, settings=settings, stop_stage=4, overwrite=True)[
        "systems"
    ]


def best(setup: Setup, corpus: str, **options: Any) -> hmmdt.Recognizer:
    experiment(setup, "best.toml", corpus, "best", {})
    return hmmdt.load(setup.work / f"{corpus}-best", **options)


def held_out(setup: Setup, corpus: str) -> list[Utterance]:
    return read_corpus(setup.data / corpus / "test").checked()


def wer(utterances: list[Utterance], texts: list[str]) -> float:
    heard = {u.id: text.split() for u, text in zip(utterances, texts, strict=True)}
    return hmmdt.score({u.id: u.words for u in utterances}, heard).wer


def kaldi_on_folds(setup: Setup, corpus: str, cmn: str) -> list[float]:
    """Word errors of ML and boosted MMI, on the folds that `data.folds` makes."""
    corpora = read_corpora(Data(*(str(setup.data / corpus / part) for part in PARTS)), False)
    references, heard = {}, {"ml": {}, "mmi": {}}
    for number, split in enumerate(splits(corpora, FOLDS[corpus])):
        folder = setup.work / f"kaldi-{corpus}-{cmn}-{number}"
        if not (done := folder / "result.json").exists():
            for part in PARTS:
                write_directory(folder / part, getattr(split, part))
            done.write_text(json.dumps(setup.peer(corpus, folder, folder / "work", "--cmn", cmn)))
        references |= read_references(folder / "test")
        for system, words in heard.items():
            words |= read_references(folder / f"work/{system}.test.txt")
    return [hmmdt.score(references, words).wer for words in heard.values()]


def criteria(setup: Setup) -> None:
    rows = []
    for corpus, folds in FOLDS.items():
        systems = experiment(setup, f"{corpus}.toml", corpus, "folds", {"data.folds": folds})
        tests = [system["test"] for system in systems.values()]
        cells = [
            f"{t['wer']:.2f}" + (f" (p {max(t['p'], 0.001):.3f})" if "p" in t else "")
            for t in tests
        ]
        rows.append([corpus, *kaldi_on_folds(setup, corpus, "speaker"), *cells])
    header = ["Corpus", "Kaldi ML", "Kaldi boosted MMI", "ML", "MCE", "LM-MCE", "Parzen"]
    table("Word errors in percent, cross-validated over speakers", header, rows)


def headline(setup: Setup) -> None:
    def both(corpus: str, name: str, settings: dict[str, Any]) -> Iterator[str]:
        for suffix, more in (("", {}), ("-no-ids", {"examples.speakers": False})):
            test = experiment(setup, "best.toml", corpus, name + suffix, settings | more)["best"][
                "test"
            ]
            yield "{:.2f} ({:.1f}-{:.1f})".format(test["wer"], *test["wer_interval"])

    an4 = [
        setup.peer("an4", setup.data / "an4", setup.work / f"kaldi-an4-{cmn}", "--cmn", cmn)[
            "test_errors"
        ]["ml"]["wer"]
        for cmn in ("speaker", "utterance")
    ]
    rows = [["AN4 test", *an4, *both("an4", "best", {})]]
    rows.append(
        ["AN4 test, no language model", *an4, *both("an4", "flat", {"decoding.bigram": False})]
    )
    for corpus in ("commands", "fsdd"):
        kaldi = [kaldi_on_folds(setup, corpus, cmn)[0] for cmn in ("speaker", "utterance")]
        rows.append(
            [
                f"{corpus}, {FOLDS[corpus]} folds",
                *kaldi,
                *both(corpus, "best-folds", {"data.folds": FOLDS[corpus]}),
            ]
        )
    header = ["Test", "Kaldi, with ids", "Kaldi, without", "hmmdt, with ids", "hmmdt, without"]
    table("Word errors in percent (95% interval), conf/best.toml", header, rows)


def few_examples(setup: Setup) -> None:
    pool = [u for part in PARTS for u in read_corpus(setup.data / "fsdd" / part).checked()]
    accuracies = {}
    for speaker in sorted({u.speaker for u in pool}):
        own, folder = [u for u in pool if u.speaker == speaker], setup.work / f"few-{speaker}"
        first = [u for u in own if int(u.id.rpartition("_")[2]) < 5]
        write_directory(folder / "data", first)
        recognizer = hmmdt.train(folder / "data", folder / "exp", overwrite=True)
        others = [u for u in own if u not in first]
        accuracies[speaker] = 100 - wer(
            others, [recognizer.recognize(u.recording.path).text for u in others]
        )
    table(
        "Accuracy in percent, from five recordings a word", [*accuracies], [[*accuracies.values()]]
    )


def _telephone(samples: np.ndarray, stem: Path) -> Path:
    band = scipy.signal.butter(4, (300, 3400), "bandpass", fs=8000, output="sos")
    narrow = scipy.signal.sosfilt(band, audio.resample(samples, RATE, 8000))
    soundfile.write(
        path := stem.with_suffix(".wav"), narrow / np.abs(narrow).max() / 2, 8000, "ULAW"
    )
    return path


def _mp3(samples: np.ndarray, stem: Path) -> Path:
    import av

    frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
    frame.rate = RATE
    with av.open(path := stem.with_suffix(".mp3"), "w") as container:
        stream = container.add_stream("libmp3lame", RATE, layout="mono", bit_rate=32000)
        container.mux([*stream.encode(frame), *stream.encode()])
    return path


def _altered(samples: np.ndarray, stem: Path, rate: int = RATE, snr: float = np.inf) -> Path:
    noise = np.random.default_rng(len(samples)).normal(
        0, samples.std() * 10 ** (-snr / 20), len(samples)
    )
    soundfile.write(
        path := stem.with_suffix(".wav"), audio.resample(samples + noise, RATE, rate), rate, "FLOAT"
    )
    return path


def mismatch(setup: Setup) -> None:
    channels: dict[str, Callable[[np.ndarray, Path], Path]] = {
        "Clean": _altered,
        "8 kHz": partial(_altered, rate=8000),
        "8 kHz, 300-3400 Hz, mu-law": _telephone,
        "MP3, 32 kbit/s": _mp3,
    } | {f"White noise, {snr} dB": partial(_altered, snr=snr) for snr in (20, 10, 5)}
    columns = []
    for corpus in WIDEBAND:
        recognizer, test = best(setup, corpus), held_out(setup, corpus)
        sounds = [soundfile.read(u.recording.path, dtype="float32")[0] for u in test]
        columns.append(
            [
                wer(
                    test,
                    [recognizer.recognize(channel(x, setup.work / "clip")).text for x in sounds],
                )
                for channel in channels.values()
            ]
        )
    table(
        "Word errors in percent, on lone files",
        ["Audio", "AN4", "Commands"],
        [*zip(channels, *columns, strict=True)],
    )


def rejection(setup: Setup) -> None:
    test, rows = held_out(setup, "commands"), []
    source = Path(test[0].recording.path).parents[1]
    plain = best(setup, "commands")
    right = [u.recording.path for u in test if (plain.recognize(u.recording.path).text,) == u.words]
    groups = audio_files(source / "_silence_"), audio_files(source / "_unknown_"), right
    for name, recognizer in (
        ("Default", plain),
        ("`--reject`", best(setup, "commands", reject=True)),
    ):
        rows.append(
            [name, *(100 * np.mean([not recognizer.recognize(p).words for p in g]) for g in groups)]
        )
    header = [
        "",
        *(
            f"{name} ({len(g)})"
            for name, g in zip(("Noise", "Other words", "Right answers"), groups, strict=True)
        ),
    ]
    table("Clips that give no words, in percent", header, rows)


def streaming(setup: Setup) -> None:
    rows = []
    for corpus in WIDEBAND:
        recognizer, test = best(setup, corpus), held_out(setup, corpus)
        sounds = [soundfile.read(u.recording.path, dtype="float32")[0] for u in test]
        texts, delays = [], []
        for sound in sounds:
            # A second of noise with the spectrum of its quietest tenth follows, as in the room.
            tenths = sound[: len(sound) // 1600 * 1600].reshape(-1, 1600)
            quiet, white = (
                tenths[tenths.var(axis=1).argmin()],
                np.random.default_rng(0).normal(size=RATE + 1599),
            )
            room = scipy.signal.fftconvolve(white, quiet - quiet.mean(), "valid") / np.sqrt(
                len(quiet)
            )
            sound = np.concatenate([sound, room + quiet.mean()])
            chunks, words = iter(np.array_split(sound, count := len(sound) // 160)), []
            for result in recognizer.stream(chunks, RATE):
                delays.append((count - chunks.__length_hint__()) / 100 - result.words[-1].end)
                words.append(result.text)
            texts.append(" ".join(words))
        joined = recognizer.recognize(np.concatenate(sounds), RATE).text
        whole = Utterance("", Recording(""), tuple(word for u in test for word in u.words))
        apart = wer(test, [recognizer.recognize(sound, RATE).text for sound in sounds])
        rows.append(
            [
                corpus,
                apart,
                wer(test, texts),
                wer([whole], [joined]),
                *np.quantile(delays, [0.5, 0.9]),
            ]
        )
    header = [
        "Corpus",
        "Whole files",
        "Streamed",
        "Joined into one file",
        "Median delay, s",
        "90% within, s",
    ]
    table("Word errors in percent, and the delay from a word's end to its result", header, rows)


def pruning(setup: Setup) -> None:
    rows = []
    for corpus in (*FOLDS, "tidigits"):
        data, out = setup.data / corpus, setup.work / f"{corpus}-pruning"
        hmmdt.train_ml(
            data / "train", out, dev=data / "dev", settings={"ml.mixtures": 32}, overwrite=True
        )
        test = held_out(setup, corpus)
        pruned, exact = (
            [
                result.text
                for result in hmmdt.load(out, exact=exact).decode(data / "test", confidence=False)
            ]
            for exact in (False, True)
        )
        unlike = sum(a != b for a, b in zip(pruned, exact, strict=True))
        beam = hmmdt.load(out).model.beam or "unused"
        rows.append(
            [corpus, beam, f"{unlike} of {len(test):,}", wer(test, pruned), wer(test, exact)]
        )
    table(
        "Pruning, with up to 32 Gaussians a state",
        ["Corpus", "Beam", "Unlike exact", "WER", "Exact WER"],
        rows,
    )


def estimator(setup: Setup) -> None:
    from hmmlearn.hmm import GMMHMM
    from sklearn.datasets import load_digits
    from sklearn.mixture import GaussianMixture

    def sequences(part: str) -> tuple[list[np.ndarray], np.ndarray]:
        utterances = read_corpus(setup.data / "fsdd" / part).checked()
        rows = [
            cepstra(*audio.read(u.recording, 10), Features(rate=8000))[:, :CEPSTRA]
            for u in utterances
        ]
        return [x - x.mean(axis=0) for x in rows], np.array([u.words[0] for u in utterances])

    def ours(X: Any, y: Any, test: Any, **options: Any) -> np.ndarray:
        return hmmdt.HMMClassifier(**options).fit(X, y).predict(test)

    def hmmlearn(X: Any, y: Any, test: Any) -> np.ndarray:
        scores = []
        for label in np.unique(y):
            own = [x for x, other in zip(X, y, strict=True) if other == label]
            # With a left-to-right start, its training ends in NaN.
            model = GMMHMM(8, 4, random_state=0)
            model.fit(np.concatenate(own), [len(x) for x in own])
            scores.append([model.score(x) for x in test])
        return np.unique(y)[np.nan_to_num(scores, nan=-np.inf).argmax(axis=0)]

    def mixture(X: Any, y: Any, test: Any, **options: Any) -> np.ndarray:
        models = [
            GaussianMixture(random_state=0, **options).fit(X[y == label]) for label in range(10)
        ]
        return np.argmax([model.score_samples(test) for model in models], axis=0)

    X, y = load_digits(return_X_y=True)
    tasks = {
        "FSDD": (*sequences("train"), *sequences("test")),
        "Digits": (X[::2], y[::2], X[1::2], y[1::2]),
    }
    ours(X[::20], y[::20], X[:1])  # loads the kernels
    rows = []
    for task, name, classify in [
        ("FSDD", "hmmlearn GMMHMM, 8 states of 4 Gaussians", hmmlearn),
        (
            "FSDD",
            "HMMClassifier, the same size, ML",
            partial(ours, states=8, mixtures=4, criterion="ml"),
        ),
        ("FSDD", "HMMClassifier, the same size, LM-MCE", partial(ours, states=8, mixtures=4)),
        ("Digits", "GaussianMixture, defaults", mixture),
        (
            "Digits",
            "GaussianMixture, 4 diagonal, reg_covar=1",
            partial(mixture, n_components=4, covariance_type="diag", reg_covar=1),
        ),
        ("Digits", "GaussianMixture, full covariance, reg_covar=1", partial(mixture, reg_covar=1)),
        ("Digits", "HMMClassifier, defaults", ours),
    ]:
        began, (*given, truth) = time.perf_counter(), tasks[task]
        rows.append(
            [task, name, 100 * np.mean(classify(*given) != truth), time.perf_counter() - began]
        )
    table(
        "Classifiers: fitting and predicting", ["Data", "Classifier", "Errors %", "Seconds"], rows
    )


if __name__ == "__main__":
    run_sections(
        __doc__,
        headline,
        criteria,
        few_examples,
        mismatch,
        rejection,
        streaming,
        pruning,
        estimator,
    )
