"""What counts as a word, and as the same word."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

SPOKEN_MARKS = "#*%&@_"  # Unicode calls them punctuation, but people say them or name with them


def _is_decoration(character: str) -> bool:
    category = unicodedata.category(character)
    return category == "Cf" or (category.startswith("P") and character not in SPOKEN_MARKS)


@lru_cache(maxsize=65536)
def _bare(token: str) -> str:
    return unicodedata.normalize("NFC", token.strip("".join(filter(_is_decoration, token))))


def split_words(text: str) -> tuple[str, ...]:
    """The words of a transcript, without the punctuation around them."""
    return tuple(filter(None, map(_bare, text.split())))


@lru_cache(maxsize=65536)
def fold(word: str) -> str:
    """Equal for words that differ only in letter case or Unicode form."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", word).casefold())
    return folded.replace("’", "'")


def vocabulary_of(transcripts: Iterable[Iterable[str]]) -> tuple[str, ...]:
    """Each word once, in its commonest spelling."""
    counts = Counter(word for transcript in transcripts for word in transcript)
    spelling = {fold(word): word for word in sorted(counts, key=lambda word: (counts[word], word))}
    return tuple(spelling[key] for key in sorted(spelling))


def numbering(vocabulary: Iterable[str]) -> dict[str, int]:
    return {fold(word): number for number, word in enumerate(vocabulary)}
