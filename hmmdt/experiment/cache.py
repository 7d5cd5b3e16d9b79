"""The caches in an output folder: the results of training stages, and the features."""

import json
import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from hmmdt.features import extraction, store
from hmmdt.support import archive
from hmmdt.support.archive import Record
from hmmdt.support.files import write
from hmmdt.support.outputs import BOOKKEEPING
from hmmdt.training.checkpoint import Checkpoint

STAGES = "stages"
FOLDERS = (STAGES, extraction.FOLDER)
_CACHE_FILE = re.compile(r"(?P<key>[0-9a-f]{20})\.[\w.]+")


class Cache:
    """One command's view of the caches. Each entry's key is a hash of all that it depends on.

    Several commands may share a folder, and each deletes only its own entries.
    """

    def __init__(self, folder: Path, command: str) -> None:
        self.folder = folder.absolute()  # a cluster's workers have other working directories
        self.stages_used: set[str] = set()
        self._keys_of_others = self._entries_of_others(command)

    def stage(
        self, key: str, kind: Any, make: Callable[[Checkpoint], Record], redo: bool = False
    ) -> tuple[Record, float]:
        """Return a stage's result, of type `kind`, and the seconds that it took to make.

        The result is loaded from disk, or else computed by `make`, which resumes from any
        checkpoint. With `redo`, whatever earlier runs left of this stage is discarded first.
        """
        path = self.folder / STAGES / f"{key}.npz"
        if redo and key not in self.stages_used:
            for earlier in path.parent.glob(f"{key}.*"):
                earlier.unlink()
        self.stages_used.add(key)
        stored_type: Any = tuple[kind, float]
        if (result := archive.load_cached(path, stored_type)) is None:
            began = time.perf_counter()
            made = make(Checkpoint(path.with_suffix(".checkpoint.npz")))
            archive.save(path, (made, time.perf_counter() - began))
            # Read it back, so that this run sees exactly what a later run will load.
            result = archive.convert(*archive.read(path), stored_type)
        return result

    def prune(self, feature_keys: Iterable[str]) -> None:
        """Delete this command's checkpoints, and those of its entries that this run did not use."""
        used = {*self.stages_used, *feature_keys}
        store.close_files()
        for path, key in self._files().items():
            if key not in self._keys_of_others and (key not in used or "checkpoint" in path.name):
                with suppress(PermissionError):  # on Windows, another process has it mapped
                    path.unlink()

    def _files(self) -> dict[Path, str]:
        """Return the key of each file in the caches."""
        paths = [path for name in FOLDERS for path in self.folder.glob(f"{name}/*")]
        return {path: match["key"] for path in paths if (match := _CACHE_FILE.fullmatch(path.name))}

    def _entries_of_others(self, command: str) -> set[str]:
        """Note which command made each entry, and return the keys that are not this command's.

        A killed run cannot list its entries, so the next one credits it with all that are new.
        """
        path = self.folder / BOOKKEEPING / "caches.json"
        try:
            last_command, owners = json.loads(path.read_bytes())
        except (OSError, ValueError):
            last_command, owners = command, {}
        owners = {key: owners.get(key, last_command) for key in self._files().values()}
        write(path, json.dumps([command, owners]))
        return {key for key, owner in owners.items() if owner != command}
