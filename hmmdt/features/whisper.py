"""The first blocks of Whisper's encoder, in NumPy and Numba, on the real length of the audio.

See Radford et al. (2022), "Robust speech recognition via large-scale weak supervision". Weights
have the names that `transformers` gives them, without "model.encoder.".
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hmmdt.features.layers import linear_layer
from hmmdt.kernels.lanes import LANES
from hmmdt.kernels.network import gelu, layer_norm, softmax_rows
from hmmdt.support.arrays import Array, bounds_of

SAMPLE_RATE, FFT_SIZE, MEL_HOP = 16000, 400, 160  # Hz, samples and samples
STRIDE = 2  # mel frames for each output frame
MEL_RANGE = 8.0  # mel energies are floored this many powers of ten below the largest
EXPANSION = 4  # a feed-forward layer's hidden size, as a multiple of the network's width


def weight_shapes(
    width: int, bands: int, blocks: int, positions: int
) -> dict[str, tuple[int, ...]]:
    """Return the shape of every tensor that an encoder of this size needs, by its name."""
    shapes: dict[str, tuple[int, ...]] = {
        "conv1.weight": (width, bands, 3),
        "conv2.weight": (width, width, 3),
        "embed_positions.weight": (positions, width),
    }
    for block in range(blocks):
        in_block: dict[str, tuple[int, ...]] = {
            f"self_attn.{n}_proj": (width, width) for n in ("q", "k", "v", "out")
        }
        in_block |= {"self_attn_layer_norm": (width,), "final_layer_norm": (width,)}
        in_block |= {"fc1": (EXPANSION * width, width), "fc2": (width, EXPANSION * width)}
        shapes |= {f"layers.{block}.{name}.weight": shape for name, shape in in_block.items()}
    unbiased = ("k_proj.weight", "embed_positions.weight")
    biased = {name: shape for name, shape in shapes.items() if not name.endswith(unbiased)}
    return shapes | {name.replace(".weight", ".bias"): shape[:1] for name, shape in biased.items()}


def power_spectra(samples: Array) -> Array:
    """Return the power spectra of the samples, of shape (len(samples) // MEL_HOP, FFT bins).

    Frame t is centred on sample t * MEL_HOP.
    """
    padded = np.pad(samples, FFT_SIZE // 2, "reflect")
    windows = sliding_window_view(padded, FFT_SIZE)[::MEL_HOP][:-1]
    # With norm="forward" NumPy stays in float32. The window makes up for its factor.
    window = (FFT_SIZE * np.hanning(FFT_SIZE + 1)[:-1]).astype(np.float32)
    spectra = np.fft.rfft(windows * window, norm="forward")
    return spectra.real**2 + spectra.imag**2


def log_mel(energies: Array) -> Array:
    """Return Whisper's input, of shape (frames, bands), from the energies in its mel filters."""
    logs = np.log10(np.maximum(energies, 1e-10))
    return (np.maximum(logs, logs.max() - MEL_RANGE) + 4) / 4


Layer = Callable[[Array], Array]


class _Block(NamedTuple):
    """One transformer block. Each layer norm's gain and bias are folded into the next layer."""

    queries_keys_values: Layer
    attention_out: Layer
    expand: Layer
    contract: Layer


def _normalised(x: Array) -> Array:
    out = np.empty_like(x)
    layer_norm(x, out)
    return out


def _activated(x: Array) -> Array:
    gelu(x)  # in place
    return x


def _windows_of_three(x: Array, stride: int) -> Array:
    """Return a convolution's inputs, of shape (frames / stride, 3 * channels).

    Each row holds three neighbouring frames of `x`, with zeros beyond its ends.
    """
    padded = np.zeros((len(x) + 2, x.shape[1]), np.float32)
    padded[1:-1] = x
    return sliding_window_view(padded.ravel(), 3 * x.shape[1])[:: stride * x.shape[1]]


class Network:
    """Two convolutions and some transformer blocks."""

    def __init__(self, weights: Mapping[str, Array], blocks: int, heads: int) -> None:
        self._weights = weights
        self._heads = heads
        self._positions = weights["embed_positions.weight"]
        self._width = self._positions.shape[1]
        self._convolutions = [self._convolution(name) for name in ("conv1", "conv2")]
        self._blocks = [self._block(f"layers.{n}") for n in range(blocks)]

    def __call__(self, mels: Sequence[Array]) -> list[Array]:
        """Return the last block's output for each log-mel input, with each frame normalised.

        The inputs share each matrix product, but attend only to themselves.
        """
        x, counts = np.concatenate(mels), np.array([len(mel) for mel in mels])
        for layer, stride in zip(self._convolutions, (1, STRIDE), strict=True):
            sequences = np.split(x, counts.cumsum()[:-1])
            windows = [_windows_of_three(sequence, stride) for sequence in sequences]
            x = _activated(layer(np.concatenate(windows)))
            counts = -(-counts // stride)  # rounded up
        spans = [slice(*ends) for ends in pairwise(bounds_of(counts))]
        for span in spans:
            x[span] += self._positions[: span.stop - span.start]
        for block in self._blocks:
            projected = block.queries_keys_values(_normalised(x))
            attended = np.concatenate([self._attend(projected[span]) for span in spans])
            x += block.attention_out(attended)
            x += block.contract(_activated(block.expand(_normalised(x))))
        x = _normalised(x)
        return [x[span] for span in spans]

    def _attend(self, projected: Array) -> Array:
        """Return softmax(q k') v with the heads side by side, from rows that hold [q, k, v]."""
        frames = len(projected)
        queries, keys, values = projected.reshape(frames, 3, self._heads, -1).transpose(1, 2, 0, 3)
        padded = np.empty((self._heads, frames, frames + -frames % LANES), np.float32)
        attention = np.matmul(queries, keys.transpose(0, 2, 1), out=padded[:, :, :frames])
        softmax_rows(padded.reshape(self._heads * frames, -1), frames)  # in place
        return (attention @ values).transpose(1, 0, 2).reshape(frames, self._width)

    def _parameters(self, name: str, after_norm: str = "") -> tuple[Array, Array]:
        """Return a layer's weight and bias, with those of the norm `after_norm` folded in."""
        weight = self._weights[f"{name}.weight"].astype(np.float32)
        bias = self._weights.get(f"{name}.bias", np.zeros(len(weight))).astype(np.float32)
        if after_norm:
            bias += weight @ self._weights[f"{after_norm}.bias"].astype(np.float32)
            weight *= self._weights[f"{after_norm}.weight"].astype(np.float32)
        return weight, bias

    def _convolution(self, name: str) -> Layer:
        """Return the convolution `name` as a linear layer on the rows of `_windows_of_three`."""
        weight, bias = self._parameters(name)
        return linear_layer(weight.transpose(0, 2, 1).reshape(len(weight), -1), bias)

    def _block(self, name: str) -> _Block:
        norm = f"{name}.self_attn_layer_norm"
        q, k, v = (self._parameters(f"{name}.self_attn.{part}_proj", norm) for part in "qkv")
        for array in q:
            array *= np.float32((self._width / self._heads) ** -0.5)
        weights, biases = zip(q, k, v, strict=True)
        return _Block(
            queries_keys_values=linear_layer(np.vstack(weights), np.hstack(biases)),
            attention_out=linear_layer(*self._parameters(f"{name}.self_attn.out_proj")),
            expand=linear_layer(*self._parameters(f"{name}.fc1", f"{name}.final_layer_norm")),
            contract=linear_layer(*self._parameters(f"{name}.fc2")),
        )
