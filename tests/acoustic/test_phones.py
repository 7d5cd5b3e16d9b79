"""Lexicons, trees and phone models."""

import json
import math
from itertools import product

import naive
import numpy as np
import pytest
from conftest import DIGIT_LEXICON, QUICK, RATE, as_options, cli, samples_of
from praatio import textgrid
from scipy.stats import norm

import hmmdt
from hmmdt import InputError
from hmmdt.acoustic.lexicon import Lexicon
from hmmdt.acoustic.phones import Phones
from hmmdt.corpus.dictionary import Dictionary
from hmmdt.corpus.kaldi import write_directory
from hmmdt.corpus.pronunciations import from_lexicon_text, lexicon_text, parse_lexicon
from hmmdt.corpus.reading import read_corpus
from hmmdt.grammar import arpa
from hmmdt.support import archive
from hmmdt.training.ml import tree


def parsed(text):
    return parse_lexicon(text.split("\n"), "f")


@pytest.mark.parametrize(
    "text",
    [
        "# Made By Me\nread [read] 1 R IY1 D sp\nread [] R EH D\n",
        ";;; CMU\nREAD  R IY1 D\nREAD(1)  R EH1 D\n",
        "read R IY1 D # present\r\nread(2) R EH2 D\r\n",
        "\ufeff## Sphinx\nRead\tR IY D\n\nread(2)     R EH D",
        "read 1.0 R IY D\nread 1 R EH D\n",
        "read\t1.0\t0.05\t1.2\t0.9\tR IY D\nread\t1.0\t0.1\t1.0\t1.0\tR EH D\n",
    ],
)
def test_every_form_gives_the_same_pronunciations(text):
    (entry,) = parsed(text).values()
    assert entry.pronunciations == [(("R", "IY", "D"), 1), (("R", "EH", "D"), 1)]


def test_ipa_keeps_its_phones_and_loses_its_stress():
    lexicon = parsed("#hash h æ ʃ\nthree 0.5 ˈθ ɹ iː\nma ˈ m a3\n")
    assert [entry.pronunciations[0] for entry in lexicon.values()] == [
        (("h", "æ", "ʃ"), 1), (("θ", "ɹ", "iː"), 0.5), (("m", "a3"), 1),
    ]  # fmt: skip


def test_a_digit_may_be_a_phone():
    lexicon = parsed("urn 3 n\nit 1 t\nat { t\n")
    assert [entry.pronunciations[0].phones for entry in lexicon.values()] == [
        ("3", "n"),
        ("1", "t"),
        ("{", "t"),
    ]
    assert from_lexicon_text(lexicon_text(lexicon)) == lexicon


def test_every_bad_line_is_named():
    with pytest.raises(
        InputError, match=r"f:2: 'b' has no phones.*\nf:3: 'c' has the probability 7"
    ):
        parsed("a A\nb\nc 7.5 K\n")


def test_a_lexicon_of_whole_words_is_the_whole_word_lexicon():
    text = "a A\nb B\nc C\n"
    phones, whole = (
        Phones.monophones("ABC", 4, Dictionary.of(parsed(text))),
        Lexicon.whole_words([4, 4, 4], 3),
    )
    built = phones.lexicon("abc", whole)
    for name, array in vars(built).items():
        assert np.array_equal(array, getattr(whole, name))


def test_one_phone_a_word_trains_the_whole_word_system(sets, tmp_path):
    words = sorted({word for u in read_corpus(sets["train"]).checked() for word in u.words})
    (tmp_path / "lexicon").write_text("".join(f"{word} {word}\n" for word in words))
    shared = {"ml.states": 5, "ml.mixtures": 1, "ml.iterations": 25}
    phones = {"ml.lexicon": str(tmp_path / "lexicon"), "ml.context": "monophone"}
    means = []
    for name, own in (("a", {}), ("b", phones)):
        hmmdt.train_ml(sets["dev"], tmp_path / name, settings=shared | own)
        means.append(hmmdt.load_model(tmp_path / name).hmms.mixtures.means)
    assert np.array_equal(*means)


