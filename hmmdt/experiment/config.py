"""From a TOML file and --set options to the settings of each system."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from math import prod
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec
import tomli_w
from msgspec import inspect

from hmmdt import __version__, limits
from hmmdt.criteria import NAMES
from hmmdt.errors import InputError, refuse, suggest
from hmmdt.files import read_text
from hmmdt.settings import Data, Section, Settings, about

Table = dict[str, Any]
Kind = TypeVar("Kind", bound=Section)

_PACKAGE = Path(__file__).parents[1]
BUNDLED = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
RESERVED = ("features", "stages", "figures", "config.toml", "model.npz", "results.json",
            "details.json", "report.html")  # fmt: skip


class Report(Section, frozen=True):
    """What is printed and drawn."""

    note: Annotated[str, about("A line above the results")] = ""
    tables: Annotated[dict[str, list[str]], about("Further tables: a title, and its systems")] = {}  # noqa: RUF012
    published: Annotated[dict[str, float], about("Published string accuracies, by system")] = {}  # noqa: RUF012
    figures: Annotated[bool, about("Draw the papers' figures into EXP/figures")] = False


class _Whole(Settings, frozen=True):
    data: Data = Data()
    report: Report = Report()


@dataclass(frozen=True)
class Config:
    data: Data
    report: Report
    systems: dict[str, Settings]

    def as_toml(self) -> str:
        return tomli_w.dumps({"version": __version__} | msgspec.to_builtins(self))


class _Source(NamedTuple):
    name: str
    text: str = ""

    def locate(self, key: str) -> str:
        found = re.search(rf"(?m)^[^#\n]*\b{re.escape(key.rpartition('.')[2])}\b", self.text)
        return f"{self.name}:{self.text.count(chr(10), 0, found.end()) + 1}" if found else self.name


def schema(kind: type = _Whole, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each dotted key, with msgspec's description of its field."""
    for field in inspect.type_info(kind).fields:  # type: ignore[attr-defined]
        if isinstance(field.type, inspect.StructType):
            yield from schema(field.type.cls, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, field


def _words(kind: Any) -> list[str]:
    """The strings that a field accepts."""
    if isinstance(kind, inspect.LiteralType):
        return [str(value) for value in kind.values]
    inner = [kind.type] if isinstance(kind, inspect.Metadata) else getattr(kind, "types", [])
    return [word for each in inner for word in _words(each)]


def _check(table: Table, kind: type[Kind], source: _Source) -> Kind:
    fields = dict(schema(kind))
    for name, value in table.items():
        section = isinstance(value, dict) and name not in fields
        for key in [f"{name}.{inner}" for inner in value or [""]] if section else [name]:
            if not any(
                known == key or (key.endswith(".") and known.startswith(key)) for known in fields
            ):
                moved = [known for known in fields if known.endswith("." + key.rpartition(".")[2])]
                cause = f"'{key.rstrip('.')}' is not a setting"
                raise refuse(source.locate(key.rstrip(".")), cause, suggest(key, moved or fields))
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).rpartition(" - at `$.")
        key = ".".join(re.split(r"[.\[`]", place)[:2]).rstrip(".")
        if wrong := re.fullmatch(r"Invalid enum value '(.*)'", cause):
            remedy = suggest(wrong[1], _words(fields[key].type))
        elif bound := re.search(r"[<>]= (\S+)", cause):
            remedy = f"The nearest valid value is {bound[1]}"
        else:
            remedy = "docs/config.md gives its type"
        raise refuse(
            source.locate(key), f"'{key}': {cause[:1].lower()}{cause[1:]}", remedy
        ) from None


def _merge(below: Table, above: Table) -> Table:
    return below | {
        key: _merge(below[key], value)
        if isinstance(value, dict) and isinstance(below.get(key), dict)
        else value
        for key, value in above.items()
    }


def _nest(key: str, value: Any) -> Table:
    return reduce(lambda inner, name: {name: inner}, reversed(key.split(".")), value)


