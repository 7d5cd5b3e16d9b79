"""Training ends with a usable model, or with a clear error, however odd the data."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
import soundfile
from conftest import RATE, SMALL, samples_of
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


def table(folder, rows):
    for number, (samples, _) in enumerate(rows):
        soundfile.write(folder / f"{number}.wav", samples, RATE)
    lines = [
        f"{number}.wav,{' '.join(words)},s{number % 2}\n" for number, (_, words) in enumerate(rows)
    ]
    (folder / "t.csv").write_text("path,text,speaker\n" + "".join(lines))
    return folder / "t.csv"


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
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "out")
        results = hmmdt.run(
            config, out, train=table(Path(scratch), rows), settings=SMALL | extra, stop_stage=4
        )
        for name, system in results["systems"].items():
            hmmdt.load(out / name)  # which refuses a value that is not finite
            assert np.isfinite(system["dev"]["wer"])


def test_words_are_found_in_recordings_that_are_mostly_silence(utterances, tmp_path):
    rng, rows = np.random.default_rng(0), []
    own = [u for u in utterances if len(u.words) == 1]
    for u in [*{u.words: u for u in own}.values()][:4] * 8:
        padded = np.pad(samples_of(u)[RATE // 6 :], rng.integers(RATE // 2, 3 * RATE, 2))
        rows.append((padded + rng.normal(0, 0.01, len(padded)), u.words))
    recognizer = hmmdt.train(table(tmp_path, rows[:24]), tmp_path / "out", settings=SMALL)
    results = [recognizer.recognize(samples, RATE) for samples, _ in rows[24:]]
    assert [(result.text,) for result in results] == [words for _, words in rows[24:]]
    assert all(result.words[0].end - result.words[0].start < 1.1 for result in results)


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
