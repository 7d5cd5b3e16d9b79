"""Lists of recordings, as people type and save them."""

import shutil
import unicodedata
from pathlib import Path

import pytest
from conftest import FIELD, ROOT, cli, make

import hmmdt
from hmmdt import InputError
from hmmdt.corpus.kaldi import write_directory
from hmmdt.corpus.layouts import read_layout
from hmmdt.corpus.reading import read_corpus
from hmmdt.corpus.records import Recording, Utterance, file_ids
from hmmdt.corpus.split import speaker_folds, split_dev
from hmmdt.corpus.words import split_words, vocabulary_of

HABITS = {
    "clean": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "tabs": lambda text: "".join(line.replace(" ", "\t", 1) for line in text.splitlines(True)),
    "blank lines": lambda text: "\n" + text.replace("\n", "  \n\n"),
    "reversed": lambda text: "".join(text.splitlines(True)[::-1]),
    "no last newline": str.rstrip,
}


def listed(data, **options):
    return [
        (u.id, Path(u.recording.path).name, u.words, u.speaker)
        for u in read_corpus(data, **options).checked()
    ]


@pytest.mark.parametrize("habit", HABITS)
def test_a_kaldi_directory(habit, tmp_path):
    files = {
        "wav.scp": "a my file.wav\nb b.wav\n",
        "text": "a один 007\nb はい\n",
        "utt2spk": "a s\nb b\n",
    }
    make(tmp_path, {name: HABITS[habit](text) for name, text in files.items()})
    assert listed(tmp_path) == [
        ("a", "my file.wav", ("один", "007"), "s"),
        ("b", "b.wav", ("はい",), None),
    ]


@pytest.mark.parametrize(
    "table",
    [
        'path,transcript,speaker\na.wav,"Go, 007!",s\n',
        "\ufeffMy recordings;;\r\n;;\r\nFile Name;Text;Speaker ID\r\n;;\r\na.wav;Go, 007!;s\r\n",
        'client_id\tpath\tsentence\tup_votes\ns\ta.wav\t"Go 007\t2',
        "sep=,\nSPEAKER, wav_filename, Transcription,,\ns, a.wav, Go 007,,\n\n",
    ],
)
def test_a_spreadsheet(table, tmp_path):
    assert listed(make(tmp_path, {"t.csv": table}) / "t.csv") == [
        ("a", "a.wav", ("Go", "007"), "s")
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a.wav,go, now", "more cells"),
        ("a.wav,", "no transcript"),
        (",go", "no path"),
        ('a.wav,"go\nb.wav,no', "not closed"),
    ],
)
def test_an_ambiguous_row_is_named(row, cause, tmp_path):
    with pytest.raises(InputError, match=f"t.csv:2: .*{cause}"):
        listed(make(tmp_path, {"t.csv": f"path,text\n{row}\n"}) / "t.csv")


def test_word_folders_with_litter(tmp_path):
    litter = [
        ".DS_Store",
        "go/._1.wav",
        "go/notes.txt",
        "__MACOSX/go/1.wav",
        "_background_noise_/n.wav",
    ]
    make(tmp_path, dict.fromkeys(["go/1.wav", "lights on/1.WAV", *litter], ""))
    assert listed(tmp_path) == [
        ("go-1", "1.wav", ("go",), None),
        ("lights_on-1", "1.WAV", ("lights", "on"), None),
    ]


def test_ids_are_names_unless_names_repeat():
    paths = [
        Path(p)
        for p in ("/x/a/1.wav", "/x/b/1.wav", "/x/b/my take.wav", "/x/b/2.wav", "/x/b/2.mp3")
    ]
    assert file_ids(paths) == ["a-1", "b-1", "my_take", "b-2.wav", "b-2.mp3"]


def test_no_id_is_empty():
    assert file_ids([Path("/x/ .wav")]) == ["_"]


def test_case_form_and_punctuation_make_no_new_word():
    spellings = ["grün", "grün", "GRÜN!", unicodedata.normalize("NFD", "«Grün»")]
    assert vocabulary_of(map(split_words, spellings)) == ("grün",)
    assert hmmdt.score({"a": ["grün"] * 4}, {"a": split_words(" ".join(spellings))}).errors == 0


