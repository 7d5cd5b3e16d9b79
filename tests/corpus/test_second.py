"""Lexicons, language models, TextGrids and Kaldi directories, as other tools write them."""

import gzip
import shutil

import kaldi_native_io
import numpy as np
import pytest
import soundfile
from conftest import FIELD, SECOND, cli, make

import hmmdt
from hmmdt import InputError
from hmmdt.corpus import audio
from hmmdt.corpus.dictionary import Dictionary
from hmmdt.corpus.kaldi import write_directory
from hmmdt.corpus.pronunciations import read_lexicon
from hmmdt.corpus.reading import read_corpus
from hmmdt.corpus.records import Recording
from hmmdt.features.external import read_matrix
from hmmdt.support import limits

LEXICONS, CLIP, SAID = SECOND / "lexicons", FIELD / "audio/clip.wav", "one two oh seven"


def phone_model(lexicon, data, out):
    settings = {"ml.lexicon": str(LEXICONS / lexicon), "ml.mixtures": 2}
    return hmmdt.train_ml(data, out, settings=settings)["model"]


@pytest.fixture(scope="module")
def plain(sets, tmp_path_factory):
    return phone_model("plain.dict", sets["train"], tmp_path_factory.mktemp("plain"))


@pytest.mark.parametrize("name", ["merged", "htk", "latin1", "kaldi"])
def test_each_form_of_lexicon_gives_the_same_words(name, caplog):
    lexicon = read_lexicon(LEXICONS / f"{name}.dict")
    words = {key: entry for key, entry in lexicon.items() if entry.pronunciations}
    assert words == read_lexicon(LEXICONS / "plain.dict")
    assert ("latin1.dict:13: skipped" in caplog.text) == (name == "latin1")


def test_digits_are_tones_unless_the_phones_are_arpabet(tmp_path):
    lexicon = read_lexicon(LEXICONS / "tones.dict")
    assert [lexicon[word].pronunciations[0].phones[1] for word in ("four", "five")] == [
        "ao1",
        "ao2",
    ]
    make(tmp_path, {"more": "for f ao1"})  # on its own, this would pass for ARPAbet
    for known, phone in ((("f", "ao1"), "ao1"), (("f", "ao", "ei4"), "ao")):
        assert read_lexicon(tmp_path / "more", known)["for"].pronunciations[0].phones == (
            "f",
            phone,
        )


def test_a_word_is_looked_up_as_written():
    lexicon = read_lexicon(LEXICONS / "punctuated.dict") | read_lexicon(LEXICONS / "kaldi.dict")
    text = "!SIL One, one' # [noise] (one'), <unk> two' - ‘one’"
    assert Dictionary.of(lexicon).words_in(text) == ("One", "one'", "#", "one'", "two", "one")


def test_punctuated_words_keep_their_lines_from_training_to_decoding(utterances, tmp_path):
    respelt = [u.saying(u.text.replace("two", "one'").replace("oh", "#")) for u in utterances]
    write_directory(tmp_path / "data", respelt)
    hmmdt.make_features(tmp_path / "data", tmp_path / "features")
    model = phone_model("punctuated.dict", tmp_path / "features", tmp_path / "out")
    assert {"one", "one'", "#"} < set(hmmdt.load_model(model).words)
    phrases = ["one one' # seven", "one one one seven", "two."]
    assert hmmdt.load(model, grammar=phrases).recognize(CLIP).text == phrases[0]
    assert hmmdt.load(model).align(CLIP, phrases[0]).phones[3].text == "T"


def test_markers_of_silence_and_noise_are_no_words(plain, utterances, tmp_path):
    write_directory(tmp_path / "data", [u.saying(f"!SIL {u.text} [noise]") for u in utterances])
    model = phone_model("kaldi.dict", tmp_path / "data", tmp_path / "out")
    means = [hmmdt.parameters(hmmdt.load_model(path)).means for path in (model, plain)]
    assert np.array_equal(*means)
    assert hmmdt.load(model).align(CLIP, f"<UNK> {SAID} !SIL").mismatches == ()
    expected = hmmdt.load(plain).recognize(CLIP).text
    assert hmmdt.load(plain, lexicon=LEXICONS / "kaldi.dict").recognize(CLIP).text == expected


def test_a_lexicon_may_have_as_many_lines_as_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "LEXICON_LINES", 11)
    assert len(read_lexicon(LEXICONS / "plain.dict")) == 11
    with pytest.raises(InputError, match="has 13 lines"):
        read_lexicon(LEXICONS / "punctuated.dict")


