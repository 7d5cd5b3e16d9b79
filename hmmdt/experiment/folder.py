"""Output folders: whose they are, who is using them, and whether they hold finished work."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from hmmdt import archive
from hmmdt.archive import Record
from hmmdt.errors import refuse
from hmmdt.features.store import FOLDER
from hmmdt.files import PARTIAL, write
from hmmdt.training.checkpoint import Checkpoint

OWN = ".hmmdt"  # a folder with this inside is ours
_HASHED = re.compile(r"[0-9a-f]{20}(\.checkpoint)?\.(npz|f32)")


class Folder:
    def __init__(self, path: Path, overwrite: bool) -> None:
        self.path, self._overwrite = path, overwrite
        self._state_file = path / OWN / "state.json"
        self._state: dict[str, Any] = {"identity": "", "finished": False, "outputs": []}
        if self._state_file.exists():
            self._state = json.loads(self._state_file.read_bytes())
        self._in_use: set[str] = set()

    def begin(self, identity: str) -> None:
        """Say what the folder is to hold. The results of anything else are removed."""
        if identity == self._state["identity"]:
            return
        if self._state["finished"] and not self._overwrite:
            remedy = "Choose another folder, or pass --overwrite to redo the stages that changed"
            raise refuse(self.path, "holds finished work with other settings or data", remedy)
        self._record(finished=False, identity="")
        for name in self._state["outputs"]:
            if (path := self.path / name).resolve().is_relative_to(self.path.resolve()):
                path.unlink(missing_ok=True)
                with suppress(OSError):
                    path.parent.rmdir()
        self._record(identity=identity, outputs=[])

    def output(self, name: str) -> Path:
        """Where to write a result."""
        if name not in self._state["outputs"]:
            self._record(outputs=[*self._state["outputs"], name])
        return self.path / name

    def has(self, key: str) -> bool:
        return (self.path / "stages" / f"{key}.npz").exists()

    def stage(self, key: str, kind: type[Record], make: Callable[[Checkpoint], Record]) -> Record:
        """The result that `key` names: from disk, or made now, from its checkpoint if any."""
        path = self.path / "stages" / f"{key}.npz"
        self._in_use.add(key)
        if not path.exists():
            archive.save(path, make(Checkpoint(path.with_suffix(".checkpoint.npz"))))
        return archive.load(path, kind)

    def finish(self, feature_files: list[str] | None = None) -> None:
        """Mark the work as finished, and delete the caches that it did not use."""
        self._record(finished=True)
        used = {f"{key}.npz" for key in self._in_use}
        used |= {
            Path(name).stem + suffix for name in feature_files or [] for suffix in (".f32", ".npz")
        }
        for path in [*self.path.glob("stages/*"), *self.path.glob(f"{FOLDER}/*")]:
            if _HASHED.fullmatch(path.name) and path.name not in used:
                path.unlink()

    def _record(self, **changes: object) -> None:
        self._state |= changes
        write(self._state_file, json.dumps(self._state))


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
        raise refuse(
            path, "is in use by another run", "Wait for it, or choose another folder"
        ) from None
    with lock:
        for pattern in (f".*{PARTIAL}", f"*/.*{PARTIAL}") if ours else ():  # left by a killed run
            for partial in path.glob(pattern):
                partial.unlink()
        yield Folder(path, overwrite)
