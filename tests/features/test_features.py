"""The front end against kaldi-native-fbank, librosa and its own formulas."""

import kaldi_native_fbank as knf
import naive
import numpy as np
import pytest
from librosa.filters import mel
from scipy.signal import lfilter

from hmmdt.corpus.samples import Sound
from hmmdt.features.cepstra import HIGHEST_SHARE, LOWEST_HZ, Cepstra, fft_size, mel_bank
from hmmdt.features.extraction import fingerprint
from hmmdt.features.projection import Projection, derivatives


def cepstra(samples, rate, **settings):
    return Cepstra(rate, **settings).analyse([Sound(samples, rate)])[0]


def sound(rate):
    noise = lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=rate))
    return (1000 * noise * (1.2 + np.sin(np.linspace(0, 20, rate)))).astype("f4")


@pytest.mark.parametrize("rate", [8000, 16000, 20000])
def test_cepstra_agree_with_kaldi(rate):
    options = knf.MfccOptions()
    frame, bank = options.frame_opts, options.mel_opts
    frame.samp_freq, frame.dither, frame.window_type, options.cepstral_lifter = (
        rate,
        0,
        "hamming",
        0,
    )
    bank.num_bins, bank.low_freq, bank.high_freq = 26, LOWEST_HZ, HIGHEST_SHARE * rate / 2
    kaldi = knf.OnlineMfcc(options)
    kaldi.accept_waveform(rate, sound(rate).tolist())
    kaldi.input_finished()
    theirs = np.array([kaldi.get_frame(t) for t in range(kaldi.num_frames_ready)])
    theirs[:, 0] -= theirs[:, 0].max()  # our energy is relative to the loudest frame
    # Kaldi's triangles are straight on the mel scale, and ours on the hertz scale.
    assert cepstra(sound(rate), rate).values == pytest.approx(theirs, abs=0.04)


@pytest.mark.parametrize("rate", [8000, 11025, 16000])
def test_the_mel_bank_is_librosas(rate):
    edges = {"fmin": LOWEST_HZ, "fmax": HIGHEST_SHARE * rate / 2}
    theirs = mel(sr=rate, n_fft=fft_size(rate), n_mels=26, htk=True, norm=None, **edges)
    assert mel_bank(rate, 26) == pytest.approx(theirs, abs=1e-5)


def test_a_small_root_is_nearly_the_logarithm():
    log, root, strong = (cepstra(sound(8000), 8000, power=p).values for p in (0, 0.002, 0.2))
    assert root == pytest.approx(log, abs=0.15)
    assert np.abs(strong - log).max() > 1


def test_level_offset_and_padding_change_only_the_times():
    settings = {"power": 0.1, "energy": False}
    clean = cepstra(sound(8000), 8000, **settings)
    changed = cepstra(
        np.pad(sound(8000), 16000) * np.float32(1e-5) + np.float32(0.1), 8000, **settings
    )
    assert changed.values == pytest.approx(clean.values, abs=0.01)
    assert changed.times == pytest.approx(clean.times + 2)


@pytest.mark.parametrize("length", [1, 5, 16, 50])
def test_derivatives_and_transforms_equal_their_formulas(length):
    rng = np.random.default_rng(0)
    x, transform = rng.normal(size=(length, 2)), rng.normal(size=(6, 7))

    def slope(v):
        return (v[3:-1] - v[1:-3] + 2 * (v[4:] - v[:-4])) / 10

    padded = np.pad(x, [(4, 4), (0, 0)], "edge")
    expected = np.hstack([x, slope(padded)[2:-2], slope(slope(padded))])
    data = naive.dataset([x, x], speakers=[0, -1]).projected(
        Projection(np.zeros(2), derivatives(2))
    )
    frames = data.adapted(transform[None]).batch().vectors
    assert frames[:length] == pytest.approx(
        expected @ transform[:, :6].T + transform[:, 6], abs=1e-4
    )
    assert frames[length : 2 * length] == pytest.approx(expected, abs=1e-5)


def test_spliced_frames_are_what_a_projection_multiplies():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(4, 5 * 3)).astype("f4")
    data = naive.dataset([rng.normal(size=(length, 3)) for length in (1, 9, 3)])
    data = data.projected(Projection(rng.normal(size=3), matrix))
    times = rng.permutation(13)
    assert data.spliced(2, times) @ matrix.T == pytest.approx(data.batch().vectors[times], abs=1e-4)


def test_a_copy_has_the_fingerprint_of_its_original_and_other_sounds_do_not():
    original = sound(8000).round()
    copies = [original / 32768, np.pad(original, 500), original * np.float32(0.37)]
    assert {fingerprint(Sound(copy, 8000)) for copy in copies} == {
        fingerprint(Sound(original, 8000))
    }
    others = [original, original[::-1], np.roll(original, 1), original[:-1]]
    assert len({fingerprint(Sound(other, 8000)) for other in others}) == 4
