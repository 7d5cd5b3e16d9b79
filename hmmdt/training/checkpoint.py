"""Where a training loop keeps its state between iterations."""

from pathlib import Path
from typing import NamedTuple

from hmmdt import archive
from hmmdt.archive import Record


class Checkpoint(NamedTuple):
    """The path must name everything that the state depends on. With none, nothing is kept."""

    path: Path | None = None

    def resume(self, kind: type[Record]) -> Record | None:
        return archive.load(self.path, kind) if self.path and self.path.exists() else None

    def save(self, state: object) -> None:
        if self.path:
            archive.save(self.path, state)

    def part(self, name: object) -> "Checkpoint":
        """For one of several loops within a stage."""
        if self.path is None:
            return self
        return Checkpoint(
            self.path.with_name(f"{archive.digest(self.path.name, name)}.checkpoint.npz")
        )


UNSAVED = Checkpoint()
