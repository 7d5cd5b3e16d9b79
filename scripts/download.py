#!/usr/bin/env python3
"""download.py URL FOLDER: fetch a tar archive and unpack it as FOLDER, whole or not at all."""

import sys
import tarfile
import tempfile
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen


def download(url: str, folder: Path) -> None:
    print(f"Downloading {url}", file=sys.stderr)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        unpacked, packed = Path(scratch, "corpus"), Path(scratch, "archive")
        with urlopen(url, timeout=60) as response, packed.open("wb") as file:
            file.writelines(iter(lambda: response.read(2**20), b""))
        with tarfile.open(packed) as archive:
            archive.extractall(unpacked, filter="data")
        first, *others = unpacked.iterdir()
        (unpacked if others else first).rename(folder)


if __name__ == "__main__":
    url, folder = sys.argv[1:]
    try:
        if not Path(folder).exists():
            download(url, Path(folder))
    except (OSError, EOFError, ValueError, HTTPException, tarfile.TarError) as error:
        sys.exit(f"error: {url}: {error}. Download it yourself, and pass --corpus DIR.")
