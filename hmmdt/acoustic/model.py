"""The parameters of a whole recogniser: all the data that decoding needs."""

from dataclasses import asdict, astuple, dataclass, field
from functools import cached_property
from typing import Any, Literal

from hmmdt.acoustic.boundary_model import BoundaryModel
from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.mixtures import Mixtures
from hmmdt.acoustic.phones import Phones
from hmmdt.corpus import numerals
from hmmdt.corpus.words import Units, canonical, in_units, numbering, split_words
from hmmdt.features.choice import AnyFrontEnd
from hmmdt.features.projection import Projection
from hmmdt.grammar import automata, ngram
from hmmdt.grammar.automata import Grammar, String
from hmmdt.support.arrays import Array

FORMAT = 5  # the version of model.npz that is written
CONFIDENCE_FEATURES = 8  # the number of columns in `decoding.confidence.features`
USUAL_PENALTY = 45  # the word penalty before tuning, in units; errors change little around it
CEPSTRAL_CONTRAST = 5000.0  # nats a second; about the highest contrast of a model of cepstra

GrammarKind = Literal["loop", "word", "phrases", "open"]


@dataclass(frozen=True)
class Costs:
    """What a path pays, in nats, on the arcs between pauses, other speech and the grammar.

    `search.surroundings` draws those arcs.

    Attributes
    ----------
    entry
        For entering the grammar.
    after_speech
        For entering it straight from other speech, on top of `entry`.
    speech
        For beginning other speech after a pause.
    going_on
        For going on after a string, with other speech or another string, before the utterance ends.
    unfinished
        For breaking off in the middle of a string, for good or in order to say something else.
    in_clip
        For other speech in a short recording that has no word otherwise, on top of `speech`.
        With a filler of phones it is taken off `entry` instead.
    """

    entry: float = 0.0
    after_speech: float = 0.0
    speech: float = 0.0
    going_on: float = 0.0
    unfinished: float = 0.0
    in_clip: float = 0.0

    def times(self, factor: float) -> "Costs":
        """Return the costs, each multiplied by this factor."""
        return Costs(*(factor * cost for cost in astuple(self)))


@dataclass(frozen=True)
class Tuning:
    """The settings of the search. Penalties and the beam are in nats.

    Attributes
    ----------
    penalty
        The insertion penalty of each word, where their number is free and there is no bigram.
    bigram_scale
        The factor on the bigram's log probabilities, or 0 if the bigram did not help.
    bigram_penalty
        The insertion penalty of each word under the bigram.
    beam
        The pruning beam, or 0 for exact search.
    costs
        The weights of the graph around the grammar.
    rejection
        What `--reject` adds to the cost of entering the grammar, at the usual sensitivity.
    """

    penalty: float = 0.0
    bigram_scale: float = 0.0
    bigram_penalty: float = 0.0
    beam: float = 0.0
    costs: Costs = Costs()
    rejection: float = 0.0


def usual_tuning(unit: float, has_background: bool) -> Tuning:
    """Return the search's settings before any are learnt, for a model of this `Model.unit`."""
    costs = Costs(entry=0, after_speech=80, speech=120, going_on=130, unfinished=150, in_clip=400)
    if not has_background:  # only a cost keeps the noises after a string from becoming another
        costs = Costs(speech=costs.speech, going_on=245, unfinished=costs.unfinished)
    return Tuning(USUAL_PENALTY * unit, costs=costs.times(unit))


def measure_unit(hmms: AcousticModel, hop: float) -> float:
    """Return the `Model.unit` of these HMMs, whose frames are `hop` seconds apart.

    It is 1 for cepstra, and more for features that set the states further apart.
    """
    return round(max(hmms.contrast() / hop / CEPSTRAL_CONTRAST, 1.0), 2)


