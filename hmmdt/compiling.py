"""Compiling every kernel ahead of time, for an image or a system that cannot be written to."""

import numpy as np

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.lexicon import Lexicon
from hmmdt.acoustic.mixtures import Mixtures
from hmmdt.acoustic.statistics import Statistics, feature_slopes, full_moments, score_cells
from hmmdt.corpus.samples import Sound
from hmmdt.decoding.adaptation import TransformSums
from hmmdt.features.cepstra import Cepstra
from hmmdt.features.dataset import Dataset
from hmmdt.features.layers import linear_layer
from hmmdt.features.segmenter import Segmenter
from hmmdt.kernels import network
from hmmdt.kernels.lanes import LANES
from hmmdt.search.beam import BeamSearch, fanout_of
from hmmdt.search.forward_backward import posteriors, word_margins
from hmmdt.search.graph import transcript_graphs
from hmmdt.search.nbest import best_strings
from hmmdt.search.scoring import score_all, score_near
from hmmdt.search.viterbi import best_paths


def call_every_kernel() -> None:
    """Call each kernel once on toy data, with the argument types that real work gives it."""
    sound = Sound(np.random.default_rng(0).random(1600, np.float32), 8000)
    Segmenter(sound.sample_rate, pause=1, longest=10).feed(sound.samples)
    (frames,) = Cepstra(8000).analyse([sound])
    batch, dims = Dataset.of_vectors([frames.values]).batch(), frames.values.shape[1]

    mixtures = Mixtures.single_gaussians(2, np.zeros(dims), np.ones(dims), np.zeros(dims))
    hmms = AcousticModel(mixtures, np.full(2, 0.5), Lexicon.whole_words([1], 1))
    graph, scores = transcript_graphs([(0,)], hmms), score_all(hmms, batch)
    word_margins(scores, graph, best_paths(scores, graph).segments())
    search = BeamSearch(graph, fanout_of(graph), 100.0)
    search.advance(scores)
    search.free_links()
    search.with_states(search.finish(), scores)
    best_strings(scores, graph, 1)
    pruned = posteriors(scores, graph, 0.1)
    score_near(hmms, batch, pruned.cells)
    score_cells(mixtures, batch, pruned.cells)
    Statistics.zeros(mixtures).add(mixtures, batch, pruned.cells, np.exp(pruned.gaps))
    feature_slopes(mixtures, batch, pruned.cells, pruned.gaps)
    full_moments(batch, np.zeros(len(frames.times)), 1, np.ones(len(frames.times)))
    TransformSums(np.ones((1, 1, 1)), np.zeros((1, 1)), 1.0).best_transform()

    rows = np.ones((1, LANES), np.float32)
    network.layer_norm(rows, rows)
    network.gelu(rows)
    linear_layer(rows, rows[0, :1])(rows)
    network.softmax_rows(rows, LANES)
