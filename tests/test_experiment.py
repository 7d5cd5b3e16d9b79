"""Whole experiments: their results, their files, and what they reuse."""

import json

import numpy as np
import pytest
from conftest import ROOT, SMALL, as_options, cli

import hmmdt
from hmmdt import InputError, pruning, updates
from hmmdt.criteria import SmoothedError
from hmmdt.experiment.material import Material
from hmmdt.experiment.run import read_corpora
from hmmdt.model import load_model
from hmmdt.parallel import Workers
from hmmdt.settings import Data
from hmmdt.training.rivals import Contest, descend, find_rivals


def stages(out):
    return {path.name: path.stat().st_mtime_ns for path in (out / "stages").iterdir()}


def test_the_demo_shows_what_lm_mce_gains(tmp_path):
    printed = cli("demo", cwd=tmp_path).stdout
    systems = json.loads((tmp_path / "exp/demo/results.json").read_text())["systems"]
    assert "synthetic" in printed
    assert systems["lm-mce"]["test"]["wer"] < 0.95 * systems["ml"]["test"]["wer"]
    assert systems["ml"]["test"]["wer"] < 20
    for system in systems.values():
        assert system["dev"]["wer"] <= systems["ml"]["dev"]["wer"]
        assert f"{system['test']['wer']:.2f}" in printed


@pytest.mark.parametrize("jobs", [1, 7])
def test_the_saved_config_gives_the_same_bytes_for_any_jobs(experiment, jobs, tmp_path):
    hmmdt.run(experiment / "config.toml", tmp_path, jobs=jobs, stop_stage="decode")
    assert (tmp_path / "model.npz").read_bytes() == (experiment / "model.npz").read_bytes()


def test_the_stage_commands_make_the_model_that_run_does(sets, tmp_path):
    options = ["--dev", sets["dev"], *as_options(SMALL)]
    cli("features", sets["train"], "features", cwd=tmp_path)
    cli("train-ml", "features", "ml", *options, cwd=tmp_path)
    cli("train-mce", "ml", "features", "mce", "--criterion", "mce", *options, cwd=tmp_path)
    assert len(list((tmp_path / "ml/features").glob("*.f32"))) == 1  # dev's alone
    hmmdt.run("demo.toml", tmp_path / "all", **sets, settings=SMALL, stop_stage=3)
    for name in ("ml", "mce"):
        assert (tmp_path / name / "model.npz").read_bytes() == (
            tmp_path / "all" / name / "model.npz"
        ).read_bytes()
    assert len(json.loads(cli("info", tmp_path / "mce", "--json").stdout)["words"]) == 11


def test_a_rerun_redoes_only_what_changed_and_only_if_told(sets, tmp_path):
    def run(**options):
        hmmdt.run("demo.toml", tmp_path, **sets, stop_stage="decode", **options)
        return stages(tmp_path)

    first = run(settings=SMALL)
    assert run(settings=SMALL) == first
    changed = SMALL | {"systems.mce.discriminative.gamma": 2}
    with pytest.raises(InputError, match="--overwrite"):
        run(settings=changed)
    assert len(run(settings=changed, overwrite=True).items() - first.items()) in (
        1,
        2,
    )  # mce, and its decoding


def test_changed_audio_is_never_served_from_a_cache(utterances, experiment, tmp_path):
    (tmp_path / "t.csv").write_text("path,text\na.wav,one\n")
    path = tmp_path / "a.wav"
    path.write_bytes(open(utterances[0].recording.path, "rb").read())  # noqa: SIM115
    hmmdt.make_features(tmp_path / "t.csv", tmp_path / "features")
    path.write_bytes(open(utterances[5].recording.path, "rb").read())  # noqa: SIM115
    recognizer = hmmdt.load(ROOT / "tests/stored/format-1.npz")
    assert next(recognizer.decode(tmp_path / "features")) == recognizer.recognize(path)


def test_cross_validation_tests_every_utterance_once(sets, utterances, tmp_path):
    (tmp_path / "c.toml").write_text("data.folds = 3\n[systems.ml]\nsweep.ml.mixtures = [1, 2]")
    results = hmmdt.run(tmp_path / "c.toml", tmp_path / "out", train=sets["train"])
    hypotheses = (tmp_path / "out/ml_mixtures=2/test.hyp").read_text().splitlines()
    assert [line.split()[0] for line in hypotheses] == [u.id for u in utterances]
    test = results["systems"]["ml_mixtures=2"]["test"]
    assert test["wer_interval"][0] < test["wer"] < test["wer_interval"][1]


@pytest.fixture(scope="module")
def ml(sets, tmp_path_factory):
    out = tmp_path_factory.mktemp("ml")
    return hmmdt.train_ml(sets["train"], out, dev=sets["dev"], settings={"ml.mixtures": 1})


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


def test_a_rate_a_thousand_times_too_high_does_no_harm(ml, sets, tmp_path):
    settings = {"discriminative.rate": 30, "discriminative.epochs": 3}
    trained = hmmdt.train_mce(
        ml["model"], sets["train"], tmp_path, dev=sets["dev"], settings=settings
    )
    assert trained["dev"]["wer"] <= ml["dev"]["wer"]


def test_pruning_keeps_the_words_and_the_gradient(sets, tmp_path):
    settings = {"ml.mixtures": 16, "ml.frames_per_gaussian": 8, "ml.states": 10}
    hmmdt.train_ml(sets["train"], tmp_path, dev=sets["dev"], settings=settings)
    model = load_model(tmp_path)
    assert model.tuning.beam != pruning.EXACT
    pruned, exact = (
        list(hmmdt.load(tmp_path, exact=e).decode(sets["test"], confidence=False))
        for e in (False, True)
    )
    assert [result.text for result in pruned] == [result.text for result in exact]

    corpora = read_corpora(Data(str(sets["dev"])), False)
    data = Material(corpora, None, Workers()).dataset(
        corpora["train"].utterances, model.features, model.words
    )

    def gradient(beam):
        contest = Contest(model.flat_grammar, model.tuning.penalty, beam, 1)
        rivals = find_rivals((model.hmms, contest), data.viewed(model.view))
        return updates.gradient(
            model.hmms, descend((model.hmms, SmoothedError((-3, 7)), 1), rivals)
        ).means

    true = gradient(pruning.EXACT)
    assert np.linalg.norm(gradient(model.tuning.beam) - true) < 0.05 * np.linalg.norm(true)
