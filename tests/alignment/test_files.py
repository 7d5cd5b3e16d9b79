"""`hmmdt align` on files as people have them."""

import json
import shutil
import subprocess

import numpy as np
import pytest
import soundfile
from conftest import RATE, cli, make, samples_of
from praatio import textgrid

from hmmdt.corpus.subtitles import read_subtitles

PRAAT_SCRIPT = """
Read from file: "take.TextGrid"
tiers = Get number of tiers
for tier to tiers
    name$ = Get tier name: tier
    intervals = Get number of intervals: tier
    for interval to intervals
        label$ = Get label of interval: tier, interval
        start = Get start time of interval: tier, interval
        appendInfoLine: name$, tab$, start, tab$, label$
    endfor
endfor
"""


@pytest.fixture
def take(utterances, tmp_path):
    """take.wav holds three utterances. This gives the start, the end and the words of each."""
    chosen = [u for u in utterances if len(u.words) == 4][:3]
    clips = [samples_of(u) for u in chosen]
    soundfile.write(tmp_path / "take.wav", np.concatenate(clips), RATE)
    edges = (np.cumsum([0, *map(len, clips)]) / RATE).tolist()
    return [(edges[n], edges[n + 1], u.text) for n, u in enumerate(chosen)]


def tiers(path):
    grid = textgrid.openTextgrid(path, False, "error")
    return {tier.name: [tuple(entry) for entry in tier.entries] for tier in grid.tiers}


def labels(tier):
    return [label for *_, label in tier]


def test_one_recording_keeps_its_spelling_and_reports_what_is_missing(experiment, take, tmp_path):
    lines = [f"“{take[0][2].title()},”", f'"{take[2][2].upper()}"!']
    make(tmp_path, {"take.txt": f"\ufeff{lines[0]}\r\n\r\n{lines[1]}"})
    done = cli("align", experiment, "take.wav", "--json", "--textgrid", ".", cwd=tmp_path)
    result, grid = json.loads(done.stdout), tiers(tmp_path / "take.TextGrid")
    assert [word["word"] for word in result["words"]] == " ".join(lines).split()
    assert grid["words"] == [(w["start"], w["end"], w["word"]) for w in result["words"]]
    assert labels(grid["utterances"]) == lines
    cli("align", experiment, "take.wav", "--textgrid", ".", cwd=tmp_path)  # it is the same file

    (mismatch,) = result["mismatches"]
    assert (mismatch["kind"], mismatch["first_word"], mismatch["where"]) == (
        "unwritten",
        4,
        "take.txt:3",
    )
    assert (mismatch["start"], mismatch["end"]) == pytest.approx(take[1][:2], abs=0.6)
    assert grid["mismatches"] == [(mismatch["start"], mismatch["end"], "unwritten")]
    assert f"take.txt:3: the text lacks the speech from {mismatch['start']:.2f}" in done.stderr


def test_unspoken_words_have_no_time_and_no_line_of_ctm(experiment, take, tmp_path):
    make(
        tmp_path, {"other.txt": "\n".join([*(text for *_, text in take), "six nine six nine six"])}
    )
    command = "align", experiment, "take.wav", "--text", "other.txt"
    done = cli(*command, cwd=tmp_path)
    assert [len(line.split()) for line in done.stdout.splitlines()] == [5] * 12
    assert 'other.txt:4: "six nine six nine six" (5 words) is not spoken' in done.stderr
    words = json.loads(cli(*command, "--json", cwd=tmp_path).stdout)["words"]
    assert [(w["start"], w["end"], w["confidence"]) for w in words[12:]] == [(None, None, 0)] * 5


def test_subtitles_get_new_times_and_keep_their_lines(experiment, take, tmp_path):
    a, b, c = (text for *_, text in take)
    cues = [
        f"<i>{a}</i>",
        "- " + b.replace(" ", "\n- ", 1),
        "one five one five eight",
        f"{c} <unk> &",
    ]
    subtitles = (
        f"{n}\n00:09:0{n},000 --> 00:09:0{n},900\n{cue}\n" for n, cue in enumerate(cues, 1)
    )
    make(tmp_path, {"take.srt": "\n".join(subtitles)})
    cli("align", experiment, "take.wav", "--srt", "out", "--vtt", "out", cwd=tmp_path)

    blocks = [b.split("\n", 2) for b in (tmp_path / "out/take.srt").read_text().split("\n\n")[:-1]]
    assert [text for *_, text in blocks] == [cues[0], cues[1], cues[3]]
    for (_, times, _), (start, end, _) in zip(blocks, take, strict=True):
        shown, hidden = (float(t[6:].replace(",", ".")) for t in times.split(" --> "))
        assert start - 0.1 <= shown < hidden <= end + 0.1
    assert "&lt;unk&gt; &amp;" in (tmp_path / "out/take.vtt").read_text()
    assert [cue.text for cue in read_subtitles(tmp_path / "out/take.vtt")] == [a, cues[1], cues[3]]


