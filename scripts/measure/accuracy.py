"""The error rates in docs/accuracy.md."""

import shutil
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import scipy.signal
import soundfile
from threadpoolctl import threadpool_limits

import hmmdt
from hmmdt.corpus import audio
from hmmdt.corpus.kaldi import write_directory
from hmmdt.corpus.reading import read_corpus
from hmmdt.corpus.records import Utterance
from hmmdt.corpus.samples import Sound
from hmmdt.features.cepstra import Cepstra
from measure.harness import CONF, PARTS, Setup, table

REAL, FSDD_SPEAKERS = ("an4", "commands", "fsdd"), 6
WIDEBAND, RATE = ("an4", "commands"), 16000


CONFIGS = {"cepstra": "best.toml", "whisper-tiny": "encoder.toml"}
WITH_ML = {"systems.ml.discriminative.criterion": "ml"}


def experiment(setup: Setup, config: str, corpus: str, name: str, settings: dict[str, Any]) -> Any:
    sets = {part: setup.data / corpus / part for part in PARTS}
    out, settings = setup.work / f"{corpus}-{name}", {"data.seeds": setup.seeds} | settings
    results = hmmdt.run(CONF / config, out, **sets, settings=settings, stop_stage=4, overwrite=True)
    return results["systems"]


def _train(setup: Setup, corpus: str, front_end: str, seed: int) -> Path:
    """A folder with what `hmmdt train` makes in best/, and the same without LM-MCE in ml/."""
    out, data = setup.work / f"{corpus}-{front_end}", setup.data / corpus
    kept = out.with_name(f"{out.name}-{seed}")
    if not kept.exists():
        options = {"settings": WITH_ML | {"seed": seed}, "stop_stage": 4, "overwrite": True}
        hmmdt.run(CONF / CONFIGS[front_end], out, train=data / "train", dev=data / "dev", **options)
        for system in ("ml", "best"):
            shutil.copytree(out / system, kept / system)
    return kept


def best(setup: Setup, corpus: str, front_end: str = "cepstra", **options: Any) -> hmmdt.Recognizer:
    """What `hmmdt train` makes."""
    return hmmdt.load(_train(setup, corpus, front_end, 0) / "best", **options)


def held_out(setup: Setup, corpus: str) -> list[Utterance]:
    return read_corpus(setup.data / corpus / "test").checked()


def wer(utterances: list[Utterance], texts: list[str]) -> float:
    heard = {u.id: text.split() for u, text in zip(utterances, texts, strict=True)}
    return hmmdt.score({u.id: u.words for u in utterances}, heard).wer


def cell(figures: dict[str, Any]) -> str:
    spread = f" ± {figures['wer_spread']:.2f}" if "seeds" in figures else ""
    p = f" (p {max(figures['p'], 0.001):.3f})" if "p" in figures else ""
    return f"{figures['wer']:.2f}{spread}{p}"


def _for_unseen_speakers(setup: Setup, config: str, corpus: str, **more: Any) -> Any:
    """FSDD's test set has training's speakers, so each is left out in turn instead, once."""
    settings = {"data.folds": FSDD_SPEAKERS, "data.seeds": 1} if corpus == "fsdd" else {}
    return experiment(setup, config, corpus, Path(config).stem, settings | more)


def _by_corpus(setup: Setup, config_of: Callable[[str], str]) -> None:
    columns = {}
    for corpus in setup.of(REAL):
        systems = _for_unseen_speakers(setup, config_of(corpus), corpus)
        columns[corpus] = [cell(system["test"]) for system in systems.values()]
    rows = [*zip(systems, *columns.values(), strict=True)]
    table("Word errors in percent", ["Criterion", *columns], rows)


def criteria(setup: Setup) -> None:
    """Every criterion on the same ML models."""
    _by_corpus(setup, lambda _: "criteria.toml")


def papers(setup: Setup) -> None:
    """Each recipe's own config."""
    _by_corpus(setup, lambda corpus: f"{corpus}.toml")


