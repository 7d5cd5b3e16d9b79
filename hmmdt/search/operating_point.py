"""The operating point: every cost and threshold that decides between words and no words.

It depends on the model, the grammar in use and the user's options, and never on the grammar that
the model was trained with. The costs and beams below are multiplied by `Model.unit` to give
nats.
"""

import math
from dataclasses import dataclass

import numpy as np

from hmmdt.acoustic.model import Model
from hmmdt.grammar.automata import Grammar
from hmmdt.support.arrays import Array

# What the background pays for each frame between pauses. A word that is short or slurred fits the
# background about as well as itself, while a noise fits the background far better than any word.
# A closed set, which is a list of words or phrases, has no word penalty. It gets the lower cost,
# or breaths and bumps would become words.
BACKGROUND_COST, CLOSED_SET_BACKGROUND_COST = 4.0, 2.0
UNFINISHED_COST = 150.0  # at an utterance's end, a whole string wins unless it fits this much worse
RESTART_COST = 200.0  # times the seconds that should part two strings: the cost of not waiting
BIGRAM_SCALE, BIGRAM_PENALTY = 13.0, 15.0  # where the model has tuned no bigram of its own
SEARCH_BEAM = 170.0

# The confidence that a word needs in continuous speech: always, and when a closed set is spotted.
CONTINUOUS_CONFIDENCE, SPOTTED_CONFIDENCE = 0.4, 0.85
SENSITIVITY_SCALE = 2.0  # the logits of a threshold for each logit of the sensitivity

# The seconds without a word that end an utterance by default. The first is longer than the closure
# of a stop consonant. A model with no background needs the second, or a breath would be a word.
SHORT_PAUSE, PAUSE_WITHOUT_BACKGROUND = 0.3, 1.0
CLOSED_SHARE = 0.1  # a string that cannot grow ends after this share of the user's pause


@dataclass(frozen=True)
class OperatingPoint:
    """Costs in nats, and thresholds in logits. The defaults are those of a plain Viterbi search.

    Attributes
    ----------
    word_penalty
        What a path pays for each word.
    grammar_scale
        What the grammar's log weights are multiplied by.
    background_cost
        What a path pays for each frame of the background, except in continuous speech. That is a
        segment which had to be cut short, or goes on from one, because no pause came.
    restart_cost
        What a path pays to begin another string with no pause before it.
    unfinished_cost
        What a path pays to stop in the middle of a string.
    known_threshold
        A word is rejected if the log odds that it is in the vocabulary are lower.
    correct_threshold
        In continuous speech, a word is rejected if the log odds that it is right are lower.
    search_beam
        The narrowest beam of the search.
    selection_beam
        The beam of the coarse pass that selects which states to score; 0 scores them all.
    short_pause, closed_pause
        The seconds of quiet that end a segment, and that must follow a string that cannot go on.
    """

    word_penalty: float = 0.0
    grammar_scale: float = 1.0
    background_cost: float = 0.0
    restart_cost: float = math.inf
    unfinished_cost: float = math.inf
    known_threshold: float = -math.inf
    correct_threshold: float = -math.inf
    search_beam: float = math.inf
    selection_beam: float = 0.0
    short_pause: float = SHORT_PAUSE
    closed_pause: float = SHORT_PAUSE

    @property
    def rejects(self) -> bool:
        """Whether a threshold applies to every word, as with `--reject`."""
        return self.known_threshold > -math.inf

    @property
    def tests_continuous_speech(self) -> bool:
        """Whether a word must pass a threshold where there are no pauses around it."""
        return self.correct_threshold > -math.inf

    def clearances(self, correct: Array, known: Array, in_continuous_speech: bool) -> Array:
        """Return how far words with these log odds are above the nearest threshold that applies."""
        correct_threshold = self.correct_threshold if in_continuous_speech else -math.inf
        return np.minimum(known - self.known_threshold, correct - correct_threshold)


def _logit(probability: float) -> float:
    """Return the log odds. Importing SciPy's would add a fifth to the time of a short command."""
    return math.log(probability / (1 - probability))


def operating_point(
    model: Model,
    grammar: Grammar,
    sensitivity: float | None = None,
    pause: float | None = None,
    exact: bool = False,
) -> OperatingPoint:
    """Return a model's operating point under this grammar, for the options of `hmmdt.load`."""
    tuning, unit, is_closed_set = model.tuning, model.unit, grammar.kind == "closed set"
    has_background = model.has_background

    scale, penalty = 1.0, tuning.lone_penalty if is_closed_set else tuning.penalty
    if grammar.kind == "bigram" and tuning.bigram_scale:
        scale, penalty = tuning.bigram_scale, tuning.bigram_penalty
    elif grammar.kind == "bigram":
        scale, penalty = BIGRAM_SCALE * unit, BIGRAM_PENALTY * unit

    # A path pays a word's whole bigram cost as it enters the word, so the beam must allow for it.
    bigram_cost = scale * math.log(len(model.words)) if grammar.kind == "bigram" else 0.0

    short_pause = SHORT_PAUSE if has_background else PAUSE_WITHOUT_BACKGROUND
    closed_pause = short_pause
    if pause is not None and not grammar.allows_any_string:
        closed_pause = min(max(short_pause, CLOSED_SHARE * pause), pause)
    # A closed set's first word is spared the penalty, but a second one may well be an insertion.
    restart_cost = RESTART_COST * unit * max(closed_pause, short_pause)
    restart_cost += max(tuning.penalty - penalty, 0)

    known_threshold, correct_threshold = -math.inf, _logit(CONTINUOUS_CONFIDENCE)
    if sensitivity is not None and model.calibration:
        leniency = SENSITIVITY_SCALE * _logit(sensitivity)
        known_threshold = model.calibration.reject_below - leniency
        correct_threshold = _logit(SPOTTED_CONFIDENCE if is_closed_set else CONTINUOUS_CONFIDENCE)
        correct_threshold -= leniency

    return OperatingPoint(
        word_penalty=penalty,
        grammar_scale=scale,
        background_cost=unit * (CLOSED_SET_BACKGROUND_COST if is_closed_set else BACKGROUND_COST),
        restart_cost=restart_cost,
        unfinished_cost=UNFINISHED_COST * unit,
        known_threshold=known_threshold,
        correct_threshold=correct_threshold if has_background else -math.inf,
        search_beam=math.inf if exact else SEARCH_BEAM * unit + bigram_cost,
        # A lone word often vies with silence, which the coarse model judges worst.
        selection_beam=0.0 if exact or is_closed_set else tuning.beam,
        short_pause=short_pause,
        closed_pause=closed_pause,
    )
