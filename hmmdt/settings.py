"""Every setting, with its type, range, default and meaning. docs/config.md is made from this."""

import math
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta, Struct, field

from hmmdt.support import limits


def about(description: str, low: float | None = None, high: float | None = None) -> Meta:
    """Return the metadata of a setting: its description, and its lowest and highest values."""
    return Meta(description=description, ge=low, le=high)


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One section of a config, such as [ml]. An unknown key is an error."""


USUAL_SCENE_HOURS = 1.5
StateCount = Annotated[int, Meta(ge=1, le=limits.STATES_PER_WORD)]
Shift = Annotated[int, Meta(ge=-100, le=100)]
Width = Annotated[float, Meta(ge=0.01, le=100)]  # of a kernel, or one over that
Jitter = Annotated[float, Meta(ge=0, le=5)]
Rate = Annotated[float, Meta(ge=0, le=1000)]
Value = TypeVar("Value")


def in_epoch(setting: Value | tuple[Value, ...], epoch: int) -> Value:
    """Return a setting's value in an epoch, counted from 1. A tuple has a value for each epoch."""
    return setting[epoch - 1] if isinstance(setting, tuple) else setting


class Data(Section, frozen=True):
    """The corpus and its use. These settings belong to the experiment, and not to one system."""

    train: Annotated[
        str | tuple[str, ...],
        about("Training DATA, or a list to pool; relative to the config file"),
    ] = ""
    dev: Annotated[str, about("Dev DATA; without one, it is split off the training data")] = ""
    test: Annotated[str, about("Test DATA, on which the finished systems are scored")] = ""
    background: Annotated[
        str | tuple[str, ...], about("Files or folders of audio that holds none of the words")
    ] = ()
    from_model: Annotated[
        str, about("A model to adapt to the recordings, such as `en`; by default, a new one")
    ] = field(default="", name="from")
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
        about("What gets an HMM; `auto` is `words`, but refuses unspaced scripts such as Chinese"),
    ] = "auto"

    @property
    def model_units(self) -> Literal["words", "characters"]:
        """The value of `units`, with `auto` resolved."""
        return "words" if self.units == "auto" else self.units


class Report(Section, frozen=True):
    """The tables and figures. These settings belong to the experiment, and not to one system."""

    note: Annotated[str, about("A line of text to print above the results")] = ""
    tables: Annotated[
        dict[str, list[str]],
        about("Extra tables of results: each title, with the names of its systems"),
    ] = {}
    baseline: Annotated[
        str,
        about("The system that p-values compare with; by default, each system's ML starting point"),
    ] = ""
    published: Annotated[
        dict[str, float], about("Published string accuracies to show beside the results, by system")
    ] = {}
    figures: Annotated[bool, about("Draw the papers' figures into EXP/figures")] = False


class Features(Section, frozen=True):
    """The front end, which turns audio into frames: cepstra, unless there is an encoder."""

    encoder: Annotated[
        str,
        about(
            "A pretrained encoder in place of cepstra: `whisper-tiny`, `whisper-base`, "
            "`whisper-small` or a folder"
        ),
    ] = ""
    hop: Annotated[float, about("Seconds per frame of precomputed features", 0.001, 1)] = 0.01
    rate: Annotated[
        int,
        about("Sample rate in Hz; 0 keeps the audio's, but lowers over 20000 to 16000", 0, 48000),
    ] = 0
    bands: Annotated[int, about("The number of mel bands", 13, 64)] = 26
    power: Annotated[
        float, about("The exponent that compresses the band energies; 0 takes the logarithm", 0, 1)
    ] = 0.0
    floor_db: Annotated[
        float,
        about("The floor on band energies, in dB below the utterance's loudest band", 20, 200),
    ] = 60.0
    energy: Annotated[bool, about("Use log energy in place of the zeroth cepstrum")] = True


class Examples(Section, frozen=True):
    """The choice of training examples."""

    speakers: Annotated[bool, about("Use speaker ids; false ignores them in every set")] = True
    share: Annotated[float, about("Train on this share of the utterances", 0.001, 1)] = 1.0
    wrong_transcripts: Annotated[
        float,
        about("Give this share of the utterances a wrong transcript, to study label noise", 0, 0.5),
    ] = 0.0
    most_dropped: Annotated[
        float, about("Stop if more than this share of the utterances cannot be used", 0, 1)
    ] = 0.2
    final_pass: Annotated[
        bool, about("After tuning on dev, train again on the training set and dev together")
    ] = False


class Scenes(Section, frozen=True):
    """Scenes: the recordings among other speech and noise, in varied voices and rooms."""

    hours: Annotated[
        Literal["auto"] | Annotated[float, Meta(ge=0, le=100)],
        about(
            "Hours of [scenes](method.md#training-on-scenes) in an epoch, if the recordings last "
            "half an hour; 0 trains on the recordings as they are. `auto` is 1.5 for a model with "
            "a background, and otherwise 0"
        ),
    ] = "auto"

    def hours_for(self, has_background: bool) -> float:
        """Return the value of `hours`, with `auto` resolved."""
        return USUAL_SCENE_HOURS * has_background if self.hours == "auto" else self.hours


