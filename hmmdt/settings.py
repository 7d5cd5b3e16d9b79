"""Every setting, with its type, range, default and meaning. docs/config.md is made from this."""

import math
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from hmmdt.support import limits


def about(description: str, low: float | None = None, high: float | None = None) -> Meta:
    """A setting's meaning, and its range."""
    return Meta(description=description, ge=low, le=high)


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of a config."""


StateCount = Annotated[int, Meta(ge=1, le=limits.STATES_PER_WORD)]
Shift = Annotated[int, Meta(ge=-100, le=100)]


class Data(Section, frozen=True):
    """The corpus. These belong to the experiment: a system cannot change them."""

    train: Annotated[
        str | tuple[str, ...],
        about("Training DATA, or a list to pool; relative to the config file"),
    ] = ""
    dev: Annotated[str, about("Dev DATA; without one, it is split off the training data")] = ""
    test: Annotated[str, about("Test DATA")] = ""
    background: Annotated[
        str | tuple[str, ...], about("Files or folders of audio that holds none of the words")
    ] = ()
    speaker_pattern: Annotated[
        str, about("A regular expression whose first group, in a file's path, is the speaker")
    ] = ""
    folds: Annotated[
        int, about("With 2 or more, pool all the data and cross-validate over speakers", 0, 100)
    ] = 0
    seeds: Annotated[
        int, about("Train each system with this many seeds, and report their mean", 1, 100)
    ] = 1
    source: Annotated[
        Literal["audio", "features"], about("What to use where a DATA has both audio and features")
    ] = "audio"
    units: Annotated[
        Literal["auto", "words", "characters"],
        about("What gets a model; `auto` is `words`, but refuses sentences that have no spaces"),
    ] = "auto"

    @property
    def model_units(self) -> Literal["words", "characters"]:
        """What `units` comes to."""
        return "words" if self.units == "auto" else self.units


class Report(Section, frozen=True):
    """What is printed and drawn. These too belong to the experiment."""

    note: Annotated[str, about("A line above the results")] = ""
    tables: Annotated[dict[str, list[str]], about("Further tables: a title, and its systems")] = {}
    baseline: Annotated[str, about("The system that p compares with; by default each one's ML")] = (
        ""
    )
    published: Annotated[dict[str, float], about("Published string accuracies, by system")] = {}
    figures: Annotated[bool, about("Draw the papers' figures into EXP/figures")] = False


class Features(Section, frozen=True):
    """From audio to frames: cepstra, unless there is an encoder."""

    encoder: Annotated[
        str,
        about("`whisper-tiny`, `whisper-base`, `whisper-small` or a folder, in place of cepstra"),
    ] = ""
    hop: Annotated[float, about("Seconds between frames of features from elsewhere", 0.001, 1)] = (
        0.01
    )
    rate: Annotated[
        int, about("Sample rate in Hz; 0 takes the recordings' own, or 16000 above 20000", 0, 48000)
    ] = 0
    bands: Annotated[int, about("Mel bands", 13, 64)] = 26
    power: Annotated[float, about("Root compression of the bands; 0 is the logarithm", 0, 1)] = 0.0
    floor_db: Annotated[float, about("Floor under the utterance's loudest band", 20, 200)] = 60.0
    energy: Annotated[bool, about("Log energy in place of the zeroth cepstrum")] = True


class Examples(Section, frozen=True):
    """What training sees."""

    speeds: Annotated[
        tuple[Annotated[float, Meta(ge=0.5, le=2)], ...],
        Meta(description="Extra copies of the training audio at these speeds", max_length=10),
    ] = ()
    telephone: Annotated[bool, about("An extra copy at telephone bandwidth")] = False
    noise: Annotated[bool, about("Add noise, at 5 to 40 dB, to half of those copies")] = False
    harsh: Annotated[
        bool, about("An extra copy with reverberation, clipping, loud noises, knocks and beeps")
    ] = False
    copied_hours: Annotated[
        float,
        about("The most hours of all those copies, so that a large corpus has fewer", 0.01, 1000),
    ] = 1000.0
    speakers: Annotated[bool, about("Use speaker ids; false ignores them in every set")] = True
    share: Annotated[float, about("Train on this share of the utterances", 0.001, 1)] = 1.0
    wrong_transcripts: Annotated[
        float, about("Give this share of the utterances another's transcript, as a study", 0, 0.5)
    ] = 0.0
    most_dropped: Annotated[
        float, about("Stop if more than this share of the utterances cannot be used", 0, 1)
    ] = 0.2
    final_pass: Annotated[
        bool, about("Once every choice is made on dev, train again on train and dev together")
    ] = False


class Ml(Section, frozen=True):
    """The models' size, and maximum-likelihood training."""

    lexicon: Annotated[
        str, about("A file of pronunciations, to model phones and not whole words")
    ] = ""
    context: Annotated[
        Literal["triphone", "monophone"], about("Whether a phone's neighbours in its word matter")
    ] = "triphone"
    states: Annotated[
        Literal["auto"] | StateCount | dict[str, StateCount],
        about("States a word or phone: a number, a table by word, or `auto`, from durations"),
    ] = "auto"
    frames_per_state: Annotated[float, about("What `auto` aims for", 1, 20)] = 3.0
    silence_states: Annotated[int, about("States of the silence model; 0 for none", 0, 10)] = 3
    mixtures: Annotated[int, about("The most Gaussians in a state", 1, limits.MIXTURES)] = 8
    silence_mixtures: Annotated[
        int, about("The same for silence, if it is more than `mixtures`", 1, limits.MIXTURES)
    ] = 16
    background_mixtures: Annotated[
        int, about("The most Gaussians of the background model; 0 for none", 0, limits.MIXTURES)
    ] = 0
    frames_per_gaussian: Annotated[
        float, about("A state grows only while each Gaussian has this many frames", 1, 10000)
    ] = 20.0
    iterations: Annotated[int, about("Baum-Welch passes at the final size", 1, 1000)] = 2
    variance_floor: Annotated[float, about("As a share of the data's variance", 1e-6, 1)] = 0.1
    variance_prior: Annotated[
        float, about("Frames' worth of the pooled variance added to each Gaussian's", 0, 10000)
    ] = 0.0
    lda: Annotated[int, about("Dimensions after LDA and MLLT; 0 keeps derivatives", 0, 100)] = 0
    splice: Annotated[
        int, about("Frames on each side that LDA sees, up to 512 values in all", 0, 15)
    ] = 6
    adapt: Annotated[bool, about("Speaker-adaptive training, and fMLLR when decoding")] = False


