"""The times in docs/benchmarks.md."""

import os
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
from hmmdt.compiling import call_every_kernel
from hmmdt.corpus.kaldi import write_directory
from hmmdt.corpus.pronunciations import read_lexicon
from hmmdt.corpus.reading import read_corpus
from hmmdt.corpus.records import Recording, Utterance
from hmmdt.features.corpora import Corpora
from hmmdt.search.decoding_graph import DecodingGraph
from hmmdt.search.forward_backward import within_beam
from hmmdt.search.nbest import best_strings
from hmmdt.search.pruning import COARSE_STRIDE, score_coarsely
from hmmdt.search.scoring import score_all
from hmmdt.search.viterbi import best_paths
from hmmdt.support.workers import Workers
from hmmdt.training.ml.baum_welch import expect
from measure.accuracy import CONFIGS, RATE, best
from measure.harness import AN4_STATES, CONF, Run, Setup, assignments, cores, table, timed

DIGITS = ("tidigits", "noisy")  # the synthetic stand-ins
SHORTEN = sorted((CONF.parent / "tests/ldc-layout").rglob("*.WAV"))


def fresh(path: Path) -> Path:
    shutil.rmtree(path, ignore_errors=True)
    return path


def same_size(corpus: str) -> dict[str, object]:
    """Settings that give the number of states and Gaussians that Kaldi is asked for."""
    if corpus in DIGITS:
        return {"base": "tidigits.toml"}
    states: object = 12
    if corpus == "an4":
        states = {word: int(n) for word, n in map(str.split, AN4_STATES.read_text().splitlines())}
    mixtures = {"an4": 4, "commands": 8, "arabic": 8}[corpus]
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


def train_mce(setup: Setup, name: str, *options: object, corpus: str = "tidigits") -> Run:
    data, out = setup.data / corpus, fresh(setup.work / name)
    sets = data / "train", out, "--dev", data / "dev"
    return timed("train-mce", model(setup, corpus), *sets, "--config", "tidigits.toml", *options)


def model(setup: Setup, corpus: str = "tidigits") -> Path:
    """The ML model at TIDigits' size."""
    if not (setup.work / f"{corpus}-ml/model.npz").exists():
        train_ml(setup, corpus, f"{corpus}-ml")
    return setup.work / f"{corpus}-ml"


def utterances(setup: Setup, part: str, corpus: str = "tidigits") -> list[Utterance]:
    return read_corpus(setup.data / corpus / part).checked()


