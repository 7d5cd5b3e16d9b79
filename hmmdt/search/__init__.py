"""Searches for paths through a graph of HMM states.

`graph` compiles any grammar into such a graph, and `scoring` fills a (frames, states) matrix of log
likelihoods. `pruning` chooses which cells of that matrix are worth scoring.

The graph and the scores meet in the searches. `viterbi` finds the best path exactly, and `beam`
looks for it as frames arrive, in bounded memory. `nbest` finds the best word strings, and
`forward_backward` scores the paths through each cell. `phones` reads the phones off a path.

`surroundings` puts a grammar among pauses and other speech, and `operating_point` says what it
costs to pass between them. `decoding_graph` combines those with a model into the decision rule.
"""
