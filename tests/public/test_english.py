"""The English model. The tests that decode need Whisper's weights, and so the network."""

import json
import os

import pytest
from conftest import cli

import hmmdt
from hmmdt.acoustic.model_file import ENGLISH_FILE, read_model
from hmmdt.corpus.layouts import DIGITS
from hmmdt.corpus.reading import read_references
from hmmdt.support.source import DEMO

OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": "empty"}
downloads = pytest.mark.skipif(
    not os.environ.get("HMMDT_TEST_WHISPER"), reason="set HMMDT_TEST_WHISPER to download Whisper"
)


def offline(*arguments, cwd, **options):
    return cli(*arguments, cwd=cwd, env=os.environ | OFFLINE, **options)


def test_it_is_small_and_credits_its_sources(tmp_path):
    assert sum(path.stat().st_size for path in ENGLISH_FILE.parent.iterdir()) < 8_000_000
    credits = json.loads(offline("info", "en", "--json", cwd=tmp_path).stdout)["credits"]
    for source in (
        "LibriSpeech",
        "speechocean",
        "Common Voice",
        "AN4",
        "ESC",
        "CMUdict",
        "Whisper",
    ):
        assert any(source in name for name in credits)


def test_it_looks_up_guesses_and_reads_numbers(tmp_path):
    assert offline("pronounce", "en", "Latte", "snowboy", "12", cwd=tmp_path).stdout == (
        "Latte L AA T EY\nsnowboy S N OW B OY\ntwelve T W EH L V\n"
    )


def test_a_failed_download_is_explained(tmp_path):
    done = offline("decode", "en", "take.wav", "--grammar", "word", cwd=tmp_path, status=1)
    assert "openai/whisper-tiny: could not be downloaded" in done.stderr


def test_a_path_named_en_comes_first(experiment, tmp_path):
    (tmp_path / "en").symlink_to(experiment)
    assert "seven" in json.loads(cli("info", "en", "--json", cwd=tmp_path).stdout)["words"]


def test_a_file_cannot_choose_what_is_downloaded(tmp_path):
    model = read_model(ENGLISH_FILE, fetch_weights=False)
    object.__setattr__(model, "front_end", model.front_end.__replace__(source="someone/else"))
    hmmdt.save_model(tmp_path / "other.npz", model)
    with pytest.raises(hmmdt.InputError, match="none that hmmdt downloads"):
        hmmdt.load_model(tmp_path / "other.npz")


@downloads
def test_it_decodes_typed_digits_and_rejects_them_as_orders(tmp_path):
    grammar = tmp_path / "digits.jsgf"
    grammar.write_text(f"public <digits> = (oh | {' | '.join(DIGITS)})+;")
    heard = {r.id: r.text.split() for r in hmmdt.load("en", grammar=grammar).decode(DEMO / "test")}
    # These synthetic voices are unlike any that it was trained on, so it rejects many strings.
    score = hmmdt.score(read_references(DEMO / "test"), heard)
    assert score.wer < 55 and score.substitutions + score.insertions < 0.12 * score.words

    orders = hmmdt.load("en", grammar=["turn on the kitchen light", "make me a large coffee"])
    assert not any(result.words for result in orders.decode(DEMO / "test"))


@downloads
def test_a_saved_copy_needs_no_network(clip, tmp_path):
    cli("save", "en", tmp_path / "english.npz")
    assert "exists" in cli("save", "en", tmp_path / "english.npz", status=1).stderr
    (tmp_path / "phrases").write_text(f"{clip.text}\nnothing like it\n")
    done = offline(
        "decode", "english.npz", clip.recording.path, "--grammar", "phrases", cwd=tmp_path
    )
    assert done.stdout.split()[1:] == list(clip.words)
    assert hmmdt.load("en").align(clip.recording.path, clip.text).text == clip.text