def test_arpa_files(plain, caplog):
    texts = {
        hmmdt.load(plain, grammar=path, lexicon=LEXICONS / "beige.dict").recognize(CLIP).text
        for path in SECOND.glob("arpa/*")
    }
    (text,) = texts
    assert hmmdt.score(SAID, text).errors <= 1  # the model is small
    assert caplog.text.count("left out, as the model cannot say them: beige") == 1


def test_words_come_out_as_the_grammar_spells_them(recognizer, experiment):
    result = hmmdt.load(experiment, grammar=["One TWO oh Seven", "one"]).recognize(CLIP, nbest=2)
    assert result.text == result.utterances[0].text == "One TWO oh Seven"
    assert [string.text for string in result.alternatives] == [result.text, "one"]


def test_textgrids_give_utterances_and_speakers(experiment, tmp_path):
    rows = [
        (u.id, u.text, u.speaker, u.recording.start)
        for u in read_corpus(SECOND / "textgrids").checked()
    ]
    assert rows == [
        (f"{name}-take1-{round(1000 * start):08d}", text, name, start)
        for name in ("anna", "ben")
        for text, start in (("one two", 0), ("oh seven", 0.84))
    ]
    # What `align` writes beside a recording is its transcript.
    make(tmp_path, {"anna/clip.wav": CLIP.read_bytes(), "anna/clip.lab": SAID})
    cli("align", experiment, tmp_path / "anna", "--textgrid", tmp_path / "anna")
    (tmp_path / "anna/clip.lab").unlink()
    (utterance,) = read_corpus(tmp_path).checked()
    assert (utterance.placement.file, utterance.text, utterance.speaker) == (
        "anna-clip",
        SAID,
        "anna",
    )
    (tmp_path / "anna/clip.TextGrid").write_text("File type")
    assert "is not a TextGrid" in str(read_corpus(tmp_path).problems[0])


def test_ctm_is_in_order_of_time(experiment):
    lines = cli(
        "decode", experiment, SECOND / "kaldi/unordered", "--format=ctm"
    ).stdout.splitlines()
    assert " ".join(line.split()[4] for line in lines) == SAID


@pytest.mark.parametrize("kind", ["W64", "AU"])
def test_a_cut_file_that_states_its_length_is_refused(kind, tmp_path):
    soundfile.write(path := tmp_path / "a", *soundfile.read(CLIP), format=kind)
    assert audio.read(Recording(str(path))).seconds == soundfile.info(CLIP).duration
    path.write_bytes(path.read_bytes()[:-1000])
    with pytest.raises(InputError, match="cut off"):
        audio.read(Recording(str(path)))


def read_and_rewritten(folder):
    """The utterances of a Kaldi directory, which must survive being written out again."""
    utterances = read_corpus(folder, transcribed=False).checked()
    write_directory(folder / "again", utterances)
    again = read_corpus(folder / "again", transcribed=False).checked()
    assert [u.recording for u in again] == [u.recording for u in utterances]
    return utterances


@pytest.mark.parametrize("mode", ["ark,scp", "ark,t,scp"])
def test_ranges_and_segments_of_kaldi_archives(mode, tmp_path):
    matrix = np.arange(600, dtype="f4").reshape(200, 3)
    with kaldi_native_io.FloatMatrixWriter(f"{mode}:{tmp_path}/f.ark,{tmp_path}/f.scp") as writer:
        writer.write("first", matrix[:5])
        writer.write("call", matrix)
    place = (tmp_path / "f.scp").read_text().split()[-1]
    parts = {"": matrix, "[10:19]": matrix[10:20], "[190:201,1:2]": matrix[190:, 1:]}
    lists = {
        "ranges/feats.scp": "".join(f"u{n} {place}{part}\n" for n, part in enumerate(parts)),
        "cut/feats.scp": f"u {place}[50:99]",
        "cut/segments": "u call 0.5 1",
        "whole/feats.scp": f"call {place}",
        "whole/segments": "u call 0.5 1",
    }
    make(tmp_path, lists)
    for u, expected in zip(read_and_rewritten(tmp_path / "ranges"), parts.values(), strict=True):
        assert np.array_equal(read_matrix(u.recording, 0.01), expected)
    for name in ("cut", "whole"):
        (u,) = read_and_rewritten(tmp_path / name)
        assert (u.id, u.placement) == ("u", ("call", "1", 0.5))
        assert np.array_equal(read_matrix(u.recording, 0.01), matrix[50:100])
    with pytest.raises(InputError, match="lies outside"):
        read_matrix(u.recording.whole._replace(ranges="[150:300]"), 0.01)


