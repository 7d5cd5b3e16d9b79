"""From a published corpus to Kaldi data directories."""

from pathlib import Path

from hmmdt.corpus.kaldi import FILES, directory_files, write_directory
from hmmdt.corpus.layouts import LAYOUTS, read_layout
from hmmdt.support.errors import refuse, suggest
from hmmdt.support.files import Where

PARTS = ("train", "dev", "test")


def _refuse_other_lists(folder: Path, wanted: dict[str, str]) -> None:
    for name in FILES:
        path = folder / name
        if path.exists() and path.read_bytes() != wanted.get(name, "").encode():
            raise refuse(path, "lists other data", "Choose another folder, or pass --overwrite")


def prepare(layout: str, source: Where, out: Where, *, overwrite: bool = False) -> dict[str, int]:
    """Write out/train, out/dev and out/test. Returns the number of utterances in each."""
    if layout not in LAYOUTS:
        raise refuse(f"layout {layout}", "does not exist", suggest(layout, LAYOUTS))
    parts = read_layout(layout, Path(source))
    if not overwrite:
        for part in PARTS:
            _refuse_other_lists(
                Path(out, part), directory_files(parts[part]) if part in parts else {}
            )
    for part in PARTS:
        if part in parts:
            write_directory(Path(out, part), parts[part])
        else:
            Path(out, part, "wav.scp").unlink(missing_ok=True)
    return {part: len(utterances) for part, utterances in parts.items()}
