"""Audio as people have it gives the clean file's words; damaged audio is named."""

import av
import numpy as np
import pytest
import soundfile
import soxr
from conftest import RATE, ROOT, cli, samples_of

from hmmdt import InputError, audio
from hmmdt.corpus.records import Recording

SHORTEN = ROOT / "tests/ldc-layout/TIDIGITS/TRAIN/MAN/AA/3O7A.WAV"


def by_soundfile(change=lambda x: x, rate=RATE, **options):
    return lambda path, x: soundfile.write(
        path, change(soxr.resample(x, RATE, rate)), rate, **options
    )


def by_ffmpeg(codec):
    def write(path, x):
        frame = av.AudioFrame.from_ndarray(soxr.resample(x, RATE, 48000)[None], "fltp", "mono")
        frame.rate = 48000
        with av.open(path, "w") as container:
            stream = container.add_stream(codec, 48000, layout="mono")
            container.mux([*stream.encode(frame), *stream.encode()])

    return write


def with_sizes(size):
    def write(path, x):
        soundfile.write(path, x, RATE)
        data = path.read_bytes()
        path.write_bytes(data[:4] + size + data[8:40] + size + data[44:])

    return write


ORDINARY = {
    "mu-law.wav": by_soundfile(subtype="ULAW"),
    "a-law.wav": by_soundfile(subtype="ALAW"),
    "8-bit.wav": by_soundfile(subtype="PCM_U8"),
    "24-bit.wav": by_soundfile(subtype="PCM_24", rate=96000),
    "quiet.wav": by_soundfile(lambda x: x / 1000, subtype="FLOAT"),
    "offset.wav": by_soundfile(lambda x: x / 4 + 0.3, rate=16000),
    "zeros.wav": by_soundfile(lambda x: np.pad(x, 3 * RATE)),
    "right-only.wav": by_soundfile(lambda x: np.column_stack([0 * x, x]), rate=44100),
    "six-channels.wav": by_soundfile(lambda x: np.column_stack([x] * 6), rate=11025),
    "Aufnahme 1 (grün).WAV": by_soundfile(),
    "sphere-named.wav": by_soundfile(format="NIST", endian="BIG"),
    "a.flac": by_soundfile(),
    "a.aiff": by_soundfile(rate=22050),
    "a.ogg": by_soundfile(rate=16000),
    "a.mp3": by_soundfile(rate=44100),
    "a.m4a": by_ffmpeg("aac"),
    "a.webm": by_ffmpeg("libopus"),
    "never-closed.wav": with_sizes(bytes(4)),
    "from-a-pipe.wav": with_sizes(b"\xff" * 4),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_audio_gives_the_same_words(name, recognizer, clip, tmp_path):
    ORDINARY[name](tmp_path / name, samples_of(clip))
    assert recognizer.recognize(tmp_path / name).text == " ".join(clip.words)


@pytest.mark.parametrize(
    "name", ["a.flac", "a.aiff", "a.mp3", "a.m4a", "a.webm", "sphere-named.wav", "mu-law.wav"]
)
def test_a_file_that_is_cut_off_is_refused(name, clip, tmp_path):
    ORDINARY[name](path := tmp_path / name, samples_of(clip))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=r"cut off|damaged"):
        audio.read(Recording(str(path)), 60)


def test_shorten_has_the_length_that_its_header_states():
    samples, rate = audio.read(Recording(str(SHORTEN)), 60)
    assert rate == 20000
    assert f"sample_count -i {len(samples)}\n".encode() in SHORTEN.read_bytes()[:1024]


@pytest.mark.parametrize("name", ["a.flac", "never-closed.wav"])
def test_a_segment_is_a_slice(name, clip, tmp_path):
    ORDINARY[name](path := tmp_path / name, samples_of(clip))
    whole, part = (audio.read(Recording(str(path), *span), 60)[0] for span in ((), (0.25, 1.0)))
    assert (part == whole[RATE // 4 : RATE]).all()


def test_decoding_finishes_the_good_files_and_names_the_bad(experiment, clip, tmp_path):
    soundfile.write(tmp_path / "nan.wav", np.full(RATE, np.nan), RATE, "FLOAT")
    soundfile.write(tmp_path / "no-samples.wav", np.empty(0), RATE)
    (tmp_path / "empty.wav").touch()
    (tmp_path / "page.wav").write_text("<html>Not found</html>")
    (tmp_path / "playlist.wav").write_text(f"ffconcat version 1.0\nfile '{clip.recording.path}'\n")
    (tmp_path / "shorten.wav").write_bytes(SHORTEN.read_bytes()[:9000])
    bad = [*tmp_path.iterdir(), tmp_path / "missing.wav"]
    done = cli("decode", experiment, *bad, clip.recording.path, status=1)
    assert done.stdout.split() == [clip.id, *clip.words]
    assert [line.split(": ")[1] for line in done.stderr.splitlines()] == [*map(str, bad)]
