#!/usr/bin/env python3
"""Rewrite the table of keys in docs/config.md from the schema."""

import json
from pathlib import Path
from typing import Any

from msgspec import NODEFAULT, inspect

from hmmdt.experiment.config import schema

PAGE = Path(__file__).parents[1] / "docs/config.md"
HEADING = "## Keys\n"


def values(kind: Any) -> str:
    match kind:
        case inspect.Metadata():
            return values(kind.type)
        case inspect.UnionType():
            return ", or ".join(map(values, kind.types))
        case inspect.LiteralType():
            return ", ".join(f"`{value}`" for value in kind.values)
        case inspect.IntType() | inspect.FloatType() if kind.ge is not None:
            whole = "whole, " * isinstance(kind, inspect.IntType)
            return f"{whole}{kind.ge:.10g} to {kind.le:.10g}"
        case inspect.TupleType():
            return f"a pair ({values(kind.item_types[0])})"
        case inspect.VarTupleType() | inspect.ListType():
            return f"a list ({values(kind.item_type)})"
        case inspect.DictType():
            return "a table"
    return {inspect.BoolType: "`true`, `false`", inspect.StrType: "text"}[type(kind)]


def page() -> str:
    lines = ["", "| Key | Default | Values | Meaning |", "|---|---|---|---|"]
    for key, field in schema():
        default = field.default_factory() if field.default is NODEFAULT else field.default
        meaning = field.type.extra_json_schema["description"]
        lines.append(f"| `{key}` | `{json.dumps(default)}` | {values(field.type)} | {meaning} |")
    return PAGE.read_text().partition(HEADING)[0] + HEADING + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
