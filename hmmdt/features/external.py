"""Features made elsewhere: matrices in Kaldi archives or .npy files, with a row for each frame."""

import os
import re
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct

from hmmdt.corpus.records import Recording, Source
from hmmdt.corpus.samples import Sound
from hmmdt.features.front_end import Frames
from hmmdt.support import archive, limits
from hmmdt.support.arrays import Array
from hmmdt.support.errors import InputError, refuse

LARGEST_VALUE = 1e9  # the limit on a value's magnitude, so that sums of squares fit a float32
LONGEST_LINE = 40 * limits.FRAME_WIDTH  # the most bytes read as one line of a text archive
SPARE_ROWS = 3  # rows by which a range may overshoot, as in Kaldi, since times are rounded
# The header of a binary matrix, with groups for its kind, rows and columns. A compressed matrix
# (CM) has eight bytes for the range of its values before its shape.
_KALDI_MATRIX = re.compile(
    rb"\0B(?:([FD]M) \x04(.{4})\x04(.{4})|(CM[23]?) .{8}(.{4})(.{4}))", re.DOTALL
)
_VALUE_BYTES = {b"FM": 4, b"DM": 8, b"CM": 1, b"CM2": 2, b"CM3": 1}  # by kind of matrix


def _read_kaldi_text(path: str, offset: int) -> Array:
    """Read a matrix that is written as "[", a line of numbers for each row, and "]"."""
    with open(path, "rb") as file:
        file.seek(offset)
        lines = [file.readline(LONGEST_LINE).lstrip()]
        if not lines[0].startswith(b"["):
            raise ValueError("the archive is cut off, or has no matrix there")
        while b"]" not in lines[-1] and len(lines) <= limits.EXTERNAL_FRAMES + 1:
            if not (line := file.readline(LONGEST_LINE)):
                raise ValueError("the archive is cut off")
            lines.append(line)
    rows = b"".join(lines)[1:].partition(b"]")[0].splitlines()
    return np.array([row.split() for row in rows if row.strip()], np.float32)


def _within_ranges(matrix: Array, ranges: str) -> Array:
    """Return the part that "[rows]" or "[rows,columns]" names. A range includes its end."""
    parts = [re.fullmatch(r"(\d{1,9}):(\d{1,9})|:?", part) for part in ranges[1:-1].split(",")]
    if not all(parts) or len(parts) > 2 or np.ndim(matrix) != 2:
        raise ValueError(f"{ranges} is no range such as [0:99] or [0:99,0:12]")
    slices = []
    for part, size, spare in zip(parts, matrix.shape, (SPARE_ROWS, 0), strict=False):
        first, last = (int(part[1]), int(part[2])) if part and part[1] else (0, size - 1)
        if not (first <= last < size + spare and first < size):
            raise ValueError(f"the range {ranges} lies outside its shape, {matrix.shape}")
        slices.append(slice(first, last + 1))
    return matrix[tuple(slices)]


def _read_kaldi(path: str, offset: int) -> Array:
    """Read the binary or text matrix that starts `offset` bytes into a Kaldi archive."""
    import kaldi_native_io

    with open(path, "rb") as file:
        file.seek(offset)
        header = _KALDI_MATRIX.match(file.read(32))
        available = file.seek(0, os.SEEK_END) - offset
    if not header:
        return _read_kaldi_text(path, offset)
    kind, *shape = filter(None, header.groups())
    rows, columns = (int.from_bytes(field, "little") for field in shape)
    column_headers = 8 * columns if kind == b"CM" else 0
    if header.end() + column_headers + _VALUE_BYTES[kind] * rows * columns > available:
        raise ValueError("the archive is cut off")
    # Kaldi would run a name that ends in | as a command. One that ends in an offset is a file.
    matrix = kaldi_native_io.FloatMatrix.read(f"{os.path.abspath(path)}:{offset}")
    return matrix.numpy().copy()


