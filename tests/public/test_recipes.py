"""The shell recipes, on miniature corpora."""

import shutil
import subprocess
import sys
import tarfile
from collections import Counter
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import pytest
from conftest import ROOT, SMALL, as_options, make

import hmmdt


def recipe(name, *options, cwd):
    command = [ROOT / "recipes" / name / "run.sh", *options, *as_options(SMALL)]
    if name == "wake-word":
        command.append("--set=scenes.hours=0.3")
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


@pytest.fixture
def server(tmp_path):
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as httpd:
        Thread(target=httpd.serve_forever).start()
        yield f"http://127.0.0.1:{httpd.server_port}"
        httpd.shutdown()


def test_an4_downloads_its_corpus_and_resumes_by_stage(server, utterances, tmp_path):
    source = tmp_path / "an4-main"
    (source / "etc").mkdir(parents=True)
    for part, own in (("train", utterances[:90]), ("test", utterances[-10:])):
        (source / f"etc/an4_{part}.fileids").write_text(
            "".join(f"{u.speaker}/{u.id}\n" for u in own)
        )
        (source / f"etc/an4_{part}.transcription").write_text(
            "".join(f"{' '.join(u.words)} ({u.id})\n" for u in own)
        )
        for u in own:
            (source / "wav" / u.speaker).mkdir(parents=True, exist_ok=True)
            shutil.copy(u.recording.path, source / "wav" / u.speaker)
    words = {word for u in utterances for word in u.words}
    (source / "etc/an4.dic").write_text("".join(f"{word} {' '.join(word)}\n" for word in words))
    with tarfile.open(tmp_path / "an4.tar.gz", "w:gz") as archive:
        archive.add(source, source.name)
    assert (
        "pass --corpus DIR" in recipe("an4", "--url", f"{server}/gone.tar.gz", cwd=tmp_path).stderr
    )
    assert (
        recipe("an4", "--url", f"{server}/an4.tar.gz", "--stop-stage", "2", cwd=tmp_path).returncode
        == 0
    )
    assert [path.parent.name for path in tmp_path.glob("exp/an4/papers/*/model.npz")] == ["ml"]
    assert "| parzen" in recipe("an4", "--stage", "3", "--stop-stage", "4", cwd=tmp_path).stdout
    assert (tmp_path / "exp/an4/phones/lm-mce/model.npz").exists()


def test_tidigits_prints_the_papers_tables_and_draws_its_figures(tmp_path):
    done = recipe("tidigits", "--corpus", ROOT / "tests/ldc-layout", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert all(text in done.stdout for text in ("Table 1", "Table 2", "2.23", "1.08", "| best"))
    assert len(list(tmp_path.glob("exp/tidigits/papers/figures/*.png"))) == 5


def test_arabic_is_read_by_its_lists_and_tested_in_folds(utterances, tmp_path):
    lone = [u for u in utterances if len(u.words) == 1 and u.words[0] in ("one", "two", "six")]
    speakers = sorted({u.speaker for u in lone})
    lists = dict.fromkeys(("train", "val", "test"), "file,class\n")
    for take, u in enumerate(lone):
        word, number = u.words[0].replace("six", "zoom in"), speakers.index(u.speaker)
        path = tmp_path / f"corpus/dataset/{word}/{number:08d}_NO_{take:02d}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(u.recording.path, path)
        lists[[*lists][number % 3]] += f"{path.relative_to(tmp_path / 'corpus')},{word}\n"
    make(tmp_path / "corpus", {f"{name}.csv": text for name, text in lists.items()})
    done = recipe("arabic", "--corpus=corpus", "--stop-stage=4", "--set=data.seeds=1", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert all(text in done.stdout for text in ("| lm-mce", "| bmmi", "speakers in 3 folds"))
    heard = (tmp_path / "exp/arabic/papers/ml/test.hyp").read_text()
    assert len(heard.splitlines()) == len(lone)
    assert "zoom_in" in (tmp_path / "exp/arabic/data/train/text").read_text()


def test_the_wake_word_curve_counts_what_the_recogniser_hears(utterances, tmp_path):
    lone = [u for u in utterances if len(u.words) == 1]
    word = Counter(u.words[0] for u in lone).most_common(1)[0][0]
    for u in utterances[:30] + lone:
        if u.words == (word,) or word not in u.words:
            folder = tmp_path / (f"corpus/{word}" if word in u.words else "other")
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(u.recording.path, folder)
    options = "--corpus=corpus", "--other=other", "--clips=3", "--test-clips=2", "--encoder="
    done = recipe("wake-word", *options, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    work = tmp_path / "exp/wake-word"
    recognizer = hmmdt.load(work / f"{word}-3/exp", sensitivity=0.98)
    missed = [not recognizer.recognize(path).words for path in work.glob(f"sounds/{word}/*")]
    (other,) = map(recognizer.recognize, work.glob("sounds/other-*"))
    figures = f"{50 * sum(missed):.1f}%, {3600 * len(other.words) / other.seconds:.1f}"
    assert f"| 0.98 | {figures} |" in done.stdout
    assert (work / "curve.png").exists()


@pytest.mark.parametrize("name", ["../outside", "/outside", "link"])
def test_an_archive_cannot_write_outside_its_folder(name, server, tmp_path):
    member = tarfile.TarInfo(name)
    if name == "link":
        member.type, member.linkname = tarfile.SYMTYPE, str(tmp_path)
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.addfile(member)
    command = [
        sys.executable,
        ROOT / "scripts/download.py",
        f"{server}/a.tar",
        tmp_path / "in/corpus",
    ]
    assert "not a plain file" in subprocess.run(command, capture_output=True, text=True).stderr
    assert list((tmp_path / "in").iterdir()) == []
