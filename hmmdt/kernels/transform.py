"""The row-by-row update that both MLLT and fMLLR use."""

import numpy as np

from hmmdt.kernels.jit import kernel
from hmmdt.support.arrays import Array


@kernel
def improve_rows(
    matrix: Array, inverse: Array, inverse_g: Array, k: Array, count: float, passes: int
) -> None:
    """Raise count * log|det A| + sum over rows w_i of (w_i . k_i - w_i G_i w_i / 2), in place.

    A is the square part of `matrix`; `inverse` is kept equal to its inverse. See Gales (1998),
    "Maximum likelihood linear transformations for HMM-based speech recognition".

    Parameters
    ----------
    matrix, k : (dimensions, width)
    inverse : (dimensions, dimensions)
    inverse_g : (dimensions, width, width)
    """
    dims, width = matrix.shape
    along = np.empty(width)  # G^-1 cofactors
    base = np.empty(width)  # G^-1 k
    change = np.empty(dims)  # the row's step, times the inverse
    for _ in range(passes):
        for i in range(dims):
            # The best row is G^-1 (alpha * cofactors + k), where alpha solves a quadratic.
            quadratic = linear = 0.0
            for r in range(width):
                along[r] = base[r] = 0.0
                for c in range(width):
                    along[r] += inverse_g[i, r, c] * inverse[c, i] if c < dims else 0.0
                    base[r] += inverse_g[i, r, c] * k[i, c]
            for r in range(dims):
                quadratic += along[r] * inverse[r, i]
                linear += base[r] * inverse[r, i]
            alpha = (np.sqrt(linear * linear + 4 * quadratic * count) - linear) / (2 * quadratic)
            for c in range(dims):
                change[c] = 0.0
            for r in range(width):
                step = alpha * along[r] + base[r] - matrix[i, r]
                matrix[i, r] += step
                for c in range(dims if r < dims else 0):
                    change[c] += step * inverse[r, c]
            for r in range(dims):  # Sherman-Morrison
                factor = inverse[r, i] / (1 + change[i])
                for c in range(dims):
                    inverse[r, c] -= factor * change[c]
