"""What a word must gain over the alternatives, wherever it stands among pauses and other speech."""

from dataclasses import replace

import naive
import numpy as np
import pytest

from hmmdt.acoustic.lexicon import BACKGROUND, Lexicon
from hmmdt.acoustic.model import Costs
from hmmdt.grammar import automata
from hmmdt.kernels.trellis import Scores
from hmmdt.search.decoding_graph import DecodingGraph
from hmmdt.search.operating_point import OperatingPoint

COSTS = Costs(entry=7, after_speech=20, speech=40, going_on=90, unfinished=150)
STATE_OF = {"a": 0, "b": 1, "c": 2, ".": 3, "~": 4}  # three words, silence and other speech


def graph_of(grammar, rejection=None):
    """Every sound has one state, and staying in it costs as much as leaving it."""
    lexicon = Lexicon.whole_words([1, 1, 1], 1).with_entry(BACKGROUND, [4])
    hmms = naive.random_hmms(np.random.default_rng(0), lexicon=lexicon)
    hmms = replace(hmms, self_loops=np.full(5, 0.5))
    return DecodingGraph(hmms, grammar, OperatingPoint(costs=COSTS, rejection=rejection, hop=0.05))


def heard(graph, frames, **leads):
    """Decode frames that fit their own state. A word's frame leads other speech by its lead."""
    values = np.full((len(frames), 5), -1000, "f4")
    for t, sound in enumerate(frames):
        values[t, STATE_OF[sound]] = 0
        if sound in leads:
            values[t, STATE_OF["~"]] = -leads[sound]
    bounds, columns = np.array([0, len(frames)]), np.arange(5, dtype="u2")[None]
    scores = Scores(values, values.max(axis=1), bounds, columns)
    search = graph.search()
    search.advance(scores)
    (string,) = graph.best_paths(scores).strings()
    assert [word for word in graph.states.arcs["word"][search.finish().arcs] if word >= 0] == [
        *string
    ]
    return "".join("abc"[word] for word in string)


@pytest.mark.parametrize("rejection", [None, 55])
@pytest.mark.parametrize(
    ("frames", "needed"),
    [
        ("....a....", 7 - 40),
        ("....a~~~~", 7 + 90 - 40),
        ("~~~~a....", 7 + 20),
        ("~~~~a~~~~", 7 + 20 + 90),
        ("~~~....a....", 7 - 40),
    ],
)
def test_a_word_wins_when_it_leads_by_the_costs_of_its_place(frames, needed, rejection):
    graph, needed = graph_of(automata.counted(3, 0, 1), rejection), needed + (rejection or 0)
    assert heard(graph, frames, a=needed + 1) == "a"
    assert heard(graph, frames, a=needed - 1) == ""


def test_a_string_is_accepted_or_rejected_as_a_whole():
    """Its middle word is doubtful, and the string without that word is allowed too."""
    grammar = automata.phrases([(0, 1, 2), (0, 2)])
    outcomes = {
        heard(graph_of(grammar, rejection), "....abc....", a=30, b=-10, c=30)
        for rejection in range(0, 200, 5)
    }
    assert outcomes == {"abc", ""}
