"""What earlier releases stored still opens, and what is not a model never runs."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from conftest import ROOT, cli

import hmmdt
from hmmdt import InputError
from hmmdt.acoustic.model import FORMAT
from hmmdt.corpus import audio
from hmmdt.corpus.records import Recording
from hmmdt.grammar import automata
from hmmdt.search.operating_point import operating_point
from hmmdt.support import archive

STORED = ROOT / "tests/stored"


@pytest.mark.parametrize("number", [1, 4, 5])
def test_a_stored_model_still_gives_the_same_words(number):
    model = STORED / f"format-{number}.npz"
    assert hmmdt.load_model(model).format == number
    decoded = cli("decode", model, ROOT / "tests/ldc-layout/TIDIGITS/TEST")
    assert decoded.stdout == model.with_suffix(".txt").read_text()


def test_every_format_has_a_stored_model():
    assert {path.stem for path in STORED.glob("*.npz")} == {
        f"format-{n + 1}" for n in range(FORMAT)
    }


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


def test_a_migrated_model_is_saved_in_todays_format_and_unchanged(tmp_path):
    hmmdt.save_model(tmp_path / "m.npz", hmmdt.load_model(STORED / "format-1.npz"))
    recordings = ROOT / "tests/ldc-layout/TIDIGITS/TEST"
    old, new = (
        list(hmmdt.load(m).decode(recordings))
        for m in (STORED / "format-1.npz", tmp_path / "m.npz")
    )
    assert old == new


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_the_folders_of_earlier_releases_open(release, tmp_path):
    shutil.copytree(STORED / release, tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "tests/ldc-layout", tmp_path / "ldc-layout")
    hmmdt.prepare("tidigits", tmp_path / "ldc-layout", tmp_path / "data")
    for system in ("ml", "lm-mce"):
        decoded = cli("decode", f"experiment/{system}", "data/test", cwd=tmp_path).stdout
        assert decoded == (tmp_path / f"experiment/{system}/test.hyp").read_text()
    decoded = cli("decode", "experiment", "features", cwd=tmp_path).stdout
    assert decoded == (tmp_path / "experiment/ml/dev.hyp").read_text()
    cli("report", "experiment", cwd=tmp_path)
    assert "8.33" in (tmp_path / "experiment/report.html").read_text()

    shutil.copy(tmp_path / "experiment/config.toml", tmp_path)
    again = "run", "config.toml", "--out", "experiment"
    assert "--overwrite" in cli(*again, cwd=tmp_path, status=1).stderr
    assert "| lm-mce" in cli(*again, "--overwrite", cwd=tmp_path).stdout


@pytest.mark.parametrize("number", [2, 3])
def test_a_stored_model_gives_its_words_and_phones(number):
    """It has triphones, a background, LDA and adaptation."""
    recognizer = hmmdt.load(STORED / f"format-{number}.npz")
    assert recognizer.model.format == number
    assert recognizer.model.info()["background"]
    for example, line in zip(
        hmmdt.demo_examples("train", 5),
        (STORED / "format-2.txt").read_text().splitlines(),
        strict=True,
    ):
        heard = recognizer.recognize(example.samples, example.rate).text
        phones = recognizer.align(example.samples, heard, example.rate).phones
        assert f"{heard}: {' '.join(phone.text for phone in phones)}" == line


def test_a_second_lone_word_pays_the_word_penalty_where_there_is_no_background():
    model = hmmdt.load_model(STORED / "format-1.npz")
    model = replace(model, tuning=replace(model.tuning, penalty=150.0))
    point = operating_point(model, automata.counted(len(model.words), 0, 1))
    assert (point.word_penalty, point.costs.going_on) == (0, model.tuning.costs.going_on + 150)


@pytest.mark.parametrize("number", [1, 2])
def test_a_stored_model_still_rejects(number):
    """Format 1 has no background, so it needs the filler."""
    examples = hmmdt.demo_examples("train", 20)
    sounds = [(e.samples, e.rate) for e in examples]
    if number == 1:
        paths = sorted((ROOT / "tests/ldc-layout/TIDIGITS/TEST").rglob("*.*"))
        sounds = [audio.read(Recording(str(path))) for path in paths]

    def words(step, **options):
        recognizer = hmmdt.load(STORED / f"format-{number}.npz", **options)
        return sum(len(recognizer.recognize(x[::step], int(rate)).words) for x, rate in sounds)

    assert words(1, reject=True) > 0.8 * words(1)
    assert words(-1, reject=True) < 0.5 * words(-1)
