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


def training_curves(systems: Systems) -> Figure:
    """Plot the likelihood in each Baum-Welch pass, and the errors in each discriminative epoch."""
    figure, (likelihoods, errors, risks) = _panels(3)
    likelihoods.set(title="Log likelihood a frame", xlabel="Baum-Welch pass")
    errors.set(title="String errors %: dev, train (dotted)", xlabel="Epoch")
    risks.set(title="Smoothed dev risk %", xlabel="Epoch")
    drawn = []
    for number, (name, system) in enumerate(systems.items()):
        colour, label = f"C{number % 10}", " " + name  # a legend hides labels that start with _
        if (curve := system.get("likelihoods")) and curve not in drawn:
            likelihoods.plot(curve, ".-", color=colour, label=label)
            drawn.append(curve)
        if epochs := system.get("epochs"):
            train_ser, dev_ser, dev_risk = (
                np.array([epoch[key] for epoch in epochs], float)
                for key in ("train_ser", "dev_ser", "dev_risk")
            )
            errors.plot(train_ser, ":", color=colour)
            errors.plot(dev_ser, color=colour)
            if np.isfinite(dev_risk).any():
                risks.plot(dev_risk, color=colour, label=label)
    for axes in (likelihoods, risks):
        if axes.lines:
            axes.legend(fontsize="small")
    for axes in (likelihoods, errors, risks):
        axes.set_visible(bool(axes.lines))
    return figure


def _loss(criterion: SmoothedError, d: Array) -> Array:
    losses, _ = criterion(d[:, None])
    return losses


def _slope(criterion: SmoothedError, d: Array) -> Array:
    _, slopes = criterion(d[:, None])
    return slopes[:, 0]


def _histograms_and_slopes(
    histograms: Mapping[str, Any], criteria: Mapping[str, SmoothedError]
) -> Figure:
    """Plot histograms of d, and over them the slope of each criterion's loss."""
    figure, (axes,) = _panels(1)
    for (label, bins), colour in zip(histograms.items(), ("0.6", "C9"), strict=False):
        axes.stairs(bins["density"], bins["edges"], fill=True, alpha=0.5, color=colour, label=label)
    d = np.linspace(*SHOWN_D, 501)
    for name, criterion in criteria.items():
        axes.plot(d, _slope(criterion, d), label=name)
    axes.axvline(0, color="black", linewidth=0.5)
    axes.set(xlim=SHOWN_D, xlabel="d of the best rival, on the training set", ylabel="Density")
    axes.legend(loc="upper left", fontsize="small")
    return figure


def measures(system: Mapping[str, Any]) -> Figure:
    """Plot d before and after training, with the window that weighs it: the slope of the loss."""
    criterion = SmoothedError(tuple(system["shifts"]), system["h"], system["kernel"])
    histograms = {"d before": system["d_before"], "d after": system["d_after"]}
    return _histograms_and_slopes(
        histograms, {"kernel": criterion} if system.get("has_kernel", True) else {}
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
            {"d before": measured["d_before"]}, PAPER_CRITERIA
        )

    parzen, axis = SmoothedError(), np.linspace(-6, 6, 61)
    first, second = np.meshgrid(axis, axis)
    window = _slope(parzen, first.ravel()) * _slope(parzen, second.ravel())
    losses, _ = parzen(np.column_stack([first.ravel(), second.ravel()]))
    figures["kernel-2d"] = _surface("The two-dimensional Parzen kernel", first, second, window)
    figures["correctness"] = _surface("Correctness", first, second, 1 - losses)
    return figures
