"""Typed records on disk, as .npz files.

Each array in a record is stored as a plain array. The rest of the record is stored as JSON, in one
more array.
"""

import hashlib
import json
import zipfile
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from hmmdt.support import limits
from hmmdt.support.arrays import Array
from hmmdt.support.files import replacing

Record = TypeVar("Record")


def _flatten(record: object) -> dict[str, Array]:
    """Return the arrays to store: the record's arrays, and JSON that refers to them by name."""
    arrays: dict[str, Array] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        name = f"array{len(arrays)}"
        arrays[name] = value
        return name

    text = msgspec.json.encode(record, enc_hook=set_aside)
    return {"record": np.frombuffer(text, np.uint8)} | arrays


def save(path: Path, record: object, compress: bool = False) -> None:
    """Write the record to `path`. Equal records give equal bytes."""
    write_arrays = np.savez_compressed if compress else np.savez
    with replacing(path) as file:
        write_arrays(file, allow_pickle=False, **_flatten(record))


def read(path: Path) -> tuple[Any, dict[str, Array]]:
    """Read an archive, and return its untyped JSON and the arrays that the JSON names."""
    with path.open("rb") as file:
        if sum(item.file_size for item in zipfile.ZipFile(file).infolist()) > limits.MODEL_BYTES:
            raise ValueError(f"it unpacks to more than {limits.MODEL_BYTES:,} bytes")
        file.seek(0)
        arrays = dict(np.load(file, allow_pickle=False))
    return json.loads(arrays["record"].tobytes()), arrays


def convert(plain: Any, arrays: dict[str, Array], kind: type[Record]) -> Record:
    """Return the output of `read` as a record of type `kind`, checking every field's type."""
    return msgspec.convert(plain, kind, dec_hook=lambda _, name: arrays[name], str_keys=True)


def load_cached(path: Path, kind: type[Record]) -> Record | None:
    """Return the record cached at `path`, or None if the file is missing or damaged."""
    try:
        return convert(*read(path), kind)
    except Exception:  # the zip, NumPy and JSON readers raise many kinds of error
        return None


def digest(*records: object) -> str:
    """Return a short hash of the records' content."""
    hashed = hashlib.sha256()
    for array in _flatten(records).values():
        hashed.update(np.ascontiguousarray(array).data)
    return hashed.hexdigest()[:20]
