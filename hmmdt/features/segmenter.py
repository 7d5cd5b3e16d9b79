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
# The seconds in the box filter that measures vowels. Differences between sums of this length
# respond most at about 750 Hz.
BOX = 0.0005
LEAD_IN = 4  # steps of a pause that lead into the next segment, with any weak onset in them
# Continuous sound is cut short after so many seconds. A keyword in talk cannot wait for a pause, so
# spotting uses short segments. They overlap by 1.1 s, which gives a search every 0.4 s.
LONGEST_SEGMENT, SPOTTING_SEGMENT = 10.0, 1.5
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
        The time from which its frames are kept. Earlier frames are only context.
    onset
        When its new sound begins, after any lead-in or overlap.
    provisional_from
        If the sound goes on in the next segment, that one replaces the frames from this time on.
    is_last
        Whether it ends only because the stream does, which may be in the middle of a word.
    """

    start: float
    end: float
    keep_from: float
    onset: float
    provisional_from: float = math.inf
    is_last: bool = False

    @property
    def is_cut_short(self) -> bool:
        """True if the sound goes on in the next segment."""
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
    """The segmenter of one stream. It takes samples as they come, and returns ended segments.

    Parameters
    ----------
    pause
        The seconds of quiet that end a segment.
    longest
        The seconds after which a segment is cut short.
    """

    def __init__(self, sample_rate: float, pause: float, longest: float) -> None:
        self._rate = sample_rate
        self._step_samples = round(STEP * sample_rate)
        self._pause_steps = max(round(pause / STEP), LEAD_IN + 1)
        self._longest_steps = max(round(longest / STEP), OVERLAP + 2)
        self._samples = np.empty(0, np.float32)
        self._levels = np.empty((0, kernel.BANDS), np.float32)
        self._dropped_steps = 0  # the steps that came before those still held
        self._scanned = 0  # how many of the held steps have been scanned for a cut
        self._onset = AT_START  # the held step where the sound began; negative if none has
        self._keep_from = 0.0

    @property
    def seconds(self) -> float:
        """The seconds of sound that it has been given."""
        return self._time(0) + len(self._samples) / self._rate

    @property
    def is_sounding(self) -> bool:
        """True if a sound has begun since the last segment."""
        return self._onset >= 0

    @property
    def quiet_until(self) -> float:
        """The time up to which no sound has begun since the last segment."""
        return self._time(self._onset if self.is_sounding else self._scanned)

    def feed(self, samples: Array) -> list[Segment]:
        """Take the next samples, and return the segments that they end."""
        self._samples = np.concatenate([self._samples, samples])
        unmeasured = self._samples[len(self._levels) * self._step_samples :]
        levels = np.empty((len(unmeasured) // self._step_samples, kernel.BANDS), np.float32)
        if not len(levels):
            return []
        box_samples = max(round(BOX * self._rate), 1)
        kernel.step_levels(unmeasured, self._step_samples, box_samples, levels)
        self._levels = np.concatenate([self._levels, levels])
        segments = []
        while True:
            outcome, first, self._scanned, self._onset = kernel.scan(
                self._levels, 0, self._scanned, self._onset, self._pause_steps, self._longest_steps
            )
            self._drop(first)
            if outcome == kernel.PAUSED:  # the sound was followed by a pause
                segments.append(self._segment(self._scanned * self._step_samples))
                self._drop(self._scanned - LEAD_IN)
                self._onset, self._keep_from = NO_ONSET, 0.0
            elif outcome == kernel.LOUDER_SOUND:  # a far louder sound came in
                # Cut two steps back, since it may have begun in the step before the last.
                segments.append(self._segment((self._scanned - 2) * self._step_samples))
                self._drop(self._scanned - 2 - LEAD_IN)
                self._onset, self._keep_from = LEAD_IN, 0.0
            elif outcome == kernel.STOPPED:  # the sound stopped dead, as a click does
                segments.append(self._segment(self._scanned * self._step_samples))
                self._drop(self._scanned - 1)
                self._onset, self._keep_from = AT_START, 0.0
            elif outcome == kernel.TOO_LONG:
                replaced_from = self._time(self._scanned - PROVISIONAL)
                segments.append(self._segment(self._scanned * self._step_samples, replaced_from))
                self._drop(self._scanned - OVERLAP)
                self._onset, self._keep_from = self._scanned - PROVISIONAL, replaced_from
            else:
                return segments

    def unfinished(self) -> Segment | None:
        """Return the segment so far, if a sound has begun or the stream is too short to tell."""
        if self._onset == NO_ONSET or not len(self._samples):
            return None
        sound, timing = self._segment(len(self._samples))
        return Segment(sound, timing._replace(is_last=True))

    def _time(self, step: int) -> float:
        """Return the stream's time, in seconds, at the start of this held step."""
        return (self._dropped_steps + step) * self._step_samples / self._rate

    def _segment(self, sample_count: int, provisional_from: float = math.inf) -> Segment:
        """Return the first `sample_count` held samples as a segment."""
        sound, start = Sound(self._samples[:sample_count], self._rate), self._time(0)
        keep_from, onset = max(start, self._keep_from), self._time(max(self._onset, 0))
        return Segment(
            sound, Timing(start, start + sound.seconds, keep_from, onset, provisional_from)
        )

    def _drop(self, steps: int) -> None:
        """Forget the first `steps` held steps, and renumber the rest."""
        self._samples = self._samples[steps * self._step_samples :]
        self._levels = self._levels[steps:]
        self._dropped_steps += steps
        self._scanned -= steps
        if self.is_sounding:
            self._onset = max(self._onset - steps, 0)
