"""Whole corpora through the pipeline: in parallel, in order, and in bounded memory."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

from hmmdt.corpus.audio import SpanReader
from hmmdt.corpus.records import Recording, Utterance, speaker_numbers
from hmmdt.corpus.words import numberer
from hmmdt.decoding.pipeline import Pipeline, Stream
from hmmdt.decoding.results import Result
from hmmdt.features.external import External
from hmmdt.support.errors import InputError, Problem
from hmmdt.support.workers import Workers

GROUPS = 16  # enough to keep the workers busy
GROUP_SIZES = (8, 64)  # utterances; in fewer, Python's overhead outweighs the searches
LARGEST_SPEAKER = 400  # utterances that adapt together; a quarter as many would be enough


def _groups(utterances: Sequence[Utterance]) -> list[list[int]]:
    """The utterances' numbers in units of work. A speaker's stay together, or else a file's."""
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


def _decode_group(pipeline: Pipeline, utterances: list[Utterance]) -> list[Result | Problem]:
    model = pipeline.decoder.model
    number, speakers = numberer(model.words), speaker_numbers(utterances)
    outcomes: dict[int, Result | Problem] = {}
    transcripts = {}
    for n, u in enumerate(utterances):
        try:
            transcripts[n] = (
                number(model.words_in(u.text), u.origin or u.id) if pipeline.is_aligning else None
            )
        except InputError as error:
            outcomes[n] = error.problems[0]

    def recording(n: int) -> Recording:
        return utterances[n].recording

    # A file's spans in time order, so that it is read once.
    order = sorted(
        transcripts,
        key=lambda n: (recording(n).path, recording(n).channel or 0, recording(n).start),
    )

    def streams() -> Iterator[Stream]:
        for _, group in groupby(order, lambda n: recording(n).whole):
            own = list(group)
            reader = SpanReader([recording(n) for n in own])
            for n in own:
                stream = Stream(
                    utterances[n].id,
                    recording(n).path,
                    reader.blocks(recording(n)),
                    speakers[n],
                    transcripts[n],
                )
                if isinstance(model.front_end, External):
                    stream = stream._replace(content=map(model.front_end.read, [recording(n)]))
                yield stream

    for n, outcome in zip(order, pipeline.decode(streams()), strict=True):
        if isinstance(outcome, Problem):
            outcomes[n] = utterances[n].blame(outcome)
        else:
            placement = utterances[n].placement
            outcomes[n] = replace(outcome, placement=placement) if placement else outcome
    return [outcomes[n] for n in range(len(utterances))]


def decode_utterances(
    pipeline: Pipeline, utterances: Sequence[Utterance], workers: Workers
) -> Iterator[Result | Problem]:
    """For each utterance in turn, its result or what is wrong with it."""
    groups = _groups(utterances)
    work = [[utterances[n] for n in group] for group in groups]
    ready: dict[int, Result | Problem] = {}
    next_number = 0
    outcomes = workers.for_python().map(partial(_decode_group, pipeline), work, "Decoding")
    for group, own in zip(groups, outcomes, strict=True):
        ready.update(zip(group, own, strict=True))
        while next_number in ready:
            yield ready.pop(next_number)
            next_number += 1
