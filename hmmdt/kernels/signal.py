"""From samples to cepstra, and from cepstra to the vectors that the models see."""

import numpy as np

from hmmdt.arrays import Array
from hmmdt.kernels.jit import helper, kernel
from hmmdt.kernels.lanes import LANES, exp, full, load, log, maximum, spread, store

PRE_EMPHASIS = np.float32(0.97)


@kernel
def cut_frames(
    samples: Array, starts: Array, window: Array, frames: Array, energies: Array
) -> None:
    """Fill `frames` with centred, pre-emphasised, windowed and zero-padded pieces of `samples`."""
    width = len(window)
    for t in range(len(starts)):
        piece, frame = samples[starts[t] :], frames[t]
        total = energy = np.float32(0)
        for i in range(width):
            total += piece[i]
        mean = total / np.float32(width)
        for i in range(width):
            energy += (piece[i] - mean) * (piece[i] - mean)
        energies[t] = energy
        frame[0] = (piece[0] - mean) * (1 - PRE_EMPHASIS) * window[0]
        for i in range(width - 1):
            frame[i + 1] = (piece[i + 1] - mean - PRE_EMPHASIS * (piece[i] - mean)) * window[i + 1]
        padding = frame[width:]
        for i in range(len(padding)):
            padding[i] = 0


@helper
def _mel_cepstra(
    spectra: Array, bank: Array, reach: Array, floor: float, power: float, dct: Array, out: Array
) -> None:
    """Band energies, relative to the loudest and floored; their log or root; its cosine transform.

    `spectra` and `bank` interleave real and imaginary columns. Filter b is zero outside
    the columns reach[b].
    """
    bands = np.empty((len(spectra), len(bank) + LANES), np.float32)
    loudest = np.float32(1e-30)
    for t in range(len(spectra)):
        store(bands, t, len(bank), full(0))
        for b in range(len(bank)):
            energy = np.float32(0)
            for i in range(reach[b, 0], reach[b, 1]):
                energy += bank[b, i] * spectra[t, i] * spectra[t, i]
            bands[t, b] = energy
            loudest = max(loudest, energy)
    for t in range(len(spectra)):
        for b in range(0, len(bank), LANES):
            value = log(maximum(load(bands, t, b) * full(1 / loudest), full(floor)))
            if power:  # (x^p - 1) / p tends to log x as p tends to 0
                value = (exp(value * full(power)) - full(1)) * full(1 / power)
            store(bands, t, b, value)
        for c in range(0, dct.shape[1], LANES):
            cepstra = full(0)
            for b in range(len(bank)):
                cepstra = cepstra + spread(bands, t, b) * load(dct, b, c)
            store(out, t, c, cepstra)


@kernel
def mel_cepstra(
    spectra: Array,
    bounds: Array,
    bank: Array,
    reach: Array,
    floor: float,
    power: float,
    dct: Array,
    out: Array,
) -> None:
    for u in range(len(bounds) - 1):
        own = slice(bounds[u], bounds[u + 1])
        _mel_cepstra(spectra[own], bank, reach, floor, power, dct, out[own])


@helper
def _affine(matrix: Array, inputs: Array, lags: int, length: int, out: Array, start: int) -> None:
    """out[:, start + t] = matrix @ [inputs[:, t], ..., inputs[:, t + lags - 1], 1]."""
    width = (matrix.shape[1] - 1) // lags
    for t in range(0, length, LANES):
        for row in range(0, len(matrix), 4):
            a, b = spread(matrix, row, lags * width), spread(matrix, row + 1, lags * width)
            c, d = spread(matrix, row + 2, lags * width), spread(matrix, row + 3, lags * width)
            for lag in range(lags):
                for i in range(width):
                    x, column = load(inputs, i, t + lag), lag * width + i
                    a = a + x * spread(matrix, row, column)
                    b = b + x * spread(matrix, row + 1, column)
                    c = c + x * spread(matrix, row + 2, column)
                    d = d + x * spread(matrix, row + 3, column)
            store(out, row, start + t, a)
            store(out, row + 1, start + t, b)
            store(out, row + 2, start + t, c)
            store(out, row + 3, start + t, d)


@kernel
def project(
    rows: Array, bounds: Array, means: Array, matrix: Array, transforms: Array, out: Array
) -> None:
    """Subtract each utterance's mean, splice and project by `matrix`, then apply its transform.

    `transforms` may be empty. The matrices have a multiple of four rows.
    """
    width = means.shape[1]
    lags = (matrix.shape[1] - 1) // width
    for u in range(len(means)):
        start, length = bounds[u], bounds[u + 1] - bounds[u]
        if length == 0:
            continue
        centred = np.empty((width, length + lags + LANES), np.float32)
        for t in range(centred.shape[1]):
            nearest = start + min(max(t - lags // 2, 0), length - 1)
            for i in range(width):
                centred[i, t] = rows[nearest, i] - means[u, i]
        if len(transforms):
            plain = np.empty((len(matrix), length + LANES), np.float32)
            _affine(matrix, centred, lags, length, plain, np.int64(0))
            _affine(transforms[u], plain, np.int64(1), length, out, start)
        else:
            _affine(matrix, centred, lags, length, out, start)
