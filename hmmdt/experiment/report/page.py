"""report.html: one file, with its pictures and sounds inside, that needs no network or script."""

import io
import json
from base64 import b64encode
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from jinja2 import Environment, PackageLoader, StrictUndefined

from hmmdt.corpus import audio
from hmmdt.corpus.records import Recording
from hmmdt.corpus.samples import Sound
from hmmdt.experiment.report import plots
from hmmdt.experiment.tables import NO_FIGURES, caveats, scored_part, tables
from hmmdt.support.errors import InputError, refuse
from hmmdt.support.files import read_text, write
from hmmdt.support.outputs import Outputs

# Limits on the page's size: words in the confusion table, histograms, and a clip's seconds and Hz.
CONFUSED_WORDS, HISTOGRAMS, LONGEST_CLIP_SECONDS, HIGHEST_CLIP_RATE = 30, 6, 30, 16000


def _data_uri(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{b64encode(content).decode()}"


def _with_sound(row: dict[str, Any]) -> dict[str, Any]:
    """Return the row with its sound and spectrogram, if the audio can still be read.

    A recording that is a shell command is never run.
    """
    try:
        sound = audio.read(Recording(*row["recording"])._replace(shell=False), LONGEST_CLIP_SECONDS)
    except InputError:
        return row | {"sound": None}
    samples, rate = sound.resampled(min(sound.sample_rate, HIGHEST_CLIP_RATE))
    sound = Sound(0.9 * samples / max(np.abs(samples).max(), 1e-9), rate)
    soundfile.write(wav := io.BytesIO(), sound.samples, int(rate), format="WAV")
    return row | {
        "sound": _data_uri(wav.getvalue(), "audio/wav"),
        "picture": _data_uri(plots.spectrogram(sound), "image/jpeg"),
        "seconds": sound.seconds,
    }


def _confusions(rows: list[list[Any]]) -> dict[str, Any]:
    """Return the confusion table, limited in a large vocabulary to the most confused words."""
    counts = {(reference, hypothesis): count for reference, hypothesis, count in rows}
    errors: Counter[str] = Counter()
    for (reference, hypothesis), count in counts.items():
        for word in (reference, hypothesis):
            errors[word] += count if reference != hypothesis else 0
    words = sorted(word for word, _ in errors.most_common(CONFUSED_WORDS + 1) if word)
    return {"words": [*words, ""], "counts": counts, "all": len(errors) <= CONFUSED_WORDS + 1}


def _page(outputs: Outputs, results: dict[str, Any], details: dict[str, Any]) -> str:
    """Return the report's HTML, and write the papers' figures if the config asks for them."""
    systems, figures = results["systems"], {}
    likelihoods, epochs = plots.likelihood_curves(systems), plots.epoch_curves(systems)
    trade_off = details.get("trade_off")
    if results["report"]["figures"]:
        for name, curves in (("likelihoods", likelihoods), ("training", epochs)):
            if curves:
                write(outputs.output(f"figures/{name}.pdf"), plots.pdf(curves))
        for name, figure in plots.paper_figures(systems).items():
            write(outputs.output(f"figures/{name}.pdf"), plots.pdf(figure))
            write(outputs.output(f"figures/{name}.png"), picture := plots.png(figure))
            figures[name] = _data_uri(picture, "image/png")
    measured = [name for name, system in systems.items() if "d_before" in system][:HISTOGRAMS]
    histograms = {name: plots.png(plots.measures(systems[name])) for name in measured}
    loader = PackageLoader(__package__, ".")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    return environment.get_template("report.html.jinja").render(
        name=outputs.path.resolve().name,
        results=results,
        part=scored_part(results),
        caveats=caveats(results),
        no_figures=NO_FIGURES,
        tables=tables(results),
        likelihoods=likelihoods and _data_uri(plots.png(likelihoods), "image/png"),
        epochs=epochs and _data_uri(plots.png(epochs), "image/png"),
        trade_off=trade_off and _data_uri(plots.png(plots.trade_off(trade_off)), "image/png"),
        histograms={name: _data_uri(picture, "image/png") for name, picture in histograms.items()},
        figures=figures,
        confusions=_confusions(details["confusions"]),
        worst=[_with_sound(row) for row in details["worst"]],
        details=details,
    )


def write_report(outputs: Outputs) -> Path:
    """Write report.html from the folder's results.json and details.json, and return its path."""
    try:
        results = json.loads(read_text(outputs.path / "results.json"))
        details = json.loads(read_text(outputs.path / "details.json"))
    except ValueError as error:
        cause = f"has damaged results ({error})"
        raise refuse(outputs.path, cause, "Run the experiment again") from None
    write(outputs.output("report.html"), _page(outputs, results, details).encode(errors="replace"))
    outputs.publish()
    return outputs.path / "report.html"
