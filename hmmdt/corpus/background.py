"""Background audio, which holds none of the words, as utterances with empty transcripts."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from hmmdt.corpus import audio
from hmmdt.corpus.reading import read_inputs
from hmmdt.corpus.records import Corpus, Recording, Utterance
from hmmdt.support.errors import InputError

SEGMENT_SECONDS = 2.0  # per background segment; about what the decoder takes at a time


def _segments(recording: Recording) -> list[Recording]:
    """Return the recording cut into equal segments of about SEGMENT_SECONDS."""
    seconds = sum(block.seconds for block in audio.read_blocks(recording))
    count = round(seconds / SEGMENT_SECONDS)
    if count <= 1:
        return [recording]
    edges = (recording.start + np.linspace(0, seconds, count + 1)).round(3).tolist()
    return [recording._replace(start=start, end=end) for start, end in pairwise(edges)]


def read_background(paths: Sequence[str], allow_pipes: bool) -> Corpus:
    """Read audio files or any DATA as a corpus, with long recordings cut into segments."""
    background = Corpus()
    for corpus in read_inputs([Path(path) for path in paths], allow_pipes, "audio"):
        background.problems += corpus.problems
        for utterance in corpus.utterances:
            try:
                segments = _segments(utterance.recording)
            except InputError as error:
                background.problems += map(utterance.blame, error.problems)
                continue
            for segment in segments:
                key = f"background-{len(background.utterances):07d}"
                background.utterances.append(Utterance(key, segment, (), origin=utterance.origin))
    return background
