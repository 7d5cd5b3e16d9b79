"""The inner loops, compiled by Numba. They check nothing, so their callers must.

`signal` computes cepstra, `network` has the encoder's layers, and `levels` finds where to cut a
stream. `gmm` scores Gaussian mixtures, and `transform` estimates MLLT and fMLLR. `trellis`, `beam`
and `nbest` search graphs. `lanes` is the vector type that they use, and `jit` and `quick_cache`
compile and store them.

The plain versions of scoring and search in tests/naive.py are easier to read first. Unsigned
indices, such as ``np.uint64(t)``, spare Numba's test for a negative index.
"""
