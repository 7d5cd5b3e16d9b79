"""The rules that end an utterance, and the places in a grammar that they ask about."""

import pytest

from hmmdt.decoding.endpointing import endpoint_rules, is_endpoint
from hmmdt.grammar import automata
from hmmdt.grammar.acceptor import Acceptor, Position
from hmmdt.grammar.automata import Arc
from hmmdt.search.operating_point import OperatingPoint


@pytest.mark.parametrize(
    ("pause", "position", "length", "wait"),
    [
        (None, Position.CLOSED, 1, 0.3),
        (None, Position.COMPLETE, 1, 0.3),
        (None, Position.COMPLETE, 25, 0.1),
        (None, Position.OPEN, 1, 3),
        (None, Position.OPEN, 500, 3),
        (2, Position.CLOSED, 1, 0.3),
        (2, Position.COMPLETE, 1, 2),
        (2, Position.OPEN, 1, 2),
        (60, Position.COMPLETE, 100, 60),
    ],
)
def test_how_long_each_position_waits(pause, position, length, wait):
    rules = endpoint_rules(OperatingPoint(), pause)
    assert is_endpoint(rules, position, wait, length)
    assert not is_endpoint(rules, position, wait - 0.01, length)


def test_the_positions_of_a_grammar():
    two_or_three = Acceptor(automata.counted(2, 2, 3))
    assert [*map(two_or_three.position, (1, 2, 3))] == [
        Position.OPEN,
        Position.OPEN,
        Position.CLOSED,
    ]
    assert [*map(two_or_three.is_complete, (1, 2, 3))] == [False, True, True]
    one_or_more = Acceptor(automata.automaton([Arc(0, 1, 0), Arc(1, 1, 0)], {1: 0}))
    assert one_or_more.position(1) == Position.COMPLETE
