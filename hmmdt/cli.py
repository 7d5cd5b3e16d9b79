"""The command line. Each command parses its options, calls the library and prints the result."""

import gc
import json
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import click

import hmmdt
from hmmdt.support.errors import InputError, listing, missing_package, refuse
from hmmdt.support.progress import log

PATH = click.Path(path_type=Path, readable=False)
PORT = click.IntRange(0, 65535)
USUAL_GC_THRESHOLD = gc.get_threshold()
LISTED_WORDS = 50  # the most words that `info` prints without --json
Command = Callable[..., Any]

as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
jobs = click.option("--jobs", type=click.IntRange(1, 1024), help="Threads [default: usable cores].")
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster.")
allow_pipes = click.option("--allow-pipes", is_flag=True, help="Run the commands in wav.scp.")
overwrite = click.option(
    "--overwrite", is_flag=True, help="Replace files from other work, or that were changed."
)
config = click.option("--config", type=PATH, help="A TOML file of settings.")
dev = click.option("--dev", type=PATH, help="Dev DATA [default: split off the training data].")
lexicon = click.option("--lexicon", type=PATH, help="More pronunciations, for a model of phones.")
speaker_pattern = click.option(
    "--speaker-pattern", metavar="REGEX", help="Its first group, in a file's path, is the speaker."
)
test = click.option("--test", type=PATH, help="Test DATA.")


def _assignments(_: object, __: object, values: tuple[str, ...]) -> dict[str, Any]:
    from hmmdt.experiment.config import parse_assignments

    return parse_assignments(values)


assign = click.option(
    "--set", "settings", multiple=True, metavar="KEY=VALUE", callback=_assignments,
    help="Change a setting, such as ml.mixtures=4.",
)  # fmt: skip
several_data = click.argument("data", type=PATH, nargs=-1, required=True)


def training_options(command: Command) -> Command:
    """Add to `command` the options that every training command has."""
    return assign(jobs(scheduler(overwrite(allow_pipes(as_json(command))))))


