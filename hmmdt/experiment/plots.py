"""The report's plots and the papers' figures. Users' words are never drawn: the page holds them."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.fft
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import imsave

from hmmdt.arrays import Array
from hmmdt.criteria import SmoothedError

Systems = Mapping[str, Mapping[str, Any]]

PAPER_CRITERIA = {"MCE": SmoothedError()} | {
    f"LM-MCE, shifts -3..{top}": SmoothedError((-3, top)) for top in (4, 7, 15)
}


def png(figure: Figure) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=100)
    return buffer.getvalue()


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    figure = Figure((max(3.6 * count, 7.2), 3.2))
    spacing = {"left": 0.09, "right": 0.93, "bottom": 0.16, "top": 0.9, "wspace": 0.3}
    return figure, list(figure.subplots(1, count, squeeze=False, gridspec_kw=spacing)[0])


def training_curves(systems: Systems) -> Figure:
    figure, (first, second, third) = _panels(3)
    first.set(title="Log likelihood a frame", xlabel="Baum-Welch pass")
    second.set(title="String errors %: dev, train (dotted)", xlabel="Epoch")
    third.set(title="Smoothed dev risk %", xlabel="Epoch")
    for number, (name, system) in enumerate(systems.items()):
        style: dict[str, Any] = {"color": f"C{number % 10}", "label": " " + name}
        if "likelihoods" in system:
            first.plot(system["likelihoods"], ".-", **style)
        if epochs := system.get("epochs"):
            second.plot([epoch["dev_ser"] for epoch in epochs], **style)
            second.plot([epoch["train_ser"] for epoch in epochs], ":", color=style["color"])
            third.plot([epoch["dev_risk"] for epoch in epochs], **style)
    for axes in (first, third):
        if axes.lines:
            axes.legend(fontsize="small")
    return figure


def _slope(criterion: SmoothedError, d: Array) -> Array:
    return criterion(d[:, None])[1][:, 0]


def measures(
    system: Mapping[str, Any], kernels: Mapping[str, SmoothedError] | None = None
) -> Figure:
    """The histogram of d, under the kernel that weighs it: the slope of the loss."""
    figure, (axes,) = _panels(1)
    for when, colour in (("before", "0.6"), ("after", "C9"))[: 1 if kernels else 2]:
        bins = system[f"d_{when}"]
        axes.stairs(
            bins["density"], bins["edges"], fill=True, alpha=0.5, color=colour, label=f"d {when}"
        )
    d = np.linspace(-40, 10, 501)
    own = {"kernel": SmoothedError(tuple(system["shifts"]), system["h"], system["kernel"])}
    for name, criterion in (kernels or own).items():
        axes.plot(d, _slope(criterion, d), label=name)
    axes.axvline(0, color="black", linewidth=0.5)
    axes.set(xlim=(-40, 10), xlabel="d of the best rival, on the training set", ylabel="Density")
    axes.legend(loc="upper left", fontsize="small")
    return figure


def spectrogram(samples: Array, rate: int) -> bytes:
    """Time runs across the whole width, so that the page can lay words over it."""
    width = rate // 40
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, width // 2), width)[
        :: rate // 200
    ]
    power = np.abs(scipy.fft.rfft(frames * np.hanning(width))) ** 2
    decibels = 10 * np.log10(power.T / max(power.max(), 1e-30) + 1e-10)
    imsave(buffer := io.BytesIO(), decibels, -75, 0, "gray_r", "jpeg", "lower")
    return buffer.getvalue()


def paper_figures(systems: Systems) -> dict[str, Figure]:
    figures, d = {}, np.linspace(-20, 8, 561)
    for name, label in (("losses", "Loss"), ("slopes", "Slope of the loss")):
        figures[name], (axes,) = _panels(1)
        for title, criterion in PAPER_CRITERIA.items():
            axes.plot(
                d,
                _slope(criterion, d) if name == "slopes" else criterion(d[:, None])[0],
                label=title,
            )
        axes.set(xlabel="d", ylabel=label)
        axes.legend(fontsize="small")
    if measured := next((system for system in systems.values() if "d_before" in system), None):
        figures["kernels"] = measures(measured, PAPER_CRITERIA)
    one, two = np.meshgrid(*[np.linspace(-6, 6, 61)] * 2)
    parzen = SmoothedError()
    surfaces = {
        "kernel-2d": _slope(parzen, one.ravel()) * _slope(parzen, two.ravel()),
        "correctness": 1 - parzen(np.column_stack([one.ravel(), two.ravel()]))[0],
    }
    for name, height in surfaces.items():
        figures[name] = Figure((5.4, 4.4))
        solid: Any = figures[name].add_subplot(projection="3d")
        solid.plot_surface(one, two, height.reshape(one.shape), cmap="viridis")
        title = "Correctness" if name == "correctness" else "The two-dimensional Parzen kernel"
        solid.set(xlabel="d of rival 1", ylabel="d of rival 2", title=title)
        solid.view_init(25, 35)
    return figures
