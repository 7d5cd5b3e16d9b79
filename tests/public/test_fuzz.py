"""Whatever a file holds, reading it either works or raises InputError.

For a long run: pytest tests/public/test_fuzz.py --hypothesis-profile=fuzz
"""

import json
import re
from contextlib import suppress

import numpy as np
import pytest
from conftest import ROOT, SECOND, make, read_grammar
from hypothesis import given
from hypothesis import strategies as st

import hmmdt
from hmmdt import InputError
from hmmdt.alignment.text import pronounce, tokens_in
from hmmdt.corpus.pronunciations import read_lexicon
from hmmdt.corpus.reading import read_corpus
from hmmdt.corpus.records import Recording, lines_of
from hmmdt.corpus.subtitles import read_subtitles
from hmmdt.experiment.config import load_config, parse_assignments
from hmmdt.experiment.schema import schema
from hmmdt.features.external import read_matrix
from hmmdt.grammar import arpa
from hmmdt.support import archive

STORED = ROOT / "tests/stored/format-1.npz"
SOUND = np.random.default_rng(0).normal(size=6000) * np.hanning(6000) ** 4


def soup(*pieces):
    common = ["\n", "\n", " ", "\t", "\r", '"', "'", "\ufeff", "\\", "-1", "0", "1e999", "nan"]
    piece = st.sampled_from([*pieces * 3, *common]).map(str.encode) | st.binary(max_size=2)
    return st.lists(piece, max_size=30).map(b"".join)


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["", "auto", "a:b", "array0", "\0", "x" * 300]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["a", "ml", "sweep"]), inner, max_size=2)
    ),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@given(
    st.lists(
        soup("a ", "b ", "x.wav", "|", "flac -c ", "sph2pipe -f wav ", "0.5 ", "~"),
        min_size=4,
        max_size=4,
    )
)
def test_kaldi_tables(folder, contents):
    for name, content in zip(("wav.scp", "text", "utt2spk", "segments"), contents, strict=True):
        (folder / name).write_bytes(content)
    corpus = read_corpus(folder)
    assert corpus.utterances or corpus.problems


@given(
    soup("WEBVTT", "1", "00:01,000 --> 00:02,000", "-->", "<i>", "<v A>", "&amp;", "NOTE", "one")
)
def test_subtitles(folder, content):
    with suppress(InputError):
        cues = read_subtitles(make(folder, {"a.srt": content}) / "a.srt")
        assert all(cue.text.strip() and "\n\n" not in cue.markup for cue in cues)


@given(st.lists(st.sampled_from([*"0129.,:/-–—$£%°½'[]<> s", "th", "one", "XI"]) | st.characters()))
def test_text_to_align(english, pieces):
    text = "".join(pieces)
    tokens = [token for line in lines_of(text) for token in tokens_in(line.text, english)]
    assert set(pronounce(english, lines_of(text)).readings) == set(tokens)
    assert re.findall(r"[^\W_]", "".join(tokens)) == re.findall(r"[^\W_]", text)


@given(
    soup(*(SECOND / "textgrids/anna/take1.TextGrid").read_text().split("=")), st.integers(0, 450)
)
def test_textgrids(folder, content, place):
    whole = (SECOND / "textgrids/anna/take1.TextGrid").read_bytes()
    make(
        folder, {"grids/a.wav": "", "grids/a.TextGrid": whole[:place] + content[:9] + whole[place:]}
    )
    corpus = read_corpus(folder / "grids")
    assert corpus.problems or all(u.recording.start >= 0 for u in corpus.utterances)


@given(
    soup("[", "]", "1 ", "2.5 ", "\n"),
    st.sampled_from(["", "[0:1]", "[:,0:0]", "[9:1]", "[,,]", "[x]"]),
)
def test_text_archives(folder, content, ranges):
    (folder / "f.ark").write_bytes(b" [" + content)
    with suppress(InputError):
        matrix = read_matrix(Recording(str(folder / "f.ark"), offset=0, ranges=ranges), 0.01)
        assert matrix.ndim == 2 and np.isfinite(matrix).all()


