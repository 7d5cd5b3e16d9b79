"""Training ends with a usable model, or with a clear error, however odd the data."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from conftest import FEW_SCENES, RATE, SMALL, cli, make, samples_of, table
from hypothesis import given, settings
from hypothesis import strategies as st

import hmmdt
from hmmdt import InputError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

CHANGES = {
    "plain": lambda x: x,
    "clipped": np.sign,
    "no silence": lambda x: x[int(0.45 * RATE) : -int(0.3 * RATE)],
    "tone": lambda x: np.sin(np.arange(len(x)) * np.pi / 4) / 2,
    "constant": lambda x: np.full(len(x), 0.2),
}


@pytest.mark.filterwarnings("ignore:Generating overly large repr")
@settings(max_examples=20)
@given(
    st.lists(st.integers(0, 12), min_size=1, max_size=8),
    st.sampled_from(["plain", "clipped", "no silence", "tone"]),
    st.booleans(),
    st.sampled_from(["best.toml", "an4.toml"]),
    st.sampled_from(
        [{}, {"ml.mixtures": 64, "ml.frames_per_gaussian": 1}, {"discriminative.rate": 30}]
    ),
)
def test_tiny_repeated_and_degenerate_sets(utterances, chosen, change, one_word, config, extra):
    rows = [
        (CHANGES[change](samples_of(utterances[n])), ("go",) if one_word else utterances[n].words)
        for n in chosen
    ]
    if config == "best.toml":
        extra = extra | {"scenes.hours": 0.15}
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "out")
        results = hmmdt.run(
            config, out, train=table(Path(scratch), rows), settings=SMALL | extra, stop_stage=4
        )
        for name, system in results["systems"].items():
            hmmdt.load(out / name)  # which refuses a value that is not finite
            assert np.isfinite(system["likelihoods"]).all()


def test_words_are_found_in_recordings_that_are_mostly_silence(utterances, tmp_path):
    rng, rows = np.random.default_rng(0), []
    own = [u for u in utterances if len(u.words) == 1]
    for u in [*{u.words: u for u in own}.values()][:4] * 8:
        padded = np.pad(samples_of(u)[RATE // 6 :], rng.integers(RATE // 2, 3 * RATE, 2))
        rows.append((padded + rng.normal(0, 0.01, len(padded)), u.words))
    recognizer = hmmdt.train(table(tmp_path, rows[:24]), tmp_path / "out", settings=FEW_SCENES)
    results = [recognizer.recognize(samples, RATE) for samples, _ in rows[24:]]
    assert [(result.text,) for result in results] == [words for _, words in rows[24:]]
    assert all(result.words[0].end - result.words[0].start < 1.4 for result in results)


def test_unusable_utterances_are_listed_and_too_many_stop_training(utterances, tmp_path, caplog):
    rows = [(samples_of(u), u.words) for u in utterances[:40]]
    short, silent = (
        (rows[0][0][4000:4500], rows[0][1]),
        (CHANGES["constant"](rows[0][0]), rows[0][1]),
    )
    dev = tmp_path / "dev.csv"
    dev.write_text(f"path,text\n{utterances[50].recording.path},{' '.join(utterances[50].words)}")
    hmmdt.train_ml(table(tmp_path, [*rows, short, silent]), tmp_path / "a", dev=dev, settings=SMALL)
    assert "Left out 2 as silent or too short for their words: 40 41" in caplog.text
    with pytest.raises(InputError, match="over 20%"):
        hmmdt.train_ml(
            table(tmp_path, rows + [short, silent] * 8), tmp_path / "b", dev=dev, settings=SMALL
        )
    with pytest.raises(InputError, match="silent"):
        hmmdt.train_ml(table(tmp_path, [silent] * 3), tmp_path / "c")


def test_a_recording_past_the_limit_is_refused(tmp_path):
    with pytest.raises(InputError, match="at most 120 s"):
        hmmdt.train_ml(table(tmp_path, [(np.zeros(121 * RATE), ["go"])]), tmp_path / "out")


def takes(samples, count, seed=0):
    """The same words again and again, a little faster or slower and in other noise."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        paced = soxr.resample(samples, RATE, RATE * rng.uniform(0.95, 1.05))
        yield paced + rng.normal(0, 0.003, len(paced)).astype("f4")


