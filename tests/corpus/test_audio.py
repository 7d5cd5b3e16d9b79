"""Audio as people have it gives the clean file's words; damaged audio is named."""

import io
import tracemalloc

import av
import numpy as np
import pytest
import soundfile
import soxr
from conftest import FIELD, RATE, ROOT, cli, samples_of

from hmmdt import InputError
from hmmdt.corpus import audio, codecs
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


CLIP = audio.read(Recording(str(FIELD / "audio/clip.wav")))


@pytest.fixture(scope="module")
def words(recognizer):
    text = recognizer.recognize(FIELD / "audio/clip.wav").text
    assert len(text.split()) == 4
    return text


@pytest.mark.parametrize(
    "name",
    [
        "piped.flac",
        "vbr-piped.mp3",
        "sox-piped.aiff",
        "opposite-phase.wav",
        "camera.mov",
        "latin1-tag.webm",
    ],
)
def test_an_intact_file_is_never_refused(name, recognizer, words):
    assert recognizer.recognize(FIELD / "audio" / name).text == words


def test_a_chained_ogg_is_read_to_its_end():
    chained = audio.read(Recording(str(FIELD / "audio/chained.ogg")))
    assert chained.seconds == pytest.approx(2 * CLIP.seconds, abs=0.05)


def test_a_folder_gives_every_good_file_and_names_every_bad_one(experiment):
    done = cli("decode", experiment, FIELD / "audio", status=1)
    causes = {line.split(": ")[1].rpartition("/")[2]: line for line in done.stderr.splitlines()}
    assert causes.keys() == {"unknown-codec.wav", "cut-rf64.wav", "cut.caf"}
    assert all("cut off" in causes[name] for name in ("cut-rf64.wav", "cut.caf"))
    assert "camera" in [line.split()[0] for line in done.stdout.splitlines()]


def test_a_pipe_with_a_header_is_read_by_it(experiment, words):
    content = (FIELD / "audio/stereo-44k.wav").read_bytes()
    lines = cli("decode", experiment, "-", "--rate", 16000, input=content).stdout.splitlines()
    assert " ".join(word for line in lines for word in line.split()[1:]) == words


def test_a_list_may_choose_a_channel(tmp_path):
    both = np.column_stack([CLIP.samples, CLIP.samples[::-1]]).astype("i2")
    soundfile.write(tmp_path / "a.wav", both, RATE)
    assert (audio.read(Recording(str(tmp_path / "a.wav"), channel=1)).samples == both[:, 1]).all()
    with pytest.raises(InputError, match="2 channel"):
        audio.read(Recording(str(tmp_path / "a.wav"), channel=2))


@pytest.mark.parametrize("name", ["clip.wav", "gsm.wav", "piped.flac"])
def test_spans_are_slices_and_their_file_is_decoded_once(name, monkeypatch):
    whole = audio.read(Recording(path := str(FIELD / "audio" / name))).samples
    spans = [Recording(path, *times) for times in ((0.1, 0.9), (0.2, 0.3), (0.5, 1.0), (1.5, None))]
    opened = []
    monkeypatch.setattr(codecs, "BLOCK_SAMPLES", 1000)
    monkeypatch.setattr(audio, "decode_file", lambda *a: opened.append(a) or codecs.decode_file(*a))
    reader = audio.SpanReader(spans)
    for span in spans:
        expected = whole[round(span.start * RATE) : span.end and round(span.end * RATE)]
        assert audio.joined(reader.blocks(span), 60, name).samples.tolist() == expected.tolist()
    assert len(opened) == 1


def test_reading_a_long_span_holds_only_a_few_blocks(tmp_path):
    soundfile.write(path := tmp_path / "long.wav", np.zeros(40 * codecs.BLOCK_SAMPLES), RATE)
    reader = audio.SpanReader([whole := Recording(str(path))])
    tracemalloc.start()
    assert sum(len(block.samples) for block in reader.blocks(whole)) == 40 * codecs.BLOCK_SAMPLES
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10 * 4 * codecs.BLOCK_SAMPLES


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview, io.BytesIO])
def test_bytes_and_files_give_the_same_words(kind, recognizer, words):
    raw = CLIP.samples.astype("<i2").tobytes()
    assert recognizer.recognize(kind(raw), RATE).text == words
    for name in ("clip.wav", "piped.flac"):
        assert recognizer.recognize(kind((FIELD / "audio" / name).read_bytes())).text == words
    odd_chunks = [kind(raw[n : n + 333]) for n in range(0, len(raw), 333)]
    chunks = io.BytesIO(raw) if kind is io.BytesIO else odd_chunks
    assert list(recognizer.stream(chunks, RATE)) == list(recognizer.stream([CLIP.samples], RATE))


@pytest.mark.parametrize(
    ("sound", "cause"),
    [
        (np.zeros((200, 13)), "looks like features"),
        (tuple(CLIP), "two arguments"),
        (None, "not an array"),
    ],
)
def test_what_is_not_sound_is_refused(sound, cause, recognizer):
    with pytest.raises(InputError, match=cause):
        recognizer.recognize(sound, RATE)
