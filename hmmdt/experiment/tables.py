"""Results as tables with captions, for the terminal, the report and a paper."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from hmmdt.experiment.results import Results, error_count, has_enough_words
from hmmdt.training.splits import CAVEATS

SMALLEST_P = 0.001  # the smallest p-value that the permutation test can resolve
CAPTION_WIDTH = 100  # characters in a line, on the terminal

Rows = list[list[str]]


class Table(NamedTuple):
    """A table's title, its rows with the header first, and the sentences that explain it."""

    title: str
    rows: Rows
    caption: str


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


def _of_any_system(results: Results, part: str) -> Any:
    """Return one system's figures on a set, for facts about the set that all systems share."""
    return results["systems"][results["best"]][part]


def _heading(results: Results, part: str) -> str:
    """Return the name of a set, with a mark if its speakers may have been trained on."""
    status = (_of_any_system(results, part) or {}).get("speakers")  # new, shared or unknown
    return part.title() + (f" (speakers {status})" if status in CAVEATS else "")


def caveats(results: Results) -> list[str]:
    """Return a warning for each set whose speakers may have been trained on."""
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
    return f"{figures[rate]:.2f}{spread} ({low:.1f} to {high:.1f})"


def _p_text(p: float) -> str:
    """Return a p-value as a paper prints it."""
    return f"< {SMALLEST_P}" if p < SMALLEST_P else f"{p:.3f}"


def _gain_text(figures: Mapping[str, Any]) -> str:
    """Return the relative gain in word errors with its interval, or nothing with no baseline."""
    if "wer_gain" not in figures:
        return ""
    gain, low, high = map(round, (figures["wer_gain"], *figures["wer_gain_interval"]))
    return f"{gain} ({low} to {high})"


def _row(results: Results, name: str, part: str) -> dict[str, str]:
    """Return every cell that a system's row may have, by the heading of its column."""
    system, published = results["systems"][name], results["report"]["published"]
    figures = system[part]
    row = {"System": _label(name, system, results)}
    if part != "dev":
        dev_wer = f"{system['dev']['wer']:.2f}" if has_enough_words(system["dev"]) else ""
        row[f"{_heading(results, 'dev')} WER"] = dev_wer
    return row | {
        "Errors": f"{error_count(figures):,.{1 if 'seeds' in figures else 0}f}",
        f"{_heading(results, part)} WER": _with_interval(figures, "wer"),
        "SER": _with_interval(figures, "ser"),
        "Published SER": f"{100 - published[name]:.2f}" if name in published else "",
        "Gain": _gain_text(figures),
        "p": _p_text(figures["p"]) if "p" in figures else "",
        "Against": system.get("baseline") or "",
    }


def _data_caption(results: Results, part: str) -> str:
    """Return the sentences that say what was tested, in how many folds and with how many seeds."""
    figures, seeds = _of_any_system(results, part), results.get("seeds", 1)
    size = f"{figures['words']:,.0f} words in {figures['strings']:,.0f} utterances"
    if results["folds"]:
        over = "utterances" if figures.get("speakers") == "unknown" else "speakers"
        data = f"Cross-validation over {over} in {results['folds']} folds, with {size} in all."
    else:
        data = f"The {part} set has {size}."
    return data + (f" Figures are means of {seeds} seeds." if seeds > 1 else " One seed was run.")


def _statistics_caption(results: Results, part: str, baselines: set[str]) -> str:
    """Return the sentences that explain the intervals, the gains and the test."""
    has_seeds = results.get("seeds", 1) > 1
    units = _of_any_system(results, part).get("resampled", "speakers")
    text = "Word (WER) and string (SER) error rates are in percent"
    text += f", with 95% bootstrap intervals over {units}."
    text += " After ± is the standard deviation over seeds." if has_seeds else ""
    if baselines:
        baseline = min(baselines) if len(baselines) == 1 else "the system under Against"
        test = f"t test over {units} and seeds" if has_seeds else f"permutation test over {units}"
        text += f" Gain is the percentage of word errors that are removed, relative to {baseline},"
        text += f" and p is from a paired, two-sided {test}."
    return text


def _systems_table(results: Results, part: str, title: str, names: Sequence[str]) -> Table:
    """Return a row for each system, without any column that is empty or says nothing new."""
    rows = [_row(results, name, part) for name in names]
    columns = {heading: [row[heading] for row in rows] for heading in rows[0]}
    baselines = set(columns["Against"]) - {""}
    if len(baselines) == 1:
        del columns["Against"]  # the caption names it
    if columns["SER"] == columns[f"{_heading(results, part)} WER"]:
        del columns["SER"]
    shown = [[heading, *cells] for heading, cells in columns.items() if any(cells)]
    caption = f"{_data_caption(results, part)} {_statistics_caption(results, part, baselines)}"
    return Table(title, [list(row) for row in zip(*shown, strict=True)], caption)


def tables(results: Results) -> list[Table]:
    """Return the config's own tables, then a table of all the systems, and one of any folds."""
    part = scored_part(results)
    if part is None:
        return []
    listed = results["report"]["tables"] | {"All systems": list(results["systems"])}
    made = [_systems_table(results, part, title, names) for title, names in listed.items() if names]
    by_fold = {name: system[part].get("folds") for name, system in results["systems"].items()}
    if folds := by_fold[results["best"]]:
        rows = [["System", *(f"Fold {number}" for number in folds)]]
        for name, rates in by_fold.items():
            rows.append([name, *(f"{fold['wer']:.2f}" for fold in rates.values())])
        made.append(
            Table("Word error rates in each fold, in percent", rows, _data_caption(results, part))
        )
    return made


def markdown(rows: Sequence[Sequence[str]]) -> str:
    """Return the rows as a Markdown table with aligned columns. The first row is the header."""
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    ruled = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in ruled)


def summary(results: Results) -> str:
    """Return the text that a run prints when it ends: its tables, and notes on reading them."""
    parts = [results["report"]["note"]]
    for title, rows, caption in tables(results):
        parts += [title, markdown(rows), textwrap.fill(caption, CAPTION_WIDTH)]
    best = results["best"]
    if not results["folds"]:
        if has_enough_words(results["systems"][best]["dev"]):
            parts.append(f"Best on dev: {best}")
        else:
            parts.append(f"With no dev set to choose by, model.npz is the last system: {best}")
    parts += caveats(results)
    if scored_part(results) is None:
        parts.append(NO_FIGURES)
    return "\n\n".join(filter(None, parts))
