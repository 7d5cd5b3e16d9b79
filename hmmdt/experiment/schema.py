"""Checking a table of settings against their declarations, with a remedy for each mistake."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import inspect

from hmmdt.settings import Data, Report, Section, Settings
from hmmdt.support.errors import refuse, suggest

Table = dict[str, Any]
Kind = TypeVar("Kind", bound=Section)


class Whole(Settings, frozen=True):
    """The top level of a config: the settings that systems share, and [data] and [report]."""

    data: Data = Data()
    report: Report = Report()


class Source(NamedTuple):
    """The origin of some settings: a config file with its text, or the command line."""

    name: str
    text: str = ""

    def locate(self, key: str) -> str:
        """Return "name:line" for the first line that holds the last part of a dotted key.

        If no line holds it, return just the name.
        """
        found = re.search(rf"(?m)^[^#\n]*\b{re.escape(key.rpartition('.')[2])}\b", self.text)
        if not found:
            return self.name
        line = self.text.count("\n", 0, found.end()) + 1
        return f"{self.name}:{line}"


def schema(kind: type = Whole, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each dotted key of `kind`, with msgspec's description of its field."""
    for field in inspect.type_info(kind).fields:  # type: ignore[attr-defined]
        if isinstance(field.type, inspect.StructType):
            yield from schema(field.type.cls, f"{prefix}{field.encode_name}.")
        else:
            yield prefix + field.encode_name, field


def assignments(table: Table) -> dict[str, Any]:
    """Return a checked table's values by dotted key, such as "ml.mixtures"."""
    flat: Table = {}
    for name, value in table.items():
        if isinstance(value, dict):
            flat |= {f"{name}.{key}": inner for key, inner in value.items()}
        else:
            flat[name] = value
    return flat


def _choices(kind: Any) -> list[str]:
    """Return the strings that a field of this type accepts."""
    if isinstance(kind, inspect.LiteralType):
        return [str(value) for value in kind.values]
    inner = [kind.type] if isinstance(kind, inspect.Metadata) else getattr(kind, "types", [])
    return [choice for each in inner for choice in _choices(each)]


def _check_keys(table: Table, keys: list[str], source: Source) -> None:
    """Raise InputError, with a suggestion, if the table has a key that is not in `keys`."""
    sections = {key.partition(".")[0] for key in keys if "." in key}
    for name, value in table.items():
        if name in sections and isinstance(value, dict):
            written = [f"{name}.{inner}" for inner in value]
        else:
            written = [name]
        for key in written:
            if key not in keys:
                moved = [known for known in keys if known.endswith("." + key.rpartition(".")[2])]
                raise refuse(
                    source.locate(key), f"'{key}' is not a setting", suggest(key, moved or keys)
                )


@cache
def _fields(kind: type) -> dict[str, Any]:
    return dict(schema(kind))


def checked(table: Table, kind: type[Kind], source: Source) -> Kind:
    """Convert the table to settings of type `kind`. Raise InputError at its first mistake."""
    fields = _fields(kind)
    _check_keys(table, list(fields), source)
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).rpartition(" - at `$.")
        key = ".".join(re.split(r"[.\[`]", place)[:2]).rstrip(".")
        if wrong := re.fullmatch(r"Invalid enum value '(.*)'", cause):
            remedy = suggest(wrong[1], _choices(fields[key].type))
        elif bound := re.search(r"[<>]= (\S+)", cause):
            remedy = f"The nearest valid value is {bound[1]}"
        else:
            remedy = "docs/config.md says what it may be"
        cause = f"'{key}': {cause[:1].lower()}{cause[1:]}"
        raise refuse(source.locate(key), cause, remedy) from None
