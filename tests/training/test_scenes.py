"""Scenes keep their labels, and the stretches that are disputed in them are the errors."""

from dataclasses import replace

import naive
import numpy as np
import pytest
from conftest import RATE, samples_of

import hmmdt
from hmmdt.acoustic.lexicon import BACKGROUND, SILENCE, Lexicon
from hmmdt.acoustic.model import Costs
from hmmdt.corpus.records import Corpus
from hmmdt.corpus.samples import Sound
from hmmdt.features.cepstra import Cepstra
from hmmdt.features.corpora import Corpora
from hmmdt.features.front_end import Frames
from hmmdt.grammar import automata
from hmmdt.search.decoding_graph import DecodingGraph
from hmmdt.search.operating_point import OperatingPoint
from hmmdt.search.viterbi import align
from hmmdt.settings import Settings
from hmmdt.support.pools import Threads
from hmmdt.support.workers import Workers
from hmmdt.training.data import TrainingData
from hmmdt.training.discriminative.rivals import measure
from hmmdt.training.discriminative.stretches import StretchSearch
from hmmdt.training.ml.flat_start import speech_frames
from hmmdt.training.scene_supply import Purpose, reels_for_model
from hmmdt.training.scenes.reels import LabelledFrames
from hmmdt.training.splits import Split


@pytest.fixture(scope="module")
def reels(recognizer, utterances):
    model, own = recognizer.model, utterances[:40]
    corpora = Corpora({"train": Corpus(own)}, None, Workers())
    data = TrainingData(corpora, Split(own), Settings(), model.front_end, given_model=model)
    return replace(reels_for_model(data, Purpose.ML, model, data.training_set()), count=6)


def test_cepstra_from_mel_energies_are_those_of_the_sound(clip):
    front_end, sound = Cepstra(RATE, energy=False), Sound(samples_of(clip), RATE)
    (direct,), (spectra,) = front_end.analyse([sound]), front_end.spectra([sound])
    (mixed,) = front_end.from_spectra([3 * spectra.values])
    assert mixed.values == pytest.approx(direct.values, abs=1e-3)


def test_a_scenes_labels_are_where_a_new_alignment_finds_its_words(reels, recognizer):
    model, agreements, kinds = recognizer.model, [], set()
    for reel in reels.of_epoch(0, Workers()):
        kinds |= set(reel.stored("words").clip(None, 0).tolist())
        assert (reel[~reel.has_words].stored("words") < 0).all()
        spoken = reel[reel.has_words].projected(model.projection)
        labels, found = spoken.stored("words"), align(model.hmms, spoken, spoken.batch())
        agreements.append((found.words_by_frame() == labels)[labels >= 0])
    assert kinds == {SILENCE, BACKGROUND, 0}
    assert np.concatenate(agreements).mean() > 0.85


def test_each_epoch_has_new_scenes_and_any_workers_make_the_same(reels):
    def frames(epoch, workers):
        return np.concatenate([reel.stored("values") for reel in reels.of_epoch(epoch, workers)])

    first = frames(0, Workers())
    assert np.array_equal(first, frames(0, Threads(2)))
    assert not np.isin(frames(1, Workers())[:, 1], first[:, 1]).mean() > 0.1


def disputes(values, labels, margin=0.0):
    """Return each example's d. Words 0 and 1, silence and other speech lie at 0, 1, 9 and 3."""
    lexicon = Lexicon.whole_words([1, 1], 1).with_entry(BACKGROUND, [3])
    hmms = naive.random_hmms(np.random.default_rng(0), dims=1, most=1, lexicon=lexicon)
    means = np.array([[0], [1], [9], [3]], "f4")
    hmms = naive.changed(hmms, means=means, variances=np.ones_like(means))
    hmms = replace(hmms, self_loops=np.full(4, 0.5))
    point = OperatingPoint(costs=Costs(entry=2, after_speech=1, speech=6, going_on=500), hop=0.05)
    scene = naive.dataset([np.array(values, float)[:, None]])
    labelled = LabelledFrames(*Frames(*scene.stores[0]), np.array(labels), np.array(labels))
    search = StretchSearch(DecodingGraph(hmms, automata.counted(2, 0, 1), point), margin=margin)
    rivals = search.find(hmms, replace(scene, stores=(labelled,)))
    return measure(hmms.mixtures, rivals).d.ravel().tolist()


@pytest.mark.parametrize(
    ("value", "label", "margin", "expected"),
    [
        (0.0, 0, 0.0, []),
        (0.0, 0, 1.0, [-0.5] * 2),  # right, but word 1 is within the margin
        (1.0, 0, 0.0, [0.5] * 2),  # a substitution, which both rivals find
        (0.0, BACKGROUND, 0.0, [4.5 + (6 - 2) / 20]),  # a false alarm
    ],
)
def test_a_disputed_stretch_has_the_d_of_its_own_frames(value, label, margin, expected):
    pause, silence = [9] * 10, [SILENCE] * 10
    d = disputes(pause + [value] * 20 + pause, silence + [label] * 20 + silence, margin)
    assert d == pytest.approx(expected, abs=0.02)


def test_a_missed_word_does_not_hide_the_word_that_it_is_confused_with():
    d = disputes([9] * 10 + [3] * 20 + [9] * 10, [SILENCE] * 10 + [0] * 20 + [SILENCE] * 10)
    assert d == pytest.approx([4.5, 4.5 - 2], abs=0.4)  # the costs add a little


def test_the_right_word_at_another_time_is_no_error():
    assert disputes([0] * 30 + [9] * 10, [0] * 20 + [SILENCE] * 20) == []


def test_a_fade_at_the_end_of_a_recording_does_not_turn_its_noise_into_speech():
    levels = np.array([-30.0] * 40 + [-3] * 30 + [-30] * 60 + [-80] * 25)
    assert speech_frames(levels).tolist() == [*range(40, 70)]


def test_lm_mce_on_scenes_trains_the_whole_projection_and_lowers_held_out_errors(sets, tmp_path):
    settings = {"scenes.hours": 0.6, "ml.mixtures": 1, "examples.final_pass": False}
    settings |= {"systems.ml.discriminative.criterion": "ml"}
    results = hmmdt.run("best.toml", tmp_path, **sets, settings=settings, stop_stage=4)
    first, *_, last = results["systems"]["best"]["epochs"]
    assert last["dev_ser"] < 0.9 * first["dev_ser"]
    before, after = (hmmdt.load_model(tmp_path / name).projection.matrix for name in ("ml", "best"))
    assert np.linalg.matrix_rank(np.vstack([before, after]), 1e-4) > len(before)
