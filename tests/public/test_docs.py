"""The docs' examples run, their links lead somewhere, and the config reference is current.

Blocks marked `sh`, `python` and `toml` are tested. Those marked `bash` install software or need a
corpus, a microphone or a cluster.
"""

import inspect
import re
import runpy
import shutil
import subprocess
import sys

import nbformat
import pytest
import soundfile
from conftest import ROOT
from nbclient import NotebookClient

from hmmdt.corpus import audio
from hmmdt.corpus.reading import read_corpus
from hmmdt.experiment.config import load_config
from hmmdt.support.source import DEMO
from hmmdt.training.discriminative import plain

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("recipes/*/*.md")]


def blocks(page):
    return re.findall(r"(?ms)^```(sh|python|toml)\n(.*?)^```", page.read_text())


@pytest.fixture(scope="module")
def desk(corpus, experiment, clip, tmp_path_factory):
    """The files that the examples mention."""

    folder = tmp_path_factory.mktemp("desk")
    for u in read_corpus(DEMO / "train").checked():
        takes = folder / "recordings" / u.words[0]
        if len(u.words) == 1 and len([*takes.glob("*")]) < 3:
            takes.mkdir(parents=True, exist_ok=True)
            soundfile.write(takes / f"{u.id}.wav", *audio.read(u.recording, 60))
    for part in ("train", "dev", "test"):
        shutil.copytree(corpus / part, folder / "data" / part)
    (folder / "model").mkdir()
    shutil.copy(experiment / "model.npz", folder / "model")
    shutil.copy(clip.recording.path, folder / "take.wav")
    shutil.copy(ROOT / "conf/mmi.py", folder)
    return folder


@pytest.mark.parametrize("page", [*filter(blocks, PAGES)], ids=lambda page: page.name)
def test_examples(page, desk, tmp_path):
    folder, found = shutil.copytree(desk, tmp_path / "desk"), blocks(page)
    scripts = {kind: "\n".join(text for k, text in found if k == kind) for kind in ("sh", "python")}
    for number, text in enumerate(text for kind, text in found if kind == "toml"):
        name = re.match(r"# (\S+\.toml)", text)
        (path := folder / (name[1] if name else f"{number}.toml")).write_text(text)
        assert load_config(path).systems
    for command in (["bash", "-euc", scripts["sh"]], [sys.executable, "-c", scripts["python"]]):
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_generated_references_are_current():
    for path, text in runpy.run_path(ROOT / "scripts/references.py")["pages"]().items():
        assert text == path.read_text(), "Run scripts/references.py"


def test_the_method_page_quotes_the_plain_step_as_it_is():
    source = inspect.getsource(plain)
    page = (ROOT / "docs/method.md").read_text()
    quoted = re.findall(r"(?ms)^```py\n(.*?)^```", page)
    lines = [line.strip() for block in quoted for line in block.splitlines() if line.strip()]
    assert len(lines) > 15
    assert [line for line in lines if line not in map(str.strip, source.splitlines())] == []


def test_the_notebook_runs_and_its_model_improves(tmp_path):
    notebook = nbformat.read(ROOT / "examples/mce.ipynb", 4)
    notebook.cells.append(nbformat.v4.new_code_cell("assert after.errors < 0.9 * before.errors"))
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= 8
