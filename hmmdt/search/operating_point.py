"""The operating point: what a path pays, beyond its frames' likelihoods, and how it is searched.

It depends on the model, the grammar in use and the user's options, and never on the grammar that
the model was trained with. The costs and beams below are multiplied by `Model.unit` to give nats.
"""

import math
from dataclasses import dataclass, replace

from hmmdt.acoustic.model import Costs, Model
from hmmdt.grammar.automata import Grammar

BIGRAM_SCALE, BIGRAM_PENALTY = 13.0, 15.0  # where the model has tuned no bigram of its own
# The share of the shortest word's states that may fall after the end of a cut-off recording.
UNHEARD_SHARE = 0.7
SEARCH_BEAM = 170.0
FALSE_ALARM_SCALE = 80.0  # a cost this much higher leaves about 1 / e of the false alarms
FILLER_FALSE_ALARM_SCALE = 2.5  # the same against a filler of phones, in frames' worth of its cost

# The seconds without a word that end an utterance by default. The first is longer than the closure
# of a stop consonant. A model with no background needs the second, or a breath would be a word.
SHORT_PAUSE, PAUSE_WITHOUT_BACKGROUND = 0.3, 1.0
CLOSED_SHARE = 0.1  # a string that cannot grow ends after this share of the user's pause
ONE_STRING = Costs(speech=math.inf, going_on=math.inf, unfinished=math.inf)


@dataclass(frozen=True)
class OperatingPoint:
    """Costs in nats, and pauses in seconds. The defaults are those of a plain Viterbi search.

    Attributes
    ----------
    word_penalty
        What a path pays for each word.
    grammar_scale
        What the grammar's log weights are multiplied by.
    costs
        What a path pays to pass between pauses, other speech and the grammar.
    rejection
        The one number that `--reject` and `--sensitivity` set. It is added to the cost of entering
        the grammar, and is None without those options.
    search_beam
        The narrowest beam of the search.
    selection_beam
        The beam of the coarse pass that selects which states to score; 0 scores them all.
    short_pause, closed_pause
        The seconds of quiet that end a segment, and that must follow a string that cannot go on.
    unheard_frames
        How many frames of a word may lie beyond the end of a recording that stopped too soon.
    hop
        The seconds from one frame to the next.
    """

    word_penalty: float = 0.0
    grammar_scale: float = 1.0
    costs: Costs = ONE_STRING
    rejection: float | None = None
    search_beam: float = math.inf
    selection_beam: float = 0.0
    short_pause: float = SHORT_PAUSE
    closed_pause: float = SHORT_PAUSE
    unheard_frames: int = 0
    hop: float = 1.0

    @property
    def entry_cost(self) -> float:
        """What a path pays to enter the grammar after a pause."""
        return self.costs.entry + (self.rejection or 0.0)


def rejection_at(model: Model, sensitivity: float) -> float:
    """Return `OperatingPoint.rejection` for a sensitivity between 0 and 1.

    The false alarms grow about in proportion to the sensitivity's odds.
    """
    log_odds = math.log(sensitivity / (1 - sensitivity))
    scale = FALSE_ALARM_SCALE * model.unit
    if model.hmms.filler_cost is not None:
        scale = FILLER_FALSE_ALARM_SCALE * model.hmms.filler_cost
    return model.tuning.rejection - scale * log_odds


def operating_point(
    model: Model,
    grammar: Grammar,
    sensitivity: float | None = None,
    pause: float | None = None,
    exact: bool = False,
) -> OperatingPoint:
    """Return a model's operating point under this grammar, for the options of `hmmdt.load`."""
    tuning, unit, is_closed_set = model.tuning, model.unit, grammar.kind == "closed set"

    scale, penalty = 1.0, tuning.penalty
    if is_closed_set or grammar.has_fixed_count:
        penalty = 0.0  # no word can be inserted
    elif grammar.kind == "bigram" and tuning.bigram_scale:
        scale, penalty = tuning.bigram_scale, tuning.bigram_penalty
    elif grammar.kind == "bigram":
        scale, penalty = BIGRAM_SCALE * unit, BIGRAM_PENALTY * unit

    short_pause = SHORT_PAUSE if model.has_background else PAUSE_WITHOUT_BACKGROUND
    closed_pause = short_pause
    if pause is not None and not grammar.allows_any_string:
        closed_pause = min(max(short_pause, CLOSED_SHARE * pause), pause)
    # A longer `pause` raises the cost of going on straight after a string.
    going_on = tuning.costs.going_on * max(closed_pause / short_pause, 1)
    if not model.has_background:  # a second string may then be a noise, as an inserted word is
        going_on += max(tuning.penalty - penalty, 0)
    rejection = None if sensitivity is None else rejection_at(model, sensitivity)

    # A path pays these costs all at once, before its frames can make up for them.
    costs = tuning.costs
    widening = scale * math.log(len(model.words)) if grammar.kind == "bigram" else 0.0
    widening += max(costs.after_speech + costs.entry + (rejection or 0), 0)

    # Without `--reject`, the decoder assumes that a recording holds some of its words.
    expects_words = model.has_background and rejection is None
    lexicon = model.hmms.lexicon
    shortest_word = int(lexicon.state_counts[lexicon.words >= 0].min())

    return OperatingPoint(
        word_penalty=penalty,
        grammar_scale=scale,
        costs=replace(costs, going_on=going_on, in_clip=costs.in_clip * expects_words),
        rejection=rejection,
        search_beam=math.inf if exact else SEARCH_BEAM * unit + widening,
        # With a background, a lone word may be faint or cut off, and a coarse pass would miss it.
        selection_beam=0.0 if exact or (is_closed_set and model.has_background) else tuning.beam,
        short_pause=short_pause,
        closed_pause=closed_pause,
        unheard_frames=int(UNHEARD_SHARE * shortest_word) * expects_words,
        hop=model.front_end.hop,
    )