def folders(root, utterances, count, seed=0):
    for u in utterances:
        (root / " ".join(u.words)).mkdir(parents=True)
        for number, samples in enumerate(takes(samples_of(u), count, seed)):
            soundfile.write(root / " ".join(u.words) / f"{number}.wav", samples, RATE)
    return root


@pytest.mark.parametrize("count", [1, 2])
def test_a_few_takes_give_words_and_no_figure(count, utterances, tmp_path):
    singles = list({u.words: u for u in utterances if len(u.words) == 1}.values())
    printed = cli("train", folders(tmp_path / "data", singles, count), tmp_path / "out").stdout
    assert "too few recordings" in printed
    assert "WER" not in printed
    recognizer = hmmdt.load(tmp_path / "out")
    for u in singles:
        assert {recognizer.recognize(x, RATE).text for x in takes(samples_of(u), 3, seed=1)} == set(
            u.words
        )


def test_folders_of_phrases_allow_only_those_phrases_also_as_a_feature_folder(utterances, tmp_path):
    pairs = list({u.words: u for u in utterances if len(u.words) == 2}.values())[:5]
    hmmdt.make_features(folders(tmp_path / "data", pairs, 4), tmp_path / "features")
    recognizer = hmmdt.train(tmp_path / "features", tmp_path / "out", settings=FEW_SCENES)
    results = [recognizer.recognize(u.recording.path) for u in utterances[:60] + pairs]
    assert {span.text for result in results for span in result.utterances} - {None} == {
        " ".join(u.words) for u in pairs
    }


def test_train_and_test_folders_are_the_sets(utterances, tmp_path):
    singles = list({u.words: u for u in utterances if len(u.words) == 1}.values())[:3]
    folders(tmp_path / "data/train", singles, 3)
    folders(tmp_path / "data/test", singles, 2, seed=1)
    system = json.loads(cli("train", "data", "out", "--json", cwd=tmp_path).stdout)["systems"][
        "best"
    ]
    assert (system["test"]["words"], system["test"]["wer"]) == (6, 0)


def test_sentences_without_spaces_are_refused_and_train_as_characters(utterances, tmp_path):
    names = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "oh")
    character = dict(zip(names, "零一二三四五六七八九洞", strict=True))
    texts = ["".join(map(character.get, u.words)) for u in utterances]
    data = table(
        tmp_path, [(samples_of(u), [text]) for u, text in zip(utterances, texts, strict=True)]
    )
    with pytest.raises(InputError, match=r"data\.units=characters"):
        hmmdt.validate(data)
    hmmdt.train_ml(data, tmp_path / "out", settings={"data.units": "characters", "ml.mixtures": 2})
    recognizer = hmmdt.load(tmp_path / "out")
    assert len(recognizer.model.words) == 11
    heard = {str(n): recognizer.recognize(tmp_path / f"{n}.wav").text for n in range(30)}
    assert hmmdt.score({str(n): texts[n] for n in range(30)}, heard, characters=True).wer < 10
    assert len(recognizer.align(tmp_path / "5.wav", texts[5]).words) == len(texts[5])


def test_several_data_are_pooled_and_mixed_rates_are_announced(utterances, tmp_path):
    rows = [(samples_of(u), u.words) for u in utterances[:30]]
    wide = [(soxr.resample(x, RATE, 16000), words) for x, words in rows[20:]]
    data = table(tmp_path / "a", rows[:20]), table(tmp_path / "b", wide, 16000)
    done = cli("train-ml", *data, tmp_path / "out", "--set", "ml.mixtures=1")
    assert "20 at 8000 Hz, 10 at 16000 Hz. The model works at 8000 Hz" in done.stderr
    assert hmmdt.load_model(tmp_path / "out").training["utterances"] == 30


def test_validate_refuses_the_vocabulary_that_train_would(clip, tmp_path):
    text = " ".join(f"w{n}" for n in range(2001))
    make(tmp_path, {"wav.scp": f"a {clip.recording.path}", "text": f"a {text}"})
    with pytest.raises(InputError, match="2,001 different words"):
        hmmdt.validate(tmp_path)
