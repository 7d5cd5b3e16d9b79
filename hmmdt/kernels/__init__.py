"""The inner loops, compiled by Numba. They check nothing: their callers do.

Each has a plain twin in tests/naive.py, which is the easier one to read first. Unsigned indices,
such as ``np.uint64(t)``, spare Numba's test for a negative one.
"""
