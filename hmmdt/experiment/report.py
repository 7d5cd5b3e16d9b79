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

from hmmdt import audio
from hmmdt.corpus.records import Recording
from hmmdt.errors import InputError, refuse
from hmmdt.experiment import plots
from hmmdt.experiment.folder import Folder
from hmmdt.experiment.results import tables
from hmmdt.files import read_text, write

CONFUSED_WORDS, HISTOGRAMS, LONGEST_CLIP = 30, 6, 30


def _inline(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{b64encode(content).decode()}"


def _clip(row: dict[str, Any]) -> dict[str, Any]:
    """With its sound and spectrogram, if the audio is still there. Commands are never run."""
    try:
        sound = audio.read(Recording(*row["recording"][:3]), LONGEST_CLIP)
    except InputError:
        sound = None
    if sound is None:
        return row | {"sound": None}
    rate = min(sound[1], 16000)
    samples = audio.resample(*sound, rate)
    samples = 0.9 * samples / max(np.abs(samples).max(), 1e-9)
    soundfile.write(wav := io.BytesIO(), samples, rate, format="WAV")
    picture = _inline(plots.spectrogram(samples, rate), "image/jpeg")
    return row | {
        "sound": _inline(wav.getvalue(), "audio/wav"),
        "picture": picture,
        "seconds": len(samples) / rate,
    }


def _confusions(rows: list[list[Any]]) -> dict[str, Any]:
    """For a large vocabulary, only the words that are most often in an error."""
    trouble: Counter[str] = Counter()
    for said, heard, count in rows:
        trouble.update({said: count * (said != heard), heard: count * (said != heard)})
    words = sorted(word for word, _ in trouble.most_common(CONFUSED_WORDS + 1) if word)
    counts = {(said, heard): count for said, heard, count in rows}
    return {"words": [*words, ""], "counts": counts, "all": len(trouble) <= CONFUSED_WORDS + 1}


def _page(folder: Folder, results: dict[str, Any], details: dict[str, Any]) -> str:
    systems, figures = results["systems"], {}
    for name, figure in (
        plots.paper_figures(systems) if results["report"]["figures"] else {}
    ).items():
        write(folder.output(f"figures/{name}.png"), picture := plots.png(figure))
        figures[name] = _inline(picture, "image/png")
    measured = [name for name, system in systems.items() if "d_before" in system][:HISTOGRAMS]
    environment = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
    )
    return environment.get_template("report.html.jinja").render(
        name=folder.path.resolve().name,
        results=results,
        part="test" if "test" in systems[results["best"]] else "dev",
        tables=tables(results),
        curves=_inline(plots.png(plots.training_curves(systems)), "image/png"),
        histograms={
            name: _inline(plots.png(plots.measures(systems[name])), "image/png")
            for name in measured
        },
        figures=figures,
        confusions=_confusions(details["confusions"]),
        worst=[_clip(row) for row in details["worst"]],
        details=details,
    )


def write_report(folder: Folder) -> Path:
    try:
        results, details = (
            json.loads(read_text(folder.path / f"{n}.json")) for n in ("results", "details")
        )
    except ValueError as error:
        raise refuse(
            folder.path, f"has damaged results ({error})", "Run the experiment again"
        ) from None
    write(
        path := folder.output("report.html"),
        _page(folder, results, details).encode(errors="replace"),
    )
    return path
