"""Which front end the settings and the data call for."""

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
from hmmdt.support import limits
from hmmdt.support.errors import InputError, refuse
from hmmdt.support.progress import log

AnyFrontEnd = Cepstra | Encoder | External
Finding = TypeVar("Finding")

SAMPLE = 31  # recordings, whose sample rate or width stands for all
ENCODER_SAMPLE = 100  # recordings, which give some ten frames for each of the encoder's values
WIDEBAND, HIGHEST_OWN_RATE = 16000, 20000  # Hz; speech needs no more, so studio rates get the first


def _survey(
    recordings: Sequence[Recording], most: int, read: Callable[[Recording], Finding]
) -> list[Finding]:
    """Of some evenly spaced recordings. Those that cannot be read are reported later."""
    findings = []
    for recording in recordings[:: len(recordings) // most + 1]:
        with suppress(InputError):
            findings.append(read(recording))
    return findings


def _own_rate(recordings: Sequence[Recording]) -> int:
    rates = _survey(recordings, SAMPLE, lambda own: next(audio.read_blocks(own.whole)).sample_rate)
    median = sorted(rates)[(len(rates) - 1) // 2] if rates else WIDEBAND
    return int(median) if median <= HIGHEST_OWN_RATE else WIDEBAND


def _external(settings: Features, recordings: Sequence[Recording]) -> External:
    if settings.encoder:
        raise refuse("features.encoder", "needs audio, but the data is features", "Give the audio")
    widths = Counter(
        _survey(recordings, SAMPLE, lambda own: read_matrix(own, settings.hop).shape[1])
    )
    width = max(widths, key=lambda width: widths[width], default=1)
    log.info(
        f"The data is features of {width} values, taken to be {settings.hop:g} s apart "
        "(features.hop). Settings that work on audio do not apply"
    )
    return External(width, settings.hop)


def choose_front_end(settings: Features, recordings: Sequence[Recording]) -> AnyFrontEnd:
    """For training on these recordings."""
    if 2 * sum(recording.holds_features for recording in recordings) > len(recordings):
        return _external(settings, recordings)
    if settings.encoder:
        encoder = pretrained.load_encoder(settings.encoder)
        sounds = _survey(
            recordings, ENCODER_SAMPLE, lambda own: audio.read(own, limits.UTTERANCE_SECONDS)
        )
        return pretrained.narrowed(encoder, sounds)
    if settings.hop != HOP:
        raise refuse(
            "features.hop", "is for features from elsewhere, but the data is audio", "Remove it"
        )
    rate = settings.rate or _own_rate(recordings)
    return Cepstra(rate, settings.bands, settings.power, settings.floor_db, settings.energy)
