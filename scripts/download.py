#!/usr/bin/env python3
"""download.py URL FOLDER: fetch a tar archive and unpack it as FOLDER, whole or not at all."""

import shutil
import sys
import tarfile
import tempfile
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen


def unpack(archive: tarfile.TarFile, member: tarfile.TarInfo, folder: Path) -> None:
    """Only contents are taken: no links, owners or modes. Python 3.11.2 has no filter for that."""
    path = (folder / member.name).resolve()
    if not (member.isfile() or member.isdir()) or not path.is_relative_to(folder.resolve()):
        raise ValueError(f"{member.name} is not a plain file inside the archive")
    if member.isfile():
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            shutil.copyfileobj(archive.extractfile(member), file)


def download(url: str, folder: Path) -> None:
    print(f"Downloading {url}", file=sys.stderr)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        unpacked, packed = Path(scratch, "corpus"), Path(scratch, "archive")
        with urlopen(url, timeout=60) as response, packed.open("wb") as file:
            shutil.copyfileobj(response, file)
        with tarfile.open(packed) as archive:
            for member in archive:
                unpack(archive, member, unpacked)
        first, *others = unpacked.iterdir()
        (unpacked if others else first).rename(folder)


if __name__ == "__main__":
    url, folder = sys.argv[1:]
    try:
        if not Path(folder).exists():
            download(url, Path(folder))
    except (OSError, EOFError, ValueError, HTTPException, tarfile.TarError) as error:
        sys.exit(f"error: {url}: {error}. Download it yourself, and pass --corpus DIR.")
