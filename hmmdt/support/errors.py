"""What is wrong with the user's input, said so that they can fix it."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches


@dataclass(frozen=True)
class Problem:
    """One thing that is wrong."""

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
    """The error to raise for a single problem."""
    return InputError(Problem(str(where), cause, remedy))


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """A remedy that names the nearest valid choice."""
    nearest = get_close_matches(wrong, list(choices), n=1, cutoff=0)
    return f"The nearest is '{nearest[0]}'" if nearest else "Remove it"


def listing(names: Iterable[str], most: int = 10) -> str:
    """The names in order, for a message: "a, b, c and 7 more"."""
    ordered = sorted(names)
    shown = ", ".join(ordered[:most])
    if len(ordered) > most:
        return f"{shown} and {len(ordered) - most} more"
    return shown
