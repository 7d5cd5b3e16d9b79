"""Whole experiments: their results, their files, and what they reuse."""

import json
import os
import shutil
from functools import partial
from pathlib import Path

import pytest
from conftest import ROOT, SMALL, as_options, cli, make

import hmmdt
from hmmdt import InputError
from hmmdt.corpus.kaldi import write_directory
from hmmdt.corpus.reading import read_corpus
from hmmdt.corpus.records import Recording
from hmmdt.experiment.tables import summary
from hmmdt.features import extraction

UPHILL = """
import numpy as np
def f(d):
    return -d.sum(axis=1), -np.ones(d.shape)
"""
MINE = """
from scipy.special import expit
from width import H
def f(d):
    return expit(d / H).sum(axis=1), expit(d / H) * expit(-d / H) / H
"""


def stages(out):
    return {path.name: path.stat().st_mtime_ns for path in (out / "stages").iterdir()}


def test_the_demo_shows_what_lm_mce_gains(tmp_path):
    printed = cli("demo", cwd=tmp_path).stdout
    systems = json.loads((tmp_path / "exp/demo/results.json").read_text())["systems"]
    assert "synthetic" in printed
    assert systems["lm-mce"]["test"]["wer"] < 0.95 * systems["ml"]["test"]["wer"]
    assert systems["ml"]["test"]["wer"] < 20
    for system in systems.values():
        assert not system["no_gain"]
        assert f"{system['test']['wer']:.2f}" in printed


@pytest.mark.parametrize("jobs", [1, 7])
def test_the_saved_config_gives_the_same_bytes_for_any_jobs(quick, jobs, tmp_path):
    hmmdt.run(quick / "config.toml", tmp_path, jobs=jobs, stop_stage="decode")
    assert (tmp_path / "model.npz").read_bytes() == (quick / "model.npz").read_bytes()


def test_the_stage_commands_make_the_model_that_run_does(sets, tmp_path):
    options = ["--dev", sets["dev"], *as_options(SMALL)]
    cli("features", sets["train"], "features", cwd=tmp_path)
    cli("train-ml", "features", "ml", *options, cwd=tmp_path)
    cli("train-mce", "ml", "features", "mce", "--criterion", "mce", *options, cwd=tmp_path)
    assert len(list((tmp_path / "ml/features").glob("*.f32"))) == 1  # dev's alone
    (tmp_path / "c.toml").write_text("[systems.ml]\n[systems.mce]")
    hmmdt.run(tmp_path / "c.toml", tmp_path / "all", **sets, settings=SMALL, stop_stage=3)
    for name in ("ml", "mce"):
        assert (tmp_path / name / "model.npz").read_bytes() == (
            tmp_path / "all" / name / "model.npz"
        ).read_bytes()
    assert len(json.loads(cli("info", tmp_path / "mce", "--json").stdout)["words"]) == 11


def test_a_rerun_redoes_only_what_changed_and_only_if_told(sets, tmp_path):
    def run(**options):
        hmmdt.run("demo.toml", tmp_path, **sets, stop_stage="decode", **options)
        return stages(tmp_path)

    settings = SMALL | {"scenes.hours": 0}
    first = run(settings=settings)
    assert run(settings=settings) == first
    changed = settings | {"systems.mce.discriminative.gamma": 2}
    with pytest.raises(InputError, match="--overwrite"):
        run(settings=changed)
    assert len(run(settings=changed, overwrite=True).items() - first.items()) in (
        1,
        2,
    )  # mce, and its decoding


@pytest.mark.parametrize("has_change_times", [True, False], ids=["POSIX", "Windows"])
def test_changed_audio_is_never_served_from_a_cache(has_change_times, clip, tmp_path, monkeypatch):
    monkeypatch.setattr(extraction, "HAS_CHANGE_TIMES", has_change_times)
    path, content = tmp_path / "a.wav", Path(clip.recording.path).read_bytes()
    make(tmp_path, {"t.csv": "path,text\na.wav,one\n", "a.wav": content})
    hmmdt.make_features(tmp_path / "t.csv", tmp_path / "features")
    status = path.stat()
    path.write_bytes(content[:44] + content[8044:] + content[44:8044])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    recognizer = hmmdt.load(ROOT / "tests/stored/format-1.npz")
    assert next(recognizer.decode(tmp_path / "features")) == recognizer.recognize(path)


