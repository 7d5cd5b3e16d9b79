"""Saving and loading model.npz. Every earlier format is read, and every array is checked."""

from dataclasses import asdict, astuple, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from hmmdt.acoustic.boundary_model import STATES_PER_PHONE, BoundaryModel
from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.lexicon import BACKGROUND, SILENCE, Lexicon
from hmmdt.acoustic.mixtures import Mixtures
from hmmdt.acoustic.model import CONFIDENCE_FEATURES, FORMAT, Costs, Model, usual_tuning
from hmmdt.acoustic.phones import Phones
from hmmdt.corpus.dictionary import Dictionary
from hmmdt.corpus.words import canonical
from hmmdt.features import pretrained
from hmmdt.features.encoder import Encoder
from hmmdt.features.projection import Projection
from hmmdt.support import archive, limits
from hmmdt.support.arrays import HUGE, Array, require, require_range
from hmmdt.support.errors import InputError, refuse
from hmmdt.support.files import Where
from hmmdt.support.source import PACKAGE

ENGLISH = "en"  # the name that stands for the English model wherever a MODEL goes
ENGLISH_FILE = PACKAGE / "english" / "model.npz"


def _check_mixtures(mixtures: Mixtures, states: int, dims: int) -> None:
    require(mixtures.sizes, "i8", (states,), 1, limits.MIXTURES)
    gaussians = int(mixtures.sizes.sum())
    require(mixtures.weights, "f8", (gaussians,), 1e-30, 1.001)
    require(mixtures.clusters, "i8", (gaussians,), 0, np.inf)
    require(mixtures.means, "f4", (gaussians, dims), -HUGE, HUGE)
    require(mixtures.variances, "f4", (gaussians, dims), 1e-16, HUGE**2)
    require(mixtures.variance_floor, "f4", (dims,), 1e-16, HUGE**2)


def _check_hmms(hmms: AcousticModel, words: int, dims: int) -> None:
    states, lexicon = hmms.state_count, hmms.lexicon
    require_range(states, 1, limits.STATES)
    require(hmms.self_loops, "f8", (states,), 1e-3, 1 - 1e-3)
    _check_mixtures(hmms.mixtures, states, dims)
    entries = (len(lexicon.words),)
    require(lexicon.words, "i8", entries, SILENCE, words - 1)
    require(lexicon.state_counts, "i8", entries, 1, limits.STATES_PER_WORD)
    require(lexicon.states, "i8", (lexicon.state_counts.sum(),), 0, states - 1)
    require(lexicon.log_weights, "f8", entries, -1e4, 1e4)
    require_range(np.diff(lexicon.words), 0, np.inf)
    if set(lexicon.words.tolist()) - {SILENCE, BACKGROUND} != set(range(words)):
        raise ValueError("its lexicon lacks a word")
    if hmms.filler_cost is not None:
        require_range(hmms.filler_cost, 0, HUGE)
        if not (lexicon.has_background and hmms.filler_state):
            raise ValueError("its filler has no states")


def _check_dictionary(dictionary: Dictionary) -> None:
    require(dictionary.text, "u1", (len(dictionary.text),), 0, 255)
    if guesser := dictionary.guesser:
        require(guesser.text, "u4", (len(guesser.text),), 0, len(guesser.graphones) - 1)
        if not len(guesser.text) or guesser.graphones[0].letter:
            raise ValueError("its guesser has no word boundary")


def _check_projection(projection: Projection) -> None:
    width, (dims, inputs) = len(projection.prior_mean), projection.matrix.shape
    splices_odd_count = inputs % (2 * width) == width  # a frame, and as many on each side of it
    if not (dims and splices_odd_count):
        raise ValueError("its sizes do not fit together")
    require(projection.matrix, "f4", (dims, inputs), -HUGE, HUGE)
    require(projection.prior_mean, "f8", (width,), -HUGE, HUGE)


def _check_boundary_model(model: BoundaryModel, phones: Phones | None) -> None:
    _check_projection(model.projection)
    _check_hmms(model.hmms, 0, model.projection.dims)
    require_range(len(model.projection.prior_mean), model.front_end.width, model.front_end.width)
    require_range(model.lag, -1, 1)
    silence = range(len(phones.names) * STATES_PER_PHONE if phones else 0, model.hmms.state_count)
    lexicon = model.hmms.lexicon
    if not phones or lexicon.words.tolist() != [SILENCE] or lexicon.states.tolist() != [*silence]:
        raise ValueError("its boundary model does not have its phones")


