"""Tags, rules and ranges in JSGF."""

import json

import pytest
from conftest import RATE, cli, samples_of

import hmmdt
from hmmdt import InputError
from hmmdt.corpus import numerals
from hmmdt.grammar.acceptor import Acceptor
from hmmdt.grammar.user import WrittenGrammar


def spoken(text):
    return [word for token in text.split() for word in numerals.in_words(token) or [token]]


@pytest.fixture
def written(tmp_path):
    def read(text):
        (tmp_path / "g.jsgf").write_text(text)
        return WrittenGrammar(tmp_path / "g.jsgf", spoken)

    return read


@pytest.mark.parametrize(
    ("rule", "words", "slots"),
    [
        ("(small | very Large) {size} tea", "VERY LARGE TEA", {"size": "very Large"}),
        ("(big | large) { size : L } | small {size:S}", "big", {"size": "L"}),
        ("[iced] {cold:yes} [milk] {with} tea", "tea", {}),
        ("[iced] {cold:yes} tea", "iced tea", {"cold": "yes"}),
        ("(big {size} | <NULL> {size:M}) tea", "tea", {"size": "M"}),
        ("((soy {kind}) milk) {extra}", "soy milk", {"kind": "soy", "extra": "soy milk"}),
        ("((ham | egg) {with})+", "ham egg", {"with": "ham egg"}),
        ("a {x} {y:1} {}", "a", {"x": "a", "y": "1"}),
        (r"a {time:12:30\}}", "a", {"time": "12:30}"}),
        ("a {first} | a {second}", "a", {"first": "a"}),
        ("/1/ a {light} | /2/ a {heavy}", "a", {"heavy": "a"}),
        ("a {x} b | a {y} c", "a c", {"y": "a"}),
        ("a {x} <r> {more} | b", "a a b", {"x": "a a"}),
        ("to (1..100) {n} now", "to forty two now", {"n": 42}),
        ("1..200 {n}", "a hundred and five", {"n": 105}),
        ("-5..5 {n}", "minus three", {"n": -3}),
        ("0..9 {n}", "zero", {"n": 0}),
        ("(5 | 15) {n} (1..9 cups) {amount}", "fifteen two cups", {"n": 15, "amount": "two cups"}),
        ("1..30 {day} 1..9 {hour}", "twenty one", {"day": 20, "hour": 1}),
    ],
)
def test_tags_fill_slots(rule, words, slots, written):
    meaning = written(f"public <r> = {rule};").interpreter()(words.split())
    assert (meaning.rule, meaning.slots) == ("r", slots)


def test_the_rule_is_the_public_one_that_was_entered(written):
    interpret = written(
        "public <on> = light; public <both> = <on> and <x>; <x> = fan;"
    ).interpreter()
    assert [interpret(text.split()).rule for text in ("light", "light and fan")] == ["on", "both"]


def test_a_range_accepts_just_its_numbers_and_shares_their_words(written):
    grammar = written("public <r> = 15..1200,5 {n};")
    numbers = {word: n for n, word in enumerate(grammar.places)}
    automaton, interpret = grammar.over(range(len(numbers))), grammar.interpreter()
    for number in range(1300):
        words = spoken(str(number))
        weight = Acceptor(automaton).log_weight(tuple(numbers.get(word, -9) for word in words))
        assert (weight == 0) == (number in range(15, 1201, 5))
        assert weight < 0 or interpret(words).slots == {"n": number}
    assert (automaton.words >= 0).sum() < 120


@pytest.mark.parametrize(
    ("text", "cause"),
    [("9..1", "holds no number"), ("1..9,0", "holds no number"), ("0..999999", "over 10,001")],
)
def test_a_bad_range_is_refused_with_its_line(text, cause, written):
    with pytest.raises(InputError, match=f"g.jsgf:2: the range .*{cause}"):
        written(f"public <r> =\n{text};")


def test_results_have_slots_in_every_interface(experiment, utterances, tmp_path):
    take = next(u for u in utterances if len(u.words) == 2 and "oh" not in u.words)
    (grammar := tmp_path / "g.jsgf").write_text("public <pair> = 0..9 {first} 0..9 {second};")
    first, second = (next(n for n in range(10) if spoken(str(n)) == [w]) for w in take.words)
    meaning = ("pair", {"first": first, "second": second})

    recognizer = hmmdt.load(experiment, grammar=grammar)
    (live,) = recognizer.stream([samples_of(take)], RATE)
    for result in (live, recognizer.recognize(take.recording.path)):
        assert (result.rule, result.slots) == meaning
    done = cli("decode", experiment, take.recording.path, "--grammar", grammar, "--json")
    printed = json.loads(done.stdout)
    for record in (printed, *printed["utterances"]):
        assert (record["rule"], record["slots"]) == meaning