def test_cross_validation_tests_every_utterance_once(sets, utterances, tmp_path):
    (tmp_path / "c.toml").write_text("data.folds = 3\n[systems.ml]\nsweep.ml.mixtures = [1, 2]")
    results = hmmdt.run(tmp_path / "c.toml", tmp_path / "out", train=sets["train"])
    hypotheses = (tmp_path / "out/ml_mixtures=2/test.hyp").read_text().splitlines()
    assert [line.split()[0] for line in hypotheses] == [u.id for u in utterances]
    test = results["systems"]["ml_mixtures=2"]["test"]
    assert test["wer_interval"][0] < test["wer"] < test["wer_interval"][1]


def test_a_row_says_in_how_many_folds_training_fell_back(experiment):
    results = json.loads((experiment / "results.json").read_text()) | {"folds": 5}
    results["systems"]["best"] |= {"no_gain": False, "folds_without_gain": 2}
    assert "best (no gain in 2 of 5 folds)" in summary(results)


@pytest.mark.parametrize(
    "own",
    [
        {"criterion": "parzen", "h": "auto", "kernel": "gaussian"},
        {"criterion": "mce", "eta": 1},
        {"criterion": "hinge"},
        {"shifts": "auto"},
        {"optimiser": "rprop"},
        {"criterion": f"{ROOT}/conf/mmi.py:mmi"},
    ],
    ids=lambda own: "-".join(own),
)
def test_every_kind_of_training_beats_ml(own, ml, sets, tmp_path):
    settings = {f"discriminative.{key}": value for key, value in (own | {"epochs": 5}).items()}
    trained = hmmdt.train_mce(
        ml["model"], sets["train"], tmp_path, dev=sets["dev"], settings=settings
    )
    assert trained["dev"]["wer"] < ml["dev"]["wer"]


def test_a_harmful_epoch_is_undone_and_halves_the_rate(sets, tmp_path):
    config = "ml.mixtures = 1\ndiscriminative = {criterion = 'uphill.py:f', rate = 1, epochs = 4}"
    make(tmp_path, {"uphill.py": UPHILL, "c.toml": config})
    results = hmmdt.run(tmp_path / "c.toml", tmp_path / "out", **sets, stop_stage=4)
    system = results["systems"]["ml"]
    assert [epoch["rate"] for epoch in system["epochs"][1:]] == [1, 0.75 / 2, 0.5 / 4, 0.25 / 8]
    assert system["no_gain"]


def test_an_edit_to_what_a_criterion_imports_is_noticed(ml, sets, tmp_path):
    def train(width, **options):
        make(tmp_path, {"width.py": f"H = {width}", "mine.py": MINE})
        arguments = ml["model"], sets["train"], tmp_path / "out"
        criterion, settings = f"{tmp_path}/mine.py:f", {"discriminative.epochs": 2}
        hmmdt.train_mce(
            *arguments, dev=sets["dev"], criterion=criterion, settings=settings, **options
        )
        return (tmp_path / "out/model.npz").read_bytes()

    first = train(2)
    with pytest.raises(InputError, match="--overwrite"):
        train(5)
    assert train(5, overwrite=True) != first


def test_an_edit_to_the_source_redoes_the_stages_that_run_it(sets, tmp_path):
    shutil.copytree(
        ROOT / "hmmdt", tmp_path / "source/hmmdt", ignore=shutil.ignore_patterns("digits")
    )
    make(
        tmp_path,
        {"c.toml": "ml.mixtures = 1\n[systems.ml]\n[systems.lm-mce]\ndiscriminative.epochs = 2"},
    )
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "source")}}
    command = "run", "c.toml", "--train", sets["train"], "--dev", sets["dev"], "--stop-stage", 4
    first = cli(*command, **options).stdout
    path = tmp_path / "source/hmmdt/training/discriminative/optimisers.py"
    path.write_text(path.read_text().replace("means=-rates", "means=+rates"))
    done = cli(*command, "--overwrite", "--stage", 3, **options)
    assert "ML:" not in done.stderr
    assert "(no gain)" in done.stdout
    assert "(no gain)" not in first