class Ml(Section, frozen=True):
    """The models' size, and maximum-likelihood training."""

    lexicon: Annotated[
        str, about("A file of pronunciations, to model phones and not whole words")
    ] = ""
    context: Annotated[
        Literal["triphone", "monophone"],
        about("Whether a phone's HMM depends on its neighbours in the word"),
    ] = "triphone"
    tied_states: Annotated[
        int, about("The most tied triphone states; 0 chooses by the amount of data", 0, 20_000)
    ] = 0
    states: Annotated[
        Literal["auto"] | StateCount | dict[str, StateCount],
        about("HMM states per word or phone: a number, a table by word, or `auto`, from durations"),
    ] = "auto"
    frames_per_state: Annotated[
        float, about("The frames per state that `states = auto` aims for", 1, 20)
    ] = 3.0
    silence_states: Annotated[int, about("States of the silence model; 0 for none", 0, 10)] = 3
    mixtures: Annotated[int, about("The most Gaussians in a state", 1, limits.MIXTURES)] = 8
    silence_mixtures: Annotated[
        int,
        about("The most Gaussians in a silence state; at least `mixtures`", 1, limits.MIXTURES),
    ] = 16
    background_mixtures: Annotated[
        int,
        about(
            "The most Gaussians in the background, a garbage model of other speech; 0 for none",
            0,
            limits.MIXTURES,
        ),
    ] = 0
    frames_per_gaussian: Annotated[
        float, about("A state grows only while each Gaussian has this many frames", 1, 10000)
    ] = 20.0
    iterations: Annotated[
        int, about("Baum-Welch passes once the mixtures have their final size", 1, 1000)
    ] = 2
    variance_floor: Annotated[
        float, about("The lowest variance allowed, as a share of the data's variance", 1e-6, 1)
    ] = 0.1
    variance_prior: Annotated[
        float,
        about("Smooth each variance by so many frames of the pooled variance", 0, 10000),
    ] = 0.0
    map_prior: Annotated[
        float, about("With `data.from`: the weight, in frames, of each Gaussian's old mean", 0, 1e6)
    ] = 10.0
    lda: Annotated[
        int, about("Dimensions after LDA and MLLT; 0 uses time derivatives instead", 0, 100)
    ] = 0
    splice: Annotated[
        int, about("Frames spliced on each side as LDA's input, up to 512 values in all", 0, 15)
    ] = 6
    adapt: Annotated[bool, about("Speaker-adaptive training, and fMLLR when decoding")] = False


