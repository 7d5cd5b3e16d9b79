"""Results as tables, for the terminal and the report."""

from collections.abc import Mapping, Sequence
from typing import Any

from hmmdt.experiment.results import Results, has_enough_words
from hmmdt.training.splits import CAVEATS

SMALLEST_P = 0.001  # the smallest p-value that the permutation test can resolve

Rows = list[list[str]]

NO_FIGURES = (
    "There are too few recordings to hold some out and measure the errors. For a figure, pass "
    "--test DATA, or cross-validate in another folder with --set data.folds=5."
)


def scored_part(results: Results) -> str | None:
    """Return the set that the tables show: "test", else "dev" if it is large enough, else None."""
    system = results["systems"][results["best"]]
    if "test" in system:
        return "test"
    return "dev" if has_enough_words(system["dev"]) else None


def _heading(results: Results, part: str) -> str:
    """Return the name of a set, with a mark if its speakers may have been trained on."""
    speakers = (results["systems"][results["best"]][part] or {}).get("speakers")
    return part.title() + (f" (speakers {speakers})" if speakers in CAVEATS else "")


def caveats(results: Results) -> list[str]:
    """Return what the figures mean, for each set whose speakers may have been trained on."""
    system = results["systems"][results["best"]]
    shown = {
        "dev": system["dev"] if has_enough_words(system["dev"]) else None,
        "test": system.get("test"),
    }
    return [
        CAVEATS[figures["speakers"]].format(part=part)
        for part, figures in shown.items()
        if figures and figures.get("speakers") in CAVEATS
    ]


def _label(name: str, system: Mapping[str, Any], results: Results) -> str:
    if system.get("no_gain"):
        return f"{name} (no gain)"
    if fell_back := system.get("folds_without_gain"):
        seeds = results.get("seeds", 1)
        runs = f"{max(results['folds'], 1) * seeds} {'runs' if seeds > 1 else 'folds'}"
        return f"{name} (no gain in {fell_back} of {runs})"
    return name


def _with_interval(figures: Mapping[str, Any], rate: str) -> str:
    low, high = figures[f"{rate}_interval"]
    spread = f" ± {figures[rate + '_spread']:.2f}" if "seeds" in figures else ""
    return f"{figures[rate]:.2f}{spread} ({low:.1f}-{high:.1f})"


def _row(results: Results, name: str, part: str) -> dict[str, str]:
    system, published = results["systems"][name], results["report"]["published"]
    figures = system[part]
    row = {"System": _label(name, system, results)}
    if part != "dev":
        dev_wer = f"{system['dev']['wer']:.2f}" if has_enough_words(system["dev"]) else "-"
        row[f"{_heading(results, 'dev')} WER"] = dev_wer
    row[f"{_heading(results, part)} WER (95%)"] = _with_interval(figures, "wer")
    row["SER (95%)"] = _with_interval(figures, "ser")
    row["String accuracy"] = f"{figures['string_accuracy']:.2f}"
    if published:
        row["Published"] = f"{published[name]:.2f}" if name in published else ""
    row["p"] = f"{max(figures['p'], SMALLEST_P):.3f}" if "p" in figures else ""
    return row | {"Against": system.get("baseline") or ""}


def tables(results: Results) -> dict[str, Rows]:
    """Return each table by its title, as a header row and then a row for each system."""
    part = scored_part(results)
    if part is None:
        return {}
    listed = results["report"]["tables"] | {"All systems": list(results["systems"])}
    by_title = {}
    for title, names in listed.items():
        if rows := [_row(results, name, part) for name in names]:
            by_title[title] = [list(rows[0]), *(list(row.values()) for row in rows)]
    by_fold = {name: system[part].get("folds") for name, system in results["systems"].items()}
    if folds := by_fold[results["best"]]:
        fold_rows = [["System", *folds]]
        for name, rates in by_fold.items():
            fold_rows.append([name, *(f"{fold['wer']:.2f}" for fold in rates.values())])
        by_title["Word errors in each fold"] = fold_rows
    return by_title


def markdown(rows: Sequence[Sequence[str]]) -> str:
    """Return the rows as a Markdown table with aligned columns. The first row is the header."""
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    ruled = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in ruled)


def summary(results: Results) -> str:
    """Return the text that a run prints when it ends: its tables, and notes on reading them."""
    parts = [results["report"]["note"]]
    parts += [f"{title}, in percent\n\n{markdown(rows)}" for title, rows in tables(results).items()]
    best = results["best"]
    if (seeds := results.get("seeds", 1)) > 1:
        parts.append(f"Means of {seeds} seeds, ± their standard deviation, which p counts too.")
    if results["folds"]:
        is_known = results["systems"][best]["test"]["speakers"] != "unknown"
        over = "speakers" if is_known else "utterances"
        parts.append(f"Cross-validated over {over}, in {results['folds']} folds.")
    elif has_enough_words(results["systems"][best]["dev"]):
        parts.append(f"Best on dev: {best}")
    else:
        parts.append(f"With no dev set to choose by, model.npz is the last system: {best}")
    parts += caveats(results)
    if scored_part(results) is None:
        parts.append(NO_FIGURES)
    return "\n\n".join(filter(None, parts))
