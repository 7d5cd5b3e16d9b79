"""Endpointing: deciding that an utterance is over. The rules are data, and the test is pure."""

from collections.abc import Sequence
from typing import NamedTuple

from hmmdt.grammar.acceptor import Position
from hmmdt.search.operating_point import OperatingPoint

# In seconds:
HESITATION = 3.0  # people pause this long in the middle of a number
LONG_UTTERANCE, BRIEFEST_PAUSE = 20.0, 0.1


class Rule(NamedTuple):
    """An utterance is over when all three conditions hold.

    Attributes
    ----------
    position
        What the grammar allows after the last word.
    silence
        The fewest seconds without a word since then.
    length
        The fewest seconds from the start of the first word to the end of the last.
    """

    position: Position
    silence: float
    length: float = 0.0


def endpoint_rules(point: OperatingPoint, pause: float | None = None) -> list[Rule]:
    """Return the rules for the user's `pause`, or else the default ones."""
    return [
        Rule(Position.CLOSED, silence=point.closed_pause),
        Rule(Position.COMPLETE, silence=pause or point.short_pause),
        Rule(Position.OPEN, silence=pause or HESITATION),
        # Someone who never pauses should still get results, if their next words can begin a string.
        Rule(
            Position.COMPLETE, silence=BRIEFEST_PAUSE, length=max(LONG_UTTERANCE, 2 * (pause or 0))
        ),
    ]


def is_endpoint(
    rules: Sequence[Rule], position: Position, silence: float, length: float = 0
) -> bool:
    """Return whether any rule ends an utterance of this length after this much silence."""
    return any(
        position == rule.position and silence >= rule.silence and length >= rule.length
        for rule in rules
    )
