"""From a published corpus to Kaldi data directories."""

from os import PathLike
from pathlib import Path

from hmmdt.corpus.kaldi import directory_files, write_directory
from hmmdt.corpus.layouts import LAYOUTS, read_layout
from hmmdt.errors import refuse, suggest


def prepare(
    layout: str, source: str | PathLike[str], out: str | PathLike[str], *, overwrite: bool = False
) -> dict[str, int]:
    """Write out/train, out/dev and out/test. Returns the number of utterances in each."""
    if layout not in LAYOUTS:
        raise refuse(f"layout {layout}", "does not exist", suggest(layout, LAYOUTS))
    parts = read_layout(layout, Path(source))
    for part in () if overwrite else ("train", "dev", "test"):
        wanted = directory_files(parts[part]) if part in parts else {}
        for name in ("wav.scp", "text", "utt2spk", "segments"):
            path = Path(out, part, name)
            if path.exists() and path.read_bytes() != wanted.get(name, "").encode():
                raise refuse(path, "lists other data", "Choose another folder, or pass --overwrite")
    for part in ("train", "dev", "test"):
        if part in parts:
            write_directory(Path(out, part), parts[part])
        else:
            Path(out, part, "wav.scp").unlink(missing_ok=True)
    return {part: len(utterances) for part, utterances in parts.items()}
