"""A recogniser's parameters and its file: all that decoding needs, and nothing that runs."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from hmmdt import archive, grammar, limits
from hmmdt.arrays import Array
from hmmdt.errors import InputError, refuse
from hmmdt.features.mfcc import CEPSTRA
from hmmdt.features.view import View
from hmmdt.grammar import Grammar
from hmmdt.graph import compile_graph
from hmmdt.hmms import Hmms
from hmmdt.kernels.trellis import Graph
from hmmdt.settings import Features

FORMAT = 1


@dataclass(frozen=True)
class Tuning:
    penalty: float = 0.0  # for each word, where their number is free and there is no bigram
    bigram_scale: float = 0.0  # 0 if the bigram did not help
    bigram_penalty: float = 0.0
    beam: float = 0.0  # 0 for exact search


@dataclass(frozen=True)
class Calibration:
    """Logistic regressions on the evidence for a word, each with its bias last, and thresholds."""

    correct: tuple[float, ...]  # is it the word that was said?
    known: tuple[float, ...]  # is it in the vocabulary at all?
    reject_below: float  # on the second one's logit
    usual_lead: float  # of speech over silence, a frame


@dataclass(frozen=True, eq=False)
class Model:
    words: tuple[str, ...]
    features: Features
    view: View
    hmms: Hmms
    grammar: Literal["loop", "word"]
    target: Hmms | None = None  # of speaker adaptation
    word_pairs: Array | None = None  # the bigram's counts
    tuning: Tuning = Tuning()
    calibration: Calibration | None = None
    training: dict[str, Any] = field(default_factory=dict)  # how it was made
    format: int = FORMAT

    @property
    def flat_grammar(self) -> Grammar:
        size = len(self.words)
        return grammar.loop(size) if self.grammar == "loop" else grammar.counted(size, 0, 1)

    @property
    def flat_penalty(self) -> float:
        return self._penalty(self.flat_grammar)

    def _penalty(self, under: Grammar) -> float:
        """With at most one word nothing can be inserted, so a penalty could only lose words."""
        single = len(under.finals) == 2 and (under.source != under.target).all()
        return 0 if single else self.tuning.penalty

    @property
    def beam(self) -> float:
        """0 for exact search. A lone word often vies with silence, which pruning judges worst."""
        return self.tuning.beam if self.grammar == "loop" else 0

    @property
    def bigram(self) -> Grammar | None:
        return None if self.word_pairs is None else grammar.bigram(self.word_pairs, len(self.words))

    def graph(self, other: Grammar | None = None) -> Graph:
        """For the model's own grammar, or for another."""
        tuning = self.tuning
        if other is None and tuning.bigram_scale and (bigram := self.bigram):
            return compile_graph(bigram, self.hmms, tuning.bigram_penalty, tuning.bigram_scale)
        chosen = other or self.flat_grammar
        return compile_graph(chosen, self.hmms, self._penalty(chosen))

    def info(self) -> dict[str, Any]:
        """What `hmmdt info` prints."""
        return {
            "format": self.format,
            "words": list(self.words),
            "states": self.hmms.states,
            "gaussians": len(self.hmms.weights),
            "states_per_word": dict(zip(self.words, self.hmms.lengths.tolist(), strict=False)),
            "front_end": {name: getattr(self.features, name) for name in Features.__struct_fields__}
            | {"dimensions": self.view.dims, "speaker_adaptation": self.target is not None},
            "grammar": "bigram" if self.tuning.bigram_scale else self.grammar,
            "search": vars(self.tuning),
            "training": self.training,
        }

    def save(self, path: Path) -> None:
        archive.save(path, self)


def _require(array: Array, kind: str, shape: tuple[int, ...], low: float, high: float) -> None:
    if array.dtype not in [np.dtype(k) for k in kind.split()] or array.shape != shape:
        raise ValueError("an array has the wrong type or shape")
    if not (array.flags.c_contiguous and np.all((array >= low) & (array <= high))):
        raise ValueError("a value is out of range")


def _check_hmms(hmms: Hmms, words: int, dims: int) -> None:
    _require(hmms.lengths, "i8", (words + 1,), 0, limits.STATES_PER_WORD)
    _require(hmms.lengths[:-1], "i8", (words,), 1, limits.STATES_PER_WORD)
    _require(hmms.lengths.sum(keepdims=True), "i8", (1,), 1, limits.STATES)
    _require(hmms.sizes, "i8", (hmms.lengths.sum(),), 1, limits.MIXTURES)
    _require(hmms.stay, "f8", hmms.sizes.shape, 1e-3, 1 - 1e-3)
    _require(hmms.weights, "f8", (hmms.sizes.sum(),), 1e-30, 1.001)
    _require(hmms.families, "i8", hmms.weights.shape, 0, np.inf)
    _require(hmms.means, "f4", (len(hmms.weights), dims), -1e9, 1e9)
    _require(hmms.variances, "f4", hmms.means.shape, 1e-16, 1e18)
    _require(hmms.variance_floor, "f4", (dims,), 1e-16, 1e18)


def _check(model: Model) -> None:
    """The kernels trust every shape and index, so a file must earn that here."""
    words, (dims, inputs) = len(model.words), model.view.matrix.shape
    if not (dims and inputs % (2 * CEPSTRA) == CEPSTRA and 0 < words <= limits.WORDS):
        raise ValueError("its sizes do not fit together")
    if model.features.rate < limits.LOWEST_RATE:
        raise ValueError("its sample rate is too low")
    _require(model.view.matrix, "f4", (dims, inputs), -1e9, 1e9)
    _require(model.view.prior, "f8", (CEPSTRA,), -1e9, 1e9)
    _check_hmms(model.hmms, words, dims)
    if model.target:
        _check_hmms(model.target, words, dims)
        _require(model.target.sizes, "i8", model.hmms.sizes.shape, 1, 1)
    if (pairs := model.word_pairs) is not None:
        _require(pairs, "i8", (len(pairs), 3), 0, np.inf)
        _require(pairs[:, :2].copy(), "i8", (len(pairs), 2), 0, words)
        _require(pairs[:, 2].copy(), "i8", (len(pairs),), 1, np.inf)
    _require(np.array([*vars(model.tuning).values()], "f8"), "f8", (4,), -1e4, 1e4)
    if model.tuning.beam < 0 or model.tuning.bigram_scale < 0:
        raise ValueError("a value is out of range")
    if calibration := model.calibration:
        _require(np.array([calibration.correct, calibration.known]), "f8", (2, 5), -1e9, 1e9)
        _require(
            np.array([calibration.reject_below, calibration.usual_lead]), "f8", (2,), -1e9, 1e9
        )


def load_model(path: Path) -> Model:
    """From a model.npz, or a folder that holds one."""
    path = path / "model.npz" if path.is_dir() else path
    if not path.is_file():
        raise refuse(path, "does not exist", "Give a model.npz, or a folder that holds one")
    try:
        plain, arrays = archive.read(path)
        if plain["format"] > FORMAT:
            cause = (
                f"has model format {plain['format']}, which is newer than this version's {FORMAT}"
            )
            raise refuse(path, cause, "Upgrade hmmdt")
        model = archive.convert(plain, arrays, Model)
        _check(model)
    except InputError:
        raise
    except Exception as error:  # zip, NumPy and JSON readers each fail in their own many ways
        cause = f"is not an hmmdt model, or is damaged ({type(error).__name__}: {error})"
        raise refuse(path, cause, "Copy it again, or train it again") from None
    return model
