"""Errors in the user's input, each with its place, its cause and a remedy."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import TypeVar

Result = TypeVar("Result")


@dataclass(frozen=True)
class Problem:
    """One fault in the input: where it is, what is wrong, and how to fix it."""

    where: str  # a file, "file:line", or a setting
    cause: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.where}: {self.cause}. {self.remedy}."


class InputError(Exception):
    """Bad input. The command line prints each of `problems` on a line, with no traceback."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


def refuse(where: object, cause: str, remedy: str) -> InputError:
    """Return the InputError to raise for a single problem."""
    return InputError(Problem(str(where), cause, remedy))


def with_problems_last(outcomes: Iterable[Result | Problem]) -> Iterator[Result]:
    """Yield the outcomes that are no problems, and then raise one InputError for any that are."""
    problems = []
    for outcome in outcomes:
        if isinstance(outcome, Problem):
            problems.append(outcome)
        else:
            yield outcome
    if problems:
        raise InputError(*problems)


def missing_package(where: object, error: ModuleNotFoundError) -> InputError:
    """Return the error for something that needs more than an install for decoding has."""
    package = str(error.name).partition(".")[0]
    remedy = "Run `pip install .` in hmmdt's folder, which installs the whole toolkit"
    if package in ("aiohttp", "wyoming"):
        remedy = "Run `pip install aiohttp wyoming`"
    return refuse(where, f"needs the package {package}, which is not installed", remedy)


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """Return a remedy that names the choice nearest to `wrong`."""
    nearest = get_close_matches(wrong, list(choices), n=1, cutoff=0)
    return f"The nearest is '{nearest[0]}'" if nearest else "Remove it"


def listing(names: Iterable[str], most: int = 10) -> str:
    """Return the first `most` names, sorted, for a message: "a, b, c and 7 more"."""
    ordered = sorted(names)
    shown = ", ".join(ordered[:most])
    if len(ordered) > most:
        return f"{shown} and {len(ordered) - most} more"
    return shown
