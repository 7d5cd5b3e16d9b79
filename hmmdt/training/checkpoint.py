"""Where a training loop keeps its state between iterations."""

from pathlib import Path
from typing import NamedTuple

from hmmdt.support import archive
from hmmdt.support.archive import Record


class Checkpoint(NamedTuple):
    """The file that holds a loop's state. If `path` is None, nothing is saved.

    The path must identify everything that the state depends on, or a stale state could be resumed.
    """

    path: Path | None = None

    def resume(self, kind: type[Record]) -> Record | None:
        """Return the state that was saved last, as a record of this kind, or None."""
        return archive.load_cached(self.path, kind) if self.path else None

    def save(self, state: object) -> None:
        """Replace the saved state."""
        if self.path:
            archive.save(self.path, state)

    def part(self, name: object) -> "Checkpoint":
        """Return a separate checkpoint for the loop called `name`, one of several in a stage."""
        if self.path is None:
            return self
        key = self.path.name.partition(".")[0]
        return Checkpoint(self.path.with_name(f"{key}.{archive.digest(name)}.checkpoint.npz"))


UNSAVED = Checkpoint()
