"""Loading a user's criterion from the Python file that a config names."""

import importlib
import runpy
import sys
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np

from hmmdt.support import archive
from hmmdt.support.arrays import Array
from hmmdt.support.errors import refuse
from hmmdt.support.files import read_bytes
from hmmdt.training.discriminative.gradcheck import random_measures
from hmmdt.training.discriminative.interface import (
    NO_RIVAL,
    Criterion,
    Measures,
    at_epoch,
    evaluate,
)

_sibling_modules: set[str] = set()  # the modules that a criterion imported from its own folder


def _is_sibling(name: str, folder: Path) -> bool:
    """Return whether the imported module `name` comes from a file or package in `folder`."""
    top = name.partition(".")[0]
    file = Path(getattr(sys.modules[name], "__file__", None) or "")
    return file == folder / f"{top}.py" or file.is_relative_to(folder / top)


def _run_file(path: Path) -> dict[str, Any]:
    """Run a Python file, and return its global names.

    Like a script, it can import the files beside it. They are loaded afresh on every run.
    """
    while _sibling_modules:
        sys.modules.pop(_sibling_modules.pop(), None)
    sys.path[:] = [str(path.parent), *(p for p in sys.path if p != str(path.parent))]
    importlib.invalidate_caches()
    before = set(sys.modules)
    # Bytecode would hide an edit made within the same second.
    previous_setting, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        return runpy.run_path(str(path))
    finally:
        sys.dont_write_bytecode = previous_setting
        _sibling_modules.update(n for n in set(sys.modules) - before if _is_sibling(n, path.parent))


class FileCriterion:
    """The criterion that "file.py:function" names.

    Creating one runs the file and tries the function, and raises InputError if either fails.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        path, _, function = name.rpartition(":")
        self._path = Path(path).absolute()
        try:
            self._function = _run_file(self._path)[function]
            self.__signature__ = signature(self._function)
            losses, slopes = evaluate(at_epoch(self), Measures.of(np.array([[-1.0, NO_RIVAL]])))
            if (
                np.shape(losses) != (1,)
                or np.shape(slopes) != (1, 2)
                or not np.isfinite(slopes).all()
            ):
                raise ValueError("it returned the wrong shapes, or slopes that are not finite")
        except Exception as error:
            remedy = "Define f(d) to return a loss for each row of d, and a slope for each entry"
            raise refuse(name, f"is not a criterion ({error!r})", remedy) from None

    def __call__(self, *variable: Array, **named: Any) -> tuple[Array, Array]:
        return self._function(*variable, **named)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return FileCriterion, (self.name,)  # a cluster's worker runs the file itself

    def sources(self) -> list[bytes]:
        """Return the content of the criterion's file, and of those beside it that it imported."""
        siblings = [getattr(sys.modules[name], "__file__", "") for name in sorted(_sibling_modules)]
        return [read_bytes(Path(file)) for file in (self._path, *siblings)]


def digest_of_answers(criterion: Criterion) -> str:
    """Return a hash of the criterion's losses and slopes on fixed random measures.

    This detects changes that its source does not show, such as in a data file that it reads.
    """
    measures = random_measures(3000, 3)
    scales = 10 ** np.random.default_rng(0).uniform(-1.5, 1.5, (3000, 1))
    with np.errstate(all="ignore"):
        answers = evaluate(criterion, measures._replace(d=measures.d * scales))
    return archive.digest([np.asarray(answer) for answer in answers])
