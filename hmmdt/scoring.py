"""Word and string errors, counted as Kaldi's compute-wer counts them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kaldialign import align

from hmmdt.words import fold

Transcripts = Mapping[str, Sequence[str]]

GAP = ""


@dataclass(frozen=True)
class Score:
    """Error counts for a set of utterances."""

    words: int = 0
    insertions: int = 0
    deletions: int = 0
    substitutions: int = 0
    strings: int = 0
    wrong_strings: int = 0
    missing: int = 0

    @property
    def errors(self) -> int:
        return self.insertions + self.deletions + self.substitutions

    @property
    def wer(self) -> float:
        """Word errors, in percent."""
        return 100 * self.errors / max(self.words, 1)

    @property
    def ser(self) -> float:
        """Wrong strings, in percent."""
        return 100 * self.wrong_strings / max(self.strings, 1)

    def as_dict(self) -> dict[str, float]:
        return {"wer": self.wer, "ser": self.ser, "string_accuracy": 100 - self.ser} | vars(self)

    def __str__(self) -> str:
        return (
            f"%WER {self.wer:.2f} [ {self.errors} / {self.words}, {self.insertions} ins, "
            f"{self.deletions} del, {self.substitutions} sub ]\n"
            f"%SER {self.ser:.2f} [ {self.wrong_strings} / {self.strings} ]\n"
            f"Scored {self.strings} sentences, {self.missing} not present in hyp.\n"
            f"String accuracy {100 - self.ser:.2f}%"
        )


def pair_up(reference: Sequence[str], hypothesis: Sequence[str]) -> list[tuple[str, str]]:
    """(said, heard) pairs of folded words; GAP stands opposite an insertion or a deletion."""
    said, heard = [fold(word) for word in reference], [fold(word) for word in hypothesis]
    return list(zip(said, heard, strict=True)) if said == heard else align(said, heard, GAP)


def score(references: Transcripts, hypotheses: Transcripts) -> Score:
    """Compare words by utterance id. A missing hypothesis is a wrong string, its words deleted."""
    words = insertions = deletions = substitutions = wrong = missing = 0
    for key, reference in references.items():
        errors = [(a, b) for a, b in pair_up(reference, hypotheses.get(key, ())) if a != b]
        words += len(reference)
        insertions += sum(said == GAP for said, _ in errors)
        deletions += sum(heard == GAP for _, heard in errors)
        substitutions += sum(GAP not in pair for pair in errors)
        missing += key not in hypotheses
        wrong += bool(errors) or key not in hypotheses
    return Score(words, insertions, deletions, substitutions, len(references), wrong, missing)


def hits(reference: Sequence[int], hypothesis: Sequence[int]) -> list[bool]:
    """For each word of the hypothesis, whether it is right."""
    pairs = pair_up([*map(str, reference)], [*map(str, hypothesis)])
    return [said == heard for said, heard in pairs if heard != GAP]