def _with_and_without_ids(
    recognizer: hmmdt.Recognizer, test: list[Utterance], folder: Path
) -> list[float]:
    rates = []
    for own in (test, [u._replace(speaker=None) for u in test]):
        write_directory(folder, own)
        rates.append(wer(test, [r.text for r in recognizer.decode(folder, confidence=False)]))
        shutil.rmtree(folder)
    return rates


HEADLINE = ["Test set", "Front end", "System", "With speaker ids", "Without"]


def headline(setup: Setup) -> None:
    """`hmmdt train`, with and without LM-MCE and speaker ids."""
    rows = []
    for corpus, front_end, system in product(setup.of(WIDEBAND), CONFIGS, ("ml", "best")):
        test, scratch = held_out(setup, corpus), setup.work / f"{corpus}-list"
        folders = [_train(setup, corpus, front_end, seed) for seed in range(setup.seeds)]
        rates = [_with_and_without_ids(hmmdt.load(f / system), test, scratch) for f in folders]
        spreads = np.std(rates, axis=0, ddof=min(setup.seeds - 1, 1))
        cells = [f"{m:.2f} ± {s:.2f}" for m, s in zip(np.mean(rates, axis=0), spreads, strict=True)]
        rows.append([corpus, front_end, system, *cells])
    table("Word errors in percent", HEADLINE, rows)


def left_out(setup: Setup) -> None:
    """The same for FSDD, with each speaker left out in turn. The encoder has no use for ids."""
    pool = [u for part in PARTS for u in read_corpus(setup.data / "fsdd" / part).checked()]
    pool.sort(key=lambda u: u.id)
    rates: dict[str, list[list[float]]] = {"ml": [], "best": []}
    for speaker in sorted({u.speaker for u in pool}):
        folder, test = setup.work / f"fsdd-{speaker}", [u for u in pool if u.speaker == speaker]
        write_directory(folder / "data", [u for u in pool if u.speaker != speaker])
        options = {"settings": WITH_ML, "stop_stage": 4, "overwrite": True}
        hmmdt.run(CONF / "best.toml", folder / "exp", train=folder / "data", **options)
        for system, own in rates.items():
            recognizer = hmmdt.load(folder / "exp" / system)
            own.append(_with_and_without_ids(recognizer, test, folder / "list"))
    rows = [["fsdd", "cepstra", system, *np.mean(own, axis=0)] for system, own in rates.items()]
    for system, own in _for_unseen_speakers(setup, "encoder.toml", "fsdd", **WITH_ML).items():
        rows.append(["fsdd", "whisper-tiny", system, "", cell(own["test"])])
    table("Word errors in percent", HEADLINE, rows)


def peers(setup: Setup) -> None:
    """Against ready-made recognisers, on one core, on the same files with no speaker ids."""
    rows = []
    for corpus, every in (("an4", 4), ("commands", 10)):
        test = held_out(setup, corpus)[::every]
        for name in ("pocketsphinx", "openai/whisper-tiny"):
            theirs = setup.ready_made(name, corpus, every)
            rows.append([corpus, name, theirs["wer"], theirs["times_real_time"]])
        for front_end in CONFIGS:
            recognizer = best(setup, corpus, front_end)
            recognizer.recognize(test[0].recording.path)
            with threadpool_limits(1):
                began = time.process_time()  # as the peers are timed
                results = [recognizer.recognize(u.recording.path) for u in test]
                speed = sum(r.seconds for r in results) / (time.process_time() - began)
            rows.append(
                [corpus, f"hmmdt, {front_end}", wer(test, [r.text for r in results]), speed]
            )
    table("A sample of each test set", ["Test set", "Recogniser", "WER", "Times real time"], rows)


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
    narrow = scipy.signal.sosfilt(band, Sound(samples, RATE).resampled(8000).samples)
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
        path := stem.with_suffix(".wav"),
        Sound(samples + noise, RATE).resampled(rate).samples,
        rate,
        "FLOAT",
    )
    return path


def _reverberant(samples: np.ndarray, stem: Path) -> Path:
    """An echo that falls by 60 dB in 0.8 s, and is as strong as the direct sound."""
    count = int(0.8 * RATE)
    response = np.random.default_rng(len(samples)).normal(size=count) * np.logspace(0, -3, count)
    response /= np.linalg.norm(response)
    response[0] = 1
    return _altered(scipy.signal.fftconvolve(samples, response), stem)


