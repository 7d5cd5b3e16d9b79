"""The front end against kaldi-native-fbank, librosa and its own formulas."""

import kaldi_native_fbank as knf
import naive
import numpy as np
import pytest
from librosa.filters import mel
from scipy.signal import lfilter

from hmmdt.features.mfcc import CEPSTRA, HIGHEST_SHARE, LOWEST_HZ, TIME, cepstra, fft_size, mel_bank
from hmmdt.features.view import View, derivatives
from hmmdt.settings import Features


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
    assert cepstra(sound(rate), rate, Features(rate=rate))[:, :CEPSTRA] == pytest.approx(
        theirs, abs=0.04
    )


@pytest.mark.parametrize("rate", [8000, 11025, 16000])
def test_the_mel_bank_is_librosas(rate):
    edges = {"fmin": LOWEST_HZ, "fmax": HIGHEST_SHARE * rate / 2}
    theirs = mel(sr=rate, n_fft=fft_size(rate), n_mels=26, htk=True, norm=None, **edges)
    assert mel_bank(rate, 26) == pytest.approx(theirs, abs=1e-5)


def test_a_small_root_is_nearly_the_logarithm():
    log, root, strong = (
        cepstra(sound(8000), 8000, Features(rate=8000, power=p)) for p in (0, 0.002, 0.2)
    )
    assert root == pytest.approx(log, abs=0.15)
    assert np.abs(strong - log).max() > 1


def test_level_offset_and_padding_change_only_the_times():
    settings = Features(rate=8000, power=0.1, energy=False)
    clean = cepstra(sound(8000), 8000, settings)
    changed = cepstra(
        np.pad(sound(8000), 16000) * np.float32(1e-5) + np.float32(0.1), 8000, settings
    )
    assert changed[:, :CEPSTRA] == pytest.approx(clean[:, :CEPSTRA], abs=0.01)
    assert changed[:, TIME] == pytest.approx(clean[:, TIME] + 2)


@pytest.mark.parametrize("length", [1, 5, 16, 50])
def test_derivatives_and_transforms_equal_their_formulas(length):
    rng = np.random.default_rng(0)
    x, transform = rng.normal(size=(length, 2)), rng.normal(size=(6, 7))

    def slope(v):
        return (v[3:-1] - v[1:-3] + 2 * (v[4:] - v[:-4])) / 10

    padded = np.pad(x, [(4, 4), (0, 0)], "edge")
    expected = np.hstack([x, slope(padded)[2:-2], slope(slope(padded))])
    data = naive.dataset([x, x], speakers=[0, -1]).viewed(View(np.zeros(2), derivatives(2)))
    frames = data.adapted(transform[None]).batch().frames.T
    assert frames[:length] == pytest.approx(
        expected @ transform[:, :6].T + transform[:, 6], abs=1e-4
    )
    assert frames[length : 2 * length] == pytest.approx(expected, abs=1e-5)
