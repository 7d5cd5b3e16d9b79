"""Each step of recognition and training on one utterance, from its sound to a better model.

These functions call the same code as training does. Arrays have a row for each frame, and no
padding. `x` is always what `feature_vectors` returns, and `text` is a transcript.
examples/mce.ipynb draws each step.
"""

import pathlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

from hmmdt.acoustic.lexicon import SILENCE
from hmmdt.acoustic.model import Model
from hmmdt.corpus import audio
from hmmdt.corpus.reading import read_corpus
from hmmdt.corpus.sources import SoundLike, open_sound
from hmmdt.corpus.words import numberer
from hmmdt.decoding.adaptation import Speaker, prepare
from hmmdt.decoding.corpora import adapt_to_speakers
from hmmdt.decoding.pipeline import Pipeline
from hmmdt.experiment.schema import Source, checked
from hmmdt.features.dataset import Dataset
from hmmdt.grammar.automata import String
from hmmdt.kernels.trellis import Graph, Scores
from hmmdt.search import forward_backward
from hmmdt.search.decoding_graph import DecodingGraph
from hmmdt.search.nbest import best_strings
from hmmdt.search.scoring import score_all
from hmmdt.search.viterbi import best_paths, can_align
from hmmdt.settings import Discriminative, Settings
from hmmdt.support import limits
from hmmdt.support.arrays import HUGE, Array, require_range
from hmmdt.support.blas import one_blas_thread
from hmmdt.support.errors import refuse, suggest
from hmmdt.support.files import Where
from hmmdt.support.source import DEMO
from hmmdt.training.discriminative import catalogue, optimisers
from hmmdt.training.discriminative import gradient as gradients
from hmmdt.training.discriminative.descent import SPARES, Descent, update_only
from hmmdt.training.discriminative.gradient import Gradient, Preconditioner
from hmmdt.training.discriminative.interface import Criterion, parameters_of
from hmmdt.training.discriminative.loop import USUAL_RATE
from hmmdt.training.discriminative.rival_search import Divisor, RivalSearch
from hmmdt.training.discriminative.rivals import Rivals, measure

SMALLEST_POSTERIOR = 1e-10  # smaller posteriors are pruned, as float32 cannot resolve them
LOSS_SETTINGS = (*catalogue.LOSS_SETTINGS, "eta", "scale")  # the config keys that `loss` takes


class Example(NamedTuple):
    """A recording, with its id, its samples, their rate in Hz and its transcript."""

    id: str
    samples: Array
    rate: int
    text: str


class Parameters(NamedTuple):
    """Copies of the parameters of a model's HMMs.

    Attributes
    ----------
    means, variances : (Gaussians, dimensions)
        The mean and the diagonal covariance of each Gaussian.
    weights : (Gaussians,)
        The mixture weights, which sum to 1 within each state.
    state_of_gaussian : (Gaussians,)
        The state to which each Gaussian belongs.
    self_loops : (states,)
        The probability of staying in each state for another frame.
    word_states : dict
        Each word's states in order. The states of silence are under "".
    """

    means: Array
    variances: Array
    weights: Array
    state_of_gaussian: Array
    self_loops: Array
    word_states: dict[str, Array]


class GraphArc(NamedTuple):
    """An arc from the node `source` to the node `target`, through a sequence of HMM `states`.

    Attributes
    ----------
    word
        The arc's word. It is empty for silence, and for an arc with no states.
    log_weight
        The grammar's log weight minus the word penalty, without the HMM's transitions.
    """

    source: int
    target: int
    word: str
    states: Array
    log_weight: float


class StateGraph(NamedTuple):
    """A search graph. Paths start at node 0, and `finals` maps each end node to its log weight."""

    arcs: list[GraphArc]
    finals: dict[int, float]


class Path(NamedTuple):
    """A path through a graph: its words, its log score, and its states, of shape (frames,)."""

    text: str
    log_score: float
    states: Array