@given(
    st.sampled_from([b"", b"path,text\n", b"path\ttext\n", b"path,start,end,text\n"]),
    soup("path", "text", ",", ";", "a.wav", "/", "~"),
)
def test_spreadsheets(folder, header, content):
    (folder / "t.csv").write_bytes(header + content)
    corpus = read_corpus(folder / "t.csv")
    assert corpus.problems or all(len(u.id.split()) == 1 for u in corpus.utterances)


@given(
    st.sampled_from([b"", b"public <x> = "]), soup("a ", "b ", "<x>", "<y>", *"=;|()[]*+", "/2/")
)
def test_grammars(folder, header, content):
    (folder / "g").write_bytes(header + content + b";")
    with suppress(InputError):
        grammar = read_grammar(folder / "g", ["a", "b"])
        assert grammar.targets.max(initial=0) < grammar.node_counts[0]


@given(
    soup("a ", "b(2) ", "AH0 ", "K ", "0.5 ", "1 ", "#", "[a] ", "SIL ", "3 ", ";;;", "\u02c8", ".")
)
def test_lexicons(folder, content):
    (folder / "l").write_bytes(content)
    with suppress(InputError):
        ways = [
            way for entry in read_lexicon(folder / "l").values() for way in entry.pronunciations
        ]
        assert all(way.phones and 0 < way.probability <= 1 for way in ways)


@given(
    soup("-1 a\n", "-1 </s>\n", "-2 a b\n", "<s> ", "b ", "-inf ", "\\2-grams:\n", "\\end\\\n"),
    st.integers(0, 3),
)
def test_language_models(folder, content, count):
    (folder / "lm").write_bytes(b"\\data\\\nngram 1=%d\n\\1-grams:\n-1 b\n" % count + content)
    with suppress(InputError):
        grammar = arpa.arpa_grammar(arpa.read_arpa(folder / "lm"), {"a": 0, "b": 1}, "lm")
        assert np.isfinite(grammar.log_weights).all()


@given(
    soup(
        "[ml]\n",
        "[systems.a]\n",
        "sweep.",
        "base",
        "mixtures",
        "states",
        " = ",
        *"[]{}.,",
        "2027-01-01",
    )
)
def test_config_text(folder, content):
    (folder / "c.toml").write_bytes(content)
    with suppress(InputError):
        assert load_config(folder / "c.toml").systems


@given(
    st.sampled_from(["", "systems.a.", "systems.a.sweep."]),
    st.sampled_from([key for key, _ in schema()] + ["ml", "data", "base", "systems", "sweep", ""]),
    VALUES,
)
def test_config_values(prefix, key, value):
    with suppress(InputError):
        assert load_config(
            None, parse_assignments([f"{prefix}{key}={json.dumps(value)}"])
        ).as_toml()


def refused_or_works(path):
    with suppress(InputError):
        result = hmmdt.load(path).recognize(SOUND, 8000)
        assert all(word.start < word.end for word in result.words)


@given(st.integers(0), st.integers(0, 50), st.binary(max_size=8))
def test_model_bytes(folder, place, removed, added):
    whole = STORED.read_bytes()
    place %= len(whole)
    (folder / "m.npz").write_bytes(whole[:place] + added + whole[place + removed :])
    refused_or_works(folder / "m.npz")


@given(st.data())
def test_model_contents(folder, data):
    plain, arrays = archive.read(
        data.draw(st.sampled_from([STORED, STORED.with_name("format-2.npz")]))
    )
    if data.draw(st.booleans()):
        holder = plain
        while (
            isinstance(holder[key := data.draw(st.sampled_from(sorted(holder)))], dict)
            and key != "training"
        ):
            holder = holder[key]
        holder[key] = data.draw(VALUES)
    else:
        name = data.draw(st.sampled_from(sorted(arrays)))
        changes = [
            lambda a: a[1:],
            lambda a: a * 0,
            lambda a: -a,
            lambda a: a * 200,
            np.transpose,
            np.ravel,
            np.float16,
        ]
        with np.errstate(all="ignore"):
            arrays[name] = data.draw(st.sampled_from(changes))(arrays[name])
    np.savez(
        folder / "m.npz", **arrays | {"record": np.frombuffer(json.dumps(plain).encode(), "u1")}
    )
    refused_or_works(folder / "m.npz")
