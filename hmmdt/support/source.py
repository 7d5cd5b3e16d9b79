"""hmmdt's own files, and hashes of them, so that no cache outlives the code that filled it."""

import hashlib
from functools import cache
from pathlib import Path

VERSION = "0.2.0"
PACKAGE = Path(__file__).parents[1]
DEMO = PACKAGE / "digits"  # the recordings that `hmmdt demo` uses


@cache
def source_digest(*folders: str, without: tuple[str, ...] = ()) -> str:
    """Return a hash of the modules in these folders of the package, or by default in all of it.

    Modules whose paths start with one of `without` are left out.
    """
    hashed = hashlib.sha256()
    for folder in folders or ("",):
        for path in sorted((PACKAGE / folder).rglob("*.py")):
            if not path.relative_to(PACKAGE).as_posix().startswith(without):
                hashed.update(path.read_bytes())
    return hashed.hexdigest()[:16]