def _lacks_weights(model: Model) -> bool:
    return isinstance(model.front_end, Encoder) and not model.front_end.weights


def _check_model(model: Model) -> None:
    """Raise ValueError unless the model's shapes and indices are valid: no kernel checks them."""
    word_count, width = len(model.words), len(model.projection.prior_mean)
    dims, has_words = model.projection.dims, word_count > 0 or (model.is_open and model.phones)
    if not (has_words and word_count <= limits.PHONE_WORDS):
        raise ValueError("its sizes do not fit together")
    _check_projection(model.projection)
    if not _lacks_weights(model):
        model.front_end.check()
        require_range(model.front_end.width, width, width)
    _check_hmms(model.hmms, word_count, dims)
    require_range([word for phrase in model.phrases for word in phrase], 0, word_count - 1)
    if phones := model.phones:
        phone_count, parts = len(phones.names), phones.tying.shape[1]
        tying_shape = (phone_count, parts, phone_count + 1, phone_count + 1)
        require(phones.tying, "u2", tying_shape, 0, model.hmms.state_count - 1)
        require_range([phone_count, parts], 1, limits.PHONES)
        _check_dictionary(phones.dictionary)
        if model.hmms.is_non_word[phones.tying].any():
            raise ValueError("a phone has a state of silence")
    if model.boundary_model:
        is_of_audio = model.front_end.reads == "audio"
        _check_boundary_model(model.boundary_model, model.phones if is_of_audio else None)
    if target := model.adaptation_target:
        _check_mixtures(target, model.hmms.state_count, dims)
        require_range(target.sizes, 1, 1)
    if (pairs := model.word_pairs) is not None:
        require(pairs, "i8", (len(pairs), 3), 0, np.inf)
        require_range(pairs[:, :2], 0, word_count)
        require_range(pairs[:, 2], 1, np.inf)
    if model.seen is not None:
        require(model.seen, "u8", (len(model.seen),), 0, np.inf)
    tuning = model.tuning
    require_range([tuning.penalty, tuning.bigram_penalty], -HUGE, HUGE)
    require_range([*astuple(tuning.costs), tuning.rejection], -HUGE, HUGE)
    require_range([tuning.beam, tuning.bigram_scale], 0, HUGE)
    require_range(model.unit, 1, HUGE)
    if model.calibration is not None:
        require(np.array(model.calibration), "f8", (CONFIDENCE_FEATURES,), -HUGE, HUGE)


def _from_format_1(plain: Any, arrays: dict[str, Array]) -> None:
    """Convert a file's contents from format 1 to format 2, in place.

    Format 1 had only cepstra and whole words, with silence as the last word.
    """
    hmms = plain["hmms"]
    state_counts = arrays[hmms["lengths"]]
    require(state_counts, "i8", (len(plain["words"]) + 1,), 0, limits.STATES_PER_WORD)
    lexicon = vars(Lexicon.whole_words(state_counts[:-1], state_counts[-1]))
    arrays.update(lexicon)
    plain["hmms"] = {
        "mixtures": hmms,
        "self_loops": hmms["stay"],
        "lexicon": {name: name for name in lexicon},
    }
    features = plain["features"]
    plain["front_end"] = {"kind": "cepstra", "sample_rate": features["rate"], **features}
    plain["projection"] = {"prior_mean": plain["view"]["prior"], "matrix": plain["view"]["matrix"]}
    plain["adaptation_target"] = plain["target"]
    if plain["calibration"]:
        *weights, bias = plain["calibration"]["correct"]  # it had only four confidence features
        plain["calibration"]["correct"] = [*weights, 0, 0, 0, bias]


def _from_format_2(plain: Any, arrays: dict[str, Array]) -> None:
    """Convert a file's contents from format 2 to format 3, in place.

    Format 2 gave silence and the background the same word number, with the background second. It
    called the Gaussian clusters "families".
    """
    for mixtures in filter(None, [plain["hmms"]["mixtures"], plain["adaptation_target"]]):
        mixtures["clusters"] = mixtures["families"]
    words = arrays[plain["hmms"]["lexicon"]["words"]]
    non_words = np.flatnonzero(words < 0)
    words[non_words] = SILENCE
    if plain.get("has_background"):
        words[non_words[-1]] = BACKGROUND