def test_the_best_split_equals_brute_force():
    rng, floor = np.random.default_rng(0), np.full(2, 1e-6)
    neighbours = np.array(list(product(range(5), repeat=2)))
    frames = [rng.normal(rng.normal(size=2), 1, (rng.integers(3, 20), 2)) for _ in neighbours]
    sums = np.array([[len(x), *x.sum(axis=0), *(x**2).sum(axis=0)] for x in frames])
    questions = tree.questions_from(rng.normal(size=(4, 3)))

    def fit(chosen):
        x = np.vstack(
            [own for own, keep in zip(frames, chosen, strict=True) if keep] or [np.empty((0, 2))]
        )
        return norm.logpdf(x, x.mean(axis=0), x.std(axis=0)).sum() if len(x) >= 70 else -np.inf

    gains = {
        (side, number): fit(yes) + fit(~yes) - fit(yes | ~yes)
        for side, (number, members) in product(range(2), enumerate(questions))
        for yes in [members[neighbours[:, side]]]
    }
    contexts = tree.Contexts(neighbours, sums)
    gain, *choice = tree.best_split(contexts, questions, floor, 70)
    assert gain == pytest.approx(max(gains.values())) == pytest.approx(gains[tuple(choice)])

    leaves = tree.grow_trees({(0, 0): contexts}, questions, floor, 20, most_leaves=6)
    assert len(leaves) == 6
    assert (sum(leaf.covers.astype(int) for leaf in leaves) == 1).all()
    assert all(leaf.covers[tuple(leaf.contexts.neighbours.T)].all() for leaf in leaves)


@pytest.fixture(scope="module")
def phone_model(sets, tmp_path_factory):
    folder = tmp_path_factory.mktemp("phones")
    (folder / "lexicon").write_text(DIGIT_LEXICON)
    cli(
        "train",
        sets["train"],
        folder / "exp",
        "--dev",
        sets["dev"],
        "--lexicon",
        folder / "lexicon",
        *as_options(QUICK),
    )
    return folder / "exp"


def test_missing_words_are_guessed_and_listed_or_else_all_refused(sets, tmp_path):
    (lexicon := tmp_path / "lexicon").write_text(DIGIT_LEXICON.split("five")[0])
    with pytest.raises(InputError) as error:
        hmmdt.train(sets["train"], tmp_path / "exp", lexicon=lexicon)
    assert len(error.value.problems) == 5

    lexicon.write_text(DIGIT_LEXICON.replace("nine N AY1 N\n", ""))
    settings = {"ml.lexicon": str(lexicon), "ml.mixtures": 1}
    hmmdt.train_ml(sets["dev"], tmp_path / "ml", settings=settings)
    (line,) = (tmp_path / "ml/guesses.txt").read_text().splitlines()
    assert line.startswith("nine ") and line.endswith(" AY N")


def test_train_mce_takes_words_that_the_model_was_not_trained_on(phone_model, sets, tmp_path):
    renamed = {"nine": "fine", "two": "too"}
    utterances = [
        u.saying(" ".join(renamed.get(word, word) for word in u.words))
        for u in read_corpus(sets["test"]).checked()
    ]
    write_directory(tmp_path / "data", utterances)
    settings = {"scenes.hours": 0.05, "discriminative.epochs": 1}
    hmmdt.train_mce(phone_model, tmp_path / "data", tmp_path / "out", settings=settings)
    assert {"fine", "too"} < set(hmmdt.load_model(tmp_path / "out").words)


def test_words_that_nobody_recorded_are_recognised(phone_model, utterances, tmp_path):
    (tmp_path / "more").write_text("sevens S EH V AH N\nsicks S IH K S\njudge JH AH JH\n")
    recognizer = hmmdt.load(
        phone_model, lexicon=tmp_path / "more", grammar=["sevens", "sicks", "to", "one"]
    )
    names = {("seven",): "sevens", ("six",): "sicks", ("two",): "to", ("one",): "one"}
    right = [
        recognizer.recognize(samples_of(u), RATE).text == names[u.words]
        for u in utterances
        if u.words in names
    ]
    assert len(right) > 5 and np.mean(right) > 0.8
    with pytest.raises(InputError, match="never trained: JH"):
        hmmdt.load(phone_model, lexicon=tmp_path / "more")
    with pytest.raises(InputError, match="phrases:2: the lexicon lacks 'bar'"):
        hmmdt.load(phone_model, grammar=["nix one", "bar"])
    assert hmmdt.load(phone_model, grammar=["nix one"]).guesses == "nix N IH K S\n"