@dataclass(frozen=True, eq=False)
class Model:
    """A trained recogniser, as model.npz holds it.

    Attributes
    ----------
    words
        The vocabulary. Elsewhere a word is its number in this list.
    front_end, projection
        The front end turns sound into frames, and the projection turns those into feature vectors.
    hmms
        The acoustic model.
    grammar
        What it allows by default: any string, at most one word, or at most one of `phrases`.
        An "open" model has no default. It is stored without words, and takes a grammar's.
    phrases
        The strings that the grammar "phrases" allows.
    units
        Whether each of `words` is a word or a character.
    phones
        The phone models from which more words can be built, or None for whole-word models.
    boundary_model
        What refines the times of an alignment. A model of phones has one if it takes audio.
    unit
        The size in nats of the unit in which penalties, beams and margins are stated, so that they
        suit any front end.
    adaptation_target
        A model with one Gaussian a state, which fMLLR fits each speaker to.
    word_pairs : (pairs, 3)
        The bigram's counts, as rows of (word, next word, count).
    tuning
        The settings of the search.
    calibration
        The weights of a word's confidence features, in a logistic regression on its being right.
    seen : (recordings,)
        The fingerprints of the recordings that it was trained on, if they are known.
    training
        A description of how it was trained, for people to read.
    credits
        The licence of each source that it was made from, by that source's name.
    """

    words: tuple[str, ...]
    front_end: AnyFrontEnd
    projection: Projection
    hmms: AcousticModel
    grammar: GrammarKind
    phrases: tuple[String, ...] = ()
    units: Units = "words"
    phones: Phones | None = None
    boundary_model: BoundaryModel | None = None
    unit: float = 1.0
    adaptation_target: Mixtures | None = None
    word_pairs: Array | None = None
    tuning: Tuning = Tuning()
    calibration: tuple[float, ...] | None = None
    seen: Array | None = None
    training: dict[str, Any] = field(default_factory=dict)
    credits: dict[str, str] = field(default_factory=dict)
    format: int = FORMAT

    @property
    def has_background(self) -> bool:
        """Whether the lexicon has an entry for other speech."""
        return self.hmms.lexicon.has_background

    @property
    def is_open(self) -> bool:
        """Whether it is a phone model that is meant for any words, and has none of its own."""
        return self.grammar == "open"

    @property
    def bigram(self) -> Grammar | None:
        """The bigram of the training text, or None if its word pairs were not counted."""
        return None if self.word_pairs is None else ngram.bigram(self.word_pairs, len(self.words))

    def default_grammar(self) -> Grammar:
        """Return the default grammar for decoding: the bigram if it helped, or `flat_grammar`."""
        bigram = self.bigram if self.tuning.bigram_scale else None
        return bigram or self.flat_grammar()

    def flat_grammar(self) -> Grammar:
        """Return a grammar of the strings that the model allows by default, all equally likely."""
        if self.grammar == "phrases":
            return automata.phrases([(), *self.phrases])
        if self.grammar == "word":
            return automata.counted(len(self.words), 0, 1)
        return automata.loop(range(len(self.words)))

    def words_in(self, text: str) -> tuple[str, ...]:
        """Split a transcript or a phrase into this model's units: words or characters.

        A numeral that the model lacks becomes its English words, if the model has those.
        """
        if self.phones:
            return in_units(self.phones.dictionary.words_in(text), self.units)
        words: list[str] = []
        for word in in_units(split_words(text), self.units):
            spoken = () if self.has_word(word) else numerals.in_words(word)
            words += spoken if spoken and all(map(self.has_word, spoken)) else [word]
        return tuple(words)

    def has_word(self, word: str) -> bool:
        """Return whether a word is in the vocabulary, or in a phone model's dictionary."""
        in_dictionary = self.phones is not None and word in self.phones.dictionary
        return in_dictionary or canonical(word) in self.word_numbers

    @cached_property
    def word_numbers(self) -> dict[str, int]:
        """Each word's number, by its canonical form."""
        return numbering(self.words)

    @cached_property
    def phone_roots(self) -> tuple[Array, Array]:
        """The phone of each state, and the state's part of it. Only a phone model has them."""
        assert self.phones is not None
        return self.phones.roots(self.hmms.state_count)

    def spell(self, string: String) -> tuple[str, ...]:
        """Return the words that these word numbers stand for."""
        return tuple(self.words[word] for word in string)

    def info(self) -> dict[str, Any]:
        """Return the summary of the model that `hmmdt info` prints."""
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
            "search": asdict(self.tuning),
            "training": self.training,
            "credits": self.credits or None,
        }
