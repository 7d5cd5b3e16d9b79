"""Looking words up, guessing their phones, reading numerals, and LibriSpeech's layout."""

from itertools import product

import numpy as np
import pytest
from conftest import make

from hmmdt import InputError
from hmmdt.corpus import numerals
from hmmdt.corpus.dictionary import Dictionary
from hmmdt.corpus.graphones import _candidates, _expected_counts
from hmmdt.corpus.pronunciations import parse_lexicon
from hmmdt.corpus.reading import read_corpus


def dictionary_of(text):
    return Dictionary.of(parse_lexicon(text.split("\n"), "f"))


def said(word):
    """The rules of an invented language, in which a letter's sound depends on its neighbours."""
    for letters, phones in [("сх", "Ш"), ("ке", "Ч Э"), ("кс", "Ξ"), ("ю", "Й У"), ("ь", "")]:
        word = word.replace(letters, f" {phones} ")
    return tuple(phone.upper() for phone in word.replace(" ", ""))


@pytest.fixture(scope="module")
def invented():
    rng = np.random.default_rng(0)
    syllables = [c + v for c, v in product(["к", "с", "сх", "т", "ть", "м", "кс"], "аеоюи")]
    return sorted({"".join(rng.choice(syllables, rng.integers(2, 5))) for _ in range(1500)})


def test_the_rules_of_any_language_are_learnt(invented):
    unseen = invented[::10]
    lines = [f"{word} {' '.join(said(word))}" for word in invented if word not in unseen]
    dictionary = dictionary_of("\n".join(lines)).with_guesses(dict.fromkeys(unseen, "here"))
    right = [dictionary.pronunciations(word)[0].phones == said(word) for word in unseen]
    assert np.mean(right) > 0.97
    assert sorted(dictionary.guessed) == unseen


def test_the_n_gram_is_a_distribution(invented):
    guesser = dictionary_of("\n".join(f"{w} {' '.join(said(w))}" for w in invented)).guesser
    base = len(guesser.graphones)
    for history in ([0], [0, 3], guesser.text[1:7].tolist(), [5, 5, 5, 5]):
        ngrams = np.polyval([*history, 0], base) + np.arange(base)
        assert np.exp(guesser._log_probabilities(ngrams)).sum() == pytest.approx(1)


def test_expected_counts_equal_those_of_every_alignment():
    letters, phones, numbers = "axe", ("A", "K", "S"), {("", ()): 0}
    candidates = _candidates([(letters, phones)], 2, numbers)
    probabilities = np.append(0, np.random.default_rng(0).random(len(numbers) - 1))
    counts = np.zeros(len(numbers))
    for sizes in product(range(3), repeat=3):
        if sum(sizes) == len(phones):
            runs = np.split(phones, np.cumsum(sizes)[:-1])
            used = [numbers[letter, tuple(run)] for letter, run in zip(letters, runs, strict=True)]
            counts[used] += probabilities[used].prod()
    assert _expected_counts(candidates, probabilities) == pytest.approx(3 * counts / counts.sum())


def test_bisection_finds_what_parsing_does():
    text = "b B\nÄ E\na A\nA(2) EY\na.m. EY M\na-b A B\n<unk> SPN\nStraße S\nab A B\nz Z"
    lexicon, dictionary = parse_lexicon(text.split("\n"), "f"), dictionary_of(text)
    assert {word: dictionary.get(word.upper()) for word in lexicon} == lexicon
    assert not any(word in dictionary for word in ("", "0", "aa", "zz", "я"))


def test_compounds_and_accents_are_made_of_known_words():
    dictionary = dictionary_of("ice AY S\ncream K R IY M\ncafe K AE F EY\nthree TH R IY\nb B IY")
    words = ["Ice-Cream", "café", "b3"]
    guessed = dictionary.with_guesses(dict.fromkeys(words, "here"))
    assert guessed.lines(words) == "Ice-Cream AY S K R IY M\ncafé K AE F EY\nb3 B IY TH R IY\n"

    corrected = guessed.with_entries(parse_lexicon(["café K AH F EY"], "f"))
    assert corrected.lines(["café"]) == "café K AH F EY\n"
    assert corrected.guessed == ("b3", "ice-cream")


@pytest.mark.parametrize("word", ["да", "[ice]", "42", "ice" * 20])
def test_what_cannot_be_guessed_is_refused_with_its_place(word):
    with pytest.raises(InputError, match=r"menu:3: .* cannot be guessed"):
        dictionary_of("ice AY S").with_guesses({word: "menu:3"})


@pytest.mark.parametrize(
    ("numeral", "words"),
    [
        ("0", "zero"),
        ("42", "forty two"),
        ("1,205", "one thousand two hundred five"),
        ("-3.05", "minus three point zero five"),
        (".5", "point five"),
        ("21ST", "twenty first"),
        ("007", "zero zero seven"),
        ("1" * 13, "one " * 13),
        *((other, "") for other in ("", "-", "th", "1,2", "4x4", "٣")),
    ],
)
def test_numerals(numeral, words):
    assert numerals.in_words(numeral) == tuple(words.split())


def test_a_numeral_in_a_compound_is_read_whole():
    dictionary = dictionary_of("two T\npoint P\nfive F\nsecond S\ninch I")
    words = ["2.5-inch", "2nd-inch"]
    guessed = dictionary.with_guesses(dict.fromkeys(words, "here"))
    assert guessed.lines(words) == "2.5-inch T P F I\n2nd-inch S I\n"


def test_only_a_lexicon_with_the_words_reads_a_numeral():
    dictionary = dictionary_of("forty F\ntwo T\n2 D OE")
    assert dictionary.words_in("(42), 2 and 43.") == ("forty", "two", "2", "and", "43")


def test_cmudicts_schwa_is_that_of_a_model_that_has_one():
    (entry,) = parse_lexicon(["above AH0 B AH1 V"], "f", ["AX", "AH", "B", "V"]).values()
    assert entry.pronunciations[0].phones == ("AX", "B", "AH", "V")


def test_librispeech(tmp_path):
    files = {
        "train-clean-5/19/198/19-198.trans.txt": "19-198-0000 IT'S ONE\n19-198-0001 TWO\n",
        "train-clean-5/19/198/19-198-0000.flac": "",
        "train-clean-5/19/198/19-198-0001.flac": "",
        "dev-clean-2/8/7/8-7.trans.txt": "8-7-0000 THREE\n",
        "dev-clean-2/8/7/8-7-0000.flac": "",
        "README.TXT": "",
    }
    utterances = read_corpus(make(tmp_path, files)).checked()
    assert [(u.id, u.text, u.speaker, u.part) for u in utterances] == [
        ("19-198-0000", "IT'S ONE", "19", "train"),
        ("19-198-0001", "TWO", "19", "train"),
        ("8-7-0000", "THREE", "8", "dev"),
    ]
    assert [u.part for u in read_corpus(tmp_path / "dev-clean-2").checked()] == [""]

    make(tmp_path, {"dev-clean-2/8/7/8-7-0001.flac": ""})
    with pytest.raises(InputError, match=r"8-7-0001\.flac: has no line"):
        read_corpus(tmp_path).checked()
