"""Work survives kills, a full disk and a second run; nothing that is not ours is touched."""

import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conftest import QUICK, ROOT, as_options, cli

import hmmdt
from hmmdt import InputError
from hmmdt.support.outputs import locked
from hmmdt.training.discriminative.descent import Descent

KILLS = int(os.environ.get("HMMDT_TEST_KILLS", 6))


@pytest.fixture
def command(sets, tmp_path):
    return [
        "train",
        sets["train"],
        tmp_path / "out",
        "--dev",
        sets["dev"],
        "--test",
        sets["test"],
        *as_options(QUICK),
    ]


def test_killed_runs_resume_to_the_same_model(command, quick, tmp_path):
    rng, kills, out = random.Random(0), 0, tmp_path / "out"
    while kills < KILLS:
        shutil.rmtree(out, ignore_errors=True)
        while kills < KILLS:
            process = subprocess.Popen(
                ["hmmdt", *map(str, command)], stderr=subprocess.PIPE, stdout=subprocess.DEVNULL
            )
            try:
                process.wait(rng.uniform(0.7, 3))
                break
            except subprocess.TimeoutExpired:
                process.send_signal(rng.choice([signal.SIGKILL, signal.SIGINT]))
                process.communicate()
                kills += 1
        cli(*command)
        assert (out / "model.npz").read_bytes() == (quick / "model.npz").read_bytes()
        assert not list(out.rglob("*.partial"))


def test_training_resumes_from_its_last_epoch(ml, sets, tmp_path, monkeypatch):
    begun, train_epoch = [], Descent.train_epoch

    def interrupted_once(self, *arguments):
        begun.append(arguments[-1])
        if begun == [0, 1]:
            raise KeyboardInterrupt
        return train_epoch(self, *arguments)

    monkeypatch.setattr(Descent, "train_epoch", interrupted_once)
    arguments = ml["model"], sets["train"], tmp_path
    options = {
        "dev": sets["dev"],
        "settings": {"discriminative.epochs": 3, "discriminative.rate": 0.01},
    }
    with pytest.raises(KeyboardInterrupt):
        hmmdt.train_mce(*arguments, **options)
    hmmdt.train_mce(*arguments, **options)
    assert begun == [0, 1, 1, 2]


def test_a_full_disk_loses_nothing(command, quick, tmp_path):
    def fill_up():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert "run the same command again" in cli(*command, status=1, preexec_fn=fill_up).stderr
    assert not list(tmp_path.rglob("*.partial"))
    cli(*command)
    assert (tmp_path / "out/model.npz").read_bytes() == (quick / "model.npz").read_bytes()


def test_a_folder_in_use_or_not_ours_is_left_alone(command, sets, tmp_path):
    with locked(tmp_path / "out", "run", overwrite=False):
        assert "in use by another run" in cli(*command, status=1).stderr
    (tmp_path / "model.npz").write_text("mine")
    for out, cause in ((tmp_path, "did not make"), (sets["train"], "also an input")):
        with pytest.raises(InputError, match=cause):
            hmmdt.train(sets["train"], out)
    assert (tmp_path / "model.npz").read_text() == "mine"


def test_no_home_is_needed_and_neither_corpus_nor_install_is_written(experiment, corpus, sets):
    def files():
        return {
            p: p.stat().st_mtime
            for root in (corpus, ROOT / "hmmdt")
            for p in root.rglob("*")
            if "__pycache__" not in p.parts or ".nb" in p.name
        }

    before, began = files(), time.time()
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": os.devnull,
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    done = cli("decode", experiment, sets["test"], env=environment)
    assert "Compiling" in done.stderr
    assert done.stdout == cli("decode", experiment, sets["test"]).stdout
    assert files().keys() == before.keys()
    assert all(changed < began for path, changed in files().items() if path.is_file())


def outputs(folder):
    own = [*folder.glob("*.*"), *folder.glob("best/*")]
    return {path: path.read_bytes() for path in own if path.is_file()}


def test_old_outputs_stay_until_new_ones_replace_them(command, quick, tmp_path):
    before = outputs(shutil.copytree(quick, tmp_path / "out"))
    retrain = [*command, "--overwrite", "--set=seed=1"]
    assert "cannot be used" in cli(*retrain, "--set=ml.states=100", status=1).stderr
    assert outputs(tmp_path / "out") == before
    with subprocess.Popen(
        ["hmmdt", *map(str, retrain)], stderr=subprocess.PIPE, text=True
    ) as process:
        next(line for line in process.stderr if line.startswith("ML:"))
        process.kill()
    assert outputs(tmp_path / "out") == before
    cli(*retrain)
    after = outputs(tmp_path / "out")
    assert after.keys() == before.keys()
    assert after[tmp_path / "out/model.npz"] != before[tmp_path / "out/model.npz"]


def test_a_model_can_be_trained_on_in_its_own_folder(ml, sets, tmp_path):
    folder = shutil.copytree(Path(ml["model"]).parent, tmp_path / "m")
    command = "train-mce", folder, sets["train"], folder, "--dev", sets["dev"], "--overwrite"
    cli(*command, "--criterion", "missing.py:f", status=1)
    assert (folder / "model.npz").read_bytes() == Path(ml["model"]).read_bytes()
    cli(*command, "--set=discriminative.epochs=2")
    assert hmmdt.load_model(folder).training["criterion"] == "lm-mce"


@pytest.mark.parametrize("stop_stage", [2, 3])
def test_models_of_a_run_that_stopped_early_are_protected(stop_stage, sets, tmp_path):
    hmmdt.run("demo.toml", tmp_path, **sets, settings=QUICK, stop_stage=stop_stage)
    with pytest.raises(InputError, match="--overwrite"):
        hmmdt.run("demo.toml", tmp_path, **sets, settings=QUICK | {"seed": 1})


def test_damaged_caches_are_made_again(command, quick, tmp_path):
    shutil.copytree(quick, tmp_path / "out")
    for path in [*tmp_path.glob("out/stages/*"), *tmp_path.glob("out/features/*")]:
        path.write_bytes(path.read_bytes()[:100])
    cli(*command)
    assert (tmp_path / "out/model.npz").read_bytes() == (quick / "model.npz").read_bytes()
