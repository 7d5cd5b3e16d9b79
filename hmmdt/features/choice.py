"""The choice of a front end, from the settings and the training data."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from hmmdt.corpus import audio
from hmmdt.corpus.records import Recording
from hmmdt.features import pretrained
from hmmdt.features.cepstra import HOP, Cepstra
from hmmdt.features.encoder import Encoder
from hmmdt.features.external import External, read_matrix
from hmmdt.settings import Features
from hmmdt.support.errors import InputError, refuse
from hmmdt.support.progress import log

AnyFrontEnd = Cepstra | Encoder | External
Finding = TypeVar("Finding")

SAMPLE = 31  # the most recordings that are read to find a corpus's sample rate or frame width
# In Hz. Audio at a rate above the second is analysed at the first, since speech needs no more.
WIDEBAND, HIGHEST_NATIVE_RATE = 16000, 20000


def _survey(
    recordings: Sequence[Recording], most: int, read: Callable[[Recording], Finding]
) -> list[Finding]:
    """Return what `read` gives for at most `most` evenly spaced recordings.

    Recordings that cannot be read are skipped here, and reported later.
    """
    findings = []
    for recording in recordings[:: len(recordings) // most + 1]:
        with suppress(InputError):
            findings.append(read(recording))
    return findings


def _corpus_rate(recordings: Sequence[Recording]) -> int:
    """Return the recordings' median sample rate, or WIDEBAND if it is too high or unknown."""
    rates = _survey(
        recordings, SAMPLE, lambda recording: next(audio.read_blocks(recording.whole)).sample_rate
    )
    median = sorted(rates)[(len(rates) - 1) // 2] if rates else WIDEBAND
    return int(median) if median <= HIGHEST_NATIVE_RATE else WIDEBAND


def _external_front_end(settings: Features, recordings: Sequence[Recording]) -> External:
    """Return the front end for features made elsewhere, with their most common frame width."""
    if settings.encoder:
        raise refuse("features.encoder", "needs audio, but the data is features", "Give the audio")
    widths = Counter(
        _survey(recordings, SAMPLE, lambda recording: read_matrix(recording, settings.hop).shape[1])
    )
    width = max(widths, key=lambda width: widths[width], default=1)
    log.info(
        f"The data is features of {width} values, taken to be {settings.hop:g} s apart "
        "(features.hop). Settings that work on audio do not apply"
    )
    return External(width, settings.hop)


def choose_front_end(settings: Features, recordings: Sequence[Recording]) -> AnyFrontEnd:
    """Return the front end with which to train on these recordings.

    It is `External` if most of them hold features, `Encoder` if the settings name one, and
    otherwise `Cepstra`. Raise InputError if a setting does not suit the kind of data.
    """
    if 2 * sum(recording.holds_features for recording in recordings) > len(recordings):
        return _external_front_end(settings, recordings)
    if settings.encoder:
        return pretrained.load_encoder(settings.encoder)
    if settings.hop != HOP:
        raise refuse(
            "features.hop", "is for features from elsewhere, but the data is audio", "Remove it"
        )
    rate = settings.rate or _corpus_rate(recordings)
    return Cepstra(rate, settings.bands, settings.power, settings.floor_db, settings.energy)
