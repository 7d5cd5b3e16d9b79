"""The inner loops, compiled by Numba. They check nothing: their callers do."""
