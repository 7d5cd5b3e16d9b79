"""Reading a TOML config: its shared settings, its systems, their sweeps and their bases."""

import os
import re
import tomllib
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from functools import reduce
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import msgspec

from hmmdt.acoustic.model_file import ENGLISH
from hmmdt.experiment.old_settings import migrate
from hmmdt.experiment.schema import Source, Table, Whole, assignments, checked
from hmmdt.features import pretrained
from hmmdt.settings import Settings
from hmmdt.support import limits
from hmmdt.support.errors import refuse
from hmmdt.support.files import read_text
from hmmdt.support.source import PACKAGE
from hmmdt.training.discriminative import catalogue

BUNDLED = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parent / "conf"
# The names in an experiment's folder, which a system's subfolder may not take.
RESERVED = ("features", "stages", "figures", "config.toml", "model.npz", "results.json",
            "results.csv", "results.tex", "details.json", "report.html", "guesses.txt")  # fmt: skip
DEEPEST_BASE = 10  # the longest chain of `base` files; a longer one is taken for a cycle
PATH_KEYS = ("data.train", "data.dev", "data.test", "data.background", "ml.lexicon")


@dataclass
class Layer:
    """The settings from one file, or from the command line, with their paths made absolute.

    Attributes
    ----------
    shared
        The settings for every system, including those inherited from a base.
    systems
        Each system's settings by name, including those inherited from a base.
    written
        Only the settings written in this source, by system. The key None holds the shared ones.
    """

    source: Source
    shared: Table = field(default_factory=dict)
    systems: dict[str, Table] = field(default_factory=dict)
    written: dict[str | None, Table] = field(default_factory=dict)


def merged(*tables: Table) -> Table:
    """Return the tables merged recursively. Where several have a key, the last one wins."""
    result: Table = {}
    for table in tables:
        for key, value in table.items():
            both_tables = isinstance(value, dict) and isinstance(result.get(key), dict)
            result[key] = merged(result[key], value) if both_tables else value
    return result


def nested(key: str, value: Any) -> Table:
    """Return the table for a dotted key: "ml.mixtures" and 4 give {"ml": {"mixtures": 4}}."""
    return reduce(lambda inner, name: {name: inner}, reversed(key.split(".")), value)


def system_part(table: Table) -> Table:
    """Return the table without the sections that belong to the whole experiment."""
    return {key: value for key, value in table.items() if key in Settings.__struct_fields__}


def _leaves(table: Table, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _with_absolute_paths(table: Table, folder: Path) -> Table:
    """Return a checked table with each relative path in it resolved against `folder`."""

    def absolute(path: Any) -> Any:
        return str(folder.absolute() / path) if isinstance(path, str) else [*map(absolute, path)]

    for key, value in assignments(table).items():
        names_code = key == "discriminative.criterion" and catalogue.names_a_file(value)
        names_folder = key == "features.encoder" and value not in pretrained.NAMES
        names_model = key == "data.from" and (value != ENGLISH or (folder / value).exists())
        if value and (key in PATH_KEYS or names_code or names_folder or names_model):
            table = merged(table, nested(key, absolute(value)))
    return table


def _sweep_points(name: str, system: Table, source: Source) -> Iterator[tuple[str, Table]]:
    """Yield a name and a table for each point of the sweep. A system without one is one point."""
    sweep = system.pop("sweep", {})
    axes: Table = dict(_leaves(sweep)) if isinstance(sweep, dict) else {"": None}
    if not all(isinstance(values, list) and values for values in axes.values()):
        raise refuse(source.locate("sweep"), "is not a sweep", "Write sweep.section.key = [values]")
    if prod(map(len, axes.values())) > limits.SYSTEMS:
        raise refuse(source.locate("sweep"), f"has over {limits.SYSTEMS} points", "Use fewer")
    for values in product(*axes.values()):
        label, table = name, system
        for key, value in zip(axes, values, strict=True):
            shown = "..".join(map(str, value)) if isinstance(value, list) else str(value).lower()
            label += "_" + re.sub(r"[^\w.=-]", "-", f"{key.rpartition('.')[2]}={shown}")
            table = merged(table, nested(key, value))
        yield label, table


def _pop_base(holder: Table, source: Source, folder: Path, depth: int) -> Layer:
    """Remove `base` from `holder`, and return the layer of the file that it names, if any."""
    if "base" not in holder:
        return Layer(source)
    name = holder.pop("base")
    if not isinstance(name, str) or depth > DEEPEST_BASE:
        raise refuse(source.locate("base"), "'base' is no file, or leads in a circle", "Correct it")
    return read_layer(folder / name if os.path.isfile(folder / name) else BUNDLED / name, depth + 1)


def layer_of(table: Table, source: Source, folder: Path, depth: int = 0) -> Layer:
    """Check a parsed table, whose paths are relative to `folder`, and return it as a Layer."""
    # A config that hmmdt wrote has a version. It lists every key, so none is reported as unused.
    is_resolved = table.pop("version", None) is not None
    base = _pop_base(table, source, folder, depth)
    listed = table.pop("systems", {})
    if not isinstance(listed, dict) or not all(isinstance(each, dict) for each in listed.values()):
        raise refuse(source.locate("systems"), "is not a table of systems", "Write [systems.NAME]")
    migrate(table, source)
    checked(table, Whole, source)
    layer = Layer(
        source, merged(base.shared, _with_absolute_paths(table, folder)), written={None: table}
    )
    for name, system in listed.items():
        if not re.fullmatch(r"\w[\w.=+-]{0,100}", name) or name.lower() in RESERVED:
            raise refuse(
                source.locate(name), f"'{name}' cannot name a system's folder", "Rename it"
            )
        system_base = system_part(_pop_base(system, source, folder, depth).shared)
        if system_base:  # fill in its defaults, so that it replaces this file's shared settings
            system_base = msgspec.to_builtins(checked(system_base, Settings, source))
        implied = nested("discriminative.criterion", name) if name in catalogue.NAMES else {}
        for label, point in _sweep_points(name, system, source):
            point = deepcopy(point)  # the points of a sweep share their tables
            migrate(point, source)
            checked(point, Settings, source)
            layer.systems[label] = merged(system_base, implied, _with_absolute_paths(point, folder))
            layer.written[label] = point
    layer.systems = layer.systems or base.systems
    if is_resolved:
        layer.written = {}
    return layer


def parse_toml(text: str, name: str) -> Table:
    """Parse a config file's text. Raise InputError with the line number if it is not valid TOML."""
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise refuse(name, f"is not TOML ({error})", "Correct that line") from None


def read_layer(path: Path, depth: int = 0) -> Layer:
    """Read a config file as a Layer. `depth` counts the `base` links that led to it."""
    text = read_text(path)
    return layer_of(parse_toml(text, str(path)), Source(str(path), text), path.parent, depth)
