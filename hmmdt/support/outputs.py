"""Output folders, and the one rule that keeps a command from destroying anyone's work.

Each file that a command writes is recorded with its digest. A command removes only what the same
command wrote and nobody has changed since. To replace anything else it needs `overwrite`.

New files are written aside, and take their places only when `publish` is called. Until then a
refusal, a kill or a full disk leaves the old ones as they were.
"""

import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from hmmdt.support.errors import listing, refuse
from hmmdt.support.files import PARTIAL, write
from hmmdt.support.progress import log

BOOKKEEPING = ".hmmdt"  # the subfolder that holds the records, the lock and unpublished files
STATE = f"{BOOKKEEPING}/state.json"
CONFIG = "config.toml"  # describes the work, so a change of settings may replace it
EXPERIMENT = "run"  # `run`, `train`, `demo` and `report` count as this one command


class Written(msgspec.Struct, frozen=True):
    """The record of one file.

    Attributes
    ----------
    name
        The file's path within the output folder.
    command
        The command that wrote it.
    work
        A hash of the settings, data and code that it was made from.
    digest
        A hash of its content.
    """

    name: str
    command: str
    work: str
    digest: str


def _digest(path: Path) -> str | None:
    """Return a hash of the file's content, or None if there is no such file."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _migrated(names: Iterable[str], folder: Path) -> list[Written]:
    """Return records for a folder written by 0.1.0 or 0.2.0, which listed names but no digests.

    Nothing shows whether those files were changed, so all are protected as if they had been. The
    exception is the report, which `hmmdt report` can always draw again.
    """
    records = []
    for name in names:
        is_report = name == "report.html" or name.startswith("figures/")
        digest = _digest(folder / name) if is_report else None
        records.append(Written(name, EXPERIMENT if is_report else "", "", digest or ""))
    return records


def _read_records(folder: Path) -> list[Written]:
    state_file = folder / STATE
    if not state_file.exists():
        return []
    try:
        state = json.loads(state_file.read_bytes())
        if "outputs" in state:
            return _migrated(map(str, state["outputs"]), folder)
        return msgspec.convert(state["written"], list[Written])
    except (ValueError, KeyError, TypeError):
        raise refuse(state_file, "is damaged", "Delete it, and pass --overwrite") from None


class Outputs:
    """The files that one command writes into a folder. `locked` makes one."""

    def __init__(self, path: Path, command: str, overwrite: bool) -> None:
        self.path = path
        self.command = command
        self._overwrite = overwrite
        self._aside = path / BOOKKEEPING / "new"
        self._records = _read_records(path)
        self._unpublished: set[str] = set()
        # A report belongs to the same work as the results that it shows.
        self._work = next((r.work for r in self._records if r.name == "results.json"), "")

    def begin(self, work: str, patterns: Iterable[str] = ()) -> None:
        """Name the work to come, and raise InputError now if it could not be published later.

        Parameters
        ----------
        work
            A hash of its settings, data and code.
        patterns
            The names that it will write, with wildcards.
        """
        self._work = work
        existing = [path for pattern in patterns for path in self.path.glob(pattern)]
        self._refuse_to_replace(path.relative_to(self.path).as_posix() for path in existing)
        if not self._overwrite and (earlier := self.earlier_work()):
            cause = f"holds work made with other settings, data or code: {listing(earlier)}"
            remedy = "Choose another folder, or pass --overwrite to replace it"
            raise refuse(self.path, cause, remedy)

    def earlier_work(self) -> list[str]:
        """Return the unchanged files that this command made from other settings, data or code."""
        return [
            record.name
            for record in self._records
            if record.work != self._work and record.name != CONFIG and self._is_ours(record)
        ]

    def output(self, name: str) -> Path:
        """Return the path at which to write a file until it is published."""
        self._unpublished.add(name)
        return self._aside / name

    def publish(self) -> None:
        """Move the files that were written aside into the output folder, and record them."""
        digests = {name: _digest(self._aside / name) or "" for name in sorted(self._unpublished)}
        self._refuse_to_replace(n for n in digests if digests[n] != _digest(self.path / n))
        new = [Written(name, self.command, self._work, digests[name]) for name in digests]
        # Keep old and new records while the files move, so that after a kill each file matches one.
        self._save([*self._records, *new])
        for name in digests:
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self._aside / name).replace(self.path / name)
        self._save([record for record in self._records if record.name not in digests] + new)
        self._unpublished = set()

    def finish(self, patterns: Iterable[str] = ()) -> None:
        """Publish, and then remove this command's earlier work.

        Anything else stays. A warning names the files that match `patterns` but are not part of
        this work, since they would be taken for it.
        """
        self.publish()
        earlier = set(self.earlier_work())
        for name in earlier:
            (self.path / name).unlink()
            with suppress(OSError):  # the folder is not empty
                (self.path / name).parent.rmdir()
        self._save([record for record in self._records if record.name not in earlier])
        ours = {r.name for r in self._records if (r.command, r.work) == (self.command, self._work)}
        found = [path for pattern in patterns for path in self.path.glob(pattern)]
        if others := {path.relative_to(self.path).as_posix() for path in found} - ours:
            log.warning(
                f"{self.path} also holds {listing(others)}, which this run did not make and "
                "has left alone. Remove what no longer belongs there"
            )

    def discard_unpublished(self) -> None:
        """Delete the files that were written aside."""
        shutil.rmtree(self._aside, ignore_errors=True)

    def _is_ours(self, record: Written) -> bool:
        """Return whether this command wrote the file, and nobody has changed it since."""
        path = self.path / record.name
        is_inside = path.parent.resolve().is_relative_to(self.path.resolve())
        return record.command == self.command and is_inside and _digest(path) == record.digest

    def _refuse_to_replace(self, names: Iterable[str]) -> None:
        if self._overwrite:
            return
        existing = {name for name in names if (self.path / name).exists()}
        ours = {r.name for r in self._records if r.name in existing and self._is_ours(r)}
        if protected := existing - ours:
            cause = (
                f"holds files that this command did not write, or that were changed since: "
                f"{listing(protected)}"
            )
            remedy = "Choose another folder, or pass --overwrite to replace those files"
            raise refuse(self.path, cause, remedy)

    def _save(self, records: list[Written]) -> None:
        self._records = records
        write(self.path / STATE, msgspec.json.encode({"written": records}))


def refuse_foreign(path: Path, caches: Iterable[str] = ()) -> None:
    """Raise InputError if the folder has files but no outputs of hmmdt: it may be a mistyped DATA.

    The config and the `caches` subfolders are allowed, since a failed command leaves them behind.
    """
    recorded = {record.name for record in _read_records(path)}
    if recorded - {CONFIG}:
        return
    visible = {entry.name for entry in path.glob("*") if not entry.name.startswith(".")}
    our_caches = set(caches) if (path / BOOKKEEPING).is_dir() else set()
    if foreign := visible - recorded - our_caches:
        remedy = "Choose a new or empty folder, or pass --overwrite to write into this one"
        raise refuse(path, f"holds files that hmmdt did not make: {listing(foreign)}", remedy)


@contextmanager
def locked(path: Path, command: str, overwrite: bool) -> Iterator[Outputs]:
    """Lock an output folder for one command, and yield its Outputs. A missing folder is made."""
    if path.exists() and not path.is_dir():
        raise refuse(path, "is a file", "Give a folder for the output")
    was_used = (path / BOOKKEEPING).is_dir()
    (path / BOOKKEEPING).mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path / BOOKKEEPING / "lock").acquire(timeout=0)
    except Timeout:
        remedy = "Wait for it, or choose another folder"
        raise refuse(path, "is in use by another run", remedy) from None
    with lock:
        if was_used:
            for partial in [*path.glob(f".*{PARTIAL}"), *path.glob(f"*/.*{PARTIAL}")]:
                partial.unlink()  # left by a killed run
        outputs = Outputs(path, command, overwrite)
        try:
            yield outputs
        finally:
            outputs.discard_unpublished()