def _from_format_3(plain: Any, arrays: dict[str, Array]) -> None:
    """Convert a file's contents from format 3 to format 4, in place.

    Format 3 had no costs for the decoding graph, since it rejected words by their confidence. Its
    encoder ended in a few principal axes, which now become part of the projection.
    """
    unit, axes_name = plain.get("unit", 1.0), plain["front_end"].get("axes")
    costs, rejection = usual_tuning(unit, has_background=False).costs, 0.0
    if BACKGROUND in arrays[plain["hmms"]["lexicon"]["words"]]:
        # That background never met a word in a scene, so it needs costs that favour it more.
        scale = 1.5 * unit if axes_name else unit
        costs = Costs(entry=100, after_speech=60, going_on=100, unfinished=150, in_clip=700)
        costs, rejection = costs.times(scale), 100 * scale
    costs = replace(costs, entry=costs.entry + plain["tuning"].get("lone_penalty", 0))
    plain["tuning"] |= {"costs": asdict(costs), "rejection": rejection}
    plain["calibration"] = plain["calibration"] and plain["calibration"]["correct"]
    if axes_name:
        axes, projection = arrays[axes_name], plain["projection"]
        matrix, mean = arrays[projection["matrix"]], arrays[projection["prior_mean"]]
        by_frame = matrix.reshape(len(matrix), -1, len(axes))
        arrays[projection["matrix"]] = (by_frame @ axes).reshape(len(matrix), -1)
        arrays[projection["prior_mean"]] = mean @ axes


def _from_format_4(plain: Any, arrays: dict[str, Array]) -> None:
    """Convert a file's contents from format 4 to format 5, in place.

    Up to format 4, a phone model had only the text of its lexicon, with the lines in any order.
    """
    if phones := plain.get("phones"):
        lines = arrays[phones["text"]].tobytes().decode().split("\n")[:-1]
        lines.sort(key=lambda line: canonical(line.partition(" ")[0]))
        arrays[phones["text"]] = np.frombuffer("\n".join([*lines, ""]).encode(), np.uint8)
        phones["dictionary"] = {"text": phones["text"]}


def model_path(model: Where) -> Path:
    """Return the file that a MODEL stands for: itself, a folder's model.npz, or the English one."""
    path = Path(model)
    if str(model) == ENGLISH and not path.exists():
        return ENGLISH_FILE
    return path / "model.npz" if path.is_dir() else path


def load_model(path: Where) -> Model:
    """Return the model in a model.npz, in a folder that holds one, or "en", the English model.

    The English model downloads its encoder's weights on first use. Raise InputError if the file is
    missing, damaged or of a newer format.
    """
    file = model_path(path)
    return _english_model() if file == ENGLISH_FILE else read_model(file)


@cache
def _english_model() -> Model:
    """Return the English model. It is read only once, so that a new grammar takes no time."""
    return read_model(ENGLISH_FILE)


def read_model(path: Path, fetch_weights: bool = True) -> Model:
    """Return the model in this file, with any encoder's weights that the file leaves out."""
    if not path.is_file():
        raise refuse(path, "does not exist", "Give a model.npz, a folder that holds one, or en")
    try:
        plain, arrays = archive.read(path)
        if plain["format"] > FORMAT:
            cause = (
                f"has model format {plain['format']}, which is newer than this version's {FORMAT}"
            )
            raise refuse(path, cause, "Upgrade hmmdt")
        if plain["format"] == 1:
            _from_format_1(plain, arrays)
        if plain["format"] <= 2:
            _from_format_2(plain, arrays)
        if plain["format"] <= 3:
            _from_format_3(plain, arrays)
        if plain["format"] <= 4:
            _from_format_4(plain, arrays)
        model = archive.convert(plain, arrays, Model)
        if fetch_weights and isinstance(model.front_end, Encoder) and _lacks_weights(model):
            model = replace(model, front_end=pretrained.with_weights(model.front_end))
        _check_model(model)
    except InputError:
        raise
    except Exception as error:  # zip, NumPy and JSON readers each fail in their own many ways
        cause = f"is not an hmmdt model, or is damaged ({type(error).__name__}: {error})"
        raise refuse(path, cause, "Copy it again, or train it again") from None
    return model


def save_model(path: Where, model: Model) -> None:
    """Write the model to `path` in the current format, whichever format it was read from."""
    archive.save(Path(path), replace(model, format=FORMAT))
