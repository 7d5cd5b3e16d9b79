"""The API for one utterance, against plain NumPy and against the recogniser."""

import naive
import numpy as np
import pytest

import hmmdt
from hmmdt.corpus.kaldi import write_directory
from hmmdt.corpus.reading import read_corpus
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


def test_a_step_by_hand_changes_each_loss_as_its_gradient_predicts(model, examples):
    slopes = [hmmdt.gradient(model, x, text, gamma=0.5) for x, text in examples]
    theta, step = hmmdt.parameters(model), -np.float64(0.02) * sum(slopes)
    stepped = hmmdt.with_parameters(
        model,
        means=theta.means + np.sqrt(theta.variances) * step.means,
        variances=theta.variances * np.exp(2 * step.log_sigmas),
        weights=theta.weights * np.exp(step.logits),
    )
    ratios = [
        (hmmdt.loss(stepped, x, text, gamma=0.5) - hmmdt.loss(model, x, text, gamma=0.5))
        / sum(np.sum(a * b) for a, b in zip(slope, step, strict=True))
        for (x, text), slope in zip(examples, slopes, strict=True)
    ]
    # The loss jumps where the step changes a best path, so a few may differ.
    assert np.quantile(ratios, [0.25, 0.75]) == pytest.approx(1, abs=0.1)
    assert np.array_equal(hmmdt.parameters(model).means, theta.means)


def test_parameters_that_could_not_be_saved_are_refused(model, tmp_path):
    theta = hmmdt.parameters(model)
    for change in (
        {"means": theta.means[1:]},
        {"means": theta.means * np.nan},
        {"variances": -theta.variances},
        {"weights": 0 * theta.weights},
        {"self_loops": theta.self_loops + 1},
    ):
        with pytest.raises(hmmdt.InputError, match=next(iter(change))):
            hmmdt.with_parameters(model, **change)
    changed = hmmdt.with_parameters(model, means=theta.means.tolist(), weights=3 * theta.weights)
    hmmdt.save_model(tmp_path / "m.npz", changed)
    assert hmmdt.parameters(hmmdt.load_model(tmp_path / "m.npz")).weights == pytest.approx(
        theta.weights
    )


def test_the_criterions_settings_reach_the_loss_and_the_step(model, examples):
    x, text = examples[3]
    (d,) = hmmdt.misclassification_measure(model, x, text)
    by_hand = np.mean(1 / (1 + np.exp(-0.4 * (d + np.arange(2, 21)))))
    assert hmmdt.loss(model, x, text, gamma=0.4, shifts=(2, 20)) == pytest.approx(by_hand)
    assert hmmdt.loss(model, x, text, "sme", margin=50) == pytest.approx(d + 50)
    assert hmmdt.loss(
        model, x, text, lambda d, epoch: (epoch * d[:, 0], d), epoch=3
    ) == pytest.approx(3 * d)
    old = hmmdt.parameters(model)
    new = hmmdt.parameters(hmmdt.gpd_step(model, x, text, shifts=[0, 40], update="m"))
    assert np.array_equal(new.variances, old.variances)
    assert not np.array_equal(new.means, old.means)
    for wrong, cause in (
        ({"gama": 1}, "gamma"),
        ({"gamma": -1}, "0.01"),
        ({"h": 1, "gamma": 2}, "nothing"),
    ):
        with pytest.raises(hmmdt.InputError, match=cause):
            hmmdt.gpd_step(model, x, text, **wrong)


@pytest.mark.parametrize("adapt", [False, True])
def test_with_their_speakers_an_experiments_errors_are_made_again(adapt, sets, tmp_path):
    settings = {"ml.mixtures": 1, "ml.adapt": adapt}
    hmmdt.train_ml(sets["train"], tmp_path, dev=sets["dev"], settings=settings)
    model = hmmdt.load_model(tmp_path)
    speakers, test = hmmdt.speakers(model, sets["test"]), read_corpus(sets["test"]).checked()

    def heard(u, speaker):
        x = hmmdt.feature_vectors(model, u.recording.path, speaker=speaker)
        return hmmdt.viterbi_path(model, x).text

    decoded = [result.text for result in hmmdt.load(tmp_path).decode(sets["test"])]
    assert [heard(u, speakers[u.speaker]) for u in test] == decoded
    assert [heard(u, None) for u in test] != decoded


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
