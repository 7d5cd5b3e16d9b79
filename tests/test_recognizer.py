"""A trained model at work: files, arrays, streams, grammars and output formats."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
from conftest import RATE, ROOT, cli, samples_of
from praatio import textgrid
from scipy.signal import lfilter

import hmmdt
from hmmdt import InputError, archive


def errors(said, heard):
    return hmmdt.score({"": said}, {"": heard}).errors


@pytest.fixture(scope="module")
def monologue(utterances):
    """One speaker's utterances, three times over with pauses: samples, and words."""
    own = [u for u in utterances if u.speaker == utterances[0].speaker] * 3
    samples = np.concatenate([np.pad(samples_of(u), (0, RATE // 2)) for u in own])
    return samples, [word for u in own for word in u.words]


def test_paths_and_arrays_give_words_times_and_confidences(recognizer, clip):
    result, samples = recognizer.recognize(clip.recording.path), samples_of(clip)
    assert (result.id, result.text) == (clip.id, " ".join(clip.words))
    times = [time for word in result.words for time in (word.start, word.end)]
    assert times == sorted(times)
    assert 0.1 < times[0] < times[-1] < len(samples) / RATE
    assert all(0.5 < word.confidence <= 1 for word in result.words)
    for array in (
        samples,
        (samples * 20000).astype("i2"),
        np.stack([samples] * 2),
        np.stack([samples] * 2).T,
    ):
        assert recognizer.recognize(array, RATE).text == result.text
    with pytest.raises(InputError, match="sample rate"):
        recognizer.recognize(samples)


def test_threads_can_share_a_recognizer(recognizer, utterances):
    paths = [u.recording.path for u in utterances[:40]]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(recognizer.recognize, paths)) == list(map(recognizer.recognize, paths))


def test_decoding_data_repeats_the_experiments_result(experiment, sets):
    best = json.loads((experiment / "results.json").read_text())["best"]
    assert (
        cli("decode", experiment, sets["test"]).stdout
        == (experiment / best / "test.hyp").read_text()
    )


def test_right_words_get_more_confidence_than_wrong_ones(recognizer, utterances):
    right, wrong = (
        np.mean(
            [
                w.confidence
                for u in utterances[:30]
                for w in recognizer.recognize(samples_of(u)[::step], RATE).words
            ]
        )
        for step in (1, -1)
    )
    assert right > wrong + 0.2


@pytest.mark.parametrize("colour", [0, 0.9, 0.99])
@pytest.mark.parametrize("length", [0, 100, RATE, 5 * RATE])
def test_silence_and_noise_give_no_words(recognizer, colour, length):
    noise = lfilter([1], [1, -colour], np.random.default_rng(0).normal(size=length + 1))[1:]
    for sound in (noise, np.zeros(length), np.sin(np.arange(length) * 0.3) + noise / 1000):
        assert recognizer.recognize(sound, RATE).words == ()


def test_a_grammar_replaces_the_models_own(experiment, clip):
    path = clip.recording.path
    assert len(hmmdt.load(experiment, grammar="3").recognize(path).words) == 3
    phrase = " ".join(clip.words[:3])
    assert hmmdt.load(experiment, grammar=["oh", phrase]).recognize(path).text == phrase


def test_n_best(experiment, clip):
    record = json.loads(
        cli("decode", experiment, clip.recording.path, "--nbest", 5, "--json").stdout
    )
    texts, scores = ([string[key] for string in record["nbest"]] for key in ("text", "score"))
    assert (texts[0], len(set(texts))) == (record["text"], 5)
    assert scores == sorted(scores, reverse=True)


@pytest.mark.skipif(not shutil.which("sctk"), reason="needs Debian's sctk")
def test_sclite_reads_the_ctm(experiment, clip, tmp_path):
    (tmp_path / "h.ctm").write_text(
        cli("decode", experiment, clip.recording.path, "--format", "ctm").stdout
    )
    (tmp_path / "r.stm").write_text(f"{clip.id} 1 s 0 10 {' '.join(clip.words)} oh\n")
    command = ["sctk", "sclite", "-r", "r.stm", "stm", "-h", "h.ctm", "ctm", "-o", "pra", "stdout"]
    assert "(#C #S #D #I) 4 0 1 0" in subprocess.check_output(command, cwd=tmp_path, text=True)


def test_alignment_as_a_textgrid(experiment, recognizer, sets, clip, tmp_path):
    cli("align", experiment, sets["train"], "--textgrid", tmp_path)
    entries = (
        textgrid.openTextgrid(tmp_path / f"{clip.id}.TextGrid", False).getTier("words").entries
    )
    aligned = recognizer.align(clip.recording.path, " ".join(clip.words)).words
    assert tuple(entry.label for entry in entries) == clip.words
    assert [entry.start for entry in entries] == pytest.approx(
        [word.start for word in aligned], abs=0.06
    )
    with pytest.raises(InputError, match="too short"):
        recognizer.align(samples_of(clip)[:2000], "one two three four", RATE)


def test_a_long_file_is_cut_at_its_pauses(recognizer, monologue, tmp_path):
    samples, words = monologue
    soundfile.write(tmp_path / "long.flac", samples, RATE)
    (result,) = recognizer.decode(tmp_path / "long.flac")
    assert errors(words, result.text.split()) < 0.05 * len(words)
    assert result.words[-1].end == pytest.approx(len(samples) / RATE - 0.8, abs=0.3)


def test_a_stream_answers_soon_after_each_pause_whatever_its_chunks(recognizer, monologue):
    samples, words = monologue
    fed, results = 0, []

    def chunks():
        nonlocal fed
        while fed < len(samples):
            fed += 160
            yield samples[fed - 160 : fed]

    delays = []
    for result in recognizer.stream(chunks(), RATE):
        delays.append(fed / RATE - result.words[-1].end)
        results.append(result)
    assert np.median(delays) < 0.5
    assert errors(words, [w.text for r in results for w in r.words]) < 0.05 * len(words)
    assert list(recognizer.stream(np.array_split(samples, 7), RATE)) == results


def test_raw_audio_from_a_pipe(experiment, clip):
    raw = (np.pad(samples_of(clip), RATE) * 32000).astype("<i2").tobytes()
    assert (
        tuple(cli("decode", experiment, "-", "--rate", RATE, input=raw).stdout.split()[1:])
        == clip.words
    )


def test_a_stored_model_still_gives_the_same_words():
    folder = ROOT / "tests/stored"
    decoded = cli("decode", folder / "format-1.npz", ROOT / "tests/ldc-layout/TIDIGITS/TEST")
    assert decoded.stdout == (folder / "format-1.txt").read_text()


def test_other_files_are_not_taken_for_models(experiment, tmp_path):
    class Bomb:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    plain, arrays = archive.read(experiment / "model.npz")
    newer = np.frombuffer(json.dumps(plain | {"format": 99}).encode(), "u1")
    np.savez(tmp_path / "newer.npz", **arrays | {"record": newer})
    np.savez(tmp_path / "pickle.npz", record=np.array([Bomb()]))
    (tmp_path / "half.npz").write_bytes((experiment / "model.npz").read_bytes()[:5000])
    for name, cause in {
        "newer": "Upgrade",
        "pickle": "not an hmmdt model",
        "half": "damaged",
    }.items():
        with pytest.raises(InputError, match=f"{name}.npz: .*{cause}"):
            hmmdt.load(tmp_path / f"{name}.npz")
    assert not (tmp_path / "ran").exists()
