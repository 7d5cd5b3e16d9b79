"""Conversion of a published corpus to Kaldi data directories."""

from pathlib import Path

from hmmdt.corpus.kaldi import FILES, directory_files
from hmmdt.corpus.layouts import LAYOUTS, read_layout
from hmmdt.support import archive
from hmmdt.support.errors import refuse, suggest
from hmmdt.support.files import Where, write
from hmmdt.support.outputs import locked

PARTS = ("train", "dev", "test")


def prepare(
    layout: str,
    source: Where,
    out: Where,
    *,
    speaker_pattern: str | None = None,
    overwrite: bool = False,
) -> dict[str, int]:
    """List the corpus at `source` in the Kaldi data directories out/train, out/dev and out/test.

    `layout` names the way in which the corpus is arranged, such as "tidigits". The result is the
    number of utterances in each directory.
    """
    if layout not in LAYOUTS:
        raise refuse(f"layout {layout}", "does not exist", suggest(layout, LAYOUTS))
    parts = read_layout(layout, Path(source), speaker_pattern)
    files = {
        f"{part}/{name}": text
        for part, utterances in parts.items()
        for name, text in directory_files(utterances).items()
    }
    with locked(Path(out), "prepare", overwrite) as outputs:
        outputs.begin(archive.digest(files))
        for name, text in files.items():
            write(outputs.output(name), text)
        outputs.finish([f"{part}/{name}" for part in PARTS for name in FILES])
    return {part: len(utterances) for part, utterances in parts.items()}
