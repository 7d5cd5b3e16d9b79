"""Word and string errors, counted as Kaldi's compute-wer counts them."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import kaldialign

from hmmdt.corpus.words import canonical, in_units, split_words
from hmmdt.support.errors import refuse

Transcript = str | Sequence[str]
Transcripts = Mapping[str, Transcript]

GAP = ""  # in an alignment, the partner of an inserted or a deleted word
LARGEST_TABLE = 1_000_000  # the most edit-distance cells for kaldialign, which holds all in memory


@dataclass(frozen=True)
class Score:
    """Error counts for a set of utterances.

    Attributes
    ----------
    words, strings : int
        The number of words and of utterances in the references.
    insertions, deletions, substitutions : int
        The word errors, by kind.
    wrong_strings : int
        The number of utterances with any error.
    missing : int
        The number of utterances with no hypothesis at all.
    """

    words: int = 0
    insertions: int = 0
    deletions: int = 0
    substitutions: int = 0
    strings: int = 0
    wrong_strings: int = 0
    missing: int = 0

    @property
    def errors(self) -> int:
        """The number of word errors of all kinds."""
        return self.insertions + self.deletions + self.substitutions

    @property
    def wer(self) -> float:
        """The word error rate, in percent."""
        return 100 * self.errors / max(self.words, 1)

    @property
    def ser(self) -> float:
        """The string error rate: the percentage of utterances with any error."""
        return 100 * self.wrong_strings / max(self.strings, 1)

    def as_dict(self) -> dict[str, float]:
        """Return the rates and the counts, as results.json holds them."""
        return {"wer": self.wer, "ser": self.ser, "string_accuracy": 100 - self.ser} | vars(self)

    def __str__(self) -> str:
        return (
            f"%WER {self.wer:.2f} [ {self.errors} / {self.words}, {self.insertions} ins, "
            f"{self.deletions} del, {self.substitutions} sub ]\n"
            f"%SER {self.ser:.2f} [ {self.wrong_strings} / {self.strings} ]\n"
            f"Scored {self.strings} sentences, {self.missing} not present in hyp.\n"
            f"String accuracy {100 - self.ser:.2f}%"
        )


def align_words(
    reference: Sequence[Hashable], hypothesis: Sequence[Hashable]
) -> list[tuple[Any, Any]]:
    """Return the alignment with the fewest errors, as (reference word, hypothesis word) pairs.

    GAP stands for a missing word. Where several alignments tie, strings that fit LARGEST_TABLE get
    the one that Kaldi chooses.
    """
    if reference == hypothesis:
        return list(zip(reference, hypothesis, strict=True))
    if len(reference) * len(hypothesis) <= LARGEST_TABLE:
        numbers = {word: n for n, word in enumerate(dict.fromkeys([GAP, *reference, *hypothesis]))}
        words = list(numbers)
        numbered = ([numbers[word] for word in string] for string in (reference, hypothesis))
        aligned = kaldialign.align(*numbered, numbers[GAP])
        return [(words[expected], words[found]) for expected, found in aligned]

    from rapidfuzz.distance import Levenshtein

    pairs: list[tuple[Any, Any]] = []
    for run in Levenshtein.opcodes(reference, hypothesis):
        expected = reference[run.src_start : run.src_end]
        found = hypothesis[run.dest_start : run.dest_end]
        pairs += zip_longest(expected, found, fillvalue=GAP)
    return pairs


def count_errors(
    references: Sequence[Sequence[Hashable]], hypotheses: Sequence[Sequence[Hashable] | None]
) -> Score:
    """Return the errors of each hypothesis against its reference, summed into one `Score`.

    The strings may hold words or word numbers. None is a missing hypothesis.
    """
    insertions = deletions = substitutions = wrong_strings = 0
    for reference, hypothesis in zip(references, hypotheses, strict=True):
        if reference == hypothesis:
            continue
        wrong_strings += 1
        for expected, found in align_words(reference, hypothesis or ()):
            if expected == GAP:
                insertions += 1
            elif found == GAP:
                deletions += 1
            elif expected != found:
                substitutions += 1
    return Score(
        words=sum(map(len, references)),
        insertions=insertions,
        deletions=deletions,
        substitutions=substitutions,
        strings=len(references),
        wrong_strings=wrong_strings,
        missing=list(hypotheses).count(None),
    )


def comparable(transcript: Transcript, characters: bool = False) -> tuple[str, ...]:
    """Return the transcript's words or characters in canonical form, ready to be compared."""
    words = split_words(transcript) if isinstance(transcript, str) else transcript
    return tuple(map(canonical, in_units(words, "characters" if characters else "words")))


def score(
    references: Transcripts | str, hypotheses: Transcripts | str, *, characters: bool = False
) -> Score:
    """Count the errors of the hypotheses against the references, and return them as a `Score`.

    Parameters
    ----------
    references, hypotheses
        Transcripts by utterance id, each a string or a list of words; or one string each.
        A missing hypothesis is a wrong string, with all its words deleted.
    characters
        Compare characters and ignore spaces, for scripts that are written without them.

    Examples
    --------
    >>> score({"a": "one two", "b": "three"}, {"a": "one", "b": "Three."}).errors
    1
    """
    if isinstance(references, str) and isinstance(hypotheses, str):
        references, hypotheses = {"": references}, {"": hypotheses}
    if not (isinstance(references, Mapping) and isinstance(hypotheses, Mapping)):
        remedy = "Pass two mappings of id to words, or two strings"
        raise refuse("score", "cannot pair these references and hypotheses", remedy)
    return count_errors(
        [comparable(words, characters) for words in references.values()],
        [comparable(hypotheses[k], characters) if k in hypotheses else None for k in references],
    )


def correct_words(reference: Sequence[int], hypothesis: Sequence[int]) -> list[bool]:
    """Return whether each word of the hypothesis matches the reference word aligned with it."""
    pairs = align_words(reference, hypothesis)
    return [expected == found for expected, found in pairs if found != GAP]