def test_a_stage_that_is_named_is_done_again(sets, tmp_path):
    def messages(*options):
        arguments = (
            "--train",
            sets["train"],
            "--out",
            tmp_path,
            "--stop-stage",
            4,
            *as_options(SMALL | {"scenes.hours": 0}),
        )
        printed = cli("run", "demo.toml", *arguments, *options).stderr
        return printed.count("ML:"), printed.count("lm-mce epoch 3:")

    assert [messages(), messages(), messages("--stage", 3), messages("--stage", 2)] == [
        (1, 1),
        (0, 0),
        (0, 1),
        (1, 1),
    ]


def test_train_mce_holds_out_only_what_the_model_has_not_heard(
    ml, experiment, sets, utterances, tmp_path
):
    quick = {"settings": {"discriminative.epochs": 1}}
    with pytest.raises(InputError, match="--dev"):
        hmmdt.train_mce(ml["model"], sets["train"], tmp_path / "a", **quick)
    with pytest.raises(InputError, match="has heard"):  # its final pass took dev in
        hmmdt.train_mce(experiment, sets["train"], tmp_path / "a", dev=sets["dev"], **quick)
    with pytest.raises(InputError, match="does not record"):
        hmmdt.train_mce(ROOT / "tests/stored/format-1.npz", sets["train"], tmp_path / "a", **quick)
    trained = hmmdt.train_mce(ml["model"], [sets["train"], sets["dev"]], tmp_path / "a", **quick)
    assert trained["dev"]["strings"] == ml["dev"]["strings"]


def test_copies_never_reach_dev(utterances, tmp_path):
    copies = [
        u._replace(id=f"copy-{u.id}", recording=Recording(shutil.copy(u.recording.path, tmp_path)))
        for u in utterances
    ]
    write_directory(tmp_path / "data", [u._replace(speaker=None) for u in utterances + copies])
    trained = hmmdt.train_ml(tmp_path / "data", tmp_path / "out", settings={"ml.mixtures": 1})
    trained_on = hmmdt.load_model(tmp_path / "out").training["utterances"]
    assert trained_on == 2 * (len(utterances) - trained["dev"]["strings"])


def test_train_mce_names_a_new_word(ml, sets, utterances, tmp_path, caplog):
    write_directory(tmp_path / "data", [utterances[0]._replace(words=("eleven",)), *utterances[1:]])
    hmmdt.train_mce(
        ml["model"],
        tmp_path / "data",
        tmp_path / "out",
        dev=sets["dev"],
        settings={"discriminative.epochs": 1},
    )
    assert "words that the model lacks: eleven" in caplog.text


def test_the_stage_commands_honour_or_refuse_each_setting(ml, sets, tmp_path):
    settings = {"examples.final_pass": True, "data.test": str(sets["test"]), "ml.mixtures": 1}
    sizes = {part: len(read_corpus(path).utterances) for part, path in sets.items()}
    for name, train in (("ml", hmmdt.train_ml), ("mce", partial(hmmdt.train_mce, ml["model"]))):
        own = settings | ({"discriminative.epochs": 2} if name == "mce" else {})
        assert (
            train(sets["train"], tmp_path / name, dev=sets["dev"], settings=own)["test"]["strings"]
            == sizes["test"]
        )
        assert len(hmmdt.load_model(tmp_path / name).seen) == sizes["train"] + sizes["dev"]
        with pytest.raises(InputError, match="cross-validation"):
            train(sets["train"], tmp_path / "folds", settings={"data.folds": 3})
    with pytest.raises(InputError, match="cannot change"):
        hmmdt.train_mce(ml["model"], sets["train"], tmp_path / "a", settings={"ml.mixtures": 4})
    with pytest.raises(TypeError, match="mixtures"):
        hmmdt.train(sets["train"], tmp_path / "a", mixtures=4)
