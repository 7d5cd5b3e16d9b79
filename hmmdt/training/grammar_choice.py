"""The default grammar of a model, from the transcripts that it is trained on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from hmmdt.acoustic import vocabulary
from hmmdt.acoustic.model import GrammarKind, Model
from hmmdt.corpus.records import Utterance, places_of_words
from hmmdt.corpus.words import numberer
from hmmdt.grammar.ngram import count_pairs
from hmmdt.support import limits
from hmmdt.support.arrays import Array


def grammar_kind(
    setting: GrammarKind | Literal["auto"], utterances: Sequence[Utterance]
) -> GrammarKind:
    """Return the grammar that the setting names or, for "auto", one that suits the transcripts."""
    if setting != "auto":
        return setting
    if all(len(utterance.words or ()) <= 1 for utterance in utterances):
        return "word"
    return "phrases" if all(utterance.is_phrase for utterance in utterances) else "loop"


def with_transcripts(model: Model, utterances: Sequence[Utterance], adapting: bool) -> Model:
    """Return the model with the words of more utterances, and with a grammar that allows them.

    A model of whole words gains no words. When `adapting`, an open model stops being open: its
    default grammar is then that of these transcripts alone.
    """
    most = limits.OPEN_WORDS if model.is_open and not adapting else limits.PHONE_WORDS
    old, model = model, vocabulary.with_words(model, places_of_words(utterances), most)
    has_new_words = len(model.words) > len(old.words)
    if not adapting and (model.is_open or not has_new_words):
        return model

    number = numberer(model.words)
    known = [u.words or () for u in utterances if all(map(model.has_word, u.words or ()))]
    strings = [number(words, "") for words in known]
    kinds = {grammar_kind("auto", utterances), old.grammar}
    if "loop" in kinds:
        pairs = model.word_pairs
        if pairs is not None and strings:
            pairs = _summed(np.vstack([pairs, count_pairs(strings, len(model.words))]))
        return replace(model, grammar="loop", phrases=(), word_pairs=pairs)
    if "phrases" in kinds:
        lone_words = [(word,) for word in range(len(old.words))] if old.grammar == "word" else []
        phrases = {*old.phrases, *lone_words, *filter(None, strings)}
        return replace(model, grammar="phrases", phrases=tuple(sorted(phrases)))
    return replace(model, grammar="word")


def _summed(rows: Array) -> Array:
    """Return rows of (word, next word, count) with each pair's counts added up."""
    pairs, places = np.unique(rows[:, :2], axis=0, return_inverse=True)
    return np.column_stack([pairs, np.bincount(places, rows[:, 2]).astype(np.int64)])
