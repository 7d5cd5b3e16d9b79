"""The API for one utterance, against plain NumPy and against the recogniser."""

import naive
import numpy as np
import pytest

import hmmdt
from hmmdt.corpus.kaldi import write_directory
from hmmdt.training.discriminative.plain import mce_gradient


@pytest.fixture(scope="module")
def model(sets, tmp_path_factory):
    out = tmp_path_factory.mktemp("stepwise")
    hmmdt.train_ml(sets["train"], out, dev=sets["dev"], settings={"ml.mixtures": 2})
    return hmmdt.load_model(out)


@pytest.fixture(scope="module")
def examples(model):
    own = hmmdt.demo_examples("test", 12)
    return [(hmmdt.feature_vectors(model, each.samples, each.rate), each.text) for each in own]


def test_dir_lists_every_public_name():
    assert {"train", "load", "viterbi_path", "gradient", "HMMClassifier"} <= set(dir(hmmdt))
    assert all(getattr(hmmdt, name).__doc__ for name in hmmdt.__all__)


def test_a_paths_score_is_its_likelihoods_transitions_and_penalties(model, examples):
    x, text = examples[3]
    likelihoods, path = hmmdt.state_log_likelihoods(model, x), hmmdt.viterbi_path(model, x, text)
    assert likelihoods == pytest.approx(naive.state_scores(model.hmms, x), abs=1e-2)
    loops = hmmdt.parameters(model).self_loops[path.states]
    stays = np.append(np.diff(path.states) == 0, False)
    penalties = sum(arc.log_weight for arc in hmmdt.state_graph(model, text).arcs)
    total = (
        likelihoods[np.arange(len(x)), path.states].sum()
        + np.log(np.where(stays, loops, 1 - loops)).sum()
    )
    assert penalties == pytest.approx(-model.tuning.penalty * len(text.split()), abs=0.01)
    assert path.log_score == pytest.approx(total + penalties, abs=0.05)

    posteriors = hmmdt.state_posteriors(model, x, text)
    assert posteriors.sum(axis=1) == pytest.approx(1, abs=1e-2)
    assert np.mean(posteriors.argmax(axis=1) == path.states) > 0.8


def test_the_fast_path_equals_the_plain_one(model, examples):
    for x, text in examples:
        reference = hmmdt.viterbi_path(model, x, text)
        rival = next(path for path in hmmdt.nbest_paths(model, x, 2) if path.text != text)
        likelihoods, times = hmmdt.state_log_likelihoods(model, x).astype(float), np.arange(len(x))
        emitted = likelihoods[times, rival.states] - likelihoods[times, reference.states]
        offset = rival.log_score - reference.log_score - emitted.sum()
        d, loss, gradient = mce_gradient(
            model.hmms.mixtures, x, reference.states, rival.states, offset
        )
        assert hmmdt.misclassification_measure(model, x, text) == pytest.approx([d], abs=1e-3)
        assert hmmdt.loss(model, x, text) == pytest.approx(loss, abs=1e-4)
        for fast, plain in zip(hmmdt.gradient(model, x, text), gradient, strict=True):
            assert fast == pytest.approx(plain, abs=1e-3 * np.abs(plain).max() + 1e-7)


def test_a_step_goes_against_the_gradient_and_the_reference_gains(model, examples):
    for x, text in examples:
        stepped, gradient = hmmdt.gpd_step(model, x, text), hmmdt.gradient(model, x, text)
        moved = hmmdt.parameters(stepped).means - hmmdt.parameters(model).means
        assert (moved * gradient.means <= 1e-9).all()
    x, text = next((x, text) for x, text in examples if hmmdt.viterbi_path(model, x).text != text)
    for _ in range(20):
        model = hmmdt.gpd_step(model, x, text)
    assert hmmdt.viterbi_path(model, x).text == text


def test_wrong_arguments_are_named(model, examples):
    x, text = examples[0]
    for arguments, cause in (
        ((x.T, text), "shape"),
        ((x[:2], text), "too short"),
        ((x, "won"), "no word"),
    ):
        with pytest.raises(hmmdt.InputError, match=cause):
            hmmdt.gradient(model, *arguments)


def test_on_single_words_d_is_the_one_that_training_sees(utterances, tmp_path):
    lone = [u._replace(speaker=None) for u in utterances if len(u.words) == 1]
    write_directory(tmp_path / "data", lone)
    (tmp_path / "c.toml").write_text("ml.mixtures = 1\n[systems.ml]\n[systems.lm-mce]")
    results = hmmdt.run(
        tmp_path / "c.toml", tmp_path / "exp", train=tmp_path / "data", stop_stage=4
    )
    model, histogram = (
        hmmdt.load_model(tmp_path / "exp/ml"),
        results["systems"]["lm-mce"]["d_before"],
    )
    d = [
        hmmdt.misclassification_measure(
            model, hmmdt.feature_vectors(model, u.recording.path), u.text
        )[0]
        for u in lone
    ]
    density, _ = np.histogram(np.clip(d, -50, 20), histogram["edges"], density=True)
    assert model.grammar == "word"
    assert density == pytest.approx(histogram["density"], abs=1e-4)
