"""The times in docs/benchmarks.md."""

import json
import os
import pickle
import shutil
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import soundfile
from synthesise import speak
from threadpoolctl import threadpool_limits

import hmmdt
from hmmdt.acoustic.statistics import Cells, Statistics
from hmmdt.corpus.kaldi import write_directory
from hmmdt.corpus.pronunciations import read_lexicon
from hmmdt.corpus.reading import read_corpus
from hmmdt.corpus.records import Recording, Utterance
from hmmdt.experiment.corpora import Corpora
from hmmdt.search.forward_backward import within_beam
from hmmdt.search.graph import compile_graph
from hmmdt.search.nbest import best_strings
from hmmdt.search.scoring import score_all
from hmmdt.search.viterbi import best_paths
from hmmdt.support.workers import Workers
from hmmdt.training.ml.baum_welch import expect
from measure.harness import AN4_STATES, CONF, Run, Setup, assignments, cores, table, timed

SHORTEN = sorted((CONF.parent / "tests/ldc-layout").rglob("*.WAV"))


def fresh(path: Path) -> Path:
    shutil.rmtree(path, ignore_errors=True)
    return path


def same_size(corpus: str) -> dict[str, object]:
    """Settings that give the number of states and Gaussians that Kaldi is asked for."""
    if corpus == "tidigits":
        return {"base": "tidigits.toml"}
    states: object = 12
    if corpus == "an4":
        states = {word: int(n) for word, n in map(str.split, AN4_STATES.read_text().splitlines())}
    mixtures = {"an4": 4, "commands": 8}[corpus]
    sizes = {"mixtures": mixtures, "silence_mixtures": mixtures, "frames_per_gaussian": 2}
    lengths = (
        {f"states.{w}": n for w, n in states.items()} if corpus == "an4" else {"states": states}
    )
    return {f"ml.{key}": value for key, value in (sizes | lengths | {"variance_prior": 10}).items()}


def train_ml(setup: Setup, corpus: str, name: str, *options: object) -> Run:
    data, out = setup.data / corpus, fresh(setup.work / name)
    return timed(
        "train-ml",
        data / "train",
        out,
        "--dev",
        data / "dev",
        *assignments(same_size(corpus)),
        *options,
    )


def train_mce(setup: Setup, name: str, *options: object) -> Run:
    data = setup.data / "tidigits"
    return timed(
        "train-mce",
        model(setup),
        data / "train",
        fresh(setup.work / name),
        "--dev",
        data / "dev",
        *options,
    )


def model(setup: Setup) -> Path:
    """The ML model at TIDigits' size."""
    if not (setup.work / "tidigits-ml/model.npz").exists():
        train_ml(setup, "tidigits", "tidigits-ml")
    return setup.work / "tidigits-ml"


def utterances(setup: Setup, part: str, corpus: str = "tidigits") -> list[Utterance]:
    return read_corpus(setup.data / corpus / part).checked()


def decode(setup: Setup, folder: Path, corpus: str, *options: object) -> tuple[Run, hmmdt.Score]:
    runs = [timed("decode", folder, setup.data / corpus / "test", *options) for _ in range(3)]
    run = sorted(runs)[1]  # the median, since short runs vary most
    heard = {key: words for key, *words in map(str.split, run.output.splitlines())}
    return run, hmmdt.score({u.id: u.words for u in utterances(setup, "test", corpus)}, heard)


