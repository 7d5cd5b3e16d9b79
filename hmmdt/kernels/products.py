"""Matrix products in 16-bit integers, which a processor multiplies twice as fast as floats.

Each row of both matrices is scaled to a Euclidean norm just under 2^15, and rounded. By Cauchy and
Schwarz, a sum of products is then at most 2^30, so it never overflows 32 bits. Rounding changes a
value by about as much as storing it in half precision does. The sums are exact, so a row's result
cannot depend on the rows that it is batched with.

x86's instruction `vpmaddwd` multiplies two neighbouring pairs of integers, and adds the products.
So the integers are handled in pairs, each of which is viewed as one int32.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_model

from hmmdt.kernels.jit import kernel
from hmmdt.kernels.lanes import address_of
from hmmdt.support.arrays import Array

ROW_NORM = 32_700  # a little under 2^15, so that rounding cannot pass it

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
IS_QUICK_HERE = "+avx2" in _FEATURES  # other processors have no instruction for pairs
# The product is made a tile at a time, whose sums nearly fill the processor's registers.
TILE_ROWS = 6  # `multiply` has a variable for each
TILE_COLUMNS = 64 if "+avx512bw" in _FEATURES else 16

_INTEGERS = ir.VectorType(ir.IntType(32), TILE_COLUMNS)


class _SumsType(types.Type):
    pass


Sums = _SumsType("Sums")  # one row of a tile, which stays in registers


@register_model(_SumsType)
class _SumsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _INTEGERS)


@intrinsic
def _zero_sums(_: Any) -> Any:
    return Sums(), lambda *_: _INTEGERS(None)


@intrinsic
def _add_products(_: Any, panel: Any, row: Any, column: Any, pair: Any, sums: Any) -> Any:
    """Return `sums` plus the dot product of `pair` with each pair in panel[row, column:]."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def widened(pairs: Any) -> Any:
            halves = builder.bitcast(pairs, ir.VectorType(ir.IntType(16), 2 * TILE_COLUMNS))
            return builder.sext(halves, ir.VectorType(ir.IntType(32), 2 * TILE_COLUMNS))

        address = address_of(context, builder, signature, args)
        weights = builder.load(builder.bitcast(address, _INTEGERS.as_pointer()), align=4)
        pair = builder.insert_element(_INTEGERS(None), args[3], ir.IntType(32)(0))
        repeated = builder.shuffle_vector(pair, pair, _INTEGERS(None))
        # LLVM turns this pattern, to widen, multiply and add neighbours, into `vpmaddwd`.
        products = builder.mul(widened(weights), widened(repeated))
        firsts, seconds = (
            builder.shuffle_vector(products, products, _INTEGERS([*range(n, 2 * TILE_COLUMNS, 2)]))
            for n in (0, 1)
        )
        return builder.add(args[4], builder.add(firsts, seconds))

    return Sums(panel, types.intp, types.intp, types.int32, Sums), build


@intrinsic
def _store_sums(_: Any, array: Any, row: Any, column: Any, sums: Any) -> Any:
    """Set array[row, column : column + TILE_COLUMNS] to `sums`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = address_of(context, builder, signature, args)
        builder.store(args[3], builder.bitcast(address, _INTEGERS.as_pointer()), align=4)

    return types.none(array, types.intp, types.intp, Sums), build


@kernel
def round_rows(x: Array, rounded: Array, scales: Array) -> None:
    """Fill in int16 rows and a scale for each, so that x[t] is nearly scales[t] * rounded[t]."""
    for t in range(len(x)):
        squares = np.float32(1e-30)
        for i in range(x.shape[1]):
            squares += x[t, i] * x[t, i]
        scales[t] = math.sqrt(squares) / ROW_NORM
        factor = np.float32(1) / scales[t]
        for i in range(x.shape[1]):
            rounded[t, i] = np.int32(np.rint(x[t, i] * factor))


@kernel
def multiply(
    x: Array, x_scales: Array, panels: Array, weight_scales: Array, bias: Array, out: Array
) -> None:
    """Set `out` to x W' + bias, for rows of x and of the weights W that `round_rows` has made.

    Parameters
    ----------
    x : (rows padded to a multiple of TILE_ROWS, pairs)
    panels : (panels, pairs, TILE_COLUMNS)
        W', divided into panels of TILE_COLUMNS outputs. The last one may be padded.
    out : (rows, outputs)
    """
    tile = np.empty((TILE_ROWS, TILE_COLUMNS), np.int32)
    for p in range(len(panels)):
        panel, first = panels[p], p * TILE_COLUMNS
        scales, offsets = weight_scales[first:], bias[first:]
        for t in range(0, len(out), TILE_ROWS):
            rows = x[t:]
            a = b = c = d = e = f = _zero_sums()
            for k in range(len(panel)):
                a = _add_products(panel, k, 0, rows[0, k], a)
                b = _add_products(panel, k, 0, rows[1, k], b)
                c = _add_products(panel, k, 0, rows[2, k], c)
                d = _add_products(panel, k, 0, rows[3, k], d)
                e = _add_products(panel, k, 0, rows[4, k], e)
                f = _add_products(panel, k, 0, rows[5, k], f)
            for n, sums in enumerate((a, b, c, d, e, f)):
                _store_sums(tile, n, 0, sums)
            for n in range(min(TILE_ROWS, len(out) - t)):
                row, row_scale = out[t + n, first : first + TILE_COLUMNS], x_scales[t + n]
                for j in range(len(row)):
                    row[j] = np.float32(tile[n, j]) * row_scale * scales[j] + offsets[j]