def test_an_older_models_lexicon_is_sorted_and_gets_a_guesser(phone_model, tmp_path):
    plain, arrays = archive.read(phone_model / "model.npz")
    text = plain["phones"]["text"] = plain["phones"].pop("dictionary")["text"]
    lines = arrays[text].tobytes().splitlines(keepends=True)
    arrays[text] = np.frombuffer(b"".join(lines[::-1]), np.uint8)
    arrays["record"] = np.frombuffer(json.dumps(plain | {"format": 4}).encode(), np.uint8)
    np.savez(tmp_path / "old.npz", **arrays)
    assert hmmdt.load(tmp_path / "old.npz", grammar=["fine to nix"]).guesses == "nix N IH K S\n"


def test_alignment_has_a_phone_tier(phone_model, clip, tmp_path):
    write_directory(tmp_path / "data", [clip])
    lines = cli(
        "align", phone_model, tmp_path / "data", "--tier", "phones", "--textgrid", tmp_path
    ).stdout
    grid = textgrid.openTextgrid(tmp_path / f"{clip.id}.TextGrid", False)
    phones, lexicon = grid.getTier("phones").entries, parsed(DIGIT_LEXICON)
    assert [line.split()[4] for line in lines.splitlines()] == [phone.label for phone in phones]
    for word in grid.getTier("words").entries:
        own = [phone for phone in phones if word.start <= phone.start < word.end]
        assert (own[0].start, own[-1].end) == (word.start, word.end)
        assert tuple(p.label for p in own) in dict(lexicon[word.label].pronunciations)


def test_a_homophone_is_no_rival(phone_model, utterances):
    two = next(u for u in utterances if u.words == ("two",))
    plain, more = (hmmdt.load(phone_model, grammar=g).model for g in (None, ["to"]))
    assert "to" in more.words
    x = hmmdt.feature_vectors(plain, samples_of(two), RATE)
    d = [hmmdt.misclassification_measure(model, x, "two", 3) for model in (plain, more)]
    assert d[0] == pytest.approx(d[1])


ARPA = """\\data\\
ngram 1=5
ngram 2=2
ngram 3=1

\\1-grams:
-99 <s> -0.2
-1.0 </s>
-0.5 ONE -0.3
-0.6 fine
-2 unsayable

\\2-grams:
-0.1 <s> ONE
-0.2 ONE fine -0.4

\\3-grams:
-0.1 <s> ONE fine

\\end\\
"""


def test_an_arpa_bigram_weighs_strings_as_its_file_says(tmp_path, caplog):

    (tmp_path / "lm").write_text(ARPA)
    grammar = arpa.arpa_grammar(
        arpa.read_arpa(tmp_path / "lm"), {"one": 0, "fine": 1, "two": 2}, "lm"
    )
    assert "Only its bigrams" in caplog.text and "unsayable" in caplog.text
    best = {}
    for string, _, weight in naive.routes(
        grammar, naive.random_hmms(np.random.default_rng(0), (1, 1, 1, 0)), 2
    ):
        best[string] = max(best.get(string, -np.inf), weight / math.log(10))
    assert best[0, 1] == pytest.approx(-0.1 - 0.2 - 1.0)
    assert best[1, 0] == pytest.approx(-0.2 - 0.6 - 0.5 - 0.3 - 1.0)
    assert not any(2 in string for string in best)

    for damaged, cause in (
        (ARPA[:80], "declares 7"),
        (ARPA.replace("-0.6", "x"), "lm:10: is not a 1-gram"),
    ):
        (tmp_path / "lm").write_text(damaged)
        with pytest.raises(InputError, match=cause):
            arpa.read_arpa(tmp_path / "lm")


def test_decoding_takes_an_arpa_file(phone_model, utterances, tmp_path):
    (tmp_path / "lm.arpa").write_text(ARPA)
    nine = next(u for u in utterances if u.words == ("nine",))
    printed = cli(
        "decode", phone_model, nine.recording.path, "--grammar", tmp_path / "lm.arpa", "--json"
    )
    assert json.loads(printed.stdout)["text"] in ("fine", "one")