def kaldi(setup: Setup) -> None:
    timed("demo", "--out", fresh(setup.work / "demo"))  # compiles the kernels
    rows = []
    for corpus in setup.of(["tidigits", "an4", "commands"]):
        theirs = setup.peer(corpus, setup.data / corpus, fresh(setup.work / "kaldi"))
        seconds, errors = theirs["seconds"], theirs["test_errors"]
        # Kaldi's script times all three sets' features together.
        sizes = hmmdt.validate(
            setup.data / corpus / "train",
            dev=setup.data / corpus / "dev",
            test=setup.data / corpus / "test",
        )
        testing = (
            seconds["features"]
            * sizes["test"]["seconds"]
            / sum(s["seconds"] for s in sizes.values())
        )
        training = seconds["features"] - testing

        def add(
            job: str,
            kaldi_seconds: float,
            run: Run,
            system: str,
            score: hmmdt.Score,
            corpus: str = corpus,
            errors: dict = errors,
        ) -> None:
            ratio = kaldi_seconds / run.seconds
            rates = (
                f"{errors[system]['wer']:.2f} / {errors[system]['ser']:.2f}",
                f"{score.wer:.2f} / {score.ser:.2f}",
            )
            rows.append([corpus, job, kaldi_seconds, run.seconds, ratio, run.megabytes, *rates])

        trained, folder = train_ml(setup, corpus, f"{corpus}-ml"), setup.work / f"{corpus}-ml"
        decoded, score = decode(setup, folder, corpus)
        size = (
            f"{theirs['gaussians']:,} / {hmmdt.load(folder).model.info()['gaussians']:,} Gaussians"
        )
        add(f"`train-ml`, {size}", training + seconds["train_ml"], trained, "ml", score)
        add("`decode`", testing + seconds["decode_test_ml"], decoded, "ml", score)
        features = timed("features", setup.data / corpus / "train", fresh(setup.work / "features"))
        share = sizes["train"]["seconds"] / sizes["test"]["seconds"]
        rows.append(
            [
                corpus,
                "`features`",
                testing * share,
                features.seconds,
                testing * share / features.seconds,
                features.megabytes,
                "",
                "",
            ]
        )
        if corpus == "tidigits":
            run = train_mce(setup, "lm-mce")
            add(
                "`train-mce`",
                training + seconds["train_mmi"],
                run,
                "boosted_mmi",
                decode(setup, setup.work / "lm-mce", corpus)[1],
            )
    header = [
        "Corpus",
        "Job",
        "Kaldi, s",
        "hmmdt, s",
        "Ratio",
        "MB",
        "Kaldi WER / SER",
        "hmmdt WER / SER",
    ]
    table(f"From audio files, on {cores()} cores", header, rows)


def quickest(function: Callable[[], object], repeat: int = 5) -> float:
    return min(timeit.repeat(function, number=1, repeat=repeat))


def sample(setup: Setup):
    loaded, corpus = hmmdt.load(model(setup)).model, read_corpus(setup.data / "tidigits/dev")
    corpora = Corpora({"dev": corpus}, None, Workers())
    data = corpora.dataset(corpus.utterances, loaded.front_end, loaded.words)
    return loaded, data.projected(loaded.projection)


def kernels(setup: Setup) -> None:
    loaded, data = sample(setup)
    hmms, part = loaded.hmms, data.split(4000)[0]
    graph, mixtures = compile_graph(loaded.language(), hmms), hmms.mixtures
    batch, square = part.batch(), np.ones((2000, 2000), np.float32)
    frames, scores = batch.bounds[-1], score_all(hmms, batch)
    cells = Cells(np.arange(frames), best_paths(scores, graph).states)
    each = 4 * data.dims  # two multiply-adds for each dimension of a Gaussian
    jobs = {
        "Scoring every state": (lambda: score_all(hmms, batch), each * hmms.gaussian_count),
        "Scoring the coarse model": (
            lambda: score_all(hmms.coarse, batch),
            each * hmms.coarse.gaussian_count,
        ),
        "Scoring and accumulating a path": (
            lambda: Statistics.zeros(mixtures).add(mixtures, batch, cells, np.ones(frames)),
            each * mixtures.sizes.mean(),
        ),
        "Mean removal and derivatives": (part.batch, 2 * loaded.projection.matrix.size),
        "Viterbi": (lambda: best_paths(scores, graph), 2 * hmms.state_count),
        "Forward-backward": (lambda: within_beam(scores, graph, 100), 7 * hmms.state_count),
        "Ten best strings": (lambda: best_strings(scores, graph, 10), 0),
        "A Baum-Welch pass": (lambda: expect(hmms, part), 0),
    }
    with threadpool_limits(1):
        gemm = 2 * len(square) ** 3 / quickest(lambda: square @ square)
        times = [quickest(job) / frames for job, _ in jobs.values()]
    rows = [
        [name, 1e6 * t, f"{flops / t / gemm:.0%}" if flops else ""]
        for (name, (_, flops)), t in zip(jobs.items(), times, strict=True)
    ]
    table(
        f"On one core, where float32 GEMM runs at {gemm / 1e9:.0f} GFLOP/s",
        ["Kernel", "µs a frame", "Share of GEMM"],
        rows,
    )


