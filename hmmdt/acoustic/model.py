"""A whole recogniser's parameters: all that decoding needs, and nothing that runs."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.mixtures import Mixtures
from hmmdt.acoustic.phones import Phones
from hmmdt.corpus.pronunciations import look_up
from hmmdt.corpus.words import Units, canonical, in_units, numbering, split_words
from hmmdt.features.choice import AnyFrontEnd
from hmmdt.features.projection import Projection
from hmmdt.grammar import automata, ngram
from hmmdt.grammar.automata import Grammar, String
from hmmdt.support.arrays import Array

FORMAT = 3
CONFIDENCE_FEATURES = 8  # the columns of `decoding.confidence.features`
CEPSTRAL_CONTRAST = 5000.0  # nats a second; models of cepstra reach about this much at most


@dataclass(frozen=True)
class Tuning:
    """The search's settings, in nats.

    Attributes
    ----------
    penalty
        For each word, where their number is free and there is no bigram.
    bigram_scale
        What the bigram's log probabilities are multiplied by; 0 if it did not help.
    bigram_penalty
        For each word, under the bigram.
    beam
        For pruning; 0 for exact search.
    lone_penalty
        For each word of a closed set. Nothing can be inserted there, so it only sets the words
        against the background.
    """

    penalty: float = 0.0
    bigram_scale: float = 0.0
    bigram_penalty: float = 0.0
    beam: float = 0.0
    lone_penalty: float = 0.0


@dataclass(frozen=True)
class Calibration:
    """Logistic regressions on the evidence for a word, each with its bias last, and thresholds.

    Attributes
    ----------
    correct
        For whether it is the word that was said.
    known
        For whether what was said is in the vocabulary at all.
    reject_below
        On the logit of `known`.
    """

    correct: tuple[float, ...]
    known: tuple[float, ...]
    reject_below: float


def measure_unit(hmms: AcousticModel, hop: float) -> float:
    """`Model.unit`: 1 for cepstra, and more for features that set states further apart."""
    return round(max(hmms.contrast() / hop / CEPSTRAL_CONTRAST, 1.0), 2)


@dataclass(frozen=True, eq=False)
class Model:
    """What model.npz holds.

    Attributes
    ----------
    words
        The vocabulary. Elsewhere a word is its number in this list.
    front_end, projection
        From sound to frames, and from those to feature vectors.
    hmms
        The acoustic model.
    grammar
        Any string, at most one word, or at most one of `phrases`.
    units
        Whether each of `words` is a word or a character.
    phones
        If its words are built from phones, what it takes to build more.
    unit
        In nats. Penalties, beams and margins are stated in it, so that they suit any front end.
    adaptation_target
        One Gaussian a state, which fMLLR fits each speaker to.
    word_pairs : (pairs, 3)
        The bigram's counts.
    seen : (recordings,)
        The fingerprints of all that it was trained on, if they are known.
    training
        How it was made, for people to read.
    """

    words: tuple[str, ...]
    front_end: AnyFrontEnd
    projection: Projection
    hmms: AcousticModel
    grammar: Literal["loop", "word", "phrases"]
    phrases: tuple[String, ...] = ()
    units: Units = "words"
    phones: Phones | None = None
    unit: float = 1.0
    adaptation_target: Mixtures | None = None
    word_pairs: Array | None = None
    tuning: Tuning = Tuning()
    calibration: Calibration | None = None
    seen: Array | None = None
    training: dict[str, Any] = field(default_factory=dict)
    format: int = FORMAT

    @property
    def bigram(self) -> Grammar | None:
        """Of the training text, if it was counted."""
        return None if self.word_pairs is None else ngram.bigram(self.word_pairs, len(self.words))

    def own_grammar(self) -> Grammar:
        """Return what to decode with by default: the bigram if it helped, or `flat_grammar`."""
        return (self.bigram if self.tuning.bigram_scale else None) or self.flat_grammar()

    def flat_grammar(self) -> Grammar:
        """Return the strings that the model allows by default, all equally likely."""
        if self.grammar == "phrases":
            return automata.phrases([(), *self.phrases])
        if self.grammar == "word":
            return automata.counted(len(self.words), 0, 1)
        return automata.loop(range(len(self.words)))

    def words_in(self, text: str) -> tuple[str, ...]:
        """Return the words of a transcript or a phrase, cut up as this model's words are."""
        words = split_words(text)
        is_plain = text.split() == [*words] and all(
            canonical(word) in self._numbers for word in words
        )
        if self.phones and not is_plain:  # a large lexicon takes a second to parse
            words = look_up(text, self.phones.pronunciations)
        return in_units(words, self.units)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return numbering(self.words)

    @cached_property
    def phone_roots(self) -> tuple[Array, Array]:
        """For a model of phones, each state's phone and which part of that phone it is."""
        assert self.phones is not None
        return self.phones.roots(self.hmms.state_count)

    def spell(self, string: String) -> tuple[str, ...]:
        """The words that these numbers stand for."""
        return tuple(self.words[word] for word in string)

    def info(self) -> dict[str, Any]:
        """What `hmmdt info` prints."""
        lexicon = self.hmms.lexicon
        state_counts = lexicon.word_minima(lexicon.state_counts).tolist()
        adapts = self.adaptation_target is not None
        return {
            "format": self.format,
            "words": list(self.words),
            "units": self.units,
            "phones": self.phones and list(self.phones.names),
            "states": self.hmms.state_count,
            "gaussians": self.hmms.gaussian_count,
            "states_per_word": dict(zip(self.words, state_counts, strict=True)),
            "front_end": self.front_end.describe()
            | {"dimensions": self.projection.dims, "speaker_adaptation": adapts},
            "grammar": "bigram" if self.tuning.bigram_scale else self.grammar,
            "background": lexicon.has_background,
            "search": vars(self.tuning),
            "training": self.training,
        }
