"""Whole corpora through the pipeline: in parallel, in order, and in bounded memory."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby

from hmmdt.corpus.records import Utterance, speaker_numbers
from hmmdt.decoding.adaptation import Speaker
from hmmdt.decoding.pipeline import Pipeline
from hmmdt.decoding.results import Result
from hmmdt.features.front_end import FrontEnd
from hmmdt.features.streams import Stream, contents_of
from hmmdt.support.errors import InputError, Problem
from hmmdt.support.workers import Workers, in_numerical_order

GROUPS = 16  # units of work to aim for, so that the workers stay busy
GROUP_SIZES = (8, 64)  # the fewest and most utterances in one, apart from a large speaker's
LARGEST_SPEAKER = 400  # a speaker with more utterances is divided, and each part adapted alone


def _groups(utterances: Sequence[Utterance]) -> list[list[int]]:
    """Return the utterances' numbers, divided into units of work.

    A speaker's utterances stay together. Where the speaker is unknown, those of a file do.
    """
    together: dict[object, list[int]] = defaultdict(list)
    for number, utterance in enumerate(utterances):
        together[utterance.speaker or utterance.recording.whole].append(number)
    size = min(max(len(utterances) // GROUPS, GROUP_SIZES[0]), GROUP_SIZES[1])
    groups: list[list[int]] = [[]]
    for numbers in together.values():
        parts = -(-len(numbers) // LARGEST_SPEAKER) if utterances[numbers[0]].speaker else 1
        for part in range(parts):
            if len(groups[-1]) >= size or parts > 1:
                groups.append([])
            groups[-1] += numbers[part::parts]  # strided, so that each part has every word
    return [group for group in groups if group]


def _streams(front_end: FrontEnd, utterances: Sequence[Utterance]) -> dict[int, Stream]:
    """Return each utterance's stream by its number, in the order in which they must be read."""
    speakers = speaker_numbers(utterances)

    def place(n: int) -> tuple[int, str, int, float]:
        recording = utterances[n].recording
        return speakers[n], recording.path, recording.channel or 0, recording.start

    # A speaker's spans of one file come in time order, so that one pass over it reads them all.
    order = sorted(range(len(utterances)), key=place)
    by_file = groupby(order, key=lambda n: (speakers[n], utterances[n].recording.whole))
    spans_of_files = ([utterances[n].recording for n in spans] for _, spans in by_file)
    contents = chain.from_iterable(contents_of(front_end, spans) for spans in spans_of_files)
    return {
        n: Stream(utterances[n].id, utterances[n].recording.path, content, speakers[n])
        for n, content in zip(order, contents, strict=True)
    }


def adapt_to_speakers(pipeline: Pipeline, utterances: Sequence[Utterance]) -> dict[str, Speaker]:
    """Return what decoding these utterances would learn of each speaker, by the speaker's name.

    Raise InputError if a recording cannot be read.
    """
    streams = _streams(pipeline.model.front_end, utterances)
    adapted: dict[int, Speaker] = {}
    for _, learnt in pipeline.adapted_rounds([*streams.values()]):
        adapted = learnt
    if problems := [utterances[n].blame(s.problem) for n, s in streams.items() if s.problem]:
        raise InputError(*problems)
    names = {stream.speaker: str(utterances[n].speaker) for n, stream in streams.items()}
    return {names[number]: speaker for number, speaker in adapted.items()}


def _decode_group(pipeline: Pipeline, utterances: list[Utterance]) -> list[Result | Problem]:
    streams = _streams(pipeline.model.front_end, utterances)
    outcomes: dict[int, Result | Problem] = {}
    for n, outcome in zip(streams, pipeline.decode([*streams.values()]), strict=True):
        if isinstance(outcome, Problem):
            outcomes[n] = utterances[n].blame(outcome)
        else:
            placement = utterances[n].placement
            outcomes[n] = replace(outcome, placement=placement) if placement else outcome
    return [outcomes[n] for n in range(len(utterances))]


def decode_utterances(
    pipeline: Pipeline, utterances: Sequence[Utterance], workers: Workers
) -> Iterator[Result | Problem]:
    """Yield the result of each utterance in turn, or else what is wrong with it."""
    groups = _groups(utterances)
    work = [[utterances[n] for n in group] for group in groups]
    outcomes = workers.for_python().map(partial(_decode_group, pipeline), work, "Decoding")
    return in_numerical_order(zip(chain(*groups), chain.from_iterable(outcomes), strict=True))
