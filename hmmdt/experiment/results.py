"""The figures that compare systems, and the tables that show them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hmmdt.arrays import Array
from hmmdt.corpus.records import Utterance
from hmmdt.scoring import Transcripts, score
from hmmdt.significance import interval, paired_p

FEWEST_SPEAKERS = 5  # with fewer, utterances are resampled instead

Results = dict[str, Any]


def _by_speaker(utterances: Sequence[Utterance], heard: Transcripts) -> Array:
    """Rows of word errors, words, wrong strings and strings; a column for each speaker."""
    enough = len({u.speaker for u in utterances}) >= FEWEST_SPEAKERS
    groups: dict[str, dict[str, Sequence[str]]] = defaultdict(dict)
    for u in utterances:
        groups[(enough and u.speaker) or u.id][u.id] = u.words or ()
    scores = [score(references, heard) for references in groups.values()]
    return np.array([(s.errors, s.words, s.wrong_strings, s.strings) for s in scores]).T


def evaluate(
    utterances: Sequence[Utterance], heard: Transcripts, baseline: Transcripts | None
) -> dict[str, Any]:
    errors, words, wrong, strings = _by_speaker(utterances, heard)
    figures: dict[str, Any] = score({u.id: u.words or () for u in utterances}, heard).as_dict()
    figures |= {"wer_interval": interval(errors, words), "ser_interval": interval(wrong, strings)}
    if baseline is not None:
        figures["p"] = paired_p(errors, _by_speaker(utterances, baseline)[0])
    return figures


def table_rows(
    results: Results, names: Sequence[str], published: Mapping[str, float]
) -> list[list[str]]:
    """A header, then a row for each system."""
    part = "test" if "test" in results["systems"][names[0]] else "dev"
    header = ["System", "Dev WER", f"{part.title()} WER (95%)", "SER (95%)", "String accuracy"]
    rows = [[*header, *["Published"] * bool(published), "p", "Against"]]
    for name in names:
        system = results["systems"][name]
        own = system[part]
        rates = [
            "{:.2f} ({:.1f}-{:.1f})".format(own[k], *own[f"{k}_interval"]) for k in ("wer", "ser")
        ]
        row = [
            name + " (no gain)" * system.get("no_gain", False),
            f"{system['dev']['wer']:.2f}",
            *rates,
        ]
        row.append(f"{own['string_accuracy']:.2f}")
        if published:
            row.append(f"{published[name]:.2f}" if name in published else "")
        rows.append(
            [
                *row,
                f"{max(own['p'], 0.001):.3f}" if "p" in own else "",
                system.get("baseline") or "",
            ]
        )
    return rows


def _markdown(rows: list[list[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    ruled = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in ruled)


def tables(results: Results) -> dict[str, list[list[str]]]:
    shown = results["report"]["tables"] | {"All systems": list(results["systems"])}
    return {
        title: table_rows(results, names, results["report"]["published"])
        for title, names in shown.items()
        if names
    }


def summary(results: Results) -> str:
    """What a run prints when it ends."""
    parts = [results["report"]["note"]]
    parts += [
        f"{title}, in percent\n\n{_markdown(rows)}" for title, rows in tables(results).items()
    ]
    if results["folds"]:
        parts.append(f"Cross-validated over speakers, in {results['folds']} folds.")
    else:
        parts.append(f"Best on dev: {results['best']}")
    return "\n\n".join(filter(None, parts))
