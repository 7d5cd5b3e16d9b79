"""Error counts, intervals and paired tests."""

import json
import resource
from functools import cache

import numpy as np
import pytest
from conftest import FIELD, cli, make
from hypothesis import given
from hypothesis import strategies as st

from hmmdt import score
from hmmdt.evaluation.significance import interval, paired_p


@cache
def distance(a, b):
    if not (a and b):
        return len(a + b)
    return min(
        distance(a[1:], b) + 1, distance(a, b[1:]) + 1, distance(a[1:], b[1:]) + (a[0] != b[0])
    )


@given(st.text("abc", max_size=8), st.text("abc", max_size=8))
def test_errors_are_the_edit_distance(said, heard):
    found = score({"u": list(said)}, {"u": list(heard)})
    assert found.errors == distance(said, heard)
    assert found.insertions - found.deletions == len(heard) - len(said)


def test_the_command_prints_kaldis_lines_and_counts_a_missing_hypothesis(tmp_path):
    (tmp_path / "ref").write_text("a one two\nb three\nc four five\nd six\n")
    (tmp_path / "hyp").write_text("a One, two.\nb tree oh\nd six\n")
    assert cli("score", "ref", "hyp", cwd=tmp_path).stdout.splitlines() == [
        "%WER 66.67 [ 4 / 6, 1 ins, 2 del, 1 sub ]",
        "%SER 50.00 [ 2 / 4 ]",
        "Scored 4 sentences, 1 not present in hyp.",
        "String accuracy 50.00%",
    ]


def test_the_interval_is_near_the_normal_one_and_the_test_is_exact_for_few_speakers():
    errors = np.random.default_rng(0).poisson(8, 400)
    half = 1.96 * errors.std() / 20
    assert interval(errors, np.full(400, 100)) == pytest.approx(
        errors.mean() + np.array([-half, half]), abs=0.03
    )
    assert paired_p(np.array([3, 4, 5, 6, 7, 1]), np.ones(6)) == pytest.approx(2 / 2**5)


def test_plain_strings_are_words_and_characters_are_on_request(tmp_path):
    assert (score({"a": "one two"}, {"a": "one too"}).wer, score("one two", "One, two.").wer) == (
        50,
        0,
    )
    (tmp_path / "ref").write_text("a 打开电灯 น้ำ\n")
    (tmp_path / "hyp").write_text("a 打 开 台 灯 น้ำ\n")
    found = json.loads(cli("score", "ref", "hyp", "--characters", "--json", cwd=tmp_path).stdout)
    assert (found["words"], found["substitutions"], found["wer"]) == (6, 1, pytest.approx(100 / 6))


def test_signs_and_brackets_count_and_sphinxs_lines_are_read():
    assert "[ 4 / 7," in cli("score", "ref", "hyp", cwd=FIELD / "score").stdout
    assert "[ 0 / 4," in cli("score", "sphinx-ref", "sphinx-hyp", cwd=FIELD / "score").stdout


def test_a_very_long_line_takes_little_memory(tmp_path):
    reference = [str(n) for n in range(30_000)]
    hypothesis = ["x", *reference[:100], "y", *reference[101:20_000], *reference[20_002:]]
    make(tmp_path, {"ref": " ".join(["u", *reference]), "hyp": " ".join(["u", *hypothesis])})

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))

    assert (
        "1 ins, 2 del, 1 sub" in cli("score", "ref", "hyp", cwd=tmp_path, preexec_fn=limit).stdout
    )