def test_webvtt_has_more_than_cues(tmp_path):
    text = (
        "WEBVTT - a title\n\nNOTE not said\n\nintro\n00:01.000 --> 00:02.000 align:start\n"
        "<v Anna>Tom &amp; <00:01.500><c.red>Jerry</c>\n\n"
        "NOTE nor this\n\n00:03.000 --> 00:04.000\n42"
    )
    cues = read_subtitles(make(tmp_path, {"a.vtt": text}) / "a.vtt")
    assert [(cue.text, cue.number) for cue in cues] == [("Tom & Jerry", 7), ("42", 12)]


@pytest.fixture
def dialogue(experiment, take, tmp_path):
    """What `align` prints for a TextGrid with two speakers. Its own grid is in the folder out."""
    grid = textgrid.Textgrid()
    first = (*take[0][:2], f'"{take[0][2]}" ünd')
    for name, turns in (("anna", [first, take[2]]), ("ben", [take[1]])):
        grid.addTier(textgrid.IntervalTier(name, turns, 0, take[2][1]))
    grid.save(tmp_path / "take.TextGrid", "short_textgrid", True)
    return json.loads(
        cli("align", experiment, tmp_path, "--json", "--textgrid", tmp_path / "out").stdout
    )


def test_each_speaker_gets_tiers_in_the_recordings_own_time(dialogue, experiment, take, tmp_path):
    grid = tiers(tmp_path / "out/take.TextGrid")
    assert [*grid] == [
        "anna - utterances", "anna - words", "ben - utterances", "ben - words", "mismatches",
    ]  # fmt: skip
    assert labels(grid["ben - words"]) == take[1][2].split()
    assert take[1][0] < grid["ben - words"][0][0] < grid["ben - words"][-1][1] < take[1][1]
    assert [u["speaker"] for u in dialogue["utterances"]] == ["anna", "ben", "anna"]

    again = cli(
        "align", experiment, "take.wav", "--text", "out/take.TextGrid", "--json", cwd=tmp_path
    )
    turns = [
        [(u["speaker"], u["text"]) for u in r["utterances"]]
        for r in (json.loads(again.stdout), dialogue)
    ]
    assert turns[0] == turns[1]


@pytest.mark.skipif(not shutil.which("praat"), reason="needs Praat")
def test_praat_reads_the_same_intervals(dialogue, tmp_path):
    make(tmp_path, {"out/list.praat": PRAAT_SCRIPT})
    command = ["praat", "--utf8", "--no-pref-files", "--run", tmp_path / "out/list.praat"]
    rows = [line.split("\t") for line in subprocess.check_output(command).decode().splitlines()]
    ours = tiers(tmp_path / "out/take.TextGrid")
    assert [(name, float(start), label) for name, start, label in rows if label] == [
        (name, start, label) for name, tier in ours.items() for start, _, label in tier
    ]


def test_segments_share_a_grid_that_lasts_as_long_as_the_file(experiment, take, tmp_path):
    spans = {"z": take[0], "a": take[1], "overlap": take[1]}
    segments = "".join(f"{key} talk {start} {end}\n" for key, (start, end, _) in spans.items())
    make(tmp_path / "data", {
        "wav.scp": f"talk {tmp_path / 'take.wav'}\n",
        "segments": segments,
        "text": "".join(f"{key} {text}\n" for key, (*_, text) in spans.items()),
    })  # fmt: skip
    done = cli("align", experiment, "data", "--json", "--textgrid", "out", cwd=tmp_path)
    assert [json.loads(line)["id"] for line in done.stdout.splitlines()] == sorted(spans)
    (path,) = (tmp_path / "out").iterdir()
    assert (path.name, textgrid.openTextgrid(path, False).maxTimestamp) == (
        "talk.TextGrid",
        take[2][1],
    )
    assert labels(tiers(path)["speaker - utterances"]) == [take[0][2], take[1][2]]
    assert tiers(path)["speaker 2 - words"] == tiers(path)["speaker - words"][4:]


def test_a_bad_file_costs_no_other(experiment, take, tmp_path):
    sound, text = (tmp_path / "take.wav").read_bytes(), " ".join(text for *_, text in take)
    make(tmp_path / "in", {f"{name}.wav": sound for name in "abcdef"} | {
        "a.txt": b"\xff one", "b.wav": "no sound", "b.txt": text, "c.txt": text, "d.srt": text,
        "f.txt": f"{text} banana-split 1e9 ✓ 北京",
    })  # fmt: skip
    make(tmp_path, {"out/c.TextGrid": "edited"})
    done = cli("align", experiment, "in", "--textgrid", "out", cwd=tmp_path, status=1)
    errors = [line for line in done.stderr.splitlines() if line.startswith("error")]
    causes = (
        "a.txt:1: is not UTF-8",
        "b.wav: ",
        "c.TextGrid: exists",
        "d.srt: has no",
        "e.wav: has no",
    )
    assert [sum(cause in error for error in errors) for cause in causes] == [1] * len(errors)
    assert (tmp_path / "out/c.TextGrid").read_text() == "edited"
    assert labels(tiers(tmp_path / "out/f.TextGrid")["words"])[:12] == text.split()


def test_a_lone_recording_needs_a_text(experiment, take, tmp_path):
    assert "as --text" in cli("align", experiment, tmp_path / "take.wav", status=1).stderr
    done = cli("align", experiment, tmp_path, "--text", tmp_path / "take.wav", status=1)
    assert "is a folder" in done.stderr
