"""What to decode with, from a model and the user's grammar and lexicon."""

from pathlib import Path

from hmmdt.acoustic import vocabulary
from hmmdt.acoustic.model import Language, Model
from hmmdt.corpus.words import numberer, numbering
from hmmdt.grammar import arpa
from hmmdt.grammar.spelling import Spelling
from hmmdt.grammar.user import GrammarSpec, WrittenGrammar, is_rule, rule_grammar
from hmmdt.support.files import Where

# For a language model where the model tuned none of its own, in its units (see `Model.unit`).
USUAL_SCALE, USUAL_PENALTY = 13.0, 15.0


def _with_language_model(model: Model, path: Path) -> tuple[Model, Language]:
    ngrams = arpa.read_arpa(path)
    markers = vocabulary.markers_among(model, arpa.words_of(ngrams))
    ngrams = [ngram for ngram in ngrams if markers.isdisjoint(ngram.words)]
    words = arpa.words_of(ngrams)
    model = vocabulary.with_words(model, vocabulary.can_say(model, words), path)
    scale, penalty = model.tuning.bigram_scale, model.tuning.bigram_penalty
    if not scale:
        scale, penalty = USUAL_SCALE * model.unit, USUAL_PENALTY * model.unit
    grammar = arpa.arpa_grammar(ngrams, numbering(model.words), path)
    return model, Language(grammar, penalty, scale, True, model.background_cost, Spelling(words))


def language_for(
    model: Model, grammar: GrammarSpec | None, lexicon: Where | None
) -> tuple[Model, Language]:
    """The model with every word that is to be recognised, and the language over its words.

    Where the grammar names no words, those of `lexicon` join the model's own.
    """
    if lexicon is not None:
        model, added = vocabulary.with_lexicon(model, lexicon)
        if grammar is None or is_rule(grammar):
            model = vocabulary.with_words(model, added, lexicon)
    if grammar is None:
        return model, model.language()
    if is_rule(grammar):
        return model, model.language(rule_grammar(str(grammar), len(model.words)))
    is_file = isinstance(grammar, str | Path)
    if isinstance(grammar, str | Path) and arpa.is_arpa(Path(grammar)):
        return _with_language_model(model, Path(grammar))
    written = WrittenGrammar(grammar, model.words_in)
    model = vocabulary.with_words(model, written.places, grammar if is_file else "phrases")
    number = numberer(model.words)
    word_numbers = [number([word], place)[0] for word, place in written.places.items()]
    return model, model.language(written.over(word_numbers))._replace(spelling=written.spelling())
