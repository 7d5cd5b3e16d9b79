"""What to decode with, from a model and the user's grammar and lexicon."""

from collections.abc import Sequence
from pathlib import Path

from hmmdt.acoustic import vocabulary
from hmmdt.acoustic.model import Language, Model
from hmmdt.corpus.pronunciations import read_lexicon
from hmmdt.corpus.words import canonical, in_units, numbering
from hmmdt.grammar import arpa
from hmmdt.grammar.user import GrammarSpec, is_arpa, names_words, read_grammar
from hmmdt.support.files import Where

# For a language model where the model tuned none of its own, in its units (see `Model.unit`).
USUAL_SCALE, USUAL_PENALTY = 13.0, 15.0


def _words_in(grammar: GrammarSpec, model: Model) -> list[str]:
    """By reading it with a vocabulary that takes any word."""
    found: dict[str, tuple[int, str]] = {}

    def number(words: Sequence[str], _: str) -> tuple[int, ...]:
        units = in_units(words, model.units)
        return tuple(found.setdefault(canonical(word), (len(found), word))[0] for word in units)

    read_grammar(grammar, model.words, number=number)
    return [word for _, word in found.values()]


def _with_language_model(model: Model, path: Path) -> tuple[Model, Language]:
    ngrams = arpa.read_arpa(path)
    model = vocabulary.with_words(model, vocabulary.can_say(model, arpa.words_of(ngrams)), path)
    scale, penalty = model.tuning.bigram_scale, model.tuning.bigram_penalty
    if not scale:
        scale, penalty = USUAL_SCALE * model.unit, USUAL_PENALTY * model.unit
    grammar = arpa.arpa_grammar(ngrams, numbering(model.words), path)
    return model, Language(
        grammar, penalty, scale, is_free=True, background_cost=model.background_cost
    )


def language_for(
    model: Model, grammar: GrammarSpec | None, lexicon: Where | None
) -> tuple[Model, Language]:
    """The model with every word that is to be recognised, and the language over its words.

    Where the grammar names no words, those of `lexicon` join the model's own.
    """
    if lexicon is not None:
        added = read_lexicon(Path(lexicon))
        model = vocabulary.with_pronunciations(model, added, lexicon)
        if grammar is None or not names_words(grammar):
            model = vocabulary.with_words(model, [own.spelling for own in added.values()], lexicon)
    if grammar is None:
        return model, model.language()
    if isinstance(grammar, str | Path) and is_arpa(grammar):
        return _with_language_model(model, Path(grammar))
    if model.phones:
        where = grammar if isinstance(grammar, str | Path) else "phrases"
        model = vocabulary.with_words(model, _words_in(grammar, model), where)
    return model, model.language(read_grammar(grammar, model.words, model.units))
