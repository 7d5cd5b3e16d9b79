"""The steps that MLLT and fMLLR share: full second moments, and the row-by-row update."""

import numpy as np

from hmmdt.kernels.jit import helper, kernel
from hmmdt.support.arrays import Array


@kernel
def add_products(frames: Array, classes: Array, weights: Array, products: Array) -> None:
    """Add weights[t] x x' to products[classes[t]], where x is frames[:, t] followed by a 1.

    `products` is (classes, dimensions + 1, dimensions + 1).
    """
    x = np.ones(len(frames) + 1, np.float32)
    for t in range(len(classes)):
        for i in range(len(frames)):
            x[i] = frames[i, t]
        class_products = products[classes[t]]
        for i in range(len(x)):
            weighted = weights[t] * x[i]
            for j in range(len(x)):
                class_products[i, j] += weighted * x[j]


@helper
def _cholesky_solve(lower: Array, x: Array) -> None:
    """Replace x by (L L')^-1 x, where L is `lower`, by forward and then back substitution."""
    for r in range(len(x)):
        known = 0.0
        for c in range(r):
            known += lower[r, c] * x[c]
        x[r] = (x[r] - known) / lower[r, r]
    for r in range(len(x) - 1, -1, -1):
        x[r] = found = x[r] / lower[r, r]
        for c in range(r):
            x[c] -= lower[r, c] * found


@kernel
def improve_rows(
    matrix: Array, inverse: Array, lower: Array, k: Array, count: float, passes: int
) -> None:
    """Update `matrix` in place, a row at a time, to increase the objective of MLLT or fMLLR.

    The objective is count * log|det A| + the sum over rows w_i of (w_i . k_i - w_i G_i w_i / 2).

    A is the square part of `matrix`; `inverse` is kept equal to its inverse. See Gales (1998),
    "Maximum likelihood linear transformations for HMM-based speech recognition".

    Parameters
    ----------
    matrix, k : (dimensions, width)
    inverse : (dimensions, dimensions)
    lower : (dimensions, width, width)
        The Cholesky factor of each G.
    """
    dims, width = matrix.shape
    cofactors = np.empty(dims)  # the row's cofactors, divided by det A
    direction = np.empty(width)  # G^-1 cofactors
    base = k.copy()  # G^-1 k, for each row
    change = np.empty(dims)  # the row's step, times the inverse
    for i in range(dims):
        _cholesky_solve(lower[i], base[i])

    for _ in range(passes):
        for i in range(dims):
            # The best row is G^-1 (alpha * cofactors + k), where alpha solves a quadratic.
            quadratic = linear = 0.0
            direction[-1] = 0.0  # an offset has no cofactor
            for c in range(dims):
                direction[c] = cofactors[c] = inverse[c, i]
            _cholesky_solve(lower[i], direction)
            for r in range(dims):
                quadratic += direction[r] * cofactors[r]
                linear += base[i, r] * cofactors[r]
            alpha = (np.sqrt(linear * linear + 4 * quadratic * count) - linear) / (2 * quadratic)
            for c in range(dims):
                change[c] = 0.0
            for r in range(width):
                step = alpha * direction[r] + base[i, r] - matrix[i, r]
                matrix[i, r] += step
                for c in range(dims if r < dims else 0):
                    change[c] += step * inverse[r, c]
            for r in range(dims):  # update the inverse by the Sherman-Morrison formula
                factor = cofactors[r] / (1 + change[i])
                for c in range(dims):
                    inverse[r, c] -= factor * change[c]
