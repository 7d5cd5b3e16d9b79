"""Seeds, folds, baselines, and the files for a paper."""

import csv
import json

import numpy as np
import pytest
from conftest import cli
from scipy import stats

import hmmdt
from hmmdt.corpus.reading import read_references, read_transcripts
from hmmdt.evaluation import significance
from hmmdt.evaluation.significance import gain_interval, paired_p_over_seeds
from hmmdt.experiment.tables import tables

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
    assert all(text in latex for text in ("speakers in 2 folds", "2 seeds", "t test over speakers"))
    other = results["systems"]["a_b"]["test"]
    assert figures["wer_gain"] == pytest.approx(100 * (1 - figures["wer"] / other["wer"]))
    assert (out / "figures/losses.pdf").read_bytes().startswith(b"%PDF")


def shown(systems):
    """The columns of the table of these systems, each given as (errors, wrong strings, more)."""

    def record(errors, wrong, more):
        figures = {"substitutions": errors - 2, "deletions": 1, "insertions": 1} | more
        figures |= {"words": 1000, "strings": 1000, "speakers": "new"}
        for rate, count in (("wer", errors), ("ser", wrong)):
            figures |= {rate: count / 10, f"{rate}_interval": (count / 20, count / 5)}
        return {"dev": None, "test": figures, "baseline": "ml" if more else None}

    records = {name: record(*counts) for name, counts in systems.items()}
    report = {"tables": {}, "published": {}}
    ((_, rows, caption),) = tables({"systems": records, "best": "ml", "folds": 0, "report": report})
    return {heading: cells for heading, *cells in zip(*rows, strict=True)}, caption


def test_a_table_has_no_empty_or_repeated_column():
    assert list(shown({"ml": (20, 20, {})})[0]) == ["System", "Errors", "Test WER"]
    gain = {"p": 2 / 2001, "wer_gain": 50.0, "wer_gain_interval": (-0.2, 70.4)}
    columns, caption = shown({"ml": (20, 20, {}), "mce": (10, 9, gain)})
    assert list(columns) == ["System", "Errors", "Test WER", "SER", "Gain", "p"]
    assert [columns[name][1] for name in ("Errors", "Gain", "p")] == [
        "10",
        "50 (0 to 70)",
        "< 0.001",
    ]
    assert "relative to ml" in caption


def test_the_interval_of_a_gain_holds_the_true_gain_95_times_in_100(monkeypatch):
    monkeypatch.setattr(significance, "DRAWS", 200)
    rng, hits = np.random.default_rng(0), 0
    for _ in range(200):
        baseline = rng.poisson(rng.gamma(2, 5, (1, 30)))
        low, high = gain_interval(rng.binomial(baseline, 0.7), baseline)
        hits += low < 30 < high
    assert 178 <= hits <= 197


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