def test_audio_in_a_kaldi_archive(tmp_path):
    wav = CLIP.read_bytes()
    make(
        tmp_path,
        {"wav.ark": b"a " + wav + b"b " + wav, "wav.scp": f"a wav.ark:2\nb wav.ark:{len(wav) + 4}"},
    )
    for utterance in read_and_rewritten(tmp_path):
        assert np.array_equal(
            audio.read(utterance.recording).samples, soundfile.read(CLIP, dtype="i2")[0]
        )


def test_a_message_names_the_true_cause_and_a_remedy_that_works(plain, sets, tmp_path):
    assert "is audio, where text" in cli("score", CLIP, CLIP, status=1).stderr
    make(tmp_path, {"l.gz": gzip.compress(b"one W AH N"), "short": "one W AH N"})
    train = "train-ml", sets["dev"], tmp_path / "out"
    assert (
        "compressed with gzip" in cli(*train, f"--set=ml.lexicon={tmp_path}/l.gz", status=1).stderr
    )
    printed = cli(*train, f"--set=ml.lexicon={tmp_path}/short", status=1).stderr
    assert "lacks 'eight'" in printed and "--" not in printed


def test_info_is_short_and_its_json_is_whole(plain, tmp_path):
    make(tmp_path, {"more": "".join(f"w{n} W AH N\n" for n in range(2000))})
    hmmdt.save_model(tmp_path / "m.npz", hmmdt.load(plain, lexicon=tmp_path / "more").model)
    printed = cli("info", tmp_path / "m.npz").stdout
    assert "words: 2,011 (" in printed and len(printed) < 3000
    assert cli("info", tmp_path / "m.npz", "--json").stdout.count('"w1999"') == 2


@pytest.fixture
def word_folders(utterances, tmp_path):
    """Files such as take_1/w3/0007_NO_25.wav, where 0007 is the speaker."""
    speakers = sorted({u.speaker for u in utterances})
    for n, u in enumerate(utterances):
        path = tmp_path / f"take_1_/{u.text}/{speakers.index(u.speaker):04d}_NO_{n}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(u.recording.path, path)
        path.with_suffix(".lab").write_text(u.text)
    return tmp_path / "take_1_"


def test_a_pattern_names_the_speakers_and_without_it_dev_says_so(word_folders, tmp_path):
    make(tmp_path, {"c.toml": "ml.mixtures = 1"})
    command = "run", tmp_path / "c.toml", "--train", word_folders, "--out"
    unknown = cli(*command, tmp_path / "a")
    assert "| Dev (speakers unknown) WER" in unknown.stdout
    for text in (unknown.stdout, unknown.stderr, (tmp_path / "a/report.html").read_text()):
        assert "new speakers will have more" in text
    assert "intervals over utterances" in (tmp_path / "a/report.html").read_text()
    assert "speakers unknown" in (tmp_path / "a/results.tex").read_text()

    known = cli(*command, tmp_path / "b", "--speaker-pattern", r"(\d+)_", "--stop-stage=4")
    assert "speakers" not in known.stdout + known.stderr
    dev = [line.split("_NO_")[0][-4:] for line in (tmp_path / "b/ml/dev.hyp").open()]
    assert sorted(set(dev)) == ["0002", "0007", "0012", "0017"]
    for pattern, cause in (("(", "no regular"), ("x", "no group"), ("(anna)", "does not match")):
        assert cause in cli("validate", word_folders, "--speaker-pattern", pattern, status=1).stderr


def test_a_phone_model_holds_out_whole_speakers_and_keeps_their_words(utterances, tmp_path):
    lines = (LEXICONS / "plain.dict").read_text().splitlines()
    phones = dict(line.split(maxsplit=1) for line in lines)
    lines += [f"{u.id} {phones[u.words[0]]}" for u in utterances]  # a word that is said only once
    write_directory(
        tmp_path / "data", [u.saying(" ".join([u.id, *u.words[1:]])) for u in utterances]
    )
    make(tmp_path, {"lexicon": "\n".join(lines)})
    settings = {"ml.lexicon": str(tmp_path / "lexicon"), "ml.mixtures": 1}
    trained = hmmdt.train_ml(tmp_path / "data", tmp_path / "out", settings=settings)
    assert (trained["dev"]["strings"], trained["dev"]["speakers"]) == (48, "new")
    assert {u.id for u in utterances} < set(hmmdt.load_model(tmp_path / "out").words)
