"""A trained model at work: files, arrays, streams, grammars and output formats."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from conftest import FIELD, RATE, cli, samples_of, table
from praatio import textgrid
from scipy.signal import lfilter

import hmmdt
from hmmdt import InputError
from hmmdt.corpus.kaldi import write_directory
from hmmdt.decoding import corpora, pipeline
from hmmdt.search import pruning
from hmmdt.support.source import DEMO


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


def test_a_long_file_gives_all_its_words(recognizer, monologue, tmp_path):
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


def test_a_segments_ctm_is_in_its_recordings_name_and_time(experiment):
    lines = cli("decode", experiment, FIELD / "kaldi/ctm", "--format", "ctm").stdout.splitlines()
    assert len(lines) == 2
    for file, channel, start, *_ in map(str.split, lines):
        assert (file, channel) == ("call01", "A")
        assert 0.84 <= float(start) < 1.8


def test_a_textgrid_lasts_as_long_as_its_file(experiment, clip, tmp_path):
    padded = np.pad(samples_of(clip), (0, 2 * RATE))
    cli("align", experiment, table(tmp_path, [(padded, clip.words)]), "--textgrid", tmp_path)
    grid = textgrid.openTextgrid(tmp_path / "0.TextGrid", False)
    assert grid.maxTimestamp == pytest.approx(len(padded) / RATE)


def test_confidences_show_a_wrong_transcript(experiment, utterances, tmp_path):
    rows = []
    for u in (u for u in utterances if len(u.words) == 4):
        padded = np.pad(samples_of(u), (0, 2 * RATE))
        unsaid = [w for w in ("one", "two", "three", "four", "five", "six") if w not in u.words]
        rows += [(padded, u.words), (padded, unsaid[:2])]
    printed = cli("align", experiment, table(tmp_path, rows), "--json").stdout
    results = sorted(map(json.loads, printed.splitlines()), key=lambda result: int(result["id"]))
    confidences = [[word["confidence"] for word in result["words"]] for result in results]
    right, wrong = np.array(confidences[::2]), np.array(confidences[1::2])
    assert np.mean(right > 0.5) > 0.8
    assert np.mean(wrong < 0.5) > 0.75
    assert np.mean(wrong.min(axis=1) < 0.5) > 0.9


def test_reject_drops_reversed_speech_from_the_words_and_the_list(experiment, utterances, tmp_path):
    plain, strict = hmmdt.load(experiment), hmmdt.load(experiment, reject=True)
    clips = [samples_of(u) for u in utterances[:30]]

    def count(recognizer, step):
        return sum(len(recognizer.recognize(x[::step], RATE).words) for x in clips)

    assert count(strict, 1) > 0.9 * count(plain, 1)
    assert count(strict, -1) < 0.8 * count(plain, -1)
    data = table(tmp_path, [(x[::-1], ()) for x in clips])
    best = [
        line.split()[1:] for line in cli("decode", experiment, data, "--reject").stdout.splitlines()
    ]
    listed = cli("decode", experiment, data, "--reject", "--nbest", 3).stdout.splitlines()
    assert [
        words for key, *words in map(str.split, listed) if not key.endswith(("-2", "-3"))
    ] == best


def test_over_ten_thousand_utterances(recognizer, clip, tmp_path):
    word = recognizer.recognize(clip.recording.path).words[0]
    span = clip.recording._replace(start=max(word.start - 0.1, 0), end=word.end)
    write_directory(
        tmp_path, [clip._replace(id=f"{n:05}", recording=span, speaker=None) for n in range(10_050)]
    )
    results = list(recognizer.decode(tmp_path, confidence=False))
    assert [result.id for result in results] == [f"{n:05}" for n in range(10_050)]
    assert {result.text for result in results} == {word.text}


@pytest.mark.parametrize("count", [30, 110])
def test_a_string_may_have_any_length(count, experiment, utterances):
    """The longer one is settled a part at a time."""
    clips, words = [], []
    for u in utterances:
        if len(words) + len(u.words) <= count:
            clips.append(np.pad(samples_of(u), (0, RATE)))
            words += u.words
    assert len(words) == count and sum(map(len, clips)) > 20 * RATE
    result = hmmdt.load(experiment, grammar=str(count)).recognize(
        np.concatenate(clips), RATE, nbest=2
    )
    assert len(result.utterances) == 1 and len(result.words) == count
    assert errors(words, result.text.split()) <= 0.05 * count
    assert [len(string.text.split()) for string in result.alternatives] == [count, count]


def test_the_grammar_in_use_decides_and_not_the_one_trained_with(recognizer, utterances):
    clips = [samples_of(u)[:: 1 - 2 * (n % 2)] for n, u in enumerate(utterances[:20])]
    model = replace(recognizer.model, word_pairs=None)
    for grammar in ("loop", "word"):
        own, *others = [
            [
                hmmdt.Recognizer(
                    replace(model, grammar=trained_with), given, reject=True
                ).recognize(x, RATE)
                for x in clips
            ]
            for trained_with, given in ((grammar, None), ("loop", grammar), ("word", grammar))
        ]
        assert others == [own, own]


def test_a_speakers_results_do_not_depend_on_the_files_before_theirs(
    recognizer, utterances, tmp_path, monkeypatch
):
    monkeypatch.setattr(pipeline, "ADAPTING_FRAMES", 1500)  # less than one speaker says
    monkeypatch.setattr(pipeline, "ROUND_VALUES", 1000)
    monkeypatch.setattr(corpora, "GROUP_SIZES", (1000, 1000))
    last = [u for u in utterances[:36] if u.speaker == utterances[35].speaker]
    write_directory(tmp_path / "all", utterances[5:36])
    write_directory(tmp_path / "last", last)
    together, alone = (list(recognizer.decode(tmp_path / name)) for name in ("all", "last"))
    assert together[-len(last) :] == alone
    assert alone != [recognizer.recognize(u.recording.path) for u in last]  # they were adapted


def test_a_pruned_list_of_words_gives_the_exact_words(utterances, sets, tmp_path, monkeypatch):
    settings = {"ml.mixtures": 8, "ml.frames_per_gaussian": 5}
    hmmdt.train_ml(sets["train"], tmp_path / "ml", dev=DEMO / "test", settings=settings)
    write_directory(tmp_path / "lone", [u for u in utterances if len(u.words) == 1])
    model = hmmdt.load_model(tmp_path / "ml")
    pruned_batches, score_selected = [], pruning.score_selected
    monkeypatch.setattr(
        pruning, "score_selected", lambda *a: pruned_batches.append(1) or score_selected(*a)
    )

    def decoded(exact):
        recognizer = hmmdt.Recognizer(model, "word", exact=exact)
        return [r.words for r in recognizer.decode(tmp_path / "lone", confidence=False, jobs=1)]

    assert decoded(exact=False) == decoded(exact=True)
    assert pruned_batches
