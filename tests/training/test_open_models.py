"""Open models, their filler of phones, and adding recordings to any model."""

import json

import numpy as np
import pytest
import soundfile
from conftest import DIGIT_LEXICON, QUICK, RATE, cli, samples_of, table

import hmmdt
from hmmdt import InputError
from hmmdt.acoustic.statistics import Statistics
from hmmdt.corpus.kaldi import write_directory
from hmmdt.corpus.reading import read_corpus, read_references
from hmmdt.features.dataset import Dataset
from hmmdt.search.scoring import score_all
from hmmdt.training.map_stage import map_means

DIGITS = ["zero", "oh", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
FEW = {"scenes.hours": 0.05, "discriminative.epochs": 1}


@pytest.fixture(scope="module")
def opened(sets, tmp_path_factory):
    folder = tmp_path_factory.mktemp("open")
    (folder / "lexicon").write_text(DIGIT_LEXICON)
    settings = QUICK | {"decoding.grammar": "open", "scenes.hours": 0.4, "ml.lda": 24}
    hmmdt.train(
        sets["train"],
        folder / "exp",
        dev=sets["dev"],
        lexicon=folder / "lexicon",
        settings=settings,
    )
    return folder / "exp"


@pytest.fixture(scope="module")
def digit_loop(tmp_path_factory):
    path = tmp_path_factory.mktemp("grammar") / "digits.jsgf"
    path.write_text(f"public <digits> = ({' | '.join(DIGITS)})+;")
    return path


def error_rate(recognizer, data):
    heard = {result.id: result.text.split() for result in recognizer.decode(data)}
    return hmmdt.score(read_references(data), heard).wer


def test_an_open_model_hears_its_grammar_and_asks_for_one(opened, digit_loop, sets, clip):
    assert error_rate(hmmdt.load(opened, grammar=digit_loop), sets["test"]) < 30
    assert json.loads(cli("info", opened, "--json").stdout)["words"] == []
    assert "any that a grammar" in cli("info", opened).stdout
    for options in ([], ["--grammar", "loop"]):
        done = cli("decode", opened, clip.recording.path, *options, status=1)
        assert "has no words of its own" in done.stderr
    aligned = hmmdt.load(opened).align(clip.recording.path, clip.text)
    assert aligned.text == clip.text and aligned.phones


def test_training_on_phones_lowers_their_errors(opened):
    (system,) = json.loads((opened / "results.json").read_text())["systems"].values()
    first, *_, last = system["epochs"]
    assert last["dev_risk"] < first["dev_risk"]


def test_other_speech_is_rejected_as_a_whole(opened, utterances):
    take = next(u for u in utterances if len(u.words) == 4)
    recognizer = hmmdt.load(opened, grammar=[take.text])
    others = [u for u in utterances if len(u.words) > 2 and len({*u.words} & {*take.words}) < 2]
    assert recognizer.recognize(take.recording.path).text == take.text
    assert len(others) > 20
    assert not any(recognizer.recognize(u.recording.path).words for u in others)


def test_the_filler_scores_the_best_state_less_its_cost(opened, clip):
    model = hmmdt.load(opened, grammar=["one"]).model
    x = hmmdt.feature_vectors(model, clip.recording.path)
    values = score_all(model.hmms, Dataset.of_vectors([x]).batch()).values
    assert model.hmms.filler_cost > 0
    assert values[:, -1] == pytest.approx(values[:, :-1].max(axis=1) - model.hmms.filler_cost)


def test_a_map_mean_is_the_mean_of_the_frames_and_the_priors_frames(recognizer):
    mixtures = recognizer.model.hmms.mixtures
    statistics = Statistics.zeros(mixtures)
    frames = np.random.default_rng(0).normal(size=(5, mixtures.means.shape[1]))
    statistics.occupancy[0], statistics.first_order[0] = len(frames), frames.sum(axis=0)
    means = map_means(mixtures, statistics, prior_frames=3).means
    pooled = np.vstack([frames, *[mixtures.means[0]] * 3]).mean(axis=0)
    assert means[0] == pytest.approx(pooled, abs=1e-5)
    assert np.array_equal(means[1:], mixtures.means[1:])


def backwards(utterances, word):
    return [samples_of(u)[::-1] for u in utterances if u.words == (word,)]


def test_a_guessed_word_is_learnt_and_no_other_changes(
    opened, digit_loop, utterances, sets, tmp_path
):
    takes = backwards(utterances, "zero")
    data = table(tmp_path / "data", [(take, ["orez"]) for take in takes[:-2]])
    done = cli("train", data, tmp_path / "exp", "--from", opened, "--set", "scenes.hours=0.4")
    assert "orez" in done.stderr
    assert (tmp_path / "exp/guesses.txt").read_text().startswith("orez ")

    added, typed = hmmdt.load(tmp_path / "exp"), hmmdt.load(opened, grammar=["orez"])
    before, after = (sum(len(r.recognize(t, RATE).words) for t in takes) for r in (typed, added))
    assert before < len(takes) - 1 <= after
    old, new = typed.model.hmms.mixtures, added.model.hmms.mixtures
    assert np.array_equal(new.means[: len(old.means)], old.means)
    assert np.array_equal(added.model.projection.matrix, typed.model.projection.matrix)


def test_whole_words_adapt_and_unrecorded_ones_stay(experiment, sets, tmp_path):
    ones = [u for u in read_corpus(sets["test"]).checked() if "one" in u.words][:3]
    write_directory(tmp_path / "data", ones)
    before = hmmdt.load_model(experiment)
    after = hmmdt.train(
        tmp_path / "data", tmp_path / "exp", from_model=experiment, settings=FEW
    ).model

    recorded = [before.words.index(word) for u in ones for word in u.words]
    has_moved = (before.hmms.mixtures.means != after.hmms.mixtures.means).any(axis=1)
    moved_states = set(before.hmms.mixtures.state_of_gaussian[has_moved].tolist())
    assert moved_states == set(before.hmms.lexicon.states_used_by(recorded).tolist())
    assert after.words == before.words and after.tuning == before.tuning


def test_from_refuses_what_it_cannot_do(experiment, clip, tmp_path):
    data = table(tmp_path / "data", [(soundfile.read(clip.recording.path)[0], ["eleven"])] * 3)
    for out, options, cause in [
        (tmp_path / "a", {}, "words that the model lacks: eleven"),
        (tmp_path / "b", {"encoder": "whisper-tiny"}, "'features.encoder' cannot be set"),
        (experiment, {"overwrite": True}, "is also an input"),
    ]:
        with pytest.raises(InputError, match=cause):
            hmmdt.train(data, out, from_model=experiment, **options)
