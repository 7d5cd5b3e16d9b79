"""Adding words to a phone model that it was not trained on."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from hmmdt.acoustic.model import Model
from hmmdt.corpus.pronunciations import lexicon_text, read_lexicon, require_words
from hmmdt.corpus.words import canonical, numbering
from hmmdt.support import limits
from hmmdt.support.errors import refuse
from hmmdt.support.files import Where


def with_lexicon(model: Model, path: Where) -> tuple[Model, list[str]]:
    """Return the model with a file's pronunciations in its lexicon, and the words of that file.

    The file's pronunciations replace those that a word already has. Raise InputError if the model
    has no phones.
    """
    if model.phones is None:
        cause = "is for a model of phones, but this one has whole words"
        raise refuse(
            path, cause, "Use `hmmdt train --lexicon` to make one, or record the new words"
        )
    added = read_lexicon(Path(path), model.phones.names)
    merged = model.phones.pronunciations | added
    phones = replace(model.phones, text=np.frombuffer(lexicon_text(merged).encode(), np.uint8))
    vars(phones)["pronunciations"] = merged  # fill the cache, so the text need not be parsed
    lexicon = phones.lexicon(model.words, merged, model.hmms.lexicon)
    words = [entry.spelling for entry in added.values() if entry.pronunciations]
    return replace(model, phones=phones, hmms=replace(model.hmms, lexicon=lexicon)), words


def markers_among(model: Model, words: Iterable[str]) -> set[str]:
    """Return those of the words that the model's lexicon marks as silence or noise."""
    if model.phones is None:
        return set()
    lexicon = model.phones.pronunciations
    listed = (word for word in words if canonical(word) in lexicon)
    return {word for word in listed if not lexicon[canonical(word)].pronunciations}


def can_say(model: Model, words: Iterable[str]) -> list[str]:
    """Return those of the words that the model has, or can build from phones that it has."""
    known, phones = numbering(model.words), model.phones

    def can_build(word: str) -> bool:
        if phones is None or word not in phones.pronunciations:
            return False
        variants = phones.pronunciations[word].pronunciations
        return any(phones.can_say(variant.phones) for variant in variants)

    return [word for word in words if canonical(word) in known or can_build(canonical(word))]


def with_words(model: Model, words: Iterable[str], where: object) -> Model:
    """Return the model with any new words among these added to the end of its vocabulary.

    A whole-word model is returned unchanged. Raise InputError, naming `where`, if a word is not in
    the lexicon or the vocabulary would be too large.
    """
    known = numbering(model.words)
    new = {canonical(word): word for word in words if canonical(word) not in known}
    if model.phones is None or not new:
        return model
    require_words(
        model.phones.pronunciations,
        new.values(),
        where,
        "Add a line for each, and pass the file as --lexicon",
    )
    vocabulary = (*model.words, *new.values())
    if len(vocabulary) > limits.PHONE_WORDS:
        cause = (
            f"brings the words in use to {len(vocabulary):,}; the limit is {limits.PHONE_WORDS:,}"
        )
        raise refuse(where, cause, "Use fewer different words at once")
    lexicon = model.phones.lexicon(vocabulary, model.phones.pronunciations, model.hmms.lexicon)
    if (pairs := model.word_pairs) is not None:
        pairs = pairs.copy()
        # The number after the last word stands for a string's ends, so it moves up.
        pair_words = pairs[:, :2]
        pair_words[pair_words == len(model.words)] = len(vocabulary)
    return replace(
        model, words=vocabulary, hmms=replace(model.hmms, lexicon=lexicon), word_pairs=pairs
    )
