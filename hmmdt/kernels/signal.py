"""The front end's inner loops: from samples to cepstra, and from frames to feature vectors."""

import numpy as np

from hmmdt.kernels.jit import helper, kernel
from hmmdt.kernels.lanes import LANES, exp, full, load, log, maximum, spread, store
from hmmdt.support.arrays import Array

# The filter y[n] = x[n] - 0.97 x[n - 1] boosts high frequencies, as in HTK and Kaldi.
PRE_EMPHASIS = np.float32(0.97)


@kernel
def cut_frames(
    samples: Array, starts: Array, window: Array, frames: Array, energies: Array
) -> None:
    """Fill `frames` from `samples`: remove each frame's mean, pre-emphasise, window and zero-pad.

    Parameters
    ----------
    starts : (frames,)
        The first sample of each frame.
    frames : (frames, FFT size)
    energies : (frames,)
        Gets each frame's sum of squares about its mean, before pre-emphasis.
    """
    width = len(window)
    for t in range(len(starts)):
        raw, frame = samples[starts[t] :], frames[t]
        total = energy = np.float32(0)
        for i in range(width):
            total += raw[i]
        mean = total / np.float32(width)
        for i in range(width):
            energy += (raw[i] - mean) * (raw[i] - mean)
        energies[t] = energy
        frame[0] = (raw[0] - mean) * (1 - PRE_EMPHASIS) * window[0]
        for i in range(width - 1):
            frame[i + 1] = (raw[i + 1] - mean - PRE_EMPHASIS * (raw[i] - mean)) * window[i + 1]
        padding = frame[width:]
        for i in range(len(padding)):
            padding[i] = 0


@kernel
def mel_energies(spectra: Array, bank: Array, nonzero: Array, bands: Array) -> None:
    """Fill `bands` with each frame's energy in each mel filter.

    Parameters
    ----------
    spectra : (frames, 2 * bins)
        Each bin's real and imaginary parts, in turn.
    bank : (bands, 2 * bins)
        Each mel filter's weights, repeated for the real and imaginary parts.
    nonzero : (bands, 2)
        Each filter's first nonzero column, and the column after its last.
    bands : (frames, bands)
    """
    for t in range(len(bands)):
        for b in range(len(bank)):
            energy = np.float32(0)
            for i in range(nonzero[b, 0], nonzero[b, 1]):
                energy += bank[b, i] * spectra[t, i] * spectra[t, i]
            bands[t, b] = energy


@kernel
def mel_cepstra(
    bands: Array, bounds: Array, floor: float, power: float, dct: Array, out: Array
) -> None:
    """Fill `out` with the cepstra of each frame's mel energies.

    The energies are divided by their utterance's loudest, and floored at `floor`. They are then
    compressed by a log, or by (x^power - 1) / power if `power` is not 0. The DCT follows.

    Parameters
    ----------
    bands : (frames, bands)
    bounds : (utterances + 1,)
        Where each utterance's frames start.
    dct : (bands, LANES)
    out : (frames, LANES)
    """
    for u in range(len(bounds) - 1):
        first, count = bounds[u], bounds[u + 1] - bounds[u]
        padded = np.zeros((count, len(dct) + LANES), np.float32)
        loudest = np.float32(1e-30)
        for t in range(count):
            for b in range(len(dct)):
                padded[t, b] = bands[first + t, b]
                loudest = max(loudest, padded[t, b])
        for t in range(count):
            for b in range(0, len(dct), LANES):
                value = log(maximum(load(padded, t, b) * full(1 / loudest), full(floor)))
                if power:  # (x^p - 1) / p tends to log x as p tends to 0
                    value = (exp(value * full(power)) - full(1)) * full(1 / power)
                store(padded, t, b, value)
            cepstra = full(0)
            for b in range(len(dct)):
                cepstra = cepstra + spread(padded, t, b) * load(dct, b, 0)
            store(out, first + t, 0, cepstra)


@helper
def _affine(matrix: Array, inputs: Array, lags: int, count: int, out: Array, start: int) -> None:
    """Set out[:, start + t] to matrix @ [inputs[:, t], ..., inputs[:, t + lags - 1], 1]."""
    width = (matrix.shape[1] - 1) // lags
    for t in range(0, count, LANES):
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
    """Fill `out` with the feature vectors of the frames in `rows`.

    Each utterance has its mean subtracted. Its frames are then spliced with their neighbours,
    projected by `matrix`, and passed through that utterance's transform if there are transforms.

    Parameters
    ----------
    rows : (frames, width)
    bounds : (utterances + 1,)
    means : (utterances, width)
    matrix : (dimensions, spliced frames * width + 1)
        The projection. It and the transforms are padded with zero rows to a multiple of four.
    transforms : (utterances, dimensions, dimensions + 1), or empty
    out : (dimensions, frames + padding)
    """
    width = means.shape[1]
    lags = (matrix.shape[1] - 1) // width
    for u in range(len(means)):
        start, count = bounds[u], bounds[u + 1] - bounds[u]
        if count == 0:
            continue
        centred = np.empty((width, count + lags + LANES), np.float32)
        for t in range(centred.shape[1]):
            nearest = start + min(max(t - lags // 2, 0), count - 1)
            for i in range(width):
                centred[i, t] = rows[nearest, i] - means[u, i]
        if len(transforms):
            projected = np.empty((len(matrix), count + LANES), np.float32)
            _affine(matrix, centred, lags, count, projected, np.int64(0))
            _affine(transforms[u], projected, np.int64(1), count, out, start)
        else:
            _affine(matrix, centred, lags, count, out, start)
