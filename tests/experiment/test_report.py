"""report.html, in a real browser."""

import json
import shutil

import numpy as np
import pytest
from conftest import SMALL, cli
from playwright.sync_api import sync_playwright

import hmmdt
from hmmdt.experiment.report.plots import likelihood_curves, measures

WORD = "<script>window.ran=1</script>"


@pytest.fixture(scope="module")
def report(utterances, tmp_path_factory):
    """With one word renamed, and every twentieth transcript wrong."""
    folder, wrong = tmp_path_factory.mktemp("report"), {u.id for u in utterances[::20]}
    rows = []
    for u, other in zip(utterances, utterances[7:] + utterances[:7], strict=True):
        words = other.words if u.id in wrong else u.words
        rows.append(f"{u.recording.path},{' '.join(words)},{u.speaker}\n")
    (folder / "t.csv").write_text("path,text,speaker\n" + "".join(rows).replace("seven", WORD))
    hmmdt.run(
        "demo.toml",
        folder / "out",
        train=folder / "t.csv",
        settings=SMALL | {"scenes.hours": 0, "report.figures": True},
    )
    (folder / "out/report.html").unlink()
    cli("report", folder / "out")
    return folder / "out/report.html", wrong


def test_the_suspects_are_the_wrong_transcripts(report):
    path, wrong = report
    suspects = [
        row["id"] for row in json.loads(path.with_name("details.json").read_text())["suspects"]
    ]
    assert len(wrong & set(suspects)) >= 0.7 * max(len(wrong), len(suspects))


def test_the_likelihood_curve_breaks_where_lda_changes_the_features(experiment):
    systems = json.loads((experiment / "results.json").read_text())["systems"]
    before, after = (line.get_ydata() for line in likelihood_curves(systems).axes[0].lines)
    assert (len(before), before[0], after[0]) == (7, 0, 0)  # seven passes come before LDA
    assert len(after) > 3


def test_utterances_beyond_the_axis_do_not_flatten_the_histogram():
    edges = np.arange(-50, 20.5, 0.5)
    d = np.append(np.full(900, -50), np.linspace(-19.9, -10.1, 100))
    bins = {"edges": edges, "density": np.histogram(d, edges, density=True)[0]}
    system = {"shifts": (0, 0), "h": 0.1, "kernel": "logistic", "d_before": bins, "d_after": bins}
    (axes,) = measures(system).axes
    assert 1 <= axes.get_ylim()[1] < 1.3  # each of ten units holds 1% of the utterances
    assert "90% lie beyond" in axes.get_legend().get_texts()[0].get_text()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_is_whole_offline_and_words_stay_text(report):
    with sync_playwright() as playwright:
        page, requests = (
            playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(),
            [],
        )
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report[0].as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [report[0].as_uri()]
        assert WORD in page.inner_text(".matrix")
        assert page.locator("script").count() == 0
        assert page.locator(".systems tr").count() == 4
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) > 8
        assert min(widths) > 50
        page.locator("h1").click()
        assert (
            page.locator("audio").first.evaluate("audio => audio.play().then(() => audio.duration)")
            > 0.5
        )
