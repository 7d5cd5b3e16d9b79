"""Results as files for a paper or a spreadsheet: CSV and LaTeX."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from typing import Any

from hmmdt.experiment.results import Results, error_count
from hmmdt.experiment.tables import Table, caveats, tables

COLUMNS = ("system", "set", "of", "wer", "ser", "wer_spread", "ser_spread", "wer_low", "wer_high",
           "p", "baseline", "speakers", "errors", "words", "wer_gain", "ser_gain")  # fmt: skip
_LATEX = str.maketrans(
    {mark: "\\" + mark for mark in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": "$<$", ">": "$>$", "|": "$|$", "±": r"$\pm$", "\n": " "}
)


def _records(results: Results) -> Iterator[dict[str, Any]]:
    """Yield the CSV's rows: a system's figures on each set, then those of its seeds and folds."""
    for name, system in results["systems"].items():
        for part in ("dev", "test"):
            if figures := system.get(part):
                low, high = figures["wer_interval"]
                place = {"system": name, "set": part, "speakers": figures["speakers"]}
                whole = {
                    "of": "all",
                    "errors": error_count(figures),
                    "wer_low": low,
                    "wer_high": high,
                    "baseline": system["baseline"],
                }
                yield figures | place | whole
                for kind in ("seed", "fold"):
                    for label, rates in figures.get(f"{kind}s", {}).items():
                        yield rates | place | {"of": f"{kind} {label}"}


def as_csv(results: Results) -> str:
    """Return CSV with a row for each system and set, and for each of their seeds and folds.

    Rates are in percent. A system's name begins with a letter, digit or underscore, so no
    spreadsheet will take a cell for a formula.
    """
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    writer.writerows(_records(results))
    return text.getvalue()


def _table(table: Table, notes: Sequence[str]) -> str:
    header, *body = (" & ".join(map(_escaped, row)) + r" \\" for row in table.rows)
    caption = " ".join([table.title.rstrip(".") + ".", table.caption, *filter(None, notes)])
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_escaped(caption)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",  # only if too wide
        r"\begin{tabular}{l" + "r" * (len(table.rows[0]) - 1) + "}",
        r"\toprule", header, r"\midrule", *body, r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]  # fmt: skip
    return "\n".join(lines) + "\n"


def _escaped(text: str) -> str:
    """Return the text as LaTeX, with a true minus sign before a negative number."""
    return re.sub(r"(?<![^\s(])-(?=\d)", "$-$", text.translate(_LATEX))


def as_latex(results: Results) -> str:
    """Return the tables that a run prints, as LaTeX. Each caption can stand alone in a paper."""
    notes = [results["report"]["note"], *caveats(results)]
    latex_tables = [_table(table, notes) for table in tables(results)]
    return "\n".join(["% Needs the packages booktabs and graphicx.", *latex_tables])
