"""Each step of recognition and training on one utterance, from its sound to a better model.

These functions call the same code as training does. Arrays have a row for each frame, and no
padding. `x` is always what `feature_vectors` returns, and `text` is a transcript.
examples/mce.ipynb draws each step.
"""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from hmmdt.acoustic.lexicon import SILENCE
from hmmdt.acoustic.model import Model
from hmmdt.corpus import audio
from hmmdt.corpus.reading import read_corpus
from hmmdt.corpus.sources import SoundLike, open_sound
from hmmdt.corpus.words import numberer
from hmmdt.features.dataset import Dataset
from hmmdt.features.store import Store
from hmmdt.grammar.automata import String
from hmmdt.kernels.trellis import Graph, Scores
from hmmdt.search import forward_backward
from hmmdt.search.decoding_graph import DecodingGraph
from hmmdt.search.nbest import best_strings
from hmmdt.search.scoring import score_all
from hmmdt.search.viterbi import best_paths, can_align
from hmmdt.settings import Discriminative
from hmmdt.support import limits
from hmmdt.support.arrays import Array
from hmmdt.support.blas import one_blas_thread
from hmmdt.support.errors import refuse, suggest
from hmmdt.support.source import DEMO
from hmmdt.training.discriminative import catalogue, optimisers
from hmmdt.training.discriminative import gradient as gradients
from hmmdt.training.discriminative.descent import SPARES
from hmmdt.training.discriminative.gradient import Gradient, Preconditioner
from hmmdt.training.discriminative.interface import Criterion
from hmmdt.training.discriminative.loop import USUAL_RATE
from hmmdt.training.discriminative.rival_search import RivalSearch
from hmmdt.training.discriminative.rivals import Rivals, measure

SMALLEST_POSTERIOR = 1e-10  # smaller posteriors are pruned, as float32 cannot resolve them


class Example(NamedTuple):
    """A recording, with its id, its samples, their rate in Hz and its transcript."""

    id: str
    samples: Array
    rate: int
    text: str


class Parameters(NamedTuple):
    """Copies of all the model parameters that training changes.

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
def feature_vectors(model: Model, sound: SoundLike, rate: int | None = None) -> Array:
    """Return x, the vectors that the model scores for a sound, of shape (frames, dimensions)."""
    source = open_sound(sound, rate)
    whole = audio.joined(source.blocks, limits.UTTERANCE_SECONDS, source.name)
    data = Dataset.of(Store.of(model.front_end.analyse([whole])))
    return data.projected(model.projection).batch().vectors.copy()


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
        log_exits = np.log(1 / model.hmms.self_loops[states] - 1).sum()
        word = model.words[arc["word"]] if arc["word"] >= 0 else ""
        log_weight = round(float(arc["weight"] - log_exits), 3)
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


def _rivals(model: Model, x: Array, text: str, count: int) -> Rivals:
    if not 1 <= count <= limits.RIVALS:
        raise refuse("rivals", f"is {count}", f"Ask for 1 to {limits.RIVALS}")
    search = RivalSearch(
        DecodingGraph.for_training(model, exact=True).for_strings(), count, spares=SPARES
    )
    return search.find(model.hmms, _dataset(model, x, text))


def _criterion(criterion: str | Criterion) -> Criterion:
    if not isinstance(criterion, str):
        return criterion
    if criterion not in catalogue.KINDS:
        raise refuse("criterion", f"there is no '{criterion}'", suggest(criterion, catalogue.KINDS))
    return catalogue.make_criterion(Discriminative(criterion=criterion))


def misclassification_measure(model: Model, x: Array, text: str, rivals: int = 1) -> Array:
    """Return the misclassification measure d of each rival of `text`, of shape (rivals,).

    d = (g(rival) - g(text)) / the number of frames in which their paths differ, where g is a path's
    log score. The best rival is first, and d >= 0 is an error. With single words or phrases the
    nearest different one is a rival too, as in training, and the highest values of d are returned.
    """
    found = _rivals(model, x, text, rivals)
    (d,) = measure(model.hmms.mixtures, found).d
    return np.sort(d)[::-1][:rivals] if found.first_always_counts else d


def loss(
    model: Model, x: Array, text: str, criterion: str | Criterion = "lm-mce", rivals: int = 1
) -> float:
    """Return the criterion's loss on `x`, whose transcript is `text`, against its best rivals.

    `criterion` is a name, or a function as docs/method.md describes.
    """
    found = _rivals(model, x, text, rivals)
    return gradients.accumulate(model.hmms.mixtures, _criterion(criterion), found).total


def gradient(
    model: Model, x: Array, text: str, criterion: str | Criterion = "lm-mce", rivals: int = 1
) -> Gradient:
    """Return the gradient of `loss`, with the paths held fixed. It points uphill."""
    mixtures, found = model.hmms.mixtures, _rivals(model, x, text, rivals)
    accumulated = gradients.accumulate(mixtures, _criterion(criterion), found)
    return gradients.gradient(mixtures, accumulated.statistics)


def gpd_step(
    model: Model,
    x: Array,
    text: str,
    criterion: str | Criterion = "lm-mce",
    rivals: int = 1,
    learning_rate: float = USUAL_RATE,
) -> Model:
    """Return a new model, one step of generalised probabilistic descent (GPD) down `loss`.

    The step is scaled as training scales its steps.
    """
    mixtures, found = model.hmms.mixtures, _rivals(model, x, text, rivals)
    function = _criterion(criterion)
    accumulated = gradients.accumulate(
        mixtures, function, found, Preconditioner.for_criterion(function)
    )
    stepped = optimisers.gpd_step(mixtures, accumulated.statistics, learning_rate)
    return replace(model, hmms=model.hmms.with_mixtures(stepped))
