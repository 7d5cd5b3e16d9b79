"""A command removes only what it wrote itself and nobody changed. The rest needs --overwrite."""

import shutil
from pathlib import Path

import pytest
from conftest import ROOT, cli

import hmmdt
from hmmdt import InputError
from hmmdt.support.files import write
from hmmdt.support.outputs import locked

TINY = {"ml.mixtures": 1}


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and ".hmmdt" not in path.parts]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.mark.parametrize("overwrite", [False, True])
def test_other_commands_leave_an_experiment_whole(overwrite, quick, sets, tmp_path):
    folder = shutil.copytree(quick, tmp_path / "exp")
    before = contents(folder)
    hmmdt.export(folder, sets["dev"], folder, overwrite=overwrite)
    hmmdt.make_features(sets["dev"], folder, overwrite=overwrite)
    assert before.items() < contents(folder).items()


def test_training_leaves_an_export_whole(ml, sets, tmp_path):
    hmmdt.export(ml["model"], sets["dev"], tmp_path)
    before = contents(tmp_path)
    hmmdt.train_ml(sets["dev"], tmp_path, settings=TINY, overwrite=True)
    assert before.items() < contents(tmp_path).items()
    speakers = dict(line.split() for line in before["utt2spk"].decode().splitlines())
    rows = [line.split() for line in before["spk2utt"].decode().splitlines()]
    assert {key: speaker for speaker, *keys in rows for key in keys} == speakers


def test_a_model_that_was_copied_in_is_not_ours(ml, sets, tmp_path):
    cli("train-ml", tmp_path / "missing", tmp_path / "out", status=1)
    for _ in ("after a failed command", "after one that worked"):
        shutil.copy(ml["model"], tmp_path / "out")
        with pytest.raises(InputError, match=r"model\.npz.*--overwrite"):
            hmmdt.train_ml(sets["dev"], tmp_path / "out", settings=TINY)
        assert (tmp_path / "out/model.npz").read_bytes() == Path(ml["model"]).read_bytes()
        hmmdt.train_ml(sets["dev"], tmp_path / "out", settings=TINY, overwrite=True)


@pytest.mark.parametrize("command", ["features", "prepare"])
def test_corrected_lists_stay(command, sets, tmp_path):
    arguments = (command, sets["dev"]) if command == "features" else (command, "table", sets["dev"])
    lists = tmp_path if command == "features" else tmp_path / "train"
    cli(*arguments, tmp_path)
    cli(*arguments, tmp_path)
    (lists / "text").write_text("corrected")
    (lists / "segments").write_text("mine")
    assert "text. Choose another" in cli(*arguments, tmp_path, status=1).stderr
    assert (lists / "text").read_text() == "corrected"
    assert "segments, which this run did not" in cli(*arguments, tmp_path, "--overwrite").stderr
    assert (lists / "text").read_text() != "corrected"
    assert (lists / "segments").read_text() == "mine"


def test_lists_that_an_earlier_release_wrote_may_have_been_corrected(sets, tmp_path):
    folder = shutil.copytree(ROOT / "tests/stored/0.1.0/features", tmp_path / "features")
    (folder / ".hmmdt/state.json").write_text('{"outputs": {"text": "0", "wav.scp": "0"}}')
    with pytest.raises(InputError, match=r"text, utt2spk, wav\.scp"):
        hmmdt.make_features(sets["dev"], folder)


def write_all(folder, work, names, overwrite=False):
    with locked(folder, "test", overwrite) as outputs:
        outputs.begin(work)
        for name in names:
            write(outputs.output(name), work)
        outputs.finish()


def test_new_work_removes_only_the_unchanged_files_of_the_old(tmp_path):
    write_all(tmp_path, "old", ["a", "b/c", "d"])
    (tmp_path / "d").write_text("edited")
    with pytest.raises(InputError, match="a, b/c"):
        write_all(tmp_path, "new", ["a"])
    write_all(tmp_path, "new", ["a"], overwrite=True)
    assert contents(tmp_path) == {"a": b"new", "d": b"edited"}


def test_a_kill_between_two_files_leaves_both_ours(tmp_path, monkeypatch):
    def write_with(text):
        with locked(tmp_path, "test", overwrite=False) as outputs:
            for name in "ab":
                write(outputs.output(name), text)
            outputs.publish()

    def killed_at_b(path, target):
        if target == tmp_path / "b":
            raise KeyboardInterrupt
        return replace(path, target)

    write_with("first")
    replace = Path.replace
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", killed_at_b)
        write_with("second")
    assert contents(tmp_path) == {"a": b"second", "b": b"first"}
    write_with("third")
    assert contents(tmp_path) == {"a": b"third", "b": b"third"}
