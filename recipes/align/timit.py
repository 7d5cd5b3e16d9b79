"""TIMIT's sentences with the times that people marked, and how far an aligner's are from those."""

from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

import numpy as np

RATE = 16000
Timed = tuple[str, float | None, float | None]  # a word or a phone, its start and its end

# TIMIT's phones that a dictionary writes otherwise. The reduced vowels all count as one.
SAME_AS = {
    "ax": "ah", "ax-h": "ah", "ix": "ah", "ih": "ah", "axr": "er", "ux": "uw", "hv": "hh",
    "el": "l", "em": "m", "en": "n", "nx": "n", "eng": "ng", "dx": "t",
}  # fmt: skip
RELEASES = {
    "bcl": ["b"],
    "dcl": ["d", "jh"],
    "gcl": ["g"],
    "kcl": ["k"],
    "pcl": ["p"],
    "tcl": ["t", "ch"],
}
NO_PHONES = ("h#", "pau", "epi", "q")


class Tiers(NamedTuple):
    words: list[Timed]
    phones: list[Timed]


def _read_tier(path: Path) -> list[Timed]:
    rows = map(str.split, path.read_text().splitlines())
    return [(label, int(start) / RATE, int(end) / RATE) for start, end, label in rows]


def _with_whole_stops(phones: list[Timed]) -> list[Timed]:
    """Return the phones with each closure and its release as one, as a dictionary has them."""
    joined, closure = [], None
    for label, start, end in phones:
        if label in RELEASES.get(closure, ()):
            joined[-1] = (label, joined[-1][1], end)
        elif label not in NO_PHONES:
            joined.append((RELEASES.get(label, [label])[0], start, end))
        closure = label
    return joined


def sentences(folder: Path, speakers: str) -> dict[Path, Tiers]:
    """Return the marked times of each recording in the speakers' folders that match a pattern."""
    return {
        path: Tiers(
            _read_tier(path.with_suffix(".wrd")),
            _with_whole_stops(_read_tier(path.with_suffix(".phn"))),
        )
        for path in sorted(folder.glob(f"{speakers}/*.wav"))
    }


def _gaps(marked: list[Timed], found: list[Timed]) -> list[float]:
    """Return the gaps at the start and end of each word or phone that both tiers have."""
    found = [item for item in found if item[1] is not None]
    labels = ([SAME_AS.get(t.lower(), t.lower()) for t, *_ in tier] for tier in (marked, found))
    return [
        found[in_found + n][edge] - marked[in_marked + n][edge]
        for in_marked, in_found, size in SequenceMatcher(None, *labels, False).get_matching_blocks()
        for n in range(size)
        for edge in (1, 2)
    ]


def error_cells(marked: list[Tiers], found: list[Tiers]) -> list[str]:
    """Return, for words and then phones: the mean gap, the share within 20 ms, the share compared.

    The mean has a 95% interval, by a bootstrap over the sentences.
    """
    cells = []
    for tier in (0, 1):
        gaps = [1000 * np.abs(_gaps(a[tier], b[tier])) for a, b in zip(marked, found, strict=True)]
        sums, counts = np.array([(each.sum(), len(each)) for each in gaps]).T
        draws = np.random.default_rng(0).integers(len(gaps), size=(2000, len(gaps)))
        low, high = np.quantile(sums[draws].sum(axis=1) / counts[draws].sum(axis=1), [0.025, 0.975])
        cells += [
            f"{sums.sum() / counts.sum():.1f} ({low:.1f}-{high:.1f})",
            f"{100 * np.mean(np.concatenate(gaps) <= 20):.0f}%",
            f"{100 * counts.sum() / (2 * sum(len(each[tier]) for each in marked)):.1f}%",
        ]
    return cells