class Discriminative(Section, frozen=True):
    """Discriminative training of the ML model. docs/method.md gives each criterion's defaults."""

    criterion: Annotated[
        str,
        about(
            "`ml` (none), `mce`, `lm-mce`, `parzen`, `hinge`, `mmi`, `bmmi`, `mwe`, `sme`, "
            "or `file.py:function`"
        ),
    ] = "ml"
    parameters: Annotated[
        dict[str, int | float | tuple[int | float, ...]],
        about("The criterion's parameters by name, such as `acoustic_scale`"),
    ] = {}
    shifts: Annotated[
        # `__post_init__` checks the pairs: msgspec 0.23 crashes on `Shift | tuple[Shift, Shift]`.
        Literal["default", "auto"] | tuple[Shift | tuple[Shift, ...], ...],
        about("The loss's first and last shift. `default` is the criterion's; `auto` tries a few"),
    ] = "default"
    gamma: Annotated[
        Width | tuple[Width, ...], about("The smoothing kernel's steepness, 1 / h")
    ] = 1.3
    h: Annotated[
        Literal["gamma", "auto"] | Width | tuple[Width, ...],
        about("The kernel's width. `gamma` means 1 / γ, and `auto` shrinks as the data grows"),
    ] = "gamma"
    kernel: Annotated[
        Literal["logistic", "gaussian"], about("The kernel that smooths the error count")
    ] = "logistic"
    rivals: Annotated[
        int, about("Rival strings per utterance; 0 is the criterion's default", 0, limits.RIVALS)
    ] = 0
    eta: Annotated[
        float, about("If above 0, merge the rivals by a soft maximum of this sharpness", 0, 100)
    ] = 0.0
    scale: Annotated[
        Literal["differing", "length", "none"],
        about(
            "Divide the misclassification measure d by the frames in which the paths differ, by "
            "all frames, or by 1"
        ),
    ] = "differing"
    jitter: Annotated[
        Jitter | tuple[Jitter, ...],
        about(
            "Add a new random offset to each utterance's features in each epoch, of this many of "
            "the Gaussians' standard deviations"
        ),
    ] = 0.0
    optimiser: Annotated[
        Literal["gpd", "rprop", "ebw"],
        about("GPD steps after each small batch; Rprop and extended Baum-Welch, once an epoch"),
    ] = "gpd"
    smoothing: Annotated[float, about("Frames of I-smoothing, for `ebw`", 0, 100_000)] = 50.0
    update: Annotated[
        str,
        Meta(
            description="What to train: any of `m`eans, `v`ariances, `w`eights and the `f`eature "
            "transform; `auto` is `mvwf` on scenes, and otherwise `mvw`",
            pattern="^([mvwf]+|auto)$",
        ),
    ] = "auto"
    keep: Annotated[
        Literal["best", "last"],
        about("Keep the epoch that is best on dev, or the last even if it is worse"),
    ] = "best"
    epochs: Annotated[
        int, about("Passes over the training data; 0 means 4, or 20 for `rprop`", 0, 1000)
    ] = 0
    rate: Annotated[
        Rate | tuple[Rate, ...],
        about("GPD's first learning rate, which then falls linearly; 0 finds it on dev"),
    ] = 0.0
    search_every: Annotated[
        int, about("Epochs between searches for rivals; 0 means `epochs` / 2, at most 5", 0, 1000)
    ] = 0
    search_stride: Annotated[
        int, about("With no coarse pass, seek rivals by scoring one frame in so many", 1, 10)
    ] = 1

    def __post_init__(self) -> None:
        for pair in self.shift_pairs:
            if not (isinstance(pair, tuple) and [*map(type, pair)] == [int, int]):
                raise ValueError("its shifts must be a pair such as [-3, 7], or a list of pairs")
            if pair[0] > pair[1]:
                raise ValueError("its shifts run backwards")
        for name, values in self.schedules.items():
            if len(values) != self.epoch_count:
                raise ValueError(
                    f"its {name} has {len(values)} values for {self.epoch_count} epochs. Give one "
                    "for each epoch or, for a system with each value, put `sweep.` before the key"
                )

    @property
    def has_shifts_by_epoch(self) -> bool:
        """Whether `shifts` is a list of pairs, and not one pair or a word."""
        return any(isinstance(item, tuple) for item in self.shifts)

    @property
    def shift_pairs(self) -> tuple[Any, ...]:
        """The pairs that `shifts` gives: none, one for all the epochs, or one for each."""
        if isinstance(self.shifts, str):
            return ()
        return self.shifts if self.has_shifts_by_epoch else (self.shifts,)

    @property
    def schedules(self) -> dict[str, tuple[Any, ...]]:
        """The settings and the criterion's parameters that have a value for each epoch, by name."""
        values = {name: getattr(self, name) for name in ("gamma", "h", "jitter", "rate")}
        if self.has_shifts_by_epoch:
            values["shifts"] = self.shifts
        values |= {f"parameters.{name}": value for name, value in self.parameters.items()}
        return {name: value for name, value in values.items() if isinstance(value, tuple)}

    @property
    def epoch_count(self) -> int:
        """The value of `epochs`, with 0 resolved. Rprop needs more, as each is one small step."""
        return self.epochs or (20 if self.optimiser == "rprop" else 4)

    @property
    def epochs_per_search(self) -> int:
        """The epochs between searches for rivals: `search_every`, with 0 resolved."""
        return self.search_every or min(math.ceil(self.epoch_count / 2), 5)

    @property
    def is_on(self) -> bool:
        """Whether there is any training after ML."""
        return self.criterion != "ml"


class Decoding(Section, frozen=True):
    """The grammar that is stored in the model, and the search."""

    grammar: Annotated[
        Literal["auto", "loop", "word", "phrases", "open"],
        about(
            "`loop` is any string, `word` is one word, `phrases` is one of the training "
            "transcripts, and `open` leaves the grammar for later. `auto` is `word` for single "
            "words, `phrases` for folders of phrases, `open` for over 5,000 words, or else `loop`"
        ),
    ] = "auto"
    bigram: Annotated[bool, about("Use a bigram of the training text where dev says it helps")] = (
        False
    )
    penalty: Annotated[
        Literal["auto"] | Annotated[float, Meta(ge=-1000, le=10_000)],
        about("The word penalty, in nats; `auto` tunes it on dev"),
    ] = "auto"
    exact: Annotated[bool, about("Turn off pruning in decoding and rival search")] = False


class Settings(Section, frozen=True):
    """All the settings that define one system."""

    seed: Annotated[int, about("The seed of every shuffle", 0, 2**32)] = 0
    features: Features = field(default_factory=Features)
    examples: Examples = field(default_factory=Examples)
    scenes: Scenes = field(default_factory=Scenes)
    ml: Ml = field(default_factory=Ml)
    discriminative: Discriminative = field(default_factory=Discriminative)
    decoding: Decoding = field(default_factory=Decoding)

    @property
    def has_scenes(self) -> bool:
        """Whether a new model would be trained on scenes."""
        return self.scenes.hours_for(self.ml.background_mixtures > 0) > 0

    @property
    def may_be_open(self) -> bool:
        """Whether the settings allow an open model, which needs phones and scenes."""
        allows_open = self.decoding.grammar in ("auto", "open")
        return bool(self.ml.lexicon) and self.has_scenes and allows_open