def read_matrix(recording: Recording, hop: float) -> Array:
    """Read the recording's features, of shape (frames, width), or raise InputError.

    `hop` is the seconds between frames, which turns a span's start and end into row numbers.
    """
    try:
        if recording.offset is None:
            matrix = np.load(recording.path, mmap_mode="r", allow_pickle=False)
        else:
            matrix = _read_kaldi(recording.path, recording.offset)
        if recording.ranges:
            matrix = _within_ranges(matrix, recording.ranges)
        if recording != recording.whole:
            end_row = len(matrix) if recording.end is None else round(recording.end / hop)
            first_row = round(recording.start / hop)
            matrix = _within_ranges(matrix, f"[{first_row}:{end_row - 1}]")
    except (OSError, ValueError, EOFError, RuntimeError, TypeError) as error:
        cause = f"cannot be read as features ({getattr(error, 'strerror', None) or error})"
        raise refuse(recording.path, cause, "Check the path, or write them again") from None
    return _checked_matrix(matrix, recording.path)


def _checked_matrix(matrix: Any, name: str) -> Array:
    """Return a float32 copy of the matrix, or raise InputError if it cannot serve as features."""
    is_matrix = isinstance(matrix, np.ndarray) and matrix.ndim == 2 and matrix.dtype.kind in "fiu"
    if not (is_matrix and 0 < matrix.shape[1] <= limits.FRAME_WIDTH):
        remedy = (
            f"Give a row of at most {limits.FRAME_WIDTH:,} numbers for each frame, and not audio"
        )
        raise refuse(name, "is not a matrix of features", remedy)
    if len(matrix) > limits.EXTERNAL_FRAMES:
        raise refuse(name, "is too long", f"Keep to {limits.EXTERNAL_FRAMES:,} frames")
    if not (np.abs(matrix) < np.float32(LARGEST_VALUE)).all():
        raise refuse(name, "holds values that are NaN, infinite or huge", "Make them again")
    return np.array(matrix, np.float32, order="C")


def refuse_audio(name: str) -> InputError:
    """Return the error to raise when audio is given to a model trained on external features."""
    remedy = "Give a feats.scp, or a table of .npy files, with the same kind of features"
    return refuse(name, "is audio, but this model was trained on features from elsewhere", remedy)


class External(Struct, frozen=True, tag="external", tag_field="kind"):
    """The front end for features made elsewhere, of which only the width and the hop are known."""

    width: Annotated[int, Meta(ge=1, le=limits.FRAME_WIDTH)]
    hop: Annotated[float, Meta(ge=0.001, le=1)]

    @property
    def sample_rate(self) -> int:
        """Zero, since this front end takes no sound."""
        return 0

    @property
    def digest(self) -> str:
        """A hash that changes whenever the frames that it makes would change."""
        return archive.digest(self)

    @property
    def reads(self) -> Source:
        """The kind of input that it takes, which is features made elsewhere."""
        return "features"

    def check(self) -> None:
        """Do nothing: it has no arrays, and its fields' ranges were checked as they were read."""

    def describe(self) -> dict[str, Any]:
        """Return the settings that `hmmdt info` prints."""
        return {"kind": "external", "width": self.width, "hop": self.hop}

    def analyse(self, sounds: Sequence[Sound]) -> list[Frames]:
        """Raise InputError, since this front end cannot turn sound into features."""
        raise refuse_audio("The sound")

    def read(self, recording: Recording) -> Frames:
        """Read one utterance's frames from its file. Raise InputError if the file is audio."""
        if not recording.holds_features:
            raise refuse_audio(recording.path)
        return self.frames(read_matrix(recording, self.hop), recording.path)

    def frames(self, matrix: Any, name: str) -> Frames:
        """Return a (frames, width) matrix as `Frames`, or raise InputError that cites `name`.

        The levels are unknown, so every frame counts as loud.
        """
        values = _checked_matrix(matrix, name)
        if values.shape[1] != self.width:
            cause = f"has frames of {values.shape[1]} values, where {self.width} are expected"
            raise refuse(name, cause, "Give a row for each frame, all of one width")
        times = self.hop * np.arange(len(values), dtype=np.float32)
        return Frames(values, times, np.zeros(len(values), np.float32))
