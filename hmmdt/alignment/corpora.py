"""Aligning all the recordings of a corpus, in parallel. A bad one costs no other."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, islice

from hmmdt.acoustic.model import Model
from hmmdt.alignment.aligner import Aligner
from hmmdt.alignment.results import Alignment, of_whole_recording
from hmmdt.corpus.records import Corpus, Line, Recording, Utterance
from hmmdt.corpus.samples import Sound
from hmmdt.features.streams import Stream, contents_of
from hmmdt.support.errors import InputError, Problem, with_problems_last
from hmmdt.support.pools import start_workers
from hmmdt.support.workers import Workers, in_numerical_order

FILES_IN_A_GROUP = 8  # a worker's unit of work
FEWEST_TO_SHARE_OUT = 32  # files; with fewer, all the workers share the segments of each one

Numbered = tuple[int, Utterance]  # an utterance, and its place in the corpus


def _lines_in(utterance: Utterance) -> tuple[Line, ...]:
    """Return the lines of an utterance's transcript. One from a list is a single line."""
    return utterance.lines or (Line(utterance.text, utterance.origin or utterance.recording.path),)


def _is_listed(utterance: Utterance) -> bool:
    """Return whether a list gives the utterance an id, as a file of text or a TextGrid does not."""
    return not utterance.lines


def _align_file(
    aligner: Aligner, workers: Workers, numbered: list[Numbered]
) -> list[tuple[int, Alignment | Problem]]:
    """Return the outcome of each utterance in one file, which is read only once."""
    numbered = sorted(numbered, key=lambda pair: pair[1].recording.start)
    spans = [utterance.recording for _, utterance in numbered]
    # What follows the last segment is read too, since a TextGrid must last as long as its sound.
    rest = spans[0]._replace(start=max(span.end or span.start for span in spans), end=None)
    has_rest = all(span.end for span in spans) and not rest.holds_features
    contents = contents_of(aligner.model.front_end, [*spans, rest] if has_rest else spans)

    outcomes: dict[int, Alignment | Problem] = {}
    seconds = 0.0
    # The zip leaves the content of the rest, if there is any, in `contents`.
    for (number, utterance), content in zip(numbered, contents, strict=False):
        stream = Stream(utterance.id, utterance.recording.path, content)
        try:
            outcomes[number] = aligner.align(
                stream, _lines_in(utterance), utterance.speaker, workers
            )
        except InputError as error:
            outcomes[number] = utterance.blame(error.problems[0])
        seconds = max(seconds, utterance.recording.start + stream.seconds)
    with suppress(InputError):  # the last segment may reach the end of the file
        blocks = chain.from_iterable(contents)
        seconds += sum(block.seconds for block in blocks if isinstance(block, Sound))

    for number, utterance in numbered:
        if utterance.placement and isinstance(outcome := outcomes[number], Alignment):
            outcomes[number] = replace(
                outcome, placement=utterance.placement, recording_seconds=round(seconds, 6)
            )
    return list(outcomes.items())


def _align_files(
    aligner: Aligner, files: list[list[Numbered]]
) -> list[tuple[int, Alignment | Problem]]:
    return [outcome for file in files for outcome in _align_file(aligner, Workers(), file)]


def _outcomes(
    aligner: Aligner, utterances: Sequence[Utterance], workers: Workers
) -> Iterator[Alignment | Problem]:
    """Yield the alignment of each utterance in turn, or else what is wrong with it."""
    by_file: dict[Recording, list[Numbered]] = defaultdict(list)
    for number, utterance in enumerate(utterances):
        by_file[utterance.recording.whole].append((number, utterance))
    files = list(by_file.values())

    if len(files) < FEWEST_TO_SHARE_OUT:
        outcomes = Workers().map(partial(_align_file, aligner, workers), files, "Aligning")
    else:
        starts = range(0, len(files), FILES_IN_A_GROUP)
        groups = [files[start : start + FILES_IN_A_GROUP] for start in starts]
        outcomes = workers.for_python().map(partial(_align_files, aligner), groups, "Aligning")
    return in_numerical_order(chain.from_iterable(outcomes))


def align_corpus(
    model: Model, corpus: Corpus, with_confidence: bool, jobs: int | None
) -> Iterator[Alignment]:
    """Yield the corpus's alignments, and then raise one InputError if any input had a problem.

    Each listed utterance gets an alignment. The utterances of a TextGrid share one.
    """
    utterances = corpus.utterances
    aligner = Aligner(model, [line for u in utterances for line in _lines_in(u)], with_confidence)

    def name(utterance: Utterance) -> str:
        if _is_listed(utterance) or utterance.placement is None:
            return utterance.id
        return utterance.placement.file

    def joined(outcomes: Iterator[Alignment | Problem]) -> Iterator[Alignment | Problem]:
        for _, of_one_name in groupby(utterances, name):
            together = list(of_one_name)
            their_outcomes = list(islice(outcomes, len(together)))
            yield from (outcome for outcome in their_outcomes if isinstance(outcome, Problem))
            aligned = [outcome for outcome in their_outcomes if isinstance(outcome, Alignment)]
            if aligned and not _is_listed(together[0]):
                aligned = [of_whole_recording(aligned)]
            yield from aligned

    utterances = sorted(utterances, key=name)
    with start_workers(jobs) as workers:
        outcomes = joined(_outcomes(aligner, utterances, workers))
        yield from with_problems_last(chain(corpus.problems, outcomes))
