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
    cofactors = np.empty(dims)  # of the row, but for a factor
    along = np.empty(width)  # G^-1 cofactors
    base = np.zeros((dims, width))  # G^-1 k, for each row
    change = np.empty(dims)  # the row's step, times the inverse
    for i in range(dims):
        for r in range(width):
            for c in range(width):
                base[i, r] += inverse_g[i, r, c] * k[i, c]
    for _ in range(passes):
        for i in range(dims):
            # The best row is G^-1 (alpha * cofactors + k), where alpha solves a quadratic.
            quadratic = linear = 0.0
            for c in range(dims):
                cofactors[c] = inverse[c, i]
            for r in range(width):
                total = 0.0
                for c in range(dims):
                    total += inverse_g[i, r, c] * cofactors[c]
                along[r] = total
            for r in range(dims):
                quadratic += along[r] * cofactors[r]
                linear += base[i, r] * cofactors[r]
            alpha = (np.sqrt(linear * linear + 4 * quadratic * count) - linear) / (2 * quadratic)
            for c in range(dims):
                change[c] = 0.0
            for r in range(width):
                step = alpha * along[r] + base[i, r] - matrix[i, r]
                matrix[i, r] += step
                for c in range(dims if r < dims else 0):
                    change[c] += step * inverse[r, c]
            for r in range(dims):  # Sherman-Morrison
                factor = cofactors[r] / (1 + change[i])
                for c in range(dims):
                    inverse[r, c] -= factor * change[c]