def median_run(job: Callable[[], Run], runs: int = 3) -> Run:
    return sorted(job() for _ in range(runs))[runs // 2]


def decode(
    setup: Setup, folder: Path, corpus: str, *options: object, runs: int = 5
) -> tuple[Run, hmmdt.Score]:
    """The median run, since short ones vary most."""
    run = median_run(partial(timed, "decode", folder, setup.data / corpus / "test", *options), runs)
    heard = {key: words for key, *words in map(str.split, run.output.splitlines())}
    return run, hmmdt.score({u.id: u.words for u in utterances(setup, "test", corpus)}, heard)


def _against_kaldi(setup: Setup, corpus: str) -> list[list[object]]:
    data = setup.data / corpus

    def read_all() -> dict:
        """So that each side starts with the audio in the page cache, and nothing left to write."""
        os.sync()
        return hmmdt.validate(data / "train", dev=data / "dev", test=data / "test")

    read_all()
    theirs = setup.peer(corpus, data, fresh(setup.work / "kaldi"))
    sizes = read_all()
    seconds = theirs["seconds"]
    # Kaldi's script times all three sets' features together.
    test_share = sizes["test"]["seconds"] / sum(size["seconds"] for size in sizes.values())
    testing, training = seconds["features"] * test_share, seconds["features"] * (1 - test_share)

    def row(job: str, kaldi_seconds: float, run: Run, system: str, ours: hmmdt.Score) -> list:
        errors = theirs["test_errors"][system]
        rates = f"{errors['wer']:.2f} / {errors['ser']:.2f}", f"{ours.wer:.2f} / {ours.ser:.2f}"
        ratio = kaldi_seconds / run.seconds
        return [corpus, job, kaldi_seconds, run.seconds, ratio, run.megabytes, *rates]

    trained, folder = train_ml(setup, corpus, f"{corpus}-ml"), setup.work / f"{corpus}-ml"
    decoded, score = decode(setup, folder, corpus)
    size = f"{theirs['gaussians']:,} / {hmmdt.load_model(folder).hmms.gaussian_count:,} Gaussians"
    rows = [
        row(f"`train-ml`, {size}", training + seconds["train_ml"], trained, "ml", score),
        row("`decode`", testing + seconds["decode_test_ml"], decoded, "ml", score),
    ]
    out = fresh(setup.work / "scratch")
    if corpus == "arabic":
        return rows
    if corpus in DIGITS:
        job, system, stage = "`train-mce`", "boosted_mmi", "train_mmi"
        run = train_mce(setup, out.name, corpus=corpus)
    else:
        job, system, stage = "`train`, against plain ML", "ml", "train_ml"
        run = timed("train", data / "train", out, "--dev", data / "dev")
    _, score = decode(setup, out, corpus, runs=1)
    return [*rows, row(job, training + seconds[stage], run, system, score)]


def kaldi(setup: Setup) -> None:
    call_every_kernel()
    header = ["Corpus", "Job", "Kaldi, s", "hmmdt, s", "Ratio", "MB"]
    header += ["Kaldi WER / SER", "hmmdt WER / SER"]
    for corpus in setup.of(["arabic", "commands", "an4", *DIGITS]):
        table(f"From audio files, on {cores()} cores", header, _against_kaldi(setup, corpus))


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
    graph, mixtures = DecodingGraph.of(loaded).states, hmms.mixtures
    batch, square = part.batch(), np.ones((2000, 2000), np.float32)
    frames, scores = batch.bounds[-1], score_all(hmms, batch)
    cells = Cells(np.arange(frames), best_paths(scores, graph).states)
    each = 4 * data.dims  # two multiply-adds for each dimension of a Gaussian
    jobs = {
        "Scoring every state": (lambda: score_all(hmms, batch), each * hmms.gaussian_count),
        "Scoring the coarse model": (
            lambda: score_coarsely(hmms, batch),
            each * hmms.coarse.gaussian_count / COARSE_STRIDE,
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
    """On two cores, serial work leaves one idle: it is twice the time less the busy seconds."""
    test = setup.data / "tidigits/test"
    jobs = {
        "`train-ml`": partial(train_ml, setup, "tidigits", "scratch"),
        "`train-mce`": partial(train_mce, setup, "scratch"),
        "`decode`": partial(timed, "decode", model(setup), test),
    }
    rows = []
    for name, job in jobs.items():
        one, two = (median_run(partial(job, "--jobs", n)) for n in (1, 2))
        serial = (2 * two.seconds - two.busy_seconds) / two.busy_seconds
        more_work = two.busy_seconds / one.busy_seconds - 1
        ratio = one.seconds / two.seconds
        rows.append([name, one.seconds, two.seconds, ratio, f"{serial:.0%}", f"{more_work:.0%}"])
    header = ["Job", "One core, s", "Two, s", "Ratio", "Serial share", "More busy seconds"]
    table("At TIDigits' size", header, rows)


def optimisers(setup: Setup) -> None:
    rows = []
    for criterion, optimiser in (("lm-mce", "gpd"), ("lm-mce", "rprop"), ("bmmi", "ebw")):
        choice = f"--set=discriminative.optimiser={optimiser}"
        run = train_mce(setup, "scratch", "--criterion", criterion, choice)
        _, score = decode(setup, setup.work / "scratch", "tidigits", runs=1)
        rows.append([criterion, optimiser, run.seconds, run.megabytes, score.ser])
    table("At TIDigits' size", ["Criterion", "Optimiser", "Seconds", "MB", "Test SER"], rows)


def recoded(folder: Path, originals: Sequence[Utterance], suffix: str) -> Path:
    folder.mkdir(exist_ok=True)
    for n, u in enumerate(originals):
        if suffix == ".sph":  # nothing free writes shorten, so repeat the fixtures
            shutil.copy(SHORTEN[n % len(SHORTEN)], folder / f"{n}.sph")
        else:
            soundfile.write(folder / f"{n}{suffix}", *soundfile.read(u.recording.path))
    return folder


def _small_and_large(jobs: dict[str, list[list[object] | None]]) -> list[list[object]]:
    rows = []
    for name, (small, large) in jobs.items():
        quick = timed(*small).seconds if small else ""
        rows.append([name, quick, *(timed(*large)[:2] if large else ("", ""))])
    return rows


def commands(setup: Setup) -> None:
    ml, work, test = model(setup), setup.work, utterances(setup, "test")[:2000]
    small, large = work / "small", work / "large"
    write_directory(small, test[40:41])
    write_directory(large, test)
    words = " | ".join(hmmdt.load_model(ml).words)
    (jsgf := work / "digits.jsgf").write_text(f"public <pin> = <d> <d>* [<d>]; <d> = {words};")
    samples = np.concatenate([soundfile.read(u.recording.path, dtype="int16")[0] for u in test])
    soundfile.write(hour := work / "hour.wav", samples, 20000)

    def each(*arguments: object) -> list[list[object] | None]:
        return [[data if a is ... else a for a in arguments] for data in (small, large)]

    jobs = {
        "`--help`": [["--help"], None],
        "`info`": [["info", ml], None],
        "`score`": each("score", ..., large / "text"),
        "`score REF HYP HYP2`": each("score", ..., large / "text", small / "text"),
        "`validate`": each("validate", ...),
        "`align`": each("align", ml, ...),
        "`export`": each("export", ml, ..., work / "exported", "--overwrite"),
        "`decode`": each("decode", ml, ...),
        "`decode --grammar JSGF`": each("decode", ml, ..., "--grammar", jsgf),
    }
    for option in ("--exact", "--json", "--reject", "--nbest 10", "--grammar 4"):
        jobs[f"`decode {option}`"] = each("decode", ml, ..., *option.split())
    for name, suffix in (("FLAC", ".flac"), ("shorten", ".sph")):
        folder = recoded(work / name, test, suffix)
        jobs[f"`decode`, {name}"] = [["decode", ml, folder / f"0{suffix}"], ["decode", ml, folder]]
    jobs["`decode`, as one file"] = [None, ["decode", ml, hour]]
    rows = _small_and_large(jobs)
    for options in ((), ("--partial",)):
        with hour.open("rb") as pipe:
            run = timed("decode", ml, "-", *options, stdin=pipe)
        rows.append([f"`{' '.join(['decode -', *options])}`, through a pipe", "", *run[:2]])
    rows.append(["`demo`", timed("demo", "--out", fresh(work / "demo")).seconds, "", ""])
    rows.append(["`report`, of the demo", timed("report", work / "demo").seconds, "", ""])
    cold = os.environ | {"NUMBA_CACHE_DIR": str(fresh(work / "cache"))}
    rows.append(["The first `decode` ever", timed("decode", ml, small, env=cold).seconds, "", ""])
    title = f"Small is one utterance, and large is {len(samples) / 20000 / 60:.0f} minutes"
    table(title, ["Command", "Small, s", "Large, s", "Large, MB"], rows)


def calls(setup: Setup) -> None:
    """The Python API, with what `hmmdt train` makes of AN4."""
    test = utterances(setup, "test", "an4")
    samples = np.concatenate([soundfile.read(u.recording.path, dtype="int16")[0] for u in test])
    clip, long, rows = samples[: 2 * RATE], samples[: 60 * RATE], []
    for front_end in CONFIGS:
        plain, spotter = (best(setup, "an4", front_end, reject=own) for own in (False, True))

        def listen(x: np.ndarray, guesses: bool, own: hmmdt.Recognizer = plain) -> None:
            [*own.events(x.reshape(-1, RATE // 20), RATE, partial=guesses)]

        jobs = {
            "`recognize`": partial(plain.recognize, rate=RATE),
            "`recognize`, with `reject`": partial(spotter.recognize, rate=RATE),
            "`recognize(nbest=10)`": partial(plain.recognize, rate=RATE, nbest=10),
            "`events`, in chunks of 50 ms": partial(listen, guesses=False),
            "The same with `partial`": partial(listen, guesses=True),
        }
        for name, job in jobs.items():
            times = quickest(partial(job, clip)), quickest(partial(job, long), 1)
            rows.append([name, front_end, *(1000 * seconds for seconds in times)])
        aligning = quickest(partial(plain.align, clip, "one two", RATE))
        loading = quickest(partial(best, setup, "an4", front_end))
        rows += [
            ["`align`", front_end, 1000 * aligning, ""],
            ["`load`", front_end, 1000 * loading, ""],
        ]
    table("The Python API", ["Call", "Front end", "Two seconds, ms", "A minute, ms"], rows)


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
        second = anonymous_peak(
            "train-mce",
            ml,
            data,
            fresh(setup.work / "scratch"),
            "--dev",
            dev,
            "--config",
            "tidigits.toml",
        )
        rows.append([f"{copies * len(train):,}", *first, *second])
    rows.append(["Ratio", *(b / a for a, b in zip(rows[0][1:], rows[1][1:], strict=True))])
    table(
        "The stand-in once, and listed ten times",
        ["Utterances", "`train-ml`, s", "MB", "`train-mce`, s", "MB"],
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

    data, out = setup.data / "commands", setup.work / "scratch"
    sweep = "run", "criteria.toml", "--train", data / "train", "--dev", data / "dev", "--out", out
    encoder, sentences = ("--config", "encoder.toml"), setup.data / "speechocean/train"
    jobs = {
        "criteria.toml on the commands": (*sweep, "--stop-stage", 4),
        "`train-ml` on them": ("train-ml", data / "train", out, "--dev", data / "dev"),
        "The encoder's features of them": ("features", data / "train", out, *encoder),
        "The encoder's features of speechocean": ("features", sentences, out, *encoder),
    }
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for count in (1, 2):
        with LocalCluster(
            n_workers=count, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as local:
            scheduler = "--scheduler", local.scheduler_address
            timed("decode", model(setup), setup.data / "tidigits/dev", *scheduler)  # loads kernels
            for name, arguments in jobs.items():
                fresh(out)
                times[name].append(timed(*arguments, *scheduler).seconds)
    rows = [[name, one, two, one / two] for name, (one, two) in times.items()]
    table("Dask workers on this machine", ["Job", "One worker, s", "Two, s", "Ratio"], rows)
