"""The energy segmenter, which cuts a stream of samples into segments for the front end.

A front end scales a sound to its loudest part. Cutting at pauses, and before a far louder sound,
keeps a click from scaling the word beside it. The segmenter never judges what is speech: the
background model does that. It drops only steady sound, in which nothing can have been said. Its
memory is bounded, and its segments do not depend on how the samples were divided into chunks.
"""

import math
from typing import NamedTuple

import numpy as np

from hmmdt.corpus.samples import Sound
from hmmdt.kernels import levels as kernel
from hmmdt.kernels.levels import AT_START, NO_ONSET
from hmmdt.support.arrays import Array

STEP = 0.05  # seconds; the segmenter measures the level once in each step
BOX = 0.0005  # seconds; differences between sums of this length respond most at about 750 Hz
LEAD_IN = 4  # steps of a pause that lead into the next segment, with any weak onset in them
# Where continuous sound must be cut, the next segment repeats OVERLAP steps as its context. The
# last PROVISIONAL steps of the earlier segment lacked what followed, so the next one replaces them.
OVERLAP, PROVISIONAL = 22, 8


class Timing(NamedTuple):
    """Where a segment lies in its stream, in seconds.

    Attributes
    ----------
    start, end
        The times of its first sample, and of the sample after its last.
    keep_from
        Its frames before this time were only context.
    onset
        Up to this time, no new sound had begun.
    provisional_from
        If the sound goes on in the next segment, that one replaces the frames from this time on.
    """

    start: float
    end: float
    keep_from: float
    onset: float
    provisional_from: float = math.inf

    @property
    def is_cut_short(self) -> bool:
        """Whether the sound goes on in the next segment."""
        return self.provisional_from < math.inf


class Segment(NamedTuple):
    """A stretch of a stream's sound."""

    sound: Sound
    timing: Timing

    def since(self, time: float) -> "Segment":
        """Return the segment without its sound before this time."""
        (samples, rate), timing = self.sound, self.timing
        dropped = max(round((time - timing.start) * rate), 0)
        timing = timing._replace(start=timing.start + dropped / rate)
        return Segment(Sound(samples[dropped:], rate), timing)


class Segmenter:
    """Takes one stream's samples as they come, and returns each segment when it has ended.

    Parameters
    ----------
    pause
        The seconds of quiet that end a segment.
    longest
        The seconds after which a segment is cut short.
    """

    def __init__(self, sample_rate: float, pause: float, longest: float) -> None:
        self._rate = sample_rate
        self._size = round(STEP * sample_rate)  # of a step, in samples
        self._pause = max(round(pause / STEP), LEAD_IN + 1)
        self._longest = max(round(longest / STEP), OVERLAP + 2)
        self._samples = np.empty(0, np.float32)
        self._levels = np.empty((0, kernel.BANDS), np.float32)
        self._dropped = 0  # the steps before those that are held
        self._done = 0  # how many of the held steps have been looked at
        self._onset = AT_START
        self._keep_from = 0.0

    @property
    def seconds(self) -> float:
        """How much sound it has been given."""
        return self._time(0) + len(self._samples) / self._rate

    @property
    def is_sounding(self) -> bool:
        """Whether a sound has begun since the last segment."""
        return self._onset >= 0

    @property
    def quiet_until(self) -> float:
        """The time up to which no sound has begun since the last segment."""
        return self._time(self._onset if self.is_sounding else self._done)

    def feed(self, samples: Array) -> list[Segment]:
        """Take the next samples, and return the segments that they end."""
        self._samples = np.concatenate([self._samples, samples])
        unmeasured = self._samples[len(self._levels) * self._size :]
        levels = np.empty((len(unmeasured) // self._size, kernel.BANDS), np.float32)
        if not len(levels):
            return []
        kernel.step_levels(unmeasured, self._size, max(round(BOX * self._rate), 1), levels)
        self._levels = np.concatenate([self._levels, levels])
        segments = []
        while True:
            outcome, first, self._done, self._onset = kernel.scan(
                self._levels, 0, self._done, self._onset, self._pause, self._longest
            )
            self._drop(first)
            if outcome == kernel.PAUSED:
                segments.append(self._segment(self._done * self._size))
                self._drop(self._done - LEAD_IN)
                self._onset, self._keep_from = NO_ONSET, 0.0
            elif outcome == kernel.DROWNED:  # the jump may have begun in the step before
                segments.append(self._segment((self._done - 2) * self._size))
                self._drop(self._done - 2 - LEAD_IN)
                self._onset, self._keep_from = LEAD_IN, 0.0
            elif outcome == kernel.STOPPED:
                segments.append(self._segment(self._done * self._size))
                self._drop(self._done - 1)
                self._onset, self._keep_from = AT_START, 0.0
            elif outcome == kernel.TOO_LONG:
                replaced_from = self._time(self._done - PROVISIONAL)
                segments.append(self._segment(self._done * self._size, replaced_from))
                self._drop(self._done - OVERLAP)
                self._onset, self._keep_from = self._done - PROVISIONAL, replaced_from
            else:
                return segments

    def unfinished(self) -> Segment | None:
        """Return the segment so far, if a sound has begun or the stream is too short to tell."""
        if self._onset == NO_ONSET or not len(self._samples):
            return None
        return self._segment(len(self._samples))

    def _time(self, step: int) -> float:
        return (self._dropped + step) * self._size / self._rate

    def _segment(self, sample_count: int, provisional_from: float = math.inf) -> Segment:
        sound, start = Sound(self._samples[:sample_count], self._rate), self._time(0)
        keep_from, onset = max(start, self._keep_from), self._time(max(self._onset, 0))
        return Segment(
            sound, Timing(start, start + sound.seconds, keep_from, onset, provisional_from)
        )

    def _drop(self, steps: int) -> None:
        self._samples = self._samples[steps * self._size :]
        self._levels = self._levels[steps:]
        self._dropped += steps
        self._done -= steps
        if self.is_sounding:
            self._onset = max(self._onset - steps, 0)
