"""A test of whether two systems' transcripts differ in their errors by more than chance."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from hmmdt.evaluation.error_rates import Transcripts, score
from hmmdt.evaluation.significance import paired_p

FEWEST_SPEAKERS = 5  # with fewer speakers, utterances are resampled instead of speakers


def independent_groups(speakers: Mapping[str, str | None]) -> dict[str, str]:
    """Return the group with which each utterance is resampled, by utterance id.

    The group is the utterance's speaker, because one speaker's errors are correlated. If the
    speaker is unknown or there are too few speakers, it is the utterance's own id.
    """
    enough_speakers = len(set(speakers.values()) - {None}) >= FEWEST_SPEAKERS
    return {
        key: speaker if speaker and enough_speakers else key for key, speaker in speakers.items()
    }


def compare(
    references: Transcripts,
    first: Transcripts,
    second: Transcripts,
    *,
    speakers: Mapping[str, str | None] | None = None,
    characters: bool = False,
) -> float:
    """Return the p-value of a paired, two-sided permutation test of two systems' word errors.

    Parameters
    ----------
    references, first, second
        The true transcripts and each system's hypotheses, by utterance id.
    speakers
        The speaker of each utterance id. Without them, utterances count as independent, which
        makes a difference look more significant than it is.
    characters
        Count errors in characters instead of words.
    """
    groups = independent_groups(dict.fromkeys(references) | dict(speakers or {}))

    def errors_by_group(hypotheses: Transcripts) -> np.ndarray:
        counts: Counter[str] = Counter()
        for key, words in references.items():
            counts[groups[key]] += score({key: words}, hypotheses, characters=characters).errors
        return np.array(list(counts.values()))

    return paired_p(errors_by_group(first), errors_by_group(second))
