"""Cutting a stream into pieces for the front end, in bounded memory and whatever its chunks.

A front end scales a sound to its loudest part. Cutting at pauses, and before a far louder sound,
keeps a click from scaling the word beside it. The cutter never judges what is speech: the
background model does that. It drops only what is steady, in which nothing can have been said.
"""

from typing import NamedTuple

import numpy as np

from hmmdt.corpus.samples import Sound
from hmmdt.kernels import levels as kernel
from hmmdt.kernels.levels import AT_START, NO_ONSET
from hmmdt.support.arrays import Array

STEP = 0.05  # seconds; the cutter's clock
BOX = 0.0005  # seconds; differences of such sums hear most at about 750 Hz
LEAD_IN = 4  # steps of a pause that lead into the next piece, with any weak onset in them
# Where unbroken sound must be cut, the next piece repeats some steps. Their frames are then
# replaced, as the first piece had not heard what followed; but for the earliest, which the next
# piece has not heard the start of.
OVERLAP, REPLACED = 22, 8  # steps


class Piece(NamedTuple):
    """A stretch of a stream. Times are in seconds from the stream's start.

    Attributes
    ----------
    start
        Of its first sample.
    keep_from
        Its frames count from here, and replace any earlier piece's.
    onset
        Until here, nothing new had begun.
    is_cut_short
        Whether the sound goes on in the next piece.
    """

    sound: Sound
    start: float
    keep_from: float
    onset: float
    is_cut_short: bool = False

    @property
    def end(self) -> float:
        """Just after its last sample."""
        return self.start + self.sound.seconds

    def since(self, time: float) -> "Piece":
        """Without the sound before this time."""
        samples, rate = self.sound
        dropped = max(round((time - self.start) * rate), 0)
        start = self.start + dropped / rate
        keep_from = max(self.keep_from, start)
        return self._replace(sound=Sound(samples[dropped:], rate), start=start, keep_from=keep_from)


class Cutter:
    """Takes one stream's samples as they come.

    Parameters
    ----------
    pause
        The seconds of quiet that end a piece.
    longest
        The seconds after which one ends anyway.
    """

    def __init__(self, sample_rate: float, pause: float, longest: float) -> None:
        self._rate = sample_rate
        self._size = round(STEP * sample_rate)
        self._pause = max(round(pause / STEP), LEAD_IN + 1)
        self._longest = max(round(longest / STEP), OVERLAP + 2)
        self._samples = np.empty(0, np.float32)
        self._levels = np.empty((0, kernel.BANDS), np.float32)
        self._dropped = 0  # steps before those that are held
        self._done = 0  # of the held steps
        self._onset = AT_START
        self._keep_from = 0.0

    @property
    def seconds(self) -> float:
        """How much it has been given."""
        return self._time(0) + len(self._samples) / self._rate

    @property
    def quiet_until(self) -> float:
        """Up to here, nothing has begun since the last piece."""
        return self._time(self._done if self._onset < 0 else self._onset)

    def feed(self, samples: Array) -> list[Piece]:
        """The pieces that these samples end."""
        self._samples = np.concatenate([self._samples, samples])
        unmeasured = self._samples[len(self._levels) * self._size :]
        levels = np.empty((len(unmeasured) // self._size, kernel.BANDS), np.float32)
        if not len(levels):
            return []
        kernel.step_levels(unmeasured, self._size, max(round(BOX * self._rate), 1), levels)
        self._levels = np.concatenate([self._levels, levels])
        pieces = []
        while True:
            outcome, first, self._done, self._onset = kernel.scan(
                self._levels, 0, self._done, self._onset, self._pause, self._longest
            )
            self._drop(first)
            if outcome == kernel.PAUSED:
                pieces.append(self._piece(self._done * self._size))
                self._drop(self._done - LEAD_IN)
                self._onset, self._keep_from = NO_ONSET, 0.0
            elif outcome == kernel.DROWNED:  # the jump may have begun in the step before
                pieces.append(self._piece((self._done - 2) * self._size))
                self._drop(self._done - 2 - LEAD_IN)
                self._onset, self._keep_from = LEAD_IN, 0.0
            elif outcome == kernel.STOPPED:
                pieces.append(self._piece(self._done * self._size))
                self._drop(self._done - 1)
                self._onset, self._keep_from = AT_START, 0.0
            elif outcome == kernel.TOO_LONG:
                pieces.append(self._piece(self._done * self._size)._replace(is_cut_short=True))
                self._drop(self._done - OVERLAP)
                self._onset = self._done - REPLACED
                self._keep_from = self._time(self._onset)
            else:
                return pieces

    def unfinished(self) -> Piece | None:
        """The piece so far, if a sound has begun or the stream is too short to tell."""
        if self._onset == NO_ONSET or not len(self._samples):
            return None
        return self._piece(len(self._samples))

    def _time(self, step: int) -> float:
        return (self._dropped + step) * self._size / self._rate

    def _piece(self, sample_count: int) -> Piece:
        sound, start = Sound(self._samples[:sample_count], self._rate), self._time(0)
        return Piece(sound, start, max(start, self._keep_from), self._time(max(self._onset, 0)))

    def _drop(self, steps: int) -> None:
        self._samples = self._samples[steps * self._size :]
        self._levels = self._levels[steps:]
        self._dropped += steps
        self._done -= steps
        if self._onset >= 0:
            self._onset = max(self._onset - steps, 0)