def recognition_options(command: Command) -> Command:
    """Add to `command` the options that `decode` and `serve` share."""
    options = [
        click.option(
            "--grammar", help="loop, word, a count (4, 2-7), or a file: phrases, JSGF or ARPA."
        ),
        lexicon,
        click.option(
            "--reject", is_flag=True, help="Spot the words in audio that is mostly other sound."
        ),
        click.option(
            "--sensitivity",
            type=float,
            metavar="S",
            help="For --reject: from 0 to 1, where 0.5 is usual and more misses less.",
        ),
        click.option(
            "--pause", type=float, metavar="SECONDS", help="How long to wait for another word."
        ),
        click.option("--exact", is_flag=True, help="Search without pruning."),
        click.option("--nbest", type=int, default=0, metavar="N", help="The N best strings."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def paths(*names: str) -> Callable[[Command], Command]:
    """Return a decorator that adds a path argument for each of the names, in order."""

    def decorate(command: Command) -> Command:
        for name in reversed(names):
            command = click.argument(name, type=PATH)(command)
        return command

    return decorate


def _indented_lines(record: dict[str, Any], indent: str = "") -> Iterator[str]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield f"{indent}{key}:"
            yield from _indented_lines(value, indent + "  ")
        elif value is not None:
            shown = " ".join(map(str, value)) if isinstance(value, list) else value
            yield f"{indent}{key}: {shown}"


def _show(record: dict[str, Any], as_json: bool) -> None:
    print(json.dumps(record, ensure_ascii=False) if as_json else "\n".join(_indented_lines(record)))


def _show_results(results: dict[str, Any] | None, as_json: bool) -> None:
    from hmmdt.experiment.tables import summary

    if results:
        print(json.dumps(results) if as_json else summary(results))


def _print_decoded(results: Iterable[Any], form: str, live: bool = False) -> None:
    """Print recognition results in the format `form`, and warn of speech that had no match."""
    from hmmdt.decoding.output import formatted, sorted_ctm

    ctm_lines: list[str] = []  # CTM must be sorted, so none of it is printed until all is there
    try:
        for result in results:
            text = formatted(result, form, live)
            if form == "ctm" and not live:
                ctm_lines += text.splitlines(keepends=True)
            else:
                print(text, end="", flush=live)
            for span in result.utterances:
                if span.text is None and form != "json":
                    log.warning(
                        f"{result.id}: no match for the grammar from {span.start} to {span.end} s"
                    )
    finally:
        sys.stdout.writelines(sorted_ctm(ctm_lines))


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(hmmdt.__version__, prog_name="hmmdt")
def cli() -> None:
    """Train and use small-vocabulary speech recognisers.

    DATA is a Kaldi data directory, a folder of word folders, or a CSV table.
    MODEL is a model.npz, a folder that holds one, or en, the English model.
    """


@cli.command()
@click.option("--out", type=PATH, default="exp/demo", show_default=True)
@training_options
def demo(as_json: bool, **options: Any) -> None:
    """Run the whole pipeline on bundled synthetic digits."""
    _show_results(hmmdt.demo(**options), as_json)


@cli.command()
@several_data
@paths("exp")
@dev
@test
@click.option(
    "--encoder",
    metavar="NAME",
    help="whisper-tiny, whisper-base, whisper-small or a folder, in place of cepstra.",
)
@click.option("--lexicon", type=PATH, help="Pronunciations, to model phones and not whole words.")
@click.option(
    "--background",
    type=PATH,
    multiple=True,
    help="Audio that holds none of the words, such as other talk.",
)
@click.option(
    "--from", "from_model", type=PATH, metavar="MODEL", help="Add the recordings to this model."
)
@config
@training_options
@speaker_pattern
def train(as_json: bool, **options: Any) -> None:
    """Make a recogniser from your recordings. Several DATA are pooled."""
    from hmmdt.api import run_training

    _show_results(run_training(out=options.pop("exp"), **options), as_json)


@cli.command()
@paths("conf")
@click.option("--train", type=PATH, multiple=True, help="Training DATA; repeat it to pool.")
@dev
@test
@click.option("--out", type=PATH, help="The experiment's folder [default: exp/ and CONF's name].")
@click.option("--stage", help="Redo from 1 features, 2 train-ml, 3 train-mce, 4 decode, 5 report.")
@click.option("--stop-stage", default="5", help="The last stage to run.")
@training_options
@speaker_pattern
def run(conf: Path, as_json: bool, **options: Any) -> None:
    """Train and compare the systems of a config."""
    _show_results(hmmdt.run(conf, **options), as_json)


@cli.command()
@click.argument("layout")
@paths("source", "out")
@overwrite
@as_json
@speaker_pattern
def prepare(as_json: bool, **options: Any) -> None:
    """List a corpus in OUT/train, OUT/dev and OUT/test.

    LAYOUT is tidigits, sphinx, fsdd, arabic, speechocean, librispeech, folders or table.
    """
    _show(hmmdt.prepare(**options), as_json)


@cli.command()
@several_data
@dev
@test
@assign
@jobs
@allow_pipes
@as_json
@speaker_pattern
def validate(as_json: bool, **options: Any) -> None:
    """List every problem with the data."""
    _show(hmmdt.validate(**options), as_json)


@cli.command()
@paths("data", "out")
@config
@training_options
@speaker_pattern
def features(as_json: bool, **options: Any) -> None:
    """Make OUT a DATA whose features later stages reuse."""
    _show(hmmdt.make_features(**options), as_json)


@cli.command("train-ml")
@several_data
@paths("out")
@dev
@config
@training_options
@speaker_pattern
def train_ml(as_json: bool, **options: Any) -> None:
    """Train a model by Baum-Welch."""
    _show(hmmdt.train_ml(**options), as_json)


@cli.command("train-mce")
@paths("model")
@several_data
@paths("out")
@dev
@click.option(
    "--criterion",
    help="mce, lm-mce (the default), parzen, hinge, mmi, bmmi, mwe, sme or file.py:function.",
)
@config
@training_options
@speaker_pattern
def train_mce(as_json: bool, **options: Any) -> None:
    """Continue training a model by a discriminative criterion."""
    _show(hmmdt.train_mce(**options), as_json)


@cli.command()
@paths("model")
@click.argument("inputs", metavar="INPUT...", type=PATH, nargs=-1, required=True)
@recognition_options
@click.option("--partial", is_flag=True, help="From a pipe, also print partial results.")
@click.option("--format", "form", type=click.Choice(["text", "json", "ctm"]), default="text")
@click.option("--rate", type=int, help="Of the raw 16-bit mono audio that - reads from a pipe.")
@jobs
@scheduler
@allow_pipes
@as_json
@speaker_pattern
def decode(
    model: Path,
    inputs: tuple[Path, ...],
    form: str,
    as_json: bool,
    rate: int | None,
    partial: bool,
    **options: Any,
) -> None:
    """Print the words in DATA, in audio files, or in a pipe (-)."""
    if as_json and form == "ctm":
        raise refuse("--json", "conflicts with --format ctm", "Give one of them")
    form = "json" if as_json else form
    choices = {
        key: options.pop(key)
        for key in ("grammar", "lexicon", "reject", "exact", "sensitivity", "pause")
    }
    recognizer = hmmdt.load(model, **choices)
    if Path("-") not in inputs:
        if rate is not None or partial:
            raise refuse("--partial" if partial else "--rate", "is for a pipe (-)", "Leave it out")
        _print_decoded(recognizer.decode(*inputs, confidence=form != "text", **options), form)
    elif len(inputs) > 1 or options["scheduler"] or options["speaker_pattern"]:
        cause = "takes no other input, no --scheduler and no --speaker-pattern"
        raise refuse("-", cause, "Write: - --rate 16000")
    elif partial and form == "ctm":
        raise refuse("--partial", "has no place in CTM", "Use text or --json")
    else:
        events = recognizer.events(sys.stdin.buffer, rate, partial=partial, nbest=options["nbest"])
        _print_decoded(events, form, live=True)


@cli.command()
@paths("model")
@click.argument("data", metavar="AUDIO|DATA", type=PATH)
@click.option(
    "--text", type=PATH, help="AUDIO's text, SRT, VTT or TextGrid [default: the file beside it]."
)
@click.option("--textgrid", type=PATH, metavar="FOLDER", help="Also write a Praat file for each.")
@click.option("--srt", type=PATH, metavar="FOLDER", help="Also write SubRip subtitles.")
@click.option("--vtt", type=PATH, metavar="FOLDER", help="Also write WebVTT subtitles.")
@click.option("--tier", type=click.Choice(["words", "phones"]), default="words", help="For CTM.")
@lexicon
@overwrite
@jobs
@allow_pipes
@as_json
@speaker_pattern
def align(model: Path, tier: str, overwrite: bool, as_json: bool, **options: Any) -> None:
    """Print when each word of the text is said, as CTM. Report where the text does not fit."""
    from hmmdt.alignment import output
    from hmmdt.decoding.output import sorted_ctm

    wanted = {suffix: options.pop(suffix[1:].lower()) for suffix in output.FORMATS}
    folders = {suffix: folder for suffix, folder in wanted.items() if folder}
    recognizer = hmmdt.load(model)
    if tier == "phones" and not recognizer.model.phones:
        raise refuse(
            "--tier phones", "needs a model of phones", "Use `hmmdt train --lexicon` to make one"
        )
    alignments = recognizer.align_data(**options)
    ctm_lines: list[str] = []
    try:
        for alignment in output.saving(alignments, folders, overwrite) if folders else alignments:
            for sentence in output.describe_mismatches(alignment):
                log.warning(sentence)
            if as_json:
                sys.stdout.writelines(output.as_json(alignment))
            else:
                ctm_lines += output.as_ctm(alignment, tier)
    finally:
        sys.stdout.writelines(sorted_ctm(ctm_lines))


@cli.command()
@paths("model")
@recognition_options
@click.option("--partial/--no-partial", default=True, help="Send a stream's partial results.")
@click.option("--format", "form", type=click.Choice(["text", "json", "ctm"]), default="json")
@click.option("--rate", type=int, help="Of raw 16-bit mono audio, if the client names none.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=PORT, default=8765, show_default=True, help="For HTTP and WebSocket.")
@click.option("--wyoming-port", type=PORT, help="For Home Assistant [default: 10300].")
@click.option("--language", default="en", show_default=True, help="To tell Home Assistant.")
@click.option("--allow-host", multiple=True, metavar="NAME", help="Answer to this host name too.")
@jobs
@as_json
def serve(model: Path, as_json: bool, language: str, **options: Any) -> None:
    """Recognise over HTTP, a WebSocket and Wyoming, and on a page for the microphone."""
    import asyncio

    from hmmdt.serving import run
    from hmmdt.serving.service import Defaults, Service

    address = run.Address(
        host=options.pop("host"),
        port=options.pop("port"),
        wyoming_port=options.pop("wyoming_port"),
        names=options.pop("allow_host"),
    )
    defaults = Defaults(**{name: options.pop(name) for name in Defaults._fields})
    if as_json and defaults.form != "json":
        raise refuse("--json", f"conflicts with --format {defaults.form}", "Give one of them")
    service = Service(hmmdt.load_model(model), **options)
    gc.set_threshold(*USUAL_GC_THRESHOLD)  # a server does make garbage, and runs for ever
    asyncio.run(run.serve(service, defaults, address, language))


@cli.command("compile")
def compile_kernels() -> None:
    """Compile every kernel now, for an image or a read-only system."""
    from hmmdt.kernels import jit

    if not os.environ.get("NUMBA_CACHE_DIR"):
        jit.check_writable(jit.installed_folder())  # once it exists, the kernels go there
    jit.check_writable(jit.kernel_folder())
    from hmmdt.compiling import call_every_kernel

    call_every_kernel()
    print(jit.kernel_folder())


@cli.command()
@paths("model", "data", "out")
@click.option("--format", "form", type=click.Choice(["ark", "npy"]), default="ark")
@click.option(
    "--only",
    type=click.Choice(["feats", "ali", "post"]),
    multiple=True,
    default=["feats", "ali", "post"],
    help="Write just this kind; it may be repeated.",
)
@overwrite
@jobs
@allow_pipes
@as_json
@speaker_pattern
def export(as_json: bool, **options: Any) -> None:
    """Write features, state alignments and posteriors, for training a network."""
    _show(hmmdt.export(**options), as_json)


@cli.command()
@paths("ref", "hyp")
@click.argument("hyp2", type=PATH, required=False)
@click.option("--characters", is_flag=True, help="Compare characters, and ignore spaces.")
@as_json
@speaker_pattern
def score(
    ref: Path,
    hyp: Path,
    hyp2: Path | None,
    characters: bool,
    speaker_pattern: str | None,
    as_json: bool,
) -> None:
    """Count errors, and with HYP2 test the difference. REF is "id words" lines, or DATA."""
    from hmmdt.corpus.reading import read_references, read_speakers, read_transcripts

    references, systems = read_references(ref), [read_transcripts(p) for p in (hyp, hyp2) if p]
    if extra := sorted(set().union(*systems) - references.keys()):
        log.warning(f"Not scored: {len(extra)} ids that REF lacks, such as {extra[0]}")
    first, *second = (hmmdt.score(references, system, characters=characters) for system in systems)
    if not second:
        print(json.dumps(first.as_dict()) if as_json else first)
        return
    p = hmmdt.compare(
        references, *systems, speakers=read_speakers(ref, speaker_pattern), characters=characters
    )
    record = {"hyp": first.as_dict(), "hyp2": second[0].as_dict(), "p": p}
    text = f"{hyp}\n{first}\n\n{hyp2}\n{second[0]}\n\nPaired test of word errors: p = {p:.3f}"
    print(json.dumps(record) if as_json else text)


@cli.command()
@paths("model")
@as_json
def info(model: Path, as_json: bool) -> None:
    """Describe a model. With --json, every word is listed."""
    from hmmdt.acoustic.model_file import model_path, read_model

    record = read_model(model_path(model), fetch_weights=False).info()
    if not as_json:
        counts = record.pop("states_per_word").values()
        if counts:
            record["words"] = f"{len(counts):,} ({listing(record['words'], most=LISTED_WORDS)})"
            record["states"] = f"{record['states']:,} ({min(counts)} to {max(counts)} in a word)"
        else:
            record["words"] = "any that a grammar or a transcript has"
        if isinstance(record["training"].get("ml", {}).get("states"), dict):
            record["training"]["ml"]["states"] = "a table by word"
    _show(record, as_json)


@cli.command()
@paths("model")
@click.argument("words", metavar="WORD...", nargs=-1, required=True)
def pronounce(model: Path, words: tuple[str, ...]) -> None:
    """Print the phones of words, as the lines of a lexicon. Unknown words are guessed."""
    from hmmdt.acoustic.model_file import model_path, read_model

    phones = read_model(model_path(model), fetch_weights=False).phones
    if phones is None:
        raise refuse(model, "has whole words, and no phones", "Give a model of phones, such as en")
    spoken = dict.fromkeys(phones.dictionary.words_in(" ".join(words)), "WORD")
    print(phones.dictionary.with_guesses(spoken).lines(spoken), end="")


@cli.command()
@paths("model", "file")
@overwrite
def save(model: Path, file: Path, overwrite: bool) -> None:
    """Write a model as one file that needs no network."""
    if file.exists() and not overwrite:
        raise refuse(file, "exists", "Choose another name, or pass --overwrite")
    hmmdt.save_model(file, hmmdt.load_model(model))


@cli.command()
@paths("exp")
@overwrite
def report(exp: Path, overwrite: bool) -> None:
    """Draw EXP/report.html again."""
    print(hmmdt.report(exp, overwrite=overwrite))


def _interrupt(*_: object) -> None:
    """Stop in good order at the first Ctrl-C, and at once at the second. Neither loses work."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    raise KeyboardInterrupt


def main() -> None:
    """Run a command. Bad input ends it with a line for each problem, and no traceback."""
    # hmmdt's own threads do the work, and an idle BLAS pool slows the start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(200_000)  # collect rarely: importing Numba makes many objects but no garbage
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # a background job ignores Ctrl-C
        signal.signal(signal.SIGINT, _interrupt)
    try:
        cli()
    except InputError as error:
        sys.exit("\n".join(f"error: {problem}" for problem in error.problems))
    except ModuleNotFoundError as error:
        sys.exit(f"error: {missing_package('This command', error)}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(
            f"error: {place}{error.strerror or error}. Fix that, and run the same command again."
        )
    finally:
        gc.freeze()  # skip the garbage collection at exit