def _clipped(samples: np.ndarray, stem: Path) -> Path:
    """At a twentieth of the peak."""
    level = np.abs(samples).max() / 20
    return _altered(samples.clip(-level, level), stem)


def _beside(samples: np.ndarray, stem: Path, kind: str, gap: float) -> Path:
    """A sound whose peak is 20 dB over the word's, before or after the clip."""
    rng = np.random.default_rng(len(samples) + int(1e6 * samples.std()))
    times = np.arange(int({"click": 0.005, "beep": 0.2}[kind] * RATE)) / RATE
    sound = rng.normal(size=len(times)) if kind == "click" else np.sin(2 * np.pi * 1000 * times)
    sound *= 10 * np.abs(samples).max() / np.abs(sound).max()
    parts = [sound, room_tone(samples, gap), samples][:: rng.choice([1, -1])]
    return _altered(np.concatenate(parts), stem)


def room_tone(samples: np.ndarray, seconds: float) -> np.ndarray:
    """Noise with the spectrum of the clip's quietest twentieth of a second."""
    size = RATE // 20
    parts = samples[: len(samples) // size * size].reshape(-1, size)
    quiet = parts[parts.var(axis=1).argmin()]
    white = np.random.default_rng(0).normal(size=int(seconds * RATE) + size)
    return np.convolve(white, quiet - quiet.mean(), "valid") / np.sqrt(size) + quiet.mean()


def mismatch(setup: Setup) -> None:
    channels: dict[str, Callable[[np.ndarray, Path], Path]] = {
        "Clean": _altered,
        "8 kHz, 300-3400 Hz, mu-law": _telephone,
        "MP3, 32 kbit/s": _mp3,
        "White noise, 10 dB": partial(_altered, snr=10),
        "Reverberation, 0.8 s": _reverberant,
        "Clipped at 5% of the peak": _clipped,
        "A click 20 dB over the word, 1 s away": partial(_beside, kind="click", gap=1),
        "A click, next to the clip": partial(_beside, kind="click", gap=0),
        "A beep, 1 s away": partial(_beside, kind="beep", gap=1),
        "A beep, next to the clip": partial(_beside, kind="beep", gap=0),
    }
    columns = {}
    for corpus, front_end in product(setup.of(WIDEBAND), CONFIGS):
        recognizer, test = best(setup, corpus, front_end), held_out(setup, corpus)
        sounds = [soundfile.read(u.recording.path, dtype="float32")[0] for u in test]
        columns[f"{corpus}, {front_end}"] = [
            wer(test, [recognizer.recognize(harm(x, setup.work / "clip")).text for x in sounds])
            for harm in channels.values()
        ]
    rows = [*zip(channels, *columns.values(), strict=True)]
    table("Word errors in percent, with no speaker ids", ["Audio", *columns], rows)


def pruning(setup: Setup) -> None:
    rows = []
    for corpus in setup.of(["tidigits", "noisy"]):
        data, out = setup.data / corpus, setup.work / f"{corpus}-pruning"
        hmmdt.train_ml(
            data / "train", out, dev=data / "dev", config="tidigits.toml", overwrite=True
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
        beam = hmmdt.load(out).model.tuning.beam
        rows.append(
            [corpus, beam, f"{unlike} of {len(test):,}", wer(test, pruned), wer(test, exact)]
        )
    table(
        "Pruning, at TIDigits' size",
        ["Corpus", "Beam", "Unlike exact", "WER", "Exact WER"],
        rows,
    )


def estimator(setup: Setup) -> None:
    from hmmlearn.hmm import GMMHMM
    from sklearn.datasets import load_digits
    from sklearn.mixture import GaussianMixture

    def sequences(part: str) -> tuple[list[np.ndarray], np.ndarray]:
        utterances = read_corpus(setup.data / "fsdd" / part).checked()
        sounds = [audio.read(u.recording) for u in utterances]
        rows = [frames.values for frames in Cepstra(8000).analyse(sounds)]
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