def test_decompressing_pipes_are_read_and_others_run_only_if_allowed(clip, tmp_path):
    pipes = "a /opt/sph2pipe -f wav a.sph |\nb flac -c -d -s 'b c.flac' |\n"
    assert [row[1] for row in listed(make(tmp_path, {"wav.scp": pipes, "text": "a x\nb y"}))] == [
        "a.sph",
        "b c.flac",
    ]
    make(
        tmp_path, {"wav.scp": f"a touch {tmp_path}/ran; cat {clip.recording.path} |", "text": "a x"}
    )
    with pytest.raises(InputError, match="--allow-pipes"):
        hmmdt.validate(tmp_path)
    assert not (tmp_path / "ran").exists()
    assert hmmdt.validate(tmp_path, allow_pipes=True)["train"]["seconds"] > 1


def test_validate_lists_every_problem_at_once(clip, tmp_path):
    path = clip.recording.path
    files = {
        "train/wav.scp": f"r {path}\nr {path}\ngone nowhere.wav\n",
        "train/segments": "whole r 0 -1\nlate r 50 51\nlost gone 0 1\nbackwards r 2 1\n",
        "train/text": "whole a\nlate a\nlost a\nbackwards a\nextra a\n",
        "test/wav.scp": "t copy.wav\n",
        "test/text": "\nt grün".encode("latin-1"),
    }
    shutil.copy(path, make(tmp_path, files) / "test/copy.wav")
    errors = cli("validate", "train", "--test", "test", cwd=tmp_path, status=1).stderr.splitlines()
    expected = {
        "train/wav.scp:2": "repeats the id",
        "train/text:5": "not in segments",
        "train/segments:2": "a segment of it ends at 51",
        "train/segments:3": "nowhere.wav: cannot be read",
        "train/segments:4": "runs from 2 to 1",
        "test/text:2": "not UTF-8",
        "test/wav.scp:1": "same recording",
    }
    found = {line.split(": ")[1].removeprefix(f"{tmp_path}/"): line for line in errors}
    assert found.keys() == expected.keys()
    assert all(cause in found[place] for place, cause in expected.items())


def test_the_ldc_layout(tmp_path):
    done = cli("prepare", "tidigits", ROOT / "tests/ldc-layout", tmp_path)
    assert "8,623" in done.stderr
    assert "8,700" in done.stderr
    found = [row for part in ("train", "dev") for row in listed(tmp_path / part)]
    assert len(found) == 8  # no boy
    assert ("man-aa-3o7a", "3O7A.WAV", ("three", "oh", "seven"), "man-aa") in found


def test_the_other_layouts(tmp_path):
    sphinx = {
        "etc/x_train.fileids": "s/u1",
        "etc/x_train.transcription": "<s> GO </s> (u1)",
        "wav/s/u1.sph": "",
    }
    fsdd = {f"recordings/3_theo_{take}.wav": "" for take in (4, 5, 10)}
    folders = {f"go/{s}_nohash_0.wav": "" for s in "abc"}
    folders |= {"validation_list.txt": "go/b_nohash_0.wav", "testing_list.txt": "go/c_nohash_0.wav"}
    for layout, files in {"sphinx": sphinx, "fsdd": fsdd, "folders": folders}.items():
        hmmdt.prepare(layout, make(tmp_path / layout, files), tmp_path / "out" / layout)
    assert listed(tmp_path / "out/sphinx/train") == [("u1", "u1.sph", ("GO",), "s")]
    assert listed(tmp_path / "out/fsdd/dev") == [("3_theo_5", "3_theo_5.wav", ("three",), "theo")]
    assert listed(tmp_path / "out/folders/test") == [
        ("go-c_nohash_0", "c_nohash_0.wav", ("go",), "c")
    ]
    with pytest.raises(InputError, match="other settings, data or code: train/text"):
        hmmdt.prepare("fsdd", tmp_path / "fsdd", tmp_path / "out/sphinx")


