"""The docs' examples run, their links lead somewhere, and the config reference is current.

Blocks marked `sh`, `python` and `toml` are tested. Those marked `bash` install software or need a
corpus, a microphone or a cluster.
"""

import re
import runpy
import shutil
import subprocess
import sys

import pytest
import soundfile
from conftest import ROOT

import hmmdt
from hmmdt import audio
from hmmdt.api import DEMO
from hmmdt.corpus import read_corpus
from hmmdt.experiment.config import load_config

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("recipes/*/*.md")]


def blocks(page):
    return re.findall(r"(?ms)^```(sh|python|toml)\n(.*?)^```", page.read_text())


@pytest.fixture(scope="module")
def desk(corpus, experiment, clip, tmp_path_factory):
    """The files that the examples mention."""

    folder = tmp_path_factory.mktemp("desk")
    for u in read_corpus(DEMO / "train").checked():
        if len(u.words) == 1:
            (own := folder / "recordings" / u.words[0]).mkdir(parents=True, exist_ok=True)
            soundfile.write(own / f"{u.id}.wav", *audio.read(u.recording, 60))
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


def test_the_config_reference_is_current():
    script = runpy.run_path(ROOT / "scripts/config_reference.py")
    assert script["page"]() == script["PAGE"].read_text(), "Run scripts/config_reference.py"


def test_the_api_page_names_everything_public():
    page = (ROOT / "docs/api.md").read_text()
    assert [name for name in hmmdt.__all__ if name not in page] == []
