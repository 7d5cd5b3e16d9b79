#!/usr/bin/env python3
"""Rewrite the docs that come from the source: the config keys, and the API reference."""

import dataclasses
import inspect as python
import json
import re
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import NODEFAULT, inspect

import hmmdt
from hmmdt.experiment.schema import schema

DOCS = Path(__file__).parents[1] / "docs"
KEYS_HEADING = "## Keys\n"
SECTIONS = {
    "Recognising": ("hmmdt.recognizer", "hmmdt.decoding"),
    "Aligning": ("hmmdt.alignment",),
    "Training": (
        "hmmdt.api",
        "hmmdt.experiment",
        "hmmdt.training.discriminative.gradcheck",
        "hmmdt.estimator",
        "hmmdt.exporting",
    ),
    "Scoring and errors": ("hmmdt.evaluation", "hmmdt.support"),
    "One utterance": ("hmmdt.stepwise", "hmmdt.acoustic", "hmmdt.training.discriminative.gradient"),
}


def is_by_epoch(kind: Any) -> bool:
    """Return whether this is a list of numbers, which a setting has only for its epochs."""
    return isinstance(kind, inspect.VarTupleType) and isinstance(kind.item_type, inspect.FloatType)


def values(kind: Any) -> str:
    """What a setting of this type may be, in words."""
    match kind:
        case inspect.Metadata():
            return values(kind.type)
        case inspect.UnionType() if is_by_epoch(kind.types[-1]):
            return ", or ".join([*map(values, kind.types[:-1]), "one for each epoch"])
        case inspect.UnionType():
            return ", or ".join(map(values, kind.types))
        case inspect.LiteralType():
            return ", ".join(f"`{value}`" for value in kind.values)
        case inspect.IntType() if kind.ge is not None:
            return f"an integer, {kind.ge:.10g} to {kind.le:.10g}"
        case inspect.FloatType() if kind.ge is not None:
            return f"{kind.ge:.10g} to {kind.le:.10g}"
        case inspect.VarTupleType(item_type=inspect.UnionType(types=(shift, _))):
            return f"a pair ({values(shift)}), or one for each epoch"
        case inspect.VarTupleType() | inspect.ListType():
            return f"a list ({values(kind.item_type)})"
        case inspect.DictType():
            return "a table"
    return {inspect.BoolType: "`true`, `false`", inspect.StrType: "text"}[type(kind)]


def config_page() -> str:
    """The page as it is, with a new table of keys."""
    lines = ["", "| Key | Default | Values | Meaning |", "|---|---|---|---|"]
    for key, field in schema():
        default = field.default_factory() if field.default is NODEFAULT else field.default
        meaning = field.type.extra_json_schema["description"]
        lines.append(f"| `{key}` | `{json.dumps(default)}` | {values(field.type)} | {meaning} |")
    prose = (DOCS / "config.md").read_text().partition(KEYS_HEADING)[0]
    return prose + KEYS_HEADING + "\n".join(lines) + "\n"


def signature(thing: Any) -> str:
    """Without annotations, which the source and editors show better."""
    if python.isclass(thing) and (
        dataclasses.is_dataclass(thing) or issubclass(thing, tuple | Exception)
    ):
        return ""
    own = python.signature(thing)
    bare = [p.replace(annotation=p.empty) for p in own.parameters.values() if p.name != "self"]
    return str(python.Signature(bare))


def fields_of(thing: Any) -> list[str]:
    """Return the names of a record's fields, in order. A model's are not public."""
    if dataclasses.is_dataclass(thing) and thing is not hmmdt.Model:
        return [field.name for field in dataclasses.fields(thing) if field.name[0] != "_"]
    return list(getattr(thing, "_fields", ()))


def entry(name: str, thing: Any) -> str:
    """A heading, and the docstring: its first paragraph as text, and the rest as it is laid out."""
    summary, _, rest = (python.getdoc(thing) or "").partition("\n\n")
    head = name if isinstance(thing, property) else name + signature(thing)
    text = f"### `{name}`\n\n" + (f"`{head}`\n\n" if head != name else "") + f"{summary}\n\n"
    if fields := fields_of(thing):
        text += f"Its fields are {', '.join(f'`{field}`' for field in fields)}.\n\n"
    return text + (f"```text\n{rest}\n```\n\n" if rest else "")


def returned_types() -> list[type]:
    """Return hmmdt's record types that public functions return or hold, but that are not public."""
    public = [getattr(hmmdt, name) for name in hmmdt.__all__]
    methods = [m for thing in public for n, m in vars(thing).items() if n[0] != "_"]
    waiting, found = [*public, *filter(python.isfunction, methods)], []
    while waiting:
        thing = waiting.pop()
        hints = {} if thing is hmmdt.Model else typing.get_type_hints(thing)
        for hint in hints.values() if python.isclass(thing) else [hints.get("return")]:
            new = {kind for kind in _types_in(hint) if kind not in (*public, *found)}
            found += new
            waiting += new
    return found


def _types_in(hint: Any) -> Iterator[type]:
    if python.isclass(hint) and hint.__module__.startswith("hmmdt"):
        yield hint
    for inner in typing.get_args(hint):
        yield from _types_in(inner)


def api_page() -> str:
    """Every public name, in the order of its source."""
    text = "# API reference\n\n`scripts/references.py` makes this page from the docstrings. "
    text += "The [API guide](api.md) has examples.\n\n"
    things = {name: getattr(hmmdt, name) for name in hmmdt.__all__}
    things |= {kind.__name__: kind for kind in returned_types()}
    in_order = sorted(
        things, key=lambda n: (things[n].__module__, python.getsourcelines(things[n])[1])
    )
    for title, modules in SECTIONS.items():
        text += f"## {title}\n\n"
        for module in modules:
            for name in (n for n in in_order if things[n].__module__.startswith(module)):
                text += entry(name, things[name])
                for member, value in vars(things[name]).items():
                    is_own = getattr(value, "__module__", "").startswith("hmmdt")
                    if (
                        member[0] != "_"
                        and name != "Model"
                        and (is_own or isinstance(value, property))
                    ):
                        text += entry(f"{name}.{member}", value)
    return re.sub(r"\n+$", "\n", text)


def pages() -> dict[Path, str]:
    """The text that each generated page should have."""
    return {DOCS / "config.md": config_page(), DOCS / "reference.md": api_page()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