def test_splits_keep_speakers_apart_and_every_word_in_training():
    many = [
        Utterance(f"{s}{n}", Recording(f"{s}{n}"), ("go",), s)
        for s in "abcdefghij"
        for n in range(3)
    ]
    train, dev = split_dev(many)
    assert {u.speaker for u in dev} == {"c", "h"}
    assert sorted(train + dev) == many
    assert [{u.speaker for u in fold} for fold in speaker_folds(many, 5)][1] == {"b", "g"}
    assert split_dev([u._replace(words=(u.id,)) for u in many])[1] == []


def test_copies_of_a_recording_stay_on_one_side():
    takes = [
        Utterance(f"{n}{copy}", Recording(str(n)), ("go",)) for n in range(20) for copy in "ab"
    ]
    train, dev = split_dev(takes)
    assert len(dev) == 4
    assert not {u.recording for u in train} & {u.recording for u in dev}
    assert len(train) == 32


def spans(utterances):
    return [(u.recording.start, u.recording.end, u.recording.channel) for u in utterances]


def test_spans_in_a_table(tmp_path):
    utterances = read_corpus(FIELD / "spans.csv").checked()
    assert [u.words for u in utterances] == [("one", "two"), ("oh", "seven")]
    assert spans(utterances) == [(0, 0.84, None), (0.84, 1.8, None)]
    make(tmp_path, {"t.csv": "path;Start time;End time;text\na.wav;0,5;1:02.5;go\n"})
    assert spans(read_corpus(tmp_path / "t.csv").checked()) == [(0.5, 62.5, None)]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("sph2pipe-channel", [(0, None, 0)]),
        ("segment-channel", [(0, 1.8, 0)]),
        ("ctm", [(0.84, 1.8, None)]),
    ],
)
def test_kaldis_channels_survive_being_written_again(name, expected, tmp_path):
    utterances = read_corpus(FIELD / "kaldi" / name, transcribed=False).checked()
    write_directory(tmp_path, utterances)
    again = read_corpus(tmp_path, transcribed=False).checked()
    assert spans(utterances) == spans(again) == expected
    assert utterances[0].placement in (None, again[0].placement)


@pytest.mark.parametrize("name", ["same-names", "full-ids", "frames", "fillers"])
def test_sphinx_lists(name):
    utterances = read_layout("sphinx", FIELD / "sphinx" / name)["train"]
    assert [u.words for u in utterances] == [("yes",), ("no",)]
    assert len({u.id for u in utterances}) == len({u.recording for u in utterances}) == 2
    assert all(Path(u.recording.path).exists() for u in utterances)
    if name == "frames":
        assert spans(utterances) == [(0, 0.5, None), (0.5, 1.5, None)]


def test_transcripts_beside_the_audio(tmp_path):
    words = ("one", "two", "oh", "seven")
    assert [row[2:] for row in listed(FIELD / "beside")] == [(words, "anna"), (words, "ben")]
    make(tmp_path, {"1.wav": "", "1.txt": "\ufeffGo\r\nnow.\r\n", "go/2.wav": "", "go/2.TXT": "go"})
    assert [row[2:] for row in listed(tmp_path)] == [(("Go", "now"), None), (("go",), None)]
    for files, cause in (
        ({"3.wav": ""}, "no transcript beside"),
        ({"3.lab": "0 46797 go"}, "two times"),
    ):
        with pytest.raises(InputError, match=cause):
            listed(make(tmp_path, files))


def test_train_and_test_folders_are_parts_unless_they_are_words(tmp_path):
    parts = make(tmp_path / "a", dict.fromkeys(["Train/go/1.wav", "test/no/2.wav"], ""))
    assert [(u.part, u.words) for u in read_corpus(parts).checked()] == [
        ("train", ("go",)),
        ("test", ("no",)),
    ]
    words = make(tmp_path / "b", dict.fromkeys(["train/1.wav", "test/2.wav"], ""))
    assert [row[2] for row in listed(words)] == [("test",), ("train",)]


def test_marks_that_make_another_word():
    assert split_words('-5, .5 (5) "[noise]." ...5 -go-') == ("-5", ".5", "5", "[noise]", "5", "go")
