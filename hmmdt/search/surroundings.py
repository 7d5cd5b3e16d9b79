"""The grammar among its surroundings: pauses and noises, and other speech.

                 entry                      going_on
    [pause] ---------------> [grammar] -------------------+
     |   ^                       ^                        |
     |   | a short silence       | entry + after_speech   |
     |   +------------------ [other speech] <-------------+
     +---------------------------^
                 speech

A short sound between two pauses pays `speech` to be other speech and only `entry` to be a word, so
it is probably a word. Inside other speech, the same sound costs nothing to be more of it, and
`entry + after_speech + going_on` to be a word. A string enters the grammar once, so it is accepted
or rejected as a whole.
"""

import math

from hmmdt.acoustic.lexicon import BACKGROUND, SILENCE, Lexicon
from hmmdt.grammar.acceptor import Acceptor
from hmmdt.grammar.automata import EPSILON, Arc, Grammar, automaton
from hmmdt.search.operating_point import OperatingPoint

PAUSE = 0  # the node at which every path starts


def speech_node(grammar: Grammar) -> int:
    """Return the node of other speech. It comes after the grammar's own."""
    return len(grammar.finals)


def surrounded(grammar: Grammar, point: OperatingPoint, lexicon: Lexicon) -> Grammar:
    """Return the automaton of any number of the grammar's strings, among pauses and other speech.

    The grammar comes from `with_separate_start`, so its first arc is the one that enters it.
    """
    acceptor, costs, speech = Acceptor(grammar), point.costs, speech_node(grammar)
    entering_arc, *own_arcs = acceptor.arcs
    first_node = entering_arc.target
    endings = acceptor.endings()
    arcs = [
        Arc(node, speech, EPSILON, weight - costs.going_on)
        for node, weight in endings.items()
        if weight > -math.inf
    ]
    arcs += [
        Arc(PAUSE, first_node, EPSILON, -point.entry_cost),
        Arc(speech, first_node, EPSILON, -point.entry_cost - costs.after_speech),
        *own_arcs,
        Arc(PAUSE, speech, BACKGROUND, -costs.speech),
        Arc(speech, speech, BACKGROUND),
    ]
    # Someone may say something else in the middle of a string, or may never finish it.
    unfinished = [node for node, weight in endings.items() if weight == -math.inf]
    arcs += [Arc(node, node, BACKGROUND, -costs.unfinished) for node in unfinished]
    finals = endings | dict.fromkeys(unfinished, -costs.unfinished)

    # Other speech has gaps of its own, so only a chain of silences leads back to the pause.
    silence = SILENCE if lexicon.has_silence else BACKGROUND
    seconds_each = len(lexicon.spell([silence])) * point.hop
    chain = range(speech, speech + math.ceil(point.short_pause / 2 / seconds_each))
    arcs += [Arc(*ends, silence) for ends in zip(chain, [*chain[1:], PAUSE], strict=True)]
    return automaton(arcs, finals | dict.fromkeys([PAUSE, *chain], 0.0))
