"""Refining the times: the phones that the search found are aligned again, by the boundary model.

The two models make different mistakes, so both have a say. A frame gets a bonus in the phone that
the search gave it, so it changes phone only if the boundary model's gain outweighs the bonus.
"""

from dataclasses import replace

import numpy as np

from hmmdt.acoustic.boundary_model import STATES_PER_PHONE, BoundaryModel
from hmmdt.acoustic.hmms import NON_WORD_SELF_LOOP
from hmmdt.acoustic.lexicon import SILENCE, Lexicon
from hmmdt.acoustic.phones import NO_PHONE
from hmmdt.alignment.frames import Stretch
from hmmdt.alignment.intervals import FILLER
from hmmdt.grammar.automata import chains
from hmmdt.kernels.trellis import Scores
from hmmdt.search.graph import compile_graph
from hmmdt.search.phones import phone_segments
from hmmdt.search.scoring import score_all
from hmmdt.search.viterbi import best_paths
from hmmdt.support.arrays import Array, ranges

BONUS = 7.0  # nats a frame
IMPOSSIBLY_LOW = -1e4  # the log likelihood of speech in a frame that stands in for a gap


def refined(model: BoundaryModel, intervals: Array, frames: Stretch) -> Array:
    """Return the intervals with refined times, given the boundary model's frames that cover them.

    A pause may be found between any two words. If the frames are too few for the intervals, their
    times stay as they are.
    """
    if not (len(intervals) and len(frames.times)):
        return intervals
    hmms, hop = model.hmms, model.front_end.hop

    # The columns of the scores are the phones' states, then those of silence, and then those of the
    # filler. The filler counts as one more phone, which scores as each frame's best state.
    silence = hmms.lexicon.spell([SILENCE])
    phone_count = silence.min() // STATES_PER_PHONE
    phones = np.where(intervals["phone"] == FILLER, phone_count, intervals["phone"])
    phone_of_state = np.arange(phone_count + 1).repeat(STATES_PER_PHONE)
    part_of_state = np.arange(len(phone_of_state)) % STATES_PER_PHONE
    phone_of_state = np.insert(phone_of_state, silence.min(), [NO_PHONE] * len(silence))
    part_of_state = np.insert(part_of_state, silence.min(), [0] * len(silence))

    # Score the frames, with the bonus for the phone or the pause that the search put them in.
    log_likelihoods, best, bounds, _ = score_all(hmms, frames.batch)
    values = np.column_stack([log_likelihoods, *[best] * STATES_PER_PHONE]) - best[:, None]
    values[frames.is_gap] = np.where(phone_of_state == NO_PHONE, 0, IMPOSSIBLY_LOW)
    middles = frames.times + hop / 2
    latest = (intervals["start"].searchsorted(middles) - 1).clip(min=0)
    is_inside = (intervals["start"][latest] <= middles) & (middles < intervals["end"][latest])
    searched_phones = np.where(is_inside, phones[latest], NO_PHONE)
    values += np.float32(BONUS) * (searched_phones[:, None] == phone_of_state)
    columns = np.arange(len(phone_of_state), dtype=np.uint16)[None]
    scores = Scores(values, values.max(axis=1), bounds, columns)

    # Each word gets an entry of its own, with just the phones that the search chose for it.
    first_states = np.flatnonzero((part_of_state == 0) & (phone_of_state != NO_PHONE))
    states = ranges(first_states[phones], np.full(len(phones), STATES_PER_PHONE))
    phone_counts = np.diff(np.flatnonzero(intervals["begins_word"]), append=len(intervals))
    words = np.arange(len(phone_counts))
    lexicon = Lexicon(
        words=np.append(SILENCE, words),
        state_counts=np.append(len(silence), STATES_PER_PHONE * phone_counts),
        states=np.append(silence, states),
        log_weights=np.zeros(1 + len(words)),
    )
    self_loops = np.append(hmms.self_loops, [NON_WORD_SELF_LOOP] * STATES_PER_PHONE)
    graph = compile_graph(
        chains([words.tolist()]), replace(hmms, lexicon=lexicon, self_loops=self_loops)
    )

    path = best_paths(scores, graph)
    if not path.found[0]:
        return intervals
    _, starts, ends = phone_segments(path, phone_of_state, part_of_state)
    exact = intervals.copy()
    exact["start"], exact["end"] = frames.times[starts], frames.times[ends - 1] + hop
    return exact
