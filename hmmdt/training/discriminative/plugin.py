"""A criterion of one's own, from a Python file that a config names."""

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
from hmmdt.training.discriminative.interface import NO_RIVAL, Criterion, Measures, evaluate

_sibling_modules: set[str] = set()  # that criteria have imported from beside their files


def _is_sibling(name: str, folder: Path) -> bool:
    top = name.partition(".")[0]
    file = Path(getattr(sys.modules[name], "__file__", None) or "")
    return file == folder / f"{top}.py" or file.is_relative_to(folder / top)


def _run_file(path: Path) -> dict[str, Any]:
    """As Python runs a script: it can import the files beside it, as they are now."""
    while _sibling_modules:
        sys.modules.pop(_sibling_modules.pop(), None)
    sys.path[:] = [str(path.parent), *(p for p in sys.path if p != str(path.parent))]
    importlib.invalidate_caches()
    before = set(sys.modules)
    # Bytecode would hide an edit made within the same second.
    theirs, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        return runpy.run_path(str(path))
    finally:
        sys.dont_write_bytecode = theirs
        _sibling_modules.update(n for n in set(sys.modules) - before if _is_sibling(n, path.parent))


class FileCriterion:
    """The function that "file.py:function" names. Making one runs the file."""

    def __init__(self, name: str) -> None:
        self.name = name
        path, _, function = name.rpartition(":")
        self._path = Path(path).absolute()
        try:
            self._function = _run_file(self._path)[function]
            self.__signature__ = signature(self._function)
            losses, slopes = evaluate(self, Measures.of(np.array([[-1.0, NO_RIVAL]])))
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

    def digest(self) -> str:
        """Of its source and of its answers."""
        siblings = [getattr(sys.modules[name], "__file__", "") for name in sorted(_sibling_modules)]
        sources = [read_bytes(Path(file)) for file in (self._path, *siblings)]
        return archive.digest(sources, digest_of_answers(self))


def digest_of_answers(criterion: Criterion) -> str:
    """It changes with anything that the criterion reads, in a file or not."""
    measures = random_measures(3000, 3)
    scales = 10 ** np.random.default_rng(0).uniform(-1.5, 1.5, (3000, 1))
    with np.errstate(all="ignore"):
        answers = evaluate(criterion, measures._replace(d=measures.d * scales))
    return archive.digest([np.asarray(answer) for answer in answers])
