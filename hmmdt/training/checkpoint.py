"""Where a training loop keeps its state between iterations."""

from pathlib import Path
from typing import NamedTuple

from hmmdt.support import archive
from hmmdt.support.archive import Record


class Checkpoint(NamedTuple):
    """The path must name everything that the state depends on. With none, nothing is kept."""

    path: Path | None = None

    def resume(self, kind: type[Record]) -> Record | None:
        """The state that was saved last, if any."""
        return archive.load_cached(self.path, kind) if self.path else None

    def save(self, state: object) -> None:
        """Replace the saved state."""
        if self.path:
            archive.save(self.path, state)

    def part(self, name: object) -> "Checkpoint":
        """For one of several loops within a stage."""
        if self.path is None:
            return self
        key = self.path.name.partition(".")[0]
        return Checkpoint(self.path.with_name(f"{key}.{archive.digest(name)}.checkpoint.npz"))


UNSAVED = Checkpoint()
