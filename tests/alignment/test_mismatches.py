"""Long recordings, and texts that only partly fit them."""

from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np
import pytest
from conftest import DIGIT_LEXICON, RATE, samples_of
from hypothesis import given
from hypothesis import strategies as st

import hmmdt
from hmmdt.alignment import anchors, search


@pytest.fixture(scope="module")
def of_phones(sets, tmp_path_factory):
    folder = tmp_path_factory.mktemp("phones")
    (folder / "lexicon").write_text(DIGIT_LEXICON)
    settings = {"ml.lexicon": str(folder / "lexicon"), "ml.mixtures": 2}
    hmmdt.train_ml(sets["train"], folder / "model", dev=sets["dev"], settings=settings)
    return hmmdt.load(folder / "model")


@pytest.fixture(scope="module", params=["recognizer", "of_phones"])
def aligner(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def reading(aligner, utterances):
    """Many utterances end to end, their words, and their times when each is aligned alone."""
    clips = [samples_of(u) for u in utterances]
    offsets = np.cumsum([0, *map(len, clips)]) / RATE
    times = [
        offset + times_of(aligner.align(clip, u.text, RATE))
        for offset, u, clip in zip(offsets, utterances, clips, strict=False)
    ]
    assert offsets[-1] > 5 * search.WINDOW_SECONDS
    return np.concatenate(clips), [word for u in utterances for word in u.words], np.vstack(times)


def times_of(alignment):
    return np.array([(word.start, word.end) for word in alignment.words], float)


def share_in_place(found, expected):
    return np.mean(np.abs(found.mean(axis=1) - expected.mean(axis=1)) < 0.1)


def test_a_long_recording_gives_the_times_of_its_parts(aligner, reading):
    samples, words, expected = reading
    alignment = aligner.align(samples, " ".join(words), RATE, jobs=1)
    assert share_in_place(times_of(alignment), expected) > 0.98
    assert alignment.mismatches == ()
    assert np.mean([word.confidence > 0.5 for word in alignment.words]) > 0.95
    assert alignment == aligner.align(samples, " ".join(words), RATE, jobs=3)


@pytest.mark.parametrize("place", [0, 300])
@pytest.mark.parametrize(
    ("kind", "removed", "added"),
    [("unspoken", 0, 900), ("unwritten", 150, 0), ("replaced", 120, 80)],
)
def test_it_finds_its_place_after_a_passage(aligner, reading, place, kind, removed, added):
    samples, words, expected = reading
    passage = np.random.default_rng(0).choice(words, added).tolist()
    text = f"{' '.join(words[:place])}\n{' '.join(passage + words[place + removed :])}"
    alignment = aligner.align(samples, text, RATE)
    found, unspoken = times_of(alignment), np.s_[place : place + added]
    spoken = np.delete(expected, np.s_[place : place + removed], axis=0)
    assert share_in_place(np.delete(found, unspoken, axis=0), spoken) > 0.97
    # Among only eleven words, a few will match by chance.
    assert np.isfinite(found[unspoken, 0]).sum() <= 0.15 * added

    first, last = alignment.mismatches[0], alignment.mismatches[-1]
    assert kind in {mismatch.kind for mismatch in alignment.mismatches}
    assert first.where == "text:2" or first.first_word < place
    assert (first.first_word, last.end_word) == pytest.approx((place, place + added), abs=5)
    assert last.end == pytest.approx(expected[place + removed, 0], abs=3)


def test_a_sentence_that_comes_again_does_not_pull_the_text_ahead(aligner, reading):
    """The speaker first says, unwritten, something that is written and said again much later."""
    samples, words, expected = reading
    cut, first, end = (round(RATE * expected[n, 0]) for n in (200, 400, 430))
    with_preview = np.concatenate([samples[:cut], samples[first:end], samples[cut:]])
    found = times_of(aligner.align(with_preview, " ".join(words), RATE))
    assert share_in_place(found[200:] - (end - first) / RATE, expected[200:]) > 0.97


def test_nor_does_a_preview_of_a_short_texts_end(aligner, reading):
    samples, words, expected = reading
    first, end, other = (round(RATE * expected[n, 0]) for n in (120, 150, 300))
    opening = np.concatenate([samples[first:end], samples[other : other + 45 * RATE]])
    alignment = aligner.align(np.append(opening, samples[:end]), " ".join(words[:150]), RATE)
    assert share_in_place(times_of(alignment) - len(opening) / RATE, expected[:150]) > 0.95


def test_no_word_reaches_across_digital_silence(aligner, clip):
    alone = times_of(aligner.align(samples_of(clip), clip.text, RATE))
    trimmed = samples_of(clip)[round(RATE * alone[0, 0]) : round(RATE * alone[-1, 1])]
    twice = np.concatenate([trimmed, np.zeros(60 * RATE, np.float32), trimmed])
    found = times_of(aligner.align(twice, f"{clip.text} {clip.text}", RATE))
    assert np.diff(found).max() < 1.5
    assert found[4, 0] == pytest.approx(len(trimmed) / RATE + 60, abs=0.15)


def test_markers_and_unknown_words_take_what_is_there(recognizer, clip):
    a, _, c, d = clip.words
    plain = times_of(recognizer.align(samples_of(clip), clip.text, RATE))
    for stand_in in ("北京", "<unk>"):
        alignment = recognizer.align(samples_of(clip), f"[breath] {a} {stand_in} {c} {d}", RATE)
        assert alignment.mismatches == ()
        assert times_of(alignment)[1:] == pytest.approx(plain, abs=0.15)
        assert alignment.words[0] == ("[breath]", 0, alignment.words[1].start, None)
        assert alignment.words[2].confidence is None


@pytest.mark.parametrize("sample_count", [10, 300, 2000])
def test_a_recording_that_is_too_short_has_unspoken_words(aligner, clip, sample_count):
    alignment = aligner.align(samples_of(clip)[:sample_count], "one two three four", RATE)
    assert [word[1:] for word in alignment.words] == [(None, None, 0)] * 4
    assert [mismatch.text for mismatch in alignment.mismatches] == ["one two three four"]


def test_with_no_text_all_the_speech_is_unwritten(aligner, clip):
    words = aligner.align(samples_of(clip), clip.text, RATE).words
    (mismatch,) = aligner.align(samples_of(clip), "", RATE).mismatches
    assert mismatch.kind == "unwritten"
    assert (mismatch.start, mismatch.end) == pytest.approx((words[0].start, words[-1].end), abs=0.3)


def test_confidences_find_swapped_words(aligner, reading):
    samples, words, _ = reading
    is_swapped = np.arange(len(words)) % 20 == 7
    other = {"six": "nine", "seven": "nine"}
    text = [other.get(w, "six") if swap else w for w, swap in zip(words, is_swapped, strict=True)]
    is_low = np.array(
        [w.confidence < 0.5 for w in aligner.align(samples, " ".join(text), RATE).words]
    )
    assert is_low[is_swapped].mean() > 0.8
    assert is_low[~is_swapped].mean() < 0.05


def test_the_boundary_model_undoes_an_offset_of_the_search(of_phones, utterances):
    """A false lag makes the search's times 30 ms early. The cepstra must pull most of that back."""
    model = of_phones.model
    early = replace(
        model, boundary_model=replace(model.boundary_model, lag=model.boundary_model.lag + 0.03)
    )
    shifts = [
        times_of(hmmdt.Recognizer(early).align(samples_of(u), u.text, RATE))
        - times_of(of_phones.align(samples_of(u), u.text, RATE))
        for u in utterances[:30]
    ]
    assert -0.02 < np.vstack(shifts).mean() < 0


@pytest.mark.parametrize("damage", ["hmms", "projection", "lag"])
def test_a_damaged_boundary_model_is_refused(of_phones, recognizer, damage, tmp_path):
    wrong = 1e6 if damage == "lag" else getattr(recognizer.model, damage)
    damaged = replace(of_phones.model.boundary_model, **{damage: wrong})
    hmmdt.save_model(tmp_path / "m.npz", replace(of_phones.model, boundary_model=damaged))
    with pytest.raises(hmmdt.InputError, match="damaged"):
        hmmdt.load(tmp_path / "m.npz")


@given(st.lists(st.integers(0, 6), max_size=9))
def test_the_longest_rising_chain_is_that_of_brute_force(values):
    def rises(chain):
        return all(a < b for a, b in pairwise(chain))

    chain = anchors.longest_rising(np.array(values, int)).tolist()
    assert rises(chain) and rises([values[n] for n in chain])
    assert not any(map(rises, combinations(values, len(chain) + 1)))


@given(*[st.lists(st.integers(0, 4), min_size=1, max_size=anchors.MOST_OCCURRENCES)] * 2)
def test_the_matches_are_all_the_equal_pairs(heard, written):
    pairs = [(i, j) for i, a in enumerate(heard) for j, b in [*enumerate(written)][::-1] if a == b]
    assert [*zip(*anchors._matches(np.array(heard), np.array(written)), strict=True)] == pairs
