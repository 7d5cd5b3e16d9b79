"""Giving a phone model words that it was not trained on."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from hmmdt.acoustic.model import Model
from hmmdt.corpus.pronunciations import Pronunciations, lexicon_text, require_words
from hmmdt.corpus.words import canonical, numbering
from hmmdt.support import limits
from hmmdt.support.errors import refuse


def with_pronunciations(model: Model, added: Pronunciations, where: object) -> Model:
    """With more words in its lexicon. A word that it has already gets the new lines instead."""
    if model.phones is None:
        cause = "is for a model of phones, but this one has whole words"
        raise refuse(where, cause, "Train with --lexicon, or record the new words")
    merged = model.phones.pronunciations | added
    phones = replace(model.phones, text=np.frombuffer(lexicon_text(merged).encode(), np.uint8))
    vars(phones)["pronunciations"] = merged  # spares parsing what was just written
    lexicon = phones.lexicon(model.words, merged, model.hmms.lexicon)
    return replace(model, phones=phones, hmms=replace(model.hmms, lexicon=lexicon))


def can_say(model: Model, words: Iterable[str]) -> list[str]:
    """Those of the words that are in its vocabulary, or in its lexicon."""
    known = numbering(model.words)
    return [
        word
        for word in words
        if canonical(word) in known
        or (model.phones and canonical(word) in model.phones.pronunciations)
    ]


def with_words(model: Model, words: Iterable[str], where: object) -> Model:
    """With these words in its vocabulary, after its own. A whole-word model stays as it is."""
    known = numbering(model.words)
    new = {canonical(word): word for word in words if canonical(word) not in known}
    if model.phones is None or not new:
        return model
    require_words(model.phones.pronunciations, new.values(), where)
    vocabulary = (*model.words, *new.values())
    if len(vocabulary) > limits.PHONE_WORDS:
        cause = (
            f"brings the words in use to {len(vocabulary):,}; the limit is {limits.PHONE_WORDS:,}"
        )
        raise refuse(where, cause, "Give a --grammar with fewer words")
    lexicon = model.phones.lexicon(vocabulary, model.phones.pronunciations, model.hmms.lexicon)
    if (pairs := model.word_pairs) is not None:
        pairs = pairs.copy()
        pairs[:, :2][pairs[:, :2] == len(model.words)] = len(vocabulary)  # a string's ends
    return replace(
        model, words=vocabulary, hmms=replace(model.hmms, lexicon=lexicon), word_pairs=pairs
    )
