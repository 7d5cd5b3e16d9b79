"""Whether two systems differ by more than chance."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from hmmdt.evaluation.error_rates import Transcripts, score
from hmmdt.evaluation.significance import paired_p

FEWEST_SPEAKERS = 5  # with fewer, utterances are resampled instead


def independent_groups(speakers: Mapping[str, str | None]) -> dict[str, str]:
    """Each utterance's speaker, whose errors go together; or its own id, if speakers are few."""
    are_enough = len(set(speakers.values())) >= FEWEST_SPEAKERS
    return {key: speaker if speaker and are_enough else key for key, speaker in speakers.items()}


def compare(
    references: Transcripts,
    first: Transcripts,
    second: Transcripts,
    *,
    speakers: Mapping[str, str | None] | None = None,
    characters: bool = False,
) -> float:
    """The p of a paired, two-sided permutation test of two systems' word errors.

    Parameters
    ----------
    speakers
        By utterance id. Without them utterances count as independent, which flatters a difference.
    """
    groups = independent_groups(dict.fromkeys(references) | dict(speakers or {}))

    def errors(hypotheses: Transcripts) -> np.ndarray:
        counts: Counter[str] = Counter()
        for key, words in references.items():
            counts[groups[key]] += score({key: words}, hypotheses, characters=characters).errors
        return np.array(list(counts.values()))

    return paired_p(errors(first), errors(second))
