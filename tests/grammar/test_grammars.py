"""Each kind of grammar accepts the strings that an equivalent regular expression does."""

import re
from itertools import product

import naive
import numpy as np
import pytest
from conftest import FIELD, read_grammar

from hmmdt import InputError
from hmmdt.grammar.user import WrittenGrammar

WORDS = ("a", "b", "c")
HMMS = naive.random_hmms(np.random.default_rng(0), (1, 1, 1, 0))


def accepted(spec):
    routes = naive.routes(read_grammar(spec, WORDS), HMMS, 4)
    return {"".join(WORDS[word] for word in words) for words, *_ in routes}


def matching(pattern):
    strings = ("".join(s) for length in range(5) for s in product(WORDS, repeat=length))
    return {string for string in strings if re.fullmatch(pattern, string)}


@pytest.mark.parametrize(
    ("spec", "pattern"),
    [
        ("loop", ".*"),
        ("word", ".?"),
        ("3", "..."),
        ("1-3", ".{1,3}"),
        (["A b", "", "c!", "a"], "ab|c|a"),
    ],
)
def test_simple_grammars(spec, pattern):
    assert accepted(spec) == matching(pattern)


@pytest.mark.parametrize(
    ("rules", "pattern"),
    [
        ("public <x> = a [b] (c | a)+;", "ab?[ca]+"),
        ("public <x> = <y>* c; // note\n<y> = a | b b {tag};", "(a|bb)*c"),
        ("public <x> = /3/ a | /1/ b <x>; public <y> = <NULL> | c <VOID>;", "(b*a)?"),
        ('public <x> = ([a]* | "b c")+ b;', "(a|bc)*b"),
        ("public <x> = (a+ | b) c*;", "(a+|b)c*"),
    ],
)
def test_jsgf(rules, pattern, tmp_path):
    (tmp_path / "g.gram").write_text(f"#JSGF V1.0 UTF-8;\ngrammar g;\n{rules}\n")
    assert accepted(tmp_path / "g.gram") == matching(pattern)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a b\nb d\n", "g:2: the model has no word 'd'"),
        ("#JSGF V1.0;\npublic <x> = a |;", "g:2: is not JSGF"),
        ("public <x> = <digits>; <digit> = a;", "not defined. The nearest is '<digit>'"),
        ("public <x> = a <x> b | c;", "refers to itself"),
        (
            "public <0> = <1>; <30> = a;"
            + "".join(f"<{n}> = <{n + 1}> <{n + 1}>;" for n in range(1, 30)),
            "20,000 words",
        ),
    ],
)
def test_a_bad_grammar_is_explained(text, message, tmp_path):
    (tmp_path / "g").write_text(text)
    with pytest.raises(InputError, match=message):
        read_grammar(tmp_path / "g", WORDS)


@pytest.mark.parametrize("path", sorted(FIELD.glob("grammars/*")), ids=lambda path: path.stem)
def test_jsgf_as_other_toolkits_take_it(path):
    words = ("one", "two", "oh", "seven", "nine")
    hmms = naive.random_hmms(np.random.default_rng(0), (1, 1, 1, 1, 1, 0))
    weights = {
        string: weight for string, _, weight in naive.routes(read_grammar(path, words), hmms, 6)
    }
    expected = {
        "quoted-tab": {(0, 1): 0},
        "zero-weight": {(4,) * 6: 0},
        "f-weight": {(0, 1, 2, 3): 0, (4,): np.log(1 / 8)},
        "exp-weight": {(0, 1, 2, 3): np.log(0.05), (4,): 0},
    }.get(path.stem, {(0, 1, 2, 3): 0})
    if "qualified" in path.stem:
        expected = {string: 0 for n in range(1, 7) for string in product(range(4), repeat=n)}
    assert weights == pytest.approx(expected)


def test_a_list_of_single_words_is_a_closed_set():
    closed = [
        read_grammar(spec, WORDS).kind == "closed set" for spec in (WORDS[:2], "word", "loop", "2")
    ]
    assert closed == [True, True, False, False]


def test_rules_may_nest_to_any_depth(tmp_path):
    chain = "".join(f"<{n}> = a | <{n + 1}>;" for n in range(3000))
    (tmp_path / "g.jsgf").write_text(f"public {chain} <3000> = {'(' * 3000} b c {')' * 3000};")
    words = read_grammar(tmp_path / "g.jsgf", WORDS).words
    assert np.bincount(words[words >= 0]).tolist() == [3000, 1, 1]


@pytest.mark.parametrize(
    "text",
    ["Call Bill\ncall it a bill\nbill me", "public <x> = Call Bill | call it a bill | bill me;"],
)
def test_each_string_is_spelt_as_its_own_line_of_the_grammar(text, tmp_path):
    (tmp_path / "g").write_text(text)
    interpret = WrittenGrammar(tmp_path / "g").interpreter()
    for phrase in ("Call Bill", "call it a bill", "bill me", "call it"):
        assert " ".join(interpret(phrase.upper().split()).words) == phrase


@pytest.mark.parametrize(("rule", "is_fixed"), [("4", True), ("2-4", False), ("loop", False)])
def test_only_a_count_of_words_is_fixed(rule, is_fixed):
    assert read_grammar(rule, ["a", "b"]).has_fixed_count == is_fixed
