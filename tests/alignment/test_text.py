"""Text as people write it, with the English model's dictionary. Nothing here needs its encoder."""

from itertools import product

import pytest

from hmmdt.alignment.text import Wordless, pronounce, tokens_in
from hmmdt.corpus.records import lines_of


def wordings(model, token):
    extended, readings = pronounce(model, lines_of(token))
    if isinstance(readings[token], Wordless):
        return readings[token]
    return {" ".join(extended.spell(sum(parts, ()))).lower() for parts in product(*readings[token])}


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Lord, but I'm glad!", "Lord,|but|I'm|glad!"),
        (
            "“Wait—what?” she said -- twice--no...really",
            "“Wait—|what?”|she|said|twice--|no...|really",
        ),
        ("a well-known 10–20 * * * ♪ R&D & more", "a|well-known|10–20|R&D|&|more"),
        ("so [door slams]. <unk> yes{laugh} a < b", "so|[door slams].|<unk>|yes|{laugh}|a|b"),
    ],
)
def test_tokens_keep_their_spelling(english, text, tokens):
    assert tokens_in(text, english) == tokens.split("|")


@pytest.mark.parametrize(
    ("token", "said"),
    [
        (
            "1984,",
            "nineteen eighty four|one thousand nine hundred and eighty four|one nine eight four",
        ),
        ("1905", "nineteen oh five|nineteen hundred and five"),
        ("2000", "two thousand"),
        ("1,250,000", "one million two hundred fifty thousand"),
        ("(007)", "oh oh seven|zero zero seven"),
        ("0.25", "point two five|zero point twenty five"),
        ("-3.5", "minus three point five"),
        ("3", "three|third|the third of"),
        ("21st", "twenty first|the twenty first"),
        ("1980s", "nineteen eighties"),
        ("’60s", "sixties"),
        ("$3.50", "three dollars and fifty cents|three fifty"),
        ("£1", "one pound"),
        ("$0.05", "five cents"),
        ("$2.5", "two point five dollars|two point five"),
        ("15%", "fifteen percent"),
        ("14:05", "fourteen oh five|two oh five"),
        ("9:00am", "nine o'clock a. m.|nine a. m."),
        ("3/4", "three quarters"),
        ("2½", "two and a half"),
        ("2024-03-12", "march twelfth twenty twenty four"),
        (
            "12/03/2024",
            "december third twenty twenty four|the twelfth of march two thousand twenty four",
        ),
        ("10-20", "ten to twenty"),
        ("5km/h", "five kilometers per hour"),
        ("20°C", "twenty degrees celsius"),
        ("mid-1990s", "mid nineteen nineties"),
        ("forty-two-year-old", "forty two year old"),
        ("Prof.", "professor"),
        ("No.", "no|number"),
        ("e.g.,", "e.g.|for example"),
        ("Jan.", "january"),
        ("XIV", "the fourteenth|fourteen"),
        ("GPUs", "g. p. u.'s"),
        ("_never_", "never"),
        ("I’m", "i’m"),
        ("hmmdt.org", "h. m. m. d. t. dot org"),
        ("Zorblatt's", "zorblatt's"),
    ],
)
def test_a_token_may_be_said_as_people_say_it(english, token, said):
    assert wordings(english, token) >= set(said.split("|"))


def test_ordinary_words_have_one_wording(english):
    for token in ("no", "sat", "I", "HELLO", "“well,”"):
        assert len(wordings(english, token)) == 1


def test_what_cannot_be_said_is_any_speech(english, caplog):
    assert wordings(english, "北京") is wordings(english, "x" * 5000) is Wordless.UNKNOWN
    assert "北京" in caplog.text
    assert wordings(english, "[breath],") is wordings(english, "<unk>") is Wordless.MARKER


def test_a_model_of_whole_words_reads_numbers_digit_by_digit(recognizer):
    assert wordings(recognizer.model, "407.") == {"four zero seven", "four oh seven"}
    assert wordings(recognizer.model, "banana") is Wordless.UNKNOWN