def threads(setup: Setup) -> None:
    jobs = {
        "`train-ml`": lambda *options: train_ml(setup, "tidigits", "scratch", *options),
        "`train-mce`": lambda *options: train_mce(setup, "scratch", *options),
        "`decode`": lambda *options: decode(setup, model(setup), "tidigits", *options)[0],
    }
    times = {name: [job("--jobs", n).seconds for n in (1, 2)] for name, job in jobs.items()}
    table(
        "At TIDigits' size",
        ["Job", "One core, s", "Two, s", "Ratio"],
        [[n, a, b, a / b] for n, (a, b) in times.items()],
    )


def optimisers(setup: Setup) -> None:
    rows = []
    for criterion, optimiser in (("lm-mce", "gpd"), ("lm-mce", "rprop"), ("parzen", "gpd")):
        run = train_mce(
            setup,
            "scratch",
            "--criterion",
            criterion,
            f"--set=discriminative.optimiser={optimiser}",
        )
        rows.append(
            [
                criterion,
                optimiser,
                run.seconds,
                run.megabytes,
                decode(setup, setup.work / "scratch", "tidigits")[1].ser,
            ]
        )
    table(
        "Twenty epochs at TIDigits' size",
        ["Criterion", "Optimiser", "Seconds", "MB", "Test SER"],
        rows,
    )


def recoded(folder: Path, originals: Sequence[Utterance], suffix: str) -> Path:
    folder.mkdir(exist_ok=True)
    for n, u in enumerate(originals):
        if suffix == ".sph":  # nothing free writes shorten, so repeat the fixtures
            shutil.copy(SHORTEN[n % len(SHORTEN)], folder / f"{n}.sph")
        else:
            soundfile.write(folder / f"{n}{suffix}", *soundfile.read(u.recording.path))
    return folder


def commands(setup: Setup) -> None:
    ml, work, test = model(setup), setup.work, utterances(setup, "test")
    small, large, one = work / "small", setup.data / "tidigits/test", test[40].recording.path
    write_directory(small, test[40:41])
    (jsgf := work / "digits.jsgf").write_text(
        f"public <pin> = <d> <d>* [<d>]; <d> = {' | '.join(hmmdt.load(ml).model.words)};"
    )
    minutes = np.concatenate(
        [soundfile.read(u.recording.path, dtype="int16")[0] for u in test[:2200]]
    )
    soundfile.write(hour := work / "hour.wav", minutes[: 3600 * 20000], 20000)
    timed("demo", "--out", work / "demo", "--overwrite")

    def each(*arguments: object) -> list[list[object]]:
        return [[data if a is ... else a for a in arguments] for data in (small, large)]

    jobs = {
        "`--help`": [["--help"]],
        "`info`": [["info", ml]],
        "`score`": each("score", ..., large / "text"),
        "`prepare tidigits`": [
            ["prepare", "tidigits", s, work / "prepared", "--overwrite"]
            for s in (SHORTEN[0].parents[3], Path(one).parents[3])
        ],
        "`validate`": each("validate", ...),
        "`align`": each("align", ml, ...),
        "`decode`": each("decode", ml, ...),
        **{
            f"`decode {' '.join(options)}`".replace(str(jsgf), "JSGF"): each(
                "decode", ml, ..., *options
            )
            for options in (
                ["--exact"],
                ["--json"],
                ["--reject"],
                ["--nbest", "10"],
                ["--grammar", "4"],
                ["--grammar", str(jsgf)],
            )
        },
        **{
            f"`decode`, 1 and 2,000 {name} files": [
                ["decode", ml, folder / f"0{suffix}"],
                ["decode", ml, folder],
            ]
            for name, suffix in (("WAV", ".wav"), ("FLAC", ".flac"), ("shorten", ".sph"))
            for folder in [recoded(work / name, test[:2000], suffix)]
        },
        "`decode`, one file of an hour": [None, ["decode", ml, hour]],
        "`report`, of the demo": [["report", work / "demo"]],
    }
    rows = []
    for name, (first, *second) in jobs.items():
        quick = min(timed(*first).seconds for _ in range(3)) if first else ""
        rows.append([name, quick, *(timed(*second[0])[:2] if second else ("", ""))])
    with hour.open("rb") as pipe:
        rows.append(
            [
                "`decode -`, an hour through a pipe",
                "",
                *timed("decode", ml, "-", "--rate", 20000, stdin=pipe)[:2],
            ]
        )
    rows.append(["`demo`", timed("demo", "--out", fresh(work / "scratch")).seconds, "", ""])
    cold = os.environ | {"NUMBA_CACHE_DIR": str(fresh(work / "cache"))}
    rows.append(
        [
            "`demo`, with compilation",
            timed("demo", "--out", fresh(work / "scratch"), env=cold).seconds,
            "",
            "",
        ]
    )
    for corpus in ("an4", "commands"):
        data = setup.data / corpus
        rows.append(
            [
                f"`train`, {corpus}",
                "",
                *timed("train", data / "train", fresh(work / "scratch"), "--dev", data / "dev")[:2],
            ]
        )
    table(
        "Whole commands. Small is one utterance, and large is 8,701",
        ["Command", "Small, s", "Large, s", "Large, MB"],
        rows,
    )

    recognizer, pin = hmmdt.load(ml), hmmdt.load(ml, grammar="4", reject=True)
    clip, long = minutes[:40000], minutes[: 600 * 20000]
    calls = {
        "`recognize`": lambda x: recognizer.recognize(x, 20000),
        "`recognize`, with a grammar and `reject`": lambda x: pin.recognize(x, 20000),
        "`recognize(nbest=10)`": lambda x: recognizer.recognize(x, 20000, nbest=10),
        "`stream`, in chunks of 50 ms": lambda x: [*recognizer.stream(x.reshape(-1, 1000), 20000)],
    }
    rows = [
        [name, 1000 * quickest(partial(call, clip), 20), 1000 * quickest(partial(call, long), 1)]
        for name, call in calls.items()
    ]
    rows.append(
        ["`align`", 1000 * quickest(lambda: recognizer.align(clip, "one two", 20000), 20), ""]
    )
    rows.append(["`load`", 1000 * quickest(lambda: hmmdt.load(ml)), ""])
    table("The Python API", ["Call", "Two seconds of audio, ms", "Ten minutes, ms"], rows)


