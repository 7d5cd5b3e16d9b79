"""One pipeline: the same words by every route, through pauses, clicks and other sounds."""

import json
from itertools import pairwise

import numpy as np
import pytest
import soundfile
from conftest import FEW_SCENES, RATE, cli, samples_of

import hmmdt
from hmmdt.decoding import live as live_module
from hmmdt.decoding import pipeline
from hmmdt.features.segmenter import Segmenter


def hiss(seconds, level=0.004, seed=0):
    return np.random.default_rng(seed).normal(0, level, round(seconds * RATE)).astype("f4")


@pytest.fixture(scope="module")
def digits(recognizer, utterances):
    """Lone digits that the model knows, as (word, samples), cut close."""
    found = []
    for u in (u for u in utterances if len(u.words) == 1):
        result = recognizer.recognize(x := samples_of(u), RATE)
        if result.text == u.words[0]:
            word = result.words[0]
            cut = x[max(int((word.start - 0.05) * RATE), 0) : int((word.end + 0.05) * RATE)]
            found.append((word.text, cut / np.abs(cut).max() / 2))
    return found


def spoken(digits, gaps):
    """The digits, each with its gap after it: samples, words, and when each word ends."""
    parts, ends = [np.zeros(RATE // 2, "f4")], []
    for (_, samples), gap in zip(digits, gaps, strict=False):
        parts.append(samples)
        ends.append(sum(map(len, parts)) / RATE)
        parts.append(np.zeros(round(gap * RATE), "f4"))
    whole = np.concatenate(parts)
    return whole + hiss(len(whole) / RATE), [word for word, _ in digits[: len(gaps)]], ends


def live(recognizer, samples, size=400, **options):
    """(seconds fed, result) for each result."""
    listener, results = recognizer.listen(RATE, **options), []
    for start in range(0, len(samples), size):
        results += [
            ((start + size) / RATE, r) for r in listener.feed(samples[start : start + size])
        ]
    return results + [(np.inf, result) for result in listener.flush()]


@pytest.mark.parametrize(
    "options", [{}, {"grammar": "4"}, {"reject": True}, {"pause": 1.5}], ids=str
)
def test_every_route_and_chunk_size_gives_the_same_words(
    options, experiment, digits, tmp_path, monkeypatch
):
    gaps = np.random.default_rng(0).choice([0, 0.1, 0.4, 0.7, 2, 3.5], 32)
    samples, words, _ = spoken(digits, gaps)
    recognizer = hmmdt.load(experiment, **options)
    whole = recognizer.recognize(samples, RATE)
    assert len(whole.words) > 0.25 * len(words)
    soundfile.write(tmp_path / "a.wav", samples, RATE, "FLOAT")
    monkeypatch.setattr(pipeline, "ROUND_VALUES", 1000)
    (decoded,) = recognizer.decode(tmp_path / "a.wav")
    assert [word[:3] for word in decoded.words] == [word[:3] for word in whole.words]
    for size in (37, 4001, len(samples)):
        results = [result for _, result in live(recognizer, samples, size)]
        assert [w[:3] for r in results for w in r.words] == [word[:3] for word in whole.words]
        assert tuple(span for r in results for span in r.utterances) == whole.utterances


def test_pins_span_gaps_and_end_promptly(experiment, digits):
    samples, words, ends = spoken(digits, [0.6, 0.2, 1.5, 0.6, 0.6, 0.6, 0.4, 2])
    (first_time, first), (second_time, second) = live(hmmdt.load(experiment, grammar="4"), samples)
    assert len(first.words) == len(second.words) == 4
    assert hmmdt.score(" ".join(words), f"{first} {second}").errors <= 1  # the model is small
    assert first_time - ends[3] < 0.5 > second_time - ends[7]


def test_half_a_pin_is_a_visible_no_match_and_pause_sets_the_wait(experiment, digits, tmp_path):
    samples, words, _ = spoken(digits, [0.5, 4, 0.5, 4])
    results = [r for _, r in live(hmmdt.load(experiment, grammar="4"), samples)]
    assert [(r.kind, r.words) for r in results] == [("no-match", ())] * 2
    assert (
        hmmdt.load(experiment, grammar="4", pause=5).recognize(samples, RATE).text.split() == words
    )

    raw = (samples * 32000).astype("<i2").tobytes()
    printed = cli(
        "decode", experiment, "-", "--rate", RATE, "--grammar", 4, "--json", "--partial", input=raw
    )
    lines = list(map(json.loads, printed.stdout.splitlines()))
    assert [line for line in lines if "words" in line] == []
    assert sum("no_match" in line for line in lines) == 2
    assert " ".join(words[:2]) in [line.get("partial") for line in lines]


def test_partial_results_analyse_only_the_last_words_and_change_no_result(
    recognizer, digits, monkeypatch
):
    samples, words, _ = spoken(digits, [0] * 16)
    plain = [result for _, result in live(recognizer, samples)]
    analysed, analyse = [], live_module.analyse

    def counted(front_end, segments):
        analysed.extend(segment.sound.seconds for segment in segments)
        return analyse(front_end, segments)

    monkeypatch.setattr(live_module, "analyse", counted)
    results = [result for _, result in live(recognizer, samples, partial=True)]
    assert [result for result in results if result.kind != "partial"] == plain
    last_guess = [result for result in results if result.kind == "partial"][-1]
    assert hmmdt.score(" ".join(words), last_guess.text).errors <= 3
    assert sorted(analysed)[-2] < 3.5 < len(samples) / RATE / 2  # the longest is the final search


@pytest.mark.parametrize("options", [{}, {"grammar": "4"}, {"reject": True}, {"pause": 1}], ids=str)
def test_every_partial_result_is_replaced_by_one_with_its_id(options, experiment, utterances):
    clips = [samples_of(u)[:: 1 - 2 * (n % 3 == 0)] for n, u in enumerate(utterances[:24])]
    gaps = np.random.default_rng(0).choice([0, 0.5, 4], len(clips))
    samples = np.concatenate(
        [np.append(x, hiss(gap, 1e-3)) for x, gap in zip(clips, gaps, strict=True)]
    )
    recognizer = hmmdt.load(experiment, **options)
    results = [result for _, result in live(recognizer, samples, partial=True)]
    assert sum(result.kind == "partial" for result in results) > 20
    for result, following in zip(results, [*results[1:], None], strict=True):
        assert result.kind != "partial" or following.id == result.id
    closing = [result.id for result in results if result.kind != "partial"]
    assert len(set(closing)) == len(closing)
    finals = [result for result in results if result.kind == "final"]
    assert finals == list(recognizer.stream([samples], RATE))


@pytest.mark.parametrize("reject", [False, True])
def test_the_pause_changes_only_how_words_are_grouped(reject, experiment, utterances):
    gaps = np.random.default_rng(0).choice([0, 0.2, 0.6, 1.5], 30)
    clips = [np.append(samples_of(u), hiss(gap)) for u, gap in zip(utterances, gaps, strict=False)]
    usual = hmmdt.load(experiment, reject=reject).recognize(np.concatenate(clips), RATE)
    for pause in (0.1, 1, 1000):
        result = hmmdt.load(experiment, reject=reject, pause=pause).recognize(
            np.concatenate(clips), RATE
        )
        assert result.words == usual.words
        long_gaps = sum(b.start - a.end >= pause for a, b in pairwise(result.words))
        assert reject or len(result.utterances) == long_gaps + 1


def test_a_long_pause_makes_a_file_one_string(experiment, digits):
    samples, words, _ = spoken(digits, [1, 1, 1])
    assert hmmdt.load(experiment, grammar="word").recognize(samples, RATE).text.split() == words
    assert (
        len(hmmdt.load(experiment, grammar="word", pause=1000).recognize(samples, RATE).words) == 1
    )


def test_a_string_that_could_go_on_waits(experiment, digits):
    samples, words, _ = spoken(digits, [0.3, 1, 1])
    assert hmmdt.load(experiment, grammar="2-3").recognize(samples, RATE).text.split() == words


@pytest.mark.parametrize("gap", [0.15, 1.0])
@pytest.mark.parametrize("kind", ["click", "beep"])
def test_a_loud_sound_beside_a_word_does_little_harm(kind, gap, recognizer, digits):
    sound = hiss(0.01, 1) if kind == "click" else np.sin(np.arange(2000) * 0.7).astype("f4") * 1.4
    wrong = 0
    for n, (word, samples) in enumerate(digits):
        parts = [10 * samples.std() * sound, np.zeros(int(gap * RATE), "f4"), samples][
            :: 1 - 2 * (n % 2)
        ]
        whole = np.pad(np.concatenate(parts), RATE // 2)
        wrong += recognizer.recognize(whole + hiss(len(whole) / RATE), RATE).text != word
    assert wrong <= (0.15 if gap > 0.3 else 0.3) * len(digits)  # uncut, half of them are lost


@pytest.mark.parametrize("ticks", [30, 1000, 5000])
def test_a_muted_microphone_with_stray_samples_is_no_sound(ticks, recognizer):
    samples, rng = np.full(60 * RATE, 3, "f4"), np.random.default_rng(0)
    samples[rng.integers(len(samples), size=ticks)] += rng.choice([-1, 1], ticks)
    assert Segmenter(RATE, 0.3, 10).feed(samples) == []
    assert recognizer.recognize(samples, RATE).words == ()


def test_sensitivity_trades_misses_for_false_alarms(experiment, utterances):
    sound = np.concatenate(
        [samples_of(u)[:: 1 - 2 * (n % 2)] for n, u in enumerate(utterances[:20])]
    )
    counts = [
        len(hmmdt.load(experiment, sensitivity=s).recognize(sound, RATE).words)
        for s in (0.001, 0.5, 0.999)
    ]
    assert counts[0] < counts[1] < counts[2]


def test_a_low_sensitivity_leaves_most_words(experiment, digits):
    samples, words, _ = spoken(digits, [1] * len(digits))
    assert (
        len(hmmdt.load(experiment, sensitivity=0.1).recognize(samples, RATE).words) > len(words) / 2
    )


def test_a_recording_may_stop_in_the_middle_of_its_word(experiment, digits):
    recognizer, right = hmmdt.load(experiment, grammar="word"), 0
    for word, samples in digits:
        half = np.append(np.zeros(RATE // 2, "f4"), samples[: len(samples) // 2])
        result = recognizer.recognize(half + hiss(len(half) / RATE), RATE)
        right += result.text == word
        assert all(found.end <= result.seconds for found in result.words)
    assert right > 0.75 * len(digits)


def test_only_a_clip_is_taken_to_hold_a_word_and_not_with_reject(experiment, digits):
    def share_with_words(seconds_after, **options):
        recognizer = hmmdt.load(experiment, grammar="word", **options)
        clips = [spoken([("", x[::-1])], [seconds_after])[0] for _, x in digits]
        return np.mean([bool(recognizer.recognize(x, RATE).words) for x in clips])

    assert share_with_words(0.5) > 0.05 + share_with_words(6)
    assert share_with_words(0.5, reject=True) < 0.5


def test_the_segments_cover_every_sound_and_it_holds_little():
    swell = hiss(60, 0.1) * (1.1 + np.sin(np.arange(60 * RATE) * 20 / RATE)).astype("f4")
    segmenter, reached = Segmenter(RATE, 0.3, 1.5), 0.0
    for chunk in np.split(np.concatenate([swell, hiss(60)]), 240):
        for segment in segmenter.feed(chunk):
            assert segment.timing.keep_from <= reached
            assert segment.sound.seconds <= 1.5
            reached = segment.timing.end
    assert 60 < reached < 61.5
    assert segmenter.unfinished() is None


def test_a_wake_word_learns_from_the_users_background(utterances, tmp_path):
    wake = [u for u in utterances if u.words == ("seven",)] or [
        u for u in utterances if len(u.words) == 1
    ][:1]
    others = [samples_of(u) for u in utterances if wake[0].words[0] not in u.words]
    rng = np.random.default_rng(0)
    for n in range(12):
        x = samples_of(wake[n % len(wake)])
        (tmp_path / "data/wake").mkdir(parents=True, exist_ok=True)
        soundfile.write(tmp_path / f"data/wake/{n}.wav", x + rng.normal(0, 0.003, len(x)), RATE)
    (tmp_path / "data/_unknown_").mkdir()
    soundfile.write(tmp_path / "data/_unknown_/talk.wav", np.concatenate(others[0:90:3]), RATE)
    soundfile.write(tmp_path / "more.wav", np.concatenate(others[1:90:3]), RATE)
    model = hmmdt.train(
        tmp_path / "data", tmp_path / "out", background=tmp_path / "more.wav", settings=FEW_SCENES
    )
    (tmp_path / "data/_unknown_/talk.wav").unlink()
    (tmp_path / "data/_unknown_").rmdir()
    without = hmmdt.train(tmp_path / "data", tmp_path / "bare", settings=FEW_SCENES)
    background_sizes = [own.model.hmms.mixtures.sizes[-1] for own in (model, without)]
    assert background_sizes[0] > 5 * background_sizes[1]
    assert sum(bool(model.recognize(x, RATE).words) for x in others[2:90:3]) <= 1
    assert model.recognize(wake[0].recording.path).text == "wake"
