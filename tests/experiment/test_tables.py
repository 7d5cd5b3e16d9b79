"""Seeds, folds, baselines, and the files for a paper."""

import csv
import json

import numpy as np
import pytest
from conftest import cli
from scipy import stats

import hmmdt
from hmmdt.corpus.reading import read_references, read_transcripts
from hmmdt.evaluation.significance import paired_p_over_seeds

CONFIG = """
data.seeds = 2
data.folds = 2
report = { baseline = "a_b", figures = true, tables = { "50% & more" = ["ml"] } }
ml.mixtures = 2
[systems.ml]
[systems.a_b]
discriminative = { criterion = "mmi", epochs = 1, rate = 0.02, parameters.acoustic_scale = 0.05 }
"""


def test_seeds_and_folds_are_one_row_and_each_is_in_the_csv(sets, tmp_path):
    (tmp_path / "c.toml").write_text(CONFIG)
    results = hmmdt.run(tmp_path / "c.toml", out := tmp_path / "out", train=sets["train"])
    references, figures = read_references(sets["train"]), results["systems"]["ml"]["test"]
    rates = [
        hmmdt.score(references, read_transcripts(out / "ml" / name)).wer
        for name in ("test.hyp", "test.seed1.hyp")
    ]
    assert (figures["wer"], figures["wer_spread"]) == pytest.approx(
        (np.mean(rates), np.std(rates, ddof=1))
    )
    assert [own["baseline"] for own in results["systems"].values()] == ["a_b", None]

    with (out / "results.csv").open() as file:
        rows = {
            row["of"]: row
            for row in csv.DictReader(file)
            if (row["system"], row["set"]) == ("ml", "test")
        }
    assert list(rows) == ["all", "seed 0", "seed 1", "fold 1", "fold 2"]
    assert float(rows["seed 1"]["wer"]) == pytest.approx(rates[1])
    latex = (out / "results.tex").read_text()
    assert all(text in latex for text in (r"a\_b", r"50\% \& more", r"$\pm$", "each fold"))
    assert (out / "figures/losses.pdf").read_bytes().startswith(b"%PDF")


def test_a_gain_that_comes_and_goes_with_the_seed_is_not_significant():
    rng = np.random.default_rng(0)
    base = np.tile(rng.poisson(20, 40), (3, 1))
    noise = np.tile(rng.integers(-1, 2, 40), (3, 1))
    steady, fickle = base - 1 + noise, base - np.array([[4], [0], [-1]]) + noise
    assert paired_p_over_seeds(steady, base) == pytest.approx(
        stats.ttest_rel(steady[0], base[0]).pvalue
    )
    assert paired_p_over_seeds(steady, base) < 0.001 < 0.3 < paired_p_over_seeds(fickle, base)


def test_score_tests_two_systems(tmp_path):
    for name, wrong in (("ref", 0), ("a", 1), ("b", 7)):
        (tmp_path / name).write_text(
            "".join(f"u{n} {'no' if n < wrong else 'yes'}\n" for n in range(20))
        )
    record = json.loads(cli("score", "ref", "a", "b", "--json", cwd=tmp_path).stdout)
    assert (record["hyp"]["wer"], record["hyp2"]["wer"]) == (5, 35)
    assert record["p"] == pytest.approx(2 / 2**6)  # six utterances differ, all one way
