"""Features from elsewhere, and those that `export` writes."""

import json
import shutil

import kaldi_native_io as kaldi
import numpy as np
import pytest
from conftest import SMALL, cli, make

import hmmdt
from hmmdt import InputError
from hmmdt.corpus.reading import read_references


def read(reader, path):
    with reader(f"scp:{path}") as pairs:
        return {
            key: np.array(value, copy=True) if isinstance(value, np.ndarray) else value
            for key, value in pairs
        }


@pytest.fixture(scope="module")
def exported(ml, sets, tmp_path_factory):
    out = tmp_path_factory.mktemp("exported") / "a, b"
    for part, data in sets.items():
        cli("export", ml["model"], data, out / part)
    return out


@pytest.fixture(scope="module")
def trained(exported, tmp_path_factory):
    out = tmp_path_factory.mktemp("external")
    hmmdt.train(
        exported / "train", out, dev=exported / "dev", test=exported / "test", settings=SMALL
    )
    return out


def test_kaldi_reads_what_export_writes_and_npy_holds_the_same(exported, ml, sets, tmp_path):
    feats = read(
        kaldi.SequentialFloatMatrixReader, shutil.copy(exported / "dev/feats.scp", tmp_path)
    )
    ali = read(kaldi.SequentialInt32VectorReader, shutil.copy(exported / "dev/ali.scp", tmp_path))
    post = read(kaldi.SequentialPosteriorReader, shutil.copy(exported / "dev/post.scp", tmp_path))
    lines = map(str.split, (exported / "dev/states.txt").read_text().splitlines())
    first_states = {
        int(state): word for state, word, place in lines if place == "0" and word != "<sil>"
    }
    hmmdt.export(ml["model"], sets["dev"], tmp_path / "npy", form="npy")
    for key, words in read_references(sets["dev"]).items():
        entered = np.array(ali[key])[np.diff(ali[key], prepend=-1) != 0]
        assert tuple(first_states[state] for state in entered if state in first_states) == words
        assert [sum(p for _, p in frame) for frame in post[key]] == pytest.approx(
            [1] * len(feats[key]), abs=0.01
        )
        assert (np.load(tmp_path / f"npy/feats/{key}.npy") == feats[key]).all()
        assert np.mean(np.load(tmp_path / f"npy/post/{key}.npy").argmax(axis=1) == ali[key]) > 0.7


def test_a_model_of_features_decodes_them_in_any_form_and_refuses_audio(
    trained, exported, clip, tmp_path
):
    assert json.loads((trained / "results.json").read_text())["systems"]["best"]["test"]["wer"] < 25
    recognizer = hmmdt.load(trained)
    feats = read(
        kaldi.SequentialFloatMatrixReader, shutil.copy(exported / "dev/feats.scp", tmp_path / "x")
    )
    with kaldi.CompressedMatrixWriter(f"ark,scp:{tmp_path}/c.ark,{tmp_path}/feats.scp") as writer:
        for key, matrix in feats.items():
            writer.write(key, matrix, kaldi.CompressionMethod.kSpeechFeature)
            np.save(tmp_path / f"{key}.npy", matrix.astype(float))
    make(tmp_path, {"t.csv": "features\n" + "".join(f"{key}.npy\n" for key in feats)})
    expected = {key: recognizer.recognize(matrix).text for key, matrix in feats.items()}
    assert {r.id: r.text for r in recognizer.decode(tmp_path / "t.csv")} == expected
    assert hmmdt.score(expected, {r.id: r.text for r in recognizer.decode(tmp_path)}).wer < 2
    assert (
        f"{clip.recording.path}: is audio"
        in cli("decode", trained, clip.recording.path, status=1).stderr
    )


def test_each_bad_matrix_is_named_and_no_name_is_run(trained, exported, tmp_path):
    lines = (exported / "dev/feats.scp").read_text().splitlines()
    offset = int(lines[0].rpartition(":")[2])
    (tmp_path / "cut.ark").write_bytes((exported / "dev/feats.ark").read_bytes()[: offset + 500])
    np.save(tmp_path / "narrow.npy", np.zeros((50, 7)))
    np.save(tmp_path / "nan.npy", np.full((50, 39), np.nan))
    np.save(tmp_path / "objects.npy", np.array([{}]))
    bad = {
        f"cut.ark:{offset}": "cut off",
        "narrow.npy": "frames of 7 values",
        "nan.npy": "NaN",
        "objects.npy": "cannot be read",
        f"touch {tmp_path}/ran |": "a command",
        f"touch {tmp_path}/ran |:0": "cannot be read",
    }
    make(
        tmp_path,
        {"feats.scp": "\n".join([lines[0], *(f"bad{n} {place}" for n, place in enumerate(bad))])},
    )
    done = cli("decode", trained, tmp_path, status=1)
    assert len(done.stdout.splitlines()) == 1
    for line, cause in enumerate(bad.values(), 2):
        assert any(
            f"feats.scp:{line}:" in error and cause in error for error in done.stderr.splitlines()
        )
    assert not (tmp_path / "ran").exists()


def test_a_directory_with_both_says_which_is_used_and_a_setting_chooses(exported, sets, tmp_path):
    shutil.copy(
        sets["dev"] / "wav.scp", data := shutil.copytree(exported / "dev", tmp_path / "data")
    )
    for source, kind in (("audio", "cepstra"), ("features", "external")):
        options = ["--set=ml.mixtures=1", f"--set=data.source={source}"]
        options += ["--set=features.hop=0.02"] if source == "features" else []
        assert f"using the {source}" in cli("train-ml", data, tmp_path / source, *options).stderr
        assert hmmdt.load_model(tmp_path / source).info()["front_end"]["kind"] == kind
    assert hmmdt.load_model(tmp_path / "features").front_end.hop == 0.02
    with pytest.raises(InputError, match="needs audio"):
        hmmdt.train(exported / "dev", tmp_path / "no", encoder="whisper-tiny")