def demo_examples(
    part: Literal["train", "test"] = "train", count: int | None = None
) -> list[Example]:
    """Return the bundled synthetic digit strings of `part`, or `count` of them, evenly spaced."""
    utterances = read_corpus(DEMO / part).checked()
    stride = max(len(utterances) // (count or len(utterances)), 1)
    examples = []
    for u in utterances[::stride][:count]:
        samples, rate = audio.read(u.recording)
        examples.append(Example(u.id, samples, int(rate), " ".join(u.words or ())))
    return examples


@one_blas_thread()
def speakers(model: Model, data: Where, speaker_pattern: str | None = None) -> dict[str, Speaker]:
    """Return the mean and the transform that `decode` would find for each speaker in `data`.

    They are keyed by the speakers' names. Pass one to `feature_vectors`. No transcript is used.
    `decode` divides a speaker of over 400 utterances into parts, so its results may then differ.
    """
    source = model.front_end.reads
    corpus = read_corpus(
        pathlib.Path(data), transcribed=False, source=source, speaker_pattern=speaker_pattern
    )
    if not (with_speaker := [u for u in corpus.checked() if u.speaker]):
        raise refuse(data, "names no speakers", "Name them in it, or pass speaker_pattern")
    return adapt_to_speakers(Pipeline(model, DecodingGraph.of(model)), with_speaker)


@one_blas_thread()
def feature_vectors(
    model: Model, sound: SoundLike, rate: int | None = None, *, speaker: Speaker | None = None
) -> Array:
    """Return x, the vectors that the model scores for a sound, of shape (frames, dimensions).

    With a `speaker` from `speakers`, that speaker's mean is removed and any fMLLR transform is
    applied. Without one, the sound's own mean is removed.
    """
    if not isinstance(speaker, Speaker | None):
        remedy = "Pass one of the values of hmmdt.speakers(model, data)"
        raise refuse("speaker", f"is a {type(speaker).__name__}", remedy)
    source = open_sound(sound, rate)
    whole = audio.joined(source.blocks, limits.UTTERANCE_SECONDS, source.name)
    return prepare(model, model.front_end.analyse([whole]), [speaker]).batch().vectors.copy()


def parameters(model: Model) -> Parameters:
    """Return copies of the model's means, variances, weights and self-loop probabilities."""
    mixtures, lexicon = model.hmms.mixtures, model.hmms.lexicon
    word_states = {word: lexicon.spell([number]) for number, word in enumerate(model.words)}
    if lexicon.has_silence:
        word_states[""] = lexicon.spell([SILENCE])
    return Parameters(
        means=mixtures.means.copy(),
        variances=mixtures.variances.copy(),
        weights=mixtures.weights.copy(),
        state_of_gaussian=mixtures.state_of_gaussian.copy(),
        self_loops=model.hmms.self_loops.copy(),
        word_states=word_states,
    )


def _checked_array(name: str, given: Array | None, old: Array, low: float, high: float) -> Array:
    """Return a copy of `given` in the type of `old`, or `old` itself if nothing is given."""
    if given is None:
        return old
    if np.shape(given) != old.shape:
        raise refuse(name, f"has the shape {np.shape(given)}", f"Give the shape {old.shape}")
    new = np.array(given, old.dtype, order="C")
    try:
        require_range(new, low, high)
    except ValueError:
        cause = f"has values that are not between {low:g} and {high:g}"
        raise refuse(name, cause, "If a step made them, take a smaller one") from None
    return new


def with_parameters(
    model: Model,
    *,
    means: Array | None = None,
    variances: Array | None = None,
    weights: Array | None = None,
    self_loops: Array | None = None,
) -> Model:
    """Return a new model with these parameters, in the shapes that `parameters()` returns.

    Each state's weights are scaled to sum to 1. Parameters that are not given stay as they are.
    """
    # These ranges lie within those that loading checks, so a saved model always opens again.
    old = model.hmms.mixtures
    mixtures = replace(
        old,
        means=_checked_array("means", means, old.means, -HUGE, HUGE),
        variances=_checked_array("variances", variances, old.variances, 1 / HUGE, HUGE),
        weights=old.normalised(_checked_array("weights", weights, old.weights, HUGE**-2, HUGE)),
    )
    self_loops = _checked_array("self_loops", self_loops, model.hmms.self_loops, 0.001, 0.999)
    return replace(model, hmms=replace(model.hmms, mixtures=mixtures, self_loops=self_loops))


def _word_numbers(model: Model, text: str) -> String:
    return numberer(model.words)(model.words_in(text), "text")


def _dataset(model: Model, x: Array, text: str | None = None) -> Dataset:
    """Return `x` as a dataset of one utterance. Refuse it if it is malformed, or too short."""
    x, dims = np.asarray(x), model.projection.dims
    if x.ndim != 2 or x.shape[1] != dims or not len(x) or not np.isfinite(x).all():
        cause = f"is not finite and of shape (frames, {dims}); its shape is {x.shape}"
        raise refuse("x", cause, "Pass what feature_vectors returns")
    data = Dataset.of_vectors([x], [_word_numbers(model, text or "")])
    if text is not None and not can_align(model.hmms, data).all():
        raise refuse("x", "is too short for its transcript", "Check that the two belong together")
    return data


def _scores(model: Model, x: Array, text: str | None = None) -> Scores:
    return score_all(model.hmms, _dataset(model, x, text).batch())


def _decoding_graph(model: Model) -> DecodingGraph:
    """Return the decoding graph with no bigram and no pruning."""
    return DecodingGraph.of(model, model.flat_grammar(), exact=True)


def _graph(model: Model, text: str | None) -> Graph:
    graph = _decoding_graph(model)
    return graph.states if text is None else graph.transcripts([_word_numbers(model, text)])


def state_log_likelihoods(model: Model, x: Array) -> Array:
    """Return log b_s(x_t), each state's log density at each frame, of shape (frames, states)."""
    return _scores(model, x).values


def state_graph(model: Model, text: str | None = None) -> StateGraph:
    """Return the search graph of the transcript `text` or, without one, of the model's grammar."""
    graph, arcs = _graph(model, text), []
    for arc in (*graph.arcs, *graph.epsilons):
        states = graph.states[arc["before"] + 1 : arc["after"]].astype(int)
        # The search pays log p for every frame, so the arc holds log((1 - p) / p) for each state.
        transitions = np.log(1 / model.hmms.self_loops[states] - 1).sum()
        word = model.words[arc["word"]] if arc["word"] >= 0 else ""
        log_weight = round(float(arc["weight"] - transitions), 3)
        arcs.append(GraphArc(int(arc["source"]), int(arc["target"]), word, states, log_weight))
    ends = np.flatnonzero(np.isfinite(graph.finals))
    return StateGraph(arcs, dict(zip(ends.tolist(), graph.finals[ends].tolist(), strict=True)))


def viterbi_path(model: Model, x: Array, text: str | None = None) -> Path:
    """Return the best path for `x` through `text` or, without it, through the model's grammar.

    Its log score, g, is the sum of its frames' log likelihoods and its log transition
    probabilities, minus the word penalties.
    """
    paths = best_paths(_scores(model, x, text), _graph(model, text))
    (string,) = paths.strings()
    return Path(" ".join(model.spell(string)), float(paths.log_scores[0]), paths.states.astype(int))


def state_posteriors(model: Model, x: Array, text: str | None = None) -> Array:
    """Return P(state s at frame t | x) by forward-backward, of shape (frames, states).

    Each row sums to 1. The paths are those of `text` or, without it, of the model's grammar.
    """
    scores = _scores(model, x, text)
    pruned = forward_backward.posteriors(scores, _graph(model, text), SMALLEST_POSTERIOR)
    return forward_backward.as_matrix(pruned, scores)


def nbest_paths(model: Model, x: Array, n: int = 5) -> list[Path]:
    """Return the best path of each of the `n` best distinct word strings for `x`, best first."""
    if not 1 <= n <= limits.RIVALS:
        raise refuse("n", f"is {n}", f"Ask for 1 to {limits.RIVALS} strings")
    (ranked,) = best_strings(_scores(model, x), _decoding_graph(model).one_string, n)
    return [viterbi_path(model, x, " ".join(model.spell(string))) for string, _ in ranked]


def _rivals(model: Model, x: Array, text: str, count: int, scale: Divisor = "differing") -> Rivals:
    if not 1 <= count <= limits.RIVALS:
        raise refuse("rivals", f"is {count}", f"Ask for 1 to {limits.RIVALS}")
    graph = DecodingGraph.for_training(model, exact=True).for_strings()
    search = RivalSearch(graph, count, scale, spares=SPARES)
    return search.find(model.hmms, _dataset(model, x, text))


def _checked_settings(table: dict[str, Any]) -> Discriminative:
    """Return the settings in a table. Raise InputError if one is wrong, or unfit for one step."""
    plain = msgspec.to_builtins(table, enc_hook=lambda array: np.asarray(array).tolist())
    settings = checked({"discriminative": plain}, Settings, Source("The settings")).discriminative
    for key, reason in catalogue.unused_settings(settings).items():
        if key in table:
            raise refuse(key, f"would change nothing, as {reason}", "Leave it out")
    if settings.shifts == "auto":
        raise refuse("shifts", "is auto, which needs a dev set", "Give a pair, such as (-3, 7)")
    if settings.schedules:
        raise refuse(min(settings.schedules), "has a value for each epoch", "Give a single value")
    return settings


def _criterion(
    criterion: str | Criterion, keywords: dict[str, Any], setting_names: Sequence[str]
) -> tuple[Criterion, Discriminative]:
    """Return the loss function and the settings that a caller's keyword arguments describe."""
    if not isinstance(criterion, str):
        name, function, parameter_names = catalogue.FUNCTION, criterion, parameters_of(criterion)
    elif criterion in catalogue.KINDS:
        name, function = criterion, None
        parameter_names = parameters_of(catalogue.make_criterion(Discriminative(criterion=name)))
    else:
        raise refuse("criterion", f"there is no '{criterion}'", suggest(criterion, catalogue.KINDS))

    table: dict[str, Any] = {"criterion": name, "parameters": {}}
    for key, value in keywords.items():
        if key in parameter_names:
            table["parameters"][key] = value
        elif key in setting_names:
            table[key] = value
        elif key != "epoch":
            remedy = suggest(key, [*setting_names, *parameter_names, "epoch"])
            raise refuse(key, "is not a setting of this criterion", remedy)
    settings, epoch = _checked_settings(table), keywords.get("epoch", 1)
    return catalogue.make_criterion(settings, function=function, epoch=epoch), settings


def misclassification_measure(model: Model, x: Array, text: str, rivals: int = 1) -> Array:
    """Return the misclassification measure d of each rival of `text`, of shape (rivals,).

    d = (g(rival) - g(text)) / the number of frames in which their paths differ, where g is a path's
    log score. The best rival is first, and d >= 0 is an error. If the model's grammar is a list
    of single words or phrases, training always counts the best wrong one as a further rival. The
    rivals with the highest d are then returned.
    """
    found = _rivals(model, x, text, rivals)
    (d,) = measure(model.hmms.mixtures, found).d
    return np.sort(d)[::-1][:rivals] if found.first_always_counts else d


def _accumulated(
    model: Model,
    x: Array,
    text: str,
    criterion: str | Criterion,
    rivals: int,
    given: dict[str, Any],
) -> gradients.Loss:
    function, settings = _criterion(criterion, given, LOSS_SETTINGS)
    found = _rivals(model, x, text, rivals, settings.scale)
    return gradients.accumulate(model.hmms.mixtures, function, found)


def loss(
    model: Model,
    x: Array,
    text: str,
    criterion: str | Criterion = "lm-mce",
    rivals: int = 1,
    **settings: Any,
) -> float:
    """Return the criterion's loss on `x`, whose transcript is `text`, against its best rivals.

    Parameters
    ----------
    criterion
        A name, or a function as docs/method.md describes.
    rivals
        How many rivals count, whatever the criterion. Training gives `parzen` and MMI ten.
    settings
        Any of `shifts`, `gamma`, `h`, `kernel`, `eta` and `scale`, as in a config. The criterion's
        own parameters, such as `boost`, go by their names too, and so does `epoch`.
    """
    return _accumulated(model, x, text, criterion, rivals, settings).total


def gradient(
    model: Model,
    x: Array,
    text: str,
    criterion: str | Criterion = "lm-mce",
    rivals: int = 1,
    **settings: Any,
) -> Gradient:
    """Return the gradient of `loss`, with the paths held fixed. It points uphill."""
    accumulated = _accumulated(model, x, text, criterion, rivals, settings)
    return gradients.gradient(model.hmms.mixtures, accumulated.statistics)


def gpd_step(
    model: Model,
    x: Array,
    text: str,
    criterion: str | Criterion = "lm-mce",
    rivals: int = 1,
    learning_rate: float = USUAL_RATE,
    **settings: Any,
) -> Model:
    """Return a new model, one step of generalised probabilistic descent (GPD) down `loss`.

    The step is scaled as training scales its steps. The settings are those of `loss`, and
    `update`, which holds the initials of what to train: means, variances and weights.
    """
    function, chosen = _criterion(criterion, settings, (*LOSS_SETTINGS, "update"))
    if "f" in chosen.update:
        raise refuse(
            "update",
            "names the feature transform, which one step cannot train",
            "Use m, v and w only",
        )
    mixtures, found = model.hmms.mixtures, _rivals(model, x, text, rivals, chosen.scale)
    accumulated = gradients.accumulate(
        mixtures, function, found, Preconditioner.for_criterion(function)
    )
    stepped = optimisers.gpd_step(mixtures, accumulated.statistics, learning_rate)
    update = Descent.USUAL_UPDATE if chosen.update == "auto" else chosen.update
    return replace(model, hmms=model.hmms.with_mixtures(update_only(update, mixtures, stepped)))