class Discriminative(Section, frozen=True):
    """Training on from the ML model. A criterion's own defaults are in docs/method.md."""

    criterion: Annotated[
        str,
        about(
            "`ml` (none), `mce`, `lm-mce`, `parzen`, `hinge`, `mmi`, `bmmi`, `mwe`, `sme`, "
            "or `file.py:function`"
        ),
    ] = "ml"
    parameters: Annotated[
        dict[str, int | float], about("The criterion's own, by name, such as `acoustic_scale`")
    ] = {}
    shifts: Annotated[
        Literal["default", "auto"] | tuple[Shift, Shift],
        about("The first and last shift, or `auto`: the best on dev of a few ranges"),
    ] = "default"
    gamma: Annotated[float, about("The kernel's steepness, 1 / h", 0.01, 100)] = 1.3
    h: Annotated[
        Literal["gamma", "auto"] | Annotated[float, Meta(ge=0.01, le=100)],
        about("The kernel's width: a number, 1 / `gamma`, or `auto`, which shrinks with the data"),
    ] = "gamma"
    kernel: Annotated[Literal["logistic", "gaussian"], about("The smoothing kernel")] = "logistic"
    rivals: Annotated[
        int, about("Rival strings an utterance; 0 is the criterion's default", 0, limits.RIVALS)
    ] = 0
    eta: Annotated[float, about("Above 0, merge the rivals by a soft maximum", 0, 100)] = 0.0
    scale: Annotated[
        Literal["differing", "length", "none"],
        about("Divide d by the frames in which the paths differ, by all frames, or by 1"),
    ] = "differing"
    jitter: Annotated[
        float, about("Shift each utterance afresh in each epoch, by this many deviations", 0, 5)
    ] = 0.0
    optimiser: Annotated[
        Literal["gpd", "rprop", "ebw"],
        about("Small batches; or one a pass, by Rprop or extended Baum-Welch"),
    ] = "gpd"
    smoothing: Annotated[float, about("Frames of I-smoothing, for `ebw`", 0, 100_000)] = 50.0
    update: Annotated[
        str,
        Meta(
            description="Any of `m`eans, `v`ariances, `w`eights and the `f`eature transform",
            pattern="^[mvwf]+$",
        ),
    ] = "mvw"
    keep: Annotated[
        Literal["best", "last"], about("The best epoch on dev; or the last, however harmful")
    ] = "best"
    epochs: Annotated[
        int, about("Passes over the training data; 0 is 20 for `rprop`, and otherwise 4", 0, 1000)
    ] = 0
    rate: Annotated[float, about("GPD's first learning rate; 0 finds it on dev", 0, 1000)] = 0.0
    search_every: Annotated[
        int, about("Epochs between searches for rivals; 0 is half of them, up to 5", 0, 1000)
    ] = 0
    search_stride: Annotated[
        int, about("An unpruned search for rivals scores one frame in so many", 1, 10)
    ] = 1

    def __post_init__(self) -> None:
        if isinstance(self.shifts, tuple) and self.shifts[0] > self.shifts[1]:
            raise ValueError("its shifts run backwards")

    @property
    def epoch_count(self) -> int:
        """What `epochs` comes to. Rprop takes one small step in each."""
        return self.epochs or (20 if self.optimiser == "rprop" else 4)

    @property
    def epochs_a_search(self) -> int:
        """What `search_every` comes to."""
        return self.search_every or min(math.ceil(self.epoch_count / 2), 5)

    @property
    def is_on(self) -> bool:
        """Whether there is any training after ML."""
        return self.criterion != "ml"


class Decoding(Section, frozen=True):
    """The model's own grammar, and the search."""

    grammar: Annotated[
        Literal["auto", "loop", "word", "phrases"],
        about(
            "Any string, at most one word, or one of the training transcripts; `auto` is `word` "
            "if no transcript is longer, and `phrases` for folders of them"
        ),
    ] = "auto"
    bigram: Annotated[bool, about("Use a bigram of the training text where dev says it helps")] = (
        False
    )
    penalty: Annotated[
        Literal["auto"] | Annotated[float, Meta(ge=-1000, le=10_000)],
        about("The word penalty, in nats; `auto` tunes it on dev"),
    ] = "auto"
    exact: Annotated[bool, about("No pruning in decoding, or in the search for rivals")] = False


class Settings(Section, frozen=True):
    """All that defines one system."""

    seed: Annotated[int, about("Seeds every shuffle", 0, 2**32)] = 0
    features: Features = field(default_factory=Features)
    examples: Examples = field(default_factory=Examples)
    ml: Ml = field(default_factory=Ml)
    discriminative: Discriminative = field(default_factory=Discriminative)
    decoding: Decoding = field(default_factory=Decoding)
