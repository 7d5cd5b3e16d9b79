"""Error counts, intervals and paired tests."""

from functools import cache

import numpy as np
import pytest
from conftest import cli
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hmmdt import score
from hmmdt.significance import interval, paired_p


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


def test_the_interval_and_the_test_agree_with_scipy():
    rng = np.random.default_rng(0)
    errors, other = rng.poisson(8, 40), rng.poisson(9, 40)
    theirs = stats.bootstrap((errors,), np.mean, method="percentile", rng=rng).confidence_interval
    assert interval(errors, np.full(40, 100)) == pytest.approx(tuple(theirs), abs=0.1)
    swaps = stats.permutation_test((errors - other,), np.sum, permutation_type="samples", rng=rng)
    assert paired_p(errors, other) == pytest.approx(swaps.pvalue, abs=0.04)