def _flatten(table: Table, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        yield from (
            _flatten(value, f"{prefix}{key}.")
            if isinstance(value, dict)
            else [(prefix + key, value)]
        )


def _anchor(table: Table, folder: Path) -> None:
    """Make a checked table's paths absolute."""
    for part in ("train", "dev", "test"):
        if table.get("data", {}).get(part):
            table["data"][part] = str(folder.absolute() / table["data"][part])
    if ":" in table.get("discriminative", {}).get("criterion", ""):
        table["discriminative"]["criterion"] = str(
            folder.absolute() / table["discriminative"]["criterion"]
        )


def _points(name: str, system: Table, source: _Source) -> Iterator[tuple[str, Table]]:
    """The system itself, or each point of its sweep."""
    sweep = system.pop("sweep", {})
    axes: Table = dict(_flatten(sweep)) if isinstance(sweep, dict) else {"": None}
    if not all(isinstance(values, list) and values for values in axes.values()):
        raise refuse(source.locate("sweep"), "is not a sweep", "Write sweep.section.key = [values]")
    if prod(map(len, axes.values())) > limits.SYSTEMS:
        raise refuse(source.locate("sweep"), f"has over {limits.SYSTEMS} points", "Use fewer")
    for values in product(*axes.values()):
        label, table = name, system
        for key, value in zip(axes, values, strict=True):
            shown = "..".join(map(str, value)) if isinstance(value, list) else str(value).lower()
            label += "_" + re.sub(r"[^\w.=-]", "-", f"{key.rpartition('.')[2]}={shown}")
            table = _merge(table, _nest(key, value))
        yield label, table


def _digest(
    table: Table, source: _Source, folder: Path, depth: int
) -> tuple[Table, dict[str, Table]]:
    """The shared settings, and each system's own, with every `base` followed."""

    def base_of(holder: Table) -> tuple[Table, dict[str, Table]]:
        if "base" not in holder:
            return {}, {}
        if not isinstance(base := holder.pop("base"), str) or depth > 10:
            raise refuse(
                source.locate("base"), "'base' is no file, or leads in a circle", "Correct it"
            )
        return _read(folder / base if os.path.isfile(folder / base) else BUNDLED / base, depth + 1)

    table.pop("version", None)
    inherited, inherited_systems = base_of(table)
    listed = table.pop("systems", {})
    if not isinstance(listed, dict) or not all(isinstance(each, dict) for each in listed.values()):
        raise refuse(source.locate("systems"), "is not a table of systems", "Write [systems.NAME]")
    _check(table, _Whole, source)
    _anchor(table, folder)
    systems = {}
    for name, system in listed.items():
        if not re.fullmatch(r"\w[\w.=+-]{0,100}", name) or name.lower() in RESERVED:
            raise refuse(
                source.locate(name), f"'{name}' cannot name a system's folder", "Rename it"
            )
        own_base = {k: v for k, v in base_of(system)[0].items() if k not in ("data", "report")}
        for label, point in _points(name, system, source):
            _check(point, Settings, source)
            _anchor(point, folder)
            if own_base:  # in place of this file's shared settings
                own_base = msgspec.to_builtins(_check(own_base, Settings, source))
            implied = _nest("discriminative.criterion", name) if name in NAMES else {}
            systems[label] = _merge(_merge(own_base, implied), point)
    return _merge(inherited, table), systems or inherited_systems


def _parse(text: str, name: str) -> Table:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise refuse(name, f"is not TOML ({error})", "Correct that line") from None


def _read(path: Path, depth: int = 0) -> tuple[Table, dict[str, Table]]:
    text = read_text(path)
    return _digest(_parse(text, str(path)), _Source(str(path), text), path.parent, depth)


def parse_assignments(assignments: Sequence[str]) -> dict[str, Any]:
    """From --set's key=value, where a value that is not TOML is a string."""
    parsed = {}
    for key, equals, value in (assignment.partition("=") for assignment in assignments):
        if not equals:
            raise refuse(f"--set {key}", "has no value", "Write --set section.key=value")
        try:
            parsed[key.strip()] = _parse(f"value = {value}", "")["value"]
        except InputError:
            parsed[key.strip()] = value.strip()
    return parsed


def _finish(name: str, settings: Settings) -> Settings:
    """What single fields cannot check."""
    own, rate = settings.discriminative, settings.features.rate
    if own.criterion not in NAMES and ":" not in own.criterion:
        cause = f"'discriminative.criterion': there is no '{own.criterion}'"
        raise refuse(f"system {name}", cause, suggest(own.criterion, NAMES))
    if isinstance(own.shifts, tuple) and own.shifts[0] > own.shifts[1]:
        raise refuse(f"system {name}", "'discriminative.shifts' run backwards", "Swap them")
    if 0 < rate < limits.LOWEST_RATE:
        cause = f"'features.rate' is {rate} Hz"
        raise refuse(f"system {name}", cause, f"The nearest valid value is {limits.LOWEST_RATE}")
    return settings


def load_config(path: Path | None, overrides: Mapping[str, Any] | None = None) -> Config:
    """`overrides` have dotted keys. They apply to every system or, under systems.NAME, to one."""
    if (
        path
        and not path.exists()
        and (BUNDLED / path.name).is_file()
        and path.parent.name in ("", "conf")
    ):
        path = BUNDLED / path.name
    shared, systems = _read(path) if path else ({}, {})
    given = _Source("--set")
    table: Table = reduce(
        _merge, [_nest(key, value) for key, value in (overrides or {}).items()], {}
    )
    for_all, for_one = _digest(msgspec.to_builtins(table, enc_hook=str), given, Path(), 0)
    whole = _check(_merge(shared, for_all), _Whole, given)
    resolved = {}
    for name in dict.fromkeys([*(systems or ["ml"]), *for_one]):
        layers = [shared, systems.get(name, {}), for_all, for_one.get(name, {})]
        own = {k: v for k, v in reduce(_merge, layers).items() if k not in ("data", "report")}
        resolved[name] = _finish(name, _check(own, Settings, given))
    for name in {*whole.report.published, *(n for t in whole.report.tables.values() for n in t)}:
        if name not in resolved:
            raise refuse(
                path or "--set", f"[report] names no system '{name}'", suggest(name, resolved)
            )
    return Config(whole.data, whole.report, resolved)
