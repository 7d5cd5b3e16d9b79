"""The report's plots and the papers' figures.

A user's words are never drawn into a picture. The page shows them as text.
"""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import imsave

from hmmdt.corpus.samples import Sound
from hmmdt.support.arrays import Array
from hmmdt.training.discriminative.criteria import SmoothedError

Systems = Mapping[str, Mapping[str, Any]]  # as in results.json

PAPER_CRITERIA = {"MCE": SmoothedError()} | {
    f"LM-MCE, shifts -3..{last}": SmoothedError((-3, last)) for last in (4, 7, 15)
}
SHOWN_D = (-40, 10)  # the range of the misclassification measure d that histograms show
SHOWN_EDGES = np.arange(SHOWN_D[0], SHOWN_D[1] + 1)
# The spectrogram's window and hop in seconds, and its dynamic range in dB.
SPECTROGRAM_WINDOW, SPECTROGRAM_HOP, SPECTROGRAM_DB = 0.025, 0.005, 75


def png(figure: Figure) -> bytes:
    """Return the figure as the bytes of a PNG file."""
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=100)
    return buffer.getvalue()


def pdf(figure: Figure) -> bytes:
    """Return the figure as the bytes of a PDF file, undated so that equal figures are identical."""
    figure.savefig(buffer := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
    return buffer.getvalue()


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    figure = Figure((max(3.6 * count, 7.2), 3.2))
    spacing = {"left": 0.09, "right": 0.93, "bottom": 0.16, "top": 0.9, "wspace": 0.3}
    return figure, list(figure.subplots(1, count, squeeze=False, gridspec_kw=spacing)[0])


def _line_style(number: int, name: str) -> dict[str, Any]:
    return {"color": f"C{number % 10}", "label": " " + name}  # a legend hides labels starting _


def likelihood_curves(systems: Systems) -> Figure | None:
    """Plot the log likelihood in each Baum-Welch pass, as a curve for each set of features."""
    figure, (axes,) = _panels(1)
    drawn = []
    for number, (name, system) in enumerate(systems.items()):
        if not (likelihoods := system.get("likelihoods")) or likelihoods in drawn:
            continue
        drawn.append(likelihoods)
        style = _line_style(number, name)
        for passes in np.split(np.arange(len(likelihoods)), system.get("new_features", [])):
            of_passes = np.array(likelihoods)[passes]
            axes.plot(passes + 1, of_passes - of_passes[:1], ".-", **style)
            style["label"] = ""
    if len(drawn) > 1:
        axes.legend(fontsize="small")
    axes.set(xlabel="Baum-Welch pass", ylabel="Gain in log likelihood a frame")
    axes.locator_params("x", integer=True)
    return figure if drawn else None


def epoch_curves(systems: Systems) -> Figure | None:
    """Plot the string errors in each discriminative epoch, on the training set and on dev."""
    histories = {name: system["epochs"] for name, system in systems.items() if system.get("epochs")}
    if not histories:
        return None
    titles = {"train_ser": "Training set", "dev_ser": "Dev", "dev_risk": "Dev, smoothed"}
    measured = [key for key in titles if any(h[0][key] is not None for h in histories.values())]
    figure, panels = _panels(len(measured))
    for key, axes in zip(measured, panels, strict=True):
        for number, (name, epochs) in enumerate(histories.items()):
            rates = np.array([epoch[key] for epoch in epochs], float)
            axes.plot(rates, ".-", **_line_style(number, name))
        axes.set(title=titles[key], xlabel="Epoch")
        axes.locator_params("x", integer=True)
    panels[0].set(ylabel="String errors, %")
    panels[0].legend(fontsize="small")
    return figure


def _loss(criterion: SmoothedError, d: Array) -> Array:
    losses, _ = criterion(d[:, None])
    return losses


def _slope(criterion: SmoothedError, d: Array) -> Array:
    _, slopes = criterion(d[:, None])
    return slopes[:, 0]


def _share_in_each_unit(bins: Mapping[str, Any]) -> Array:
    """Return the percentage of the utterances whose d lies in each unit of SHOWN_D.

    Those beyond its ends are left out. In the outermost bins they would dwarf the others.
    """
    edges = np.array(bins["edges"])
    shares = 100 * np.array(bins["density"]) * np.diff(edges)
    inside = (edges[:-1] >= SHOWN_D[0]) & (edges[1:] <= SHOWN_D[1])
    by_unit, _ = np.histogram(edges[:-1][inside], SHOWN_EDGES, weights=shares[inside])
    return by_unit


def _histograms_and_slopes(
    histograms: Mapping[str, Any], criteria: Mapping[str, SmoothedError]
) -> Figure:
    """Plot histograms of d, and over them each criterion's kernel, scaled to their height."""
    figure, (axes,) = _panels(1)
    height = 1.0
    for (label, bins), colour in zip(histograms.items(), ("0.6", "C9"), strict=False):
        shares = _share_in_each_unit(bins)
        if (beyond := 100 - shares.sum()) >= 1:
            label += f" ({beyond:.0f}% lie beyond the axis)"
        axes.stairs(shares, SHOWN_EDGES, fill=True, alpha=0.5, color=colour, label=label)
        height = max(height, shares.max())
    d = np.linspace(*SHOWN_D, 501)
    for name, criterion in criteria.items():
        slopes = _slope(criterion, d)
        axes.plot(d, height * slopes / max(slopes.max(), 1e-30), label=name)
    axes.axvline(0, color="black", linewidth=0.5)
    axes.set(xlim=SHOWN_D, xlabel="d of the best rival", ylabel="Training utterances, %")
    axes.legend(loc="upper left", fontsize="small")
    return figure


def measures(system: Mapping[str, Any]) -> Figure:
    """Plot d before and after training, with the window that weighs it: the slope of the loss."""
    criterion = SmoothedError(tuple(system["shifts"]), system["h"], system["kernel"])
    histograms = {"Before training": system["d_before"], "After training": system["d_after"]}
    return _histograms_and_slopes(
        histograms, {"The kernel": criterion} if system.get("has_kernel", True) else {}
    )


def trade_off(curve: Mapping[str, Any]) -> Figure:
    """Plot misses against false alarms, with the sensitivity beside each point."""
    figure, (axes,) = _panels(1)
    axes.plot(curve["false_alarms"], curve["missed"], "o-")
    for sensitivity, *point in zip(
        curve["sensitivities"], curve["false_alarms"], curve["missed"], strict=True
    ):
        axes.annotate(str(sensitivity), (point[0], point[1]), (4, 4), textcoords="offset points")
    axes.set(xlabel="False alarms an hour", ylabel="Words missed %", title="--sensitivity")
    return figure


def spectrogram(sound: Sound) -> bytes:
    """Return a JPEG spectrogram. Time spans its whole width, so the page can lay words over it."""
    from scipy.signal import ShortTimeFFT

    window, hop = (round(s * sound.sample_rate) for s in (SPECTROGRAM_WINDOW, SPECTROGRAM_HOP))
    transform = ShortTimeFFT(np.hanning(window), hop, sound.sample_rate)
    samples = np.pad(sound.samples, (0, max(window - len(sound.samples), 0)))
    power = transform.spectrogram(samples, p0=0, p1=len(samples) // hop)
    decibels = 10 * np.log10(power / max(power.max(), 1e-30) + 1e-10)
    imsave(buffer := io.BytesIO(), decibels, -SPECTROGRAM_DB, 0, "gray_r", "jpeg", "lower")
    return buffer.getvalue()


def _surface(title: str, first: Array, second: Array, height: Array) -> Figure:
    figure = Figure((5.4, 4.4))
    axes: Any = figure.add_subplot(projection="3d")
    axes.plot_surface(first, second, height.reshape(first.shape), cmap="viridis")
    axes.set(xlabel="d of rival 1", ylabel="d of rival 2", title=title)
    axes.view_init(25, 35)
    return figure


def paper_figures(systems: Systems) -> dict[str, Figure]:
    """Return the figures of the two papers, by file name."""
    figures, d = {}, np.linspace(-20, 8, 561)
    for name, label, curve in (("losses", "Loss", _loss), ("slopes", "Slope of the loss", _slope)):
        figures[name], (axes,) = _panels(1)
        for title, criterion in PAPER_CRITERIA.items():
            axes.plot(d, curve(criterion, d), label=title)
        axes.set(xlabel="d", ylabel=label)
        axes.legend(fontsize="small")
    if measured := next((system for system in systems.values() if "d_before" in system), None):
        figures["kernels"] = _histograms_and_slopes(
            {"After ML": measured["d_before"]}, PAPER_CRITERIA
        )

    parzen, axis = SmoothedError(), np.linspace(-6, 6, 61)
    first, second = np.meshgrid(axis, axis)
    window = _slope(parzen, first.ravel()) * _slope(parzen, second.ravel())
    losses, _ = parzen(np.column_stack([first.ravel(), second.ravel()]))
    figures["kernel-2d"] = _surface("The two-dimensional Parzen kernel", first, second, window)
    figures["correctness"] = _surface("Correctness", first, second, 1 - losses)
    return figures