def anonymous_peak(*arguments: object) -> tuple[float, float]:
    """Seconds, and the most megabytes held apart from mapped files. Linux only."""
    began, peak = time.perf_counter(), 0
    with subprocess.Popen(
        ["hmmdt", *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            peak = max(
                [peak, *(int(line.split()[1]) for line in lines if line.startswith("RssAnon"))]
            )
            time.sleep(0.05)
    if process.returncode:
        sys.exit(f"hmmdt {arguments[0]} failed")
    return time.perf_counter() - began, peak / 1024


def scale(setup: Setup) -> None:
    train, dev, rows = utterances(setup, "train"), setup.data / "tidigits/dev", []
    for copies in (1, 10):
        data, ml = setup.work / f"times-{copies}", fresh(setup.work / "scale-ml")
        write_directory(
            data,
            [
                u._replace(id=f"{n}-{u.id}", speaker=f"{n}-{u.speaker}")
                for n, u in product(range(copies), train)
            ],
        )
        first = anonymous_peak(
            "train-ml", data, ml, "--dev", dev, *assignments(same_size("tidigits"))
        )
        second = anonymous_peak("train-mce", ml, data, fresh(setup.work / "scratch"), "--dev", dev)
        rows.append([f"{copies * len(train):,}", *first, *second])
    rows.append(["Ratio", *(b / a for a, b in zip(rows[0][1:], rows[1][1:], strict=True))])
    table(
        "The stand-in once, and listed ten times",
        ["Utterances", "`train-ml`, s", "MB", "`train-mce`, s", "MB"],
        rows,
    )


def vocabulary(setup: Setup) -> None:
    """The same audio each time, with each digit relabelled at random as one of several words."""
    rng, rows = np.random.default_rng(0), []
    for size in (11, 100, 1000):
        folder = setup.work / f"words-{size}"
        words = hmmdt.load(model(setup)).model.words
        names = {
            word: [f"{word}{n}" for n in range(first, size, len(words))]
            for first, word in enumerate(words)
        }
        for part, step in (("train", 2), ("dev", 8)):
            renamed = [
                u._replace(words=tuple(rng.choice(names[w]) for w in u.words))
                for u in utterances(setup, part)[::step]
            ]
            write_directory(folder / part, renamed)
        options = (
            "--dev",
            folder / "dev",
            *assignments(
                {
                    "ml.states": 12,
                    "ml.mixtures": 2,
                    "ml.frames_per_gaussian": 1,
                    "discriminative.epochs": 5,
                    "discriminative.rate": 0.01,
                }
            ),
        )
        ml = timed("train-ml", folder / "train", fresh(folder / "ml"), *options)
        mce = timed("train-mce", folder / "ml", folder / "train", fresh(folder / "mce"), *options)
        decoded = timed("decode", folder / "ml", setup.data / "tidigits/dev")
        states = json.loads(timed("info", folder / "ml", "--json").output)["states"]
        rows.append(
            [
                size,
                states,
                ml.seconds,
                mce.seconds,
                decoded.seconds,
                max(ml.megabytes, mce.megabytes),
            ]
        )
    table(
        "Vocabulary",
        ["Words", "States", "`train-ml`, s", "`train-mce`, s", "`decode`, s", "MB"],
        rows,
    )


def _long_files(setup: Setup, folder: Path) -> list[Utterance]:
    """Ten speakers' strings, joined into a file of a hundred digits each."""
    everyone, made = utterances(setup, "train"), []
    for speaker in sorted({u.speaker for u in everyone})[::9][:10]:
        own = [u for u in everyone if u.speaker == speaker]
        own = own[: np.searchsorted(np.cumsum([len(u.words) for u in own]), 100) + 1]
        samples = np.concatenate([soundfile.read(u.recording.path)[0] for u in own])
        soundfile.write(path := folder / f"{speaker}.wav", samples, 20000)
        words = tuple(word for u in own for word in u.words)
        made.append(Utterance(speaker, Recording(str(path)), words, speaker))
    return made


def _many_words(setup: Setup, folder: Path) -> list[Utterance]:
    """Three synthetic takes of each of 500 words."""
    rng, made = np.random.default_rng(0), []
    words = [w for w in read_lexicon(setup.data / "speechocean/lexicon.txt") if w.isalpha()]
    for word, take in product(rng.choice(words, 500, replace=False).tolist(), range(3)):
        samples, rate = speak(word, "en-us", rng.uniform(150, 190), rng.uniform(40, 60))
        samples = np.pad(samples, rate // 5)
        path = folder / f"{word}-{take}.wav"
        soundfile.write(path, samples + rng.normal(0, 0.003, len(samples)), rate)
        made.append(Utterance(path.stem, Recording(str(path)), (word,), "one"))
    return made


def awkward(setup: Setup) -> None:
    """`hmmdt train` on data of odd shapes, and on as many seconds of ordinary digit strings."""
    rows, ordinary = [], utterances(setup, "train")
    lengths = np.cumsum([soundfile.info(u.recording.path).duration for u in ordinary])
    shapes = {"Ten files of 100 digits": _long_files, "500 words of three takes": _many_words}
    for name, make in shapes.items():
        folder = setup.work / make.__name__
        if not (folder / "odd").exists():
            folder.mkdir(exist_ok=True)
            write_directory(folder / "odd", make(setup, folder))
        listed = read_corpus(folder / "odd").checked()
        seconds = sum(soundfile.info(u.recording.path).duration for u in listed)
        write_directory(folder / "plain", ordinary[: np.searchsorted(lengths, seconds)])
        odd, plain = (
            timed("train", folder / own, fresh(setup.work / "scratch"), "--jobs", 1)
            for own in ("odd", "plain")
        )
        ratio = odd.seconds / plain.seconds
        rows.append([name, seconds / 60, odd.seconds, plain.seconds, ratio, odd.megabytes])
    table("On one core", ["Data", "Minutes", "Seconds", "Ordinary speech, s", "Ratio", "MB"], rows)


def cluster(setup: Setup) -> None:
    from distributed import LocalCluster

    loaded, data = sample(setup)
    chunk = data.split(32000)[0]
    with threadpool_limits(1):
        seconds = quickest(lambda: expect(loaded.hmms, chunk), 3)
    sizes = [
        len(pickle.dumps(thing)) / 1e6
        for thing in (loaded.hmms, expect(loaded.hmms, chunk), chunk.table)
    ]
    table(
        "One Baum-Welch task",
        ["Model, MB", "Statistics, MB", "Chunk, MB", "Seconds"],
        [[*sizes, seconds]],
    )
    jobs = {
        "`train-ml`": lambda *options: train_ml(setup, "tidigits", "scratch", *options),
        "`train-mce`, GPD": lambda *options: train_mce(setup, "scratch", *options),
        "`train-mce`, Rprop": lambda *options: train_mce(
            setup, "scratch", "--set=discriminative.optimiser=rprop", *options
        ),
    }
    with LocalCluster(
        n_workers=cores(), threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as local:
        rows = [
            [name, job("--scheduler", local.scheduler_address).seconds]
            for name, job in jobs.items()
        ]
    table(f"{cores()} Dask workers on this machine, at TIDigits' size", ["Job", "Seconds"], rows)
