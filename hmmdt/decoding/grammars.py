"""What to decode with, from a model and the user's grammar and lexicon."""

from pathlib import Path

from hmmdt.acoustic import vocabulary
from hmmdt.acoustic.model import Model
from hmmdt.corpus.words import numberer, numbering
from hmmdt.grammar import arpa
from hmmdt.grammar.automata import Grammar
from hmmdt.grammar.interpreter import Interpreter
from hmmdt.grammar.user import GrammarSpec, WrittenGrammar, is_rule, rule_grammar
from hmmdt.support.files import Where


def _with_language_model(model: Model, path: Path) -> tuple[Model, Grammar, Interpreter]:
    ngrams = arpa.read_arpa(path)
    markers = vocabulary.markers_among(model, arpa.words_of(ngrams))
    ngrams = [ngram for ngram in ngrams if markers.isdisjoint(ngram.words)]
    words = arpa.words_of(ngrams)
    model = vocabulary.with_words(model, dict.fromkeys(vocabulary.can_say(model, words), str(path)))
    return model, arpa.arpa_grammar(ngrams, numbering(model.words), path), Interpreter(words)


def grammar_for(
    model: Model, grammar: GrammarSpec | None, lexicon: Where | None
) -> tuple[Model, Grammar, Interpreter]:
    """Return the model with every word that is to be recognised, the grammar, and its meaning.

    Where the grammar names no words, those of `lexicon` join the model's own.
    """
    if lexicon is not None:
        model, added = vocabulary.with_lexicon(model, lexicon)
        if grammar is None or is_rule(grammar):
            model = vocabulary.with_words(model, dict.fromkeys(added, str(lexicon)))
    if grammar is None:
        return model, model.default_grammar(), Interpreter()
    if is_rule(grammar):
        return model, rule_grammar(str(grammar), len(model.words)), Interpreter()
    if isinstance(grammar, str | Path) and arpa.is_arpa(Path(grammar)):
        return _with_language_model(model, Path(grammar))
    written = WrittenGrammar(grammar, model.words_in, model.has_word)
    model = vocabulary.with_words(model, written.places)
    number = numberer(model.words)
    word_numbers = [number([word], place)[0] for word, place in written.places.items()]
    return model, written.over(word_numbers), written.interpreter()
