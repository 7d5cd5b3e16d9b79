"""A temporary file of arrays, for data that would otherwise make memory grow with the corpus."""

import tempfile
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from hmmdt.support.arrays import Array

ALIGNMENT = 8  # bytes; each array starts at a multiple of this


class Place(NamedTuple):
    """Where a one-dimensional array lies in the file."""

    first_byte: int
    length: int
    dtype: np.dtype


class ArrayFile:
    """A context in which to write all the arrays, and then map them. The maps outlive it."""

    def __enter__(self) -> Self:
        self._file = tempfile.TemporaryFile()
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def write(self, array: Array) -> Place:
        """Append a one-dimensional array, and return its place."""
        self._file.write(bytes(ALIGNMENT - self._file.tell() % ALIGNMENT))
        place = Place(self._file.tell(), len(array), array.dtype)
        self._file.write(array.tobytes())
        return place

    @cached_property
    def _content(self) -> Array:
        self._file.flush()
        return np.memmap(self._file, np.uint8)

    def mapped(self, place: Place) -> Array:
        """Return the array at this place. The system reads it from disk whenever it is needed."""
        return np.frombuffer(self._content, place.dtype, place.length, place.first_byte)
