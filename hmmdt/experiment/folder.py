"""Output folders: whose they are, what made each file in them, and their caches.

Outputs are written aside, and take their places only when `publish` is called. Until then a
refusal, a kill or a full disk leaves the old ones as they were.
"""

import json
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from hmmdt.features import extraction, store
from hmmdt.support import archive
from hmmdt.support.archive import Record
from hmmdt.support.errors import refuse
from hmmdt.support.files import PARTIAL, write
from hmmdt.training.checkpoint import Checkpoint

OWN = ".hmmdt"  # a folder with this inside is ours
CONFIG = "config.toml"  # describes the work, and is not itself work to protect
STAGES = "stages"
_CACHE_FILE = re.compile(r"(?P<key>[0-9a-f]{20})\.[\w.]+")


def _read_origins(state_file: Path) -> dict[str, str]:
    if not state_file.exists():
        return {}
    try:
        state = json.loads(state_file.read_bytes())
        if isinstance(state["outputs"], list):  # as 0.1.0 stored it
            return dict.fromkeys(state["outputs"], state["identity"])
        return dict(state["outputs"])
    except (ValueError, KeyError, TypeError):
        raise refuse(state_file, "is damaged", "Delete it, and pass --overwrite") from None


class Folder:
    """A folder that `claim` has locked."""

    def __init__(self, path: Path, overwrite: bool) -> None:
        self.path = path
        self._stages = path.absolute() / STAGES  # a cluster's workers have other directories
        self._overwrite = overwrite
        self._state_file = path / OWN / "state.json"
        self._aside = path / OWN / "new"
        self._origins = _read_origins(self._state_file)  # the identity of what made each output
        self._identity = self._origins.get("results.json", "")
        self._written: set[str] = set()
        self.stages_used: set[str] = set()

    def begin(self, identity: str) -> None:
        """Name the work to come by its settings, data and code. Other work needs --overwrite."""
        self._identity = identity
        if self.other_work and not self._overwrite:
            remedy = "Choose another folder, or pass --overwrite to redo the stages that changed"
            raise refuse(self.path, "holds work made with other settings, data or code", remedy)

    @property
    def other_work(self) -> list[str]:
        """The outputs that earlier, different work left."""
        return [
            name
            for name, origin in self._origins.items()
            if origin != self._identity and name != CONFIG and (self.path / name).exists()
        ]

    def output(self, name: str) -> Path:
        """Where to write an output until it is published."""
        self._written.add(name)
        return self._aside / name

    def publish(self, complete: bool = False) -> None:
        """Put the new outputs in place. Once the work is `complete`, other work is deleted."""
        self._origins |= dict.fromkeys(sorted(self._written), self._identity)
        self._save_state()
        for name in sorted(self._written):
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self._aside / name).replace(self.path / name)
        self._written = set()
        if complete:
            for name in self.other_work:
                self._remove(self.path / name)
            self._origins = {n: o for n, o in self._origins.items() if o == self._identity}
            self._save_state()

    def stage(
        self, key: str, kind: type[Record], make: Callable[[Checkpoint], Record], redo: bool = False
    ) -> Record:
        """The result that `key` names: from disk, or made now, from its checkpoint if any.

        With `redo`, what earlier runs left of it does not count.
        """
        path = self._stages / f"{key}.npz"
        if redo and key not in self.stages_used:
            for earlier in path.parent.glob(f"{key}.*"):
                earlier.unlink()
        self.stages_used.add(key)
        if (result := archive.load_cached(path, kind)) is None:
            archive.save(path, make(Checkpoint(path.with_suffix(".checkpoint.npz"))))
            result = archive.convert(*archive.read(path), kind)  # as a later run will see it
        return result

    def prune(self, feature_keys: Iterable[str]) -> None:
        """Delete the checkpoints, and the caches that this run did not use."""
        used = {*self.stages_used, *feature_keys}
        store.close_files()
        for path in [*self.path.glob(f"{STAGES}/*"), *self.path.glob(f"{extraction.FOLDER}/*")]:
            match = _CACHE_FILE.fullmatch(path.name)
            if match and (match["key"] not in used or "checkpoint" in path.name):
                with suppress(PermissionError):  # on Windows, another process has it mapped
                    path.unlink()

    def discard_unpublished(self) -> None:
        """Delete what was written aside."""
        shutil.rmtree(self._aside, ignore_errors=True)

    def _remove(self, path: Path) -> None:
        if path.resolve().is_relative_to(self.path.resolve()):
            path.unlink(missing_ok=True)
            with suppress(OSError):  # it is not empty
                path.parent.rmdir()

    def _save_state(self) -> None:
        write(self._state_file, json.dumps({"outputs": self._origins}))


@contextmanager
def claim(path: Path, overwrite: bool) -> Iterator[Folder]:
    """Sole use of a folder that is new, empty or ours."""
    if path.exists() and not path.is_dir():
        raise refuse(path, "is a file", "Give a folder for the output")
    ours = (path / OWN).is_dir()
    if not ours and not overwrite and any(p.name[0] != "." for p in path.glob("*")):
        remedy = "Choose a new or empty folder, or pass --overwrite to write into this one"
        raise refuse(path, "holds files that hmmdt did not make", remedy)
    (path / OWN).mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path / OWN / "lock").acquire(timeout=0)
    except Timeout:
        remedy = "Wait for it, or choose another folder"
        raise refuse(path, "is in use by another run", remedy) from None
    with lock:
        if ours:
            for partial in [*path.glob(f".*{PARTIAL}"), *path.glob(f"*/.*{PARTIAL}")]:
                partial.unlink()  # left by a killed run
        folder = Folder(path, overwrite)
        try:
            yield folder
        finally:
            folder.discard_unpublished()
