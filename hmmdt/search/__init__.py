"""Searches for paths through a graph of HMM states.

`graph` compiles any grammar into such a graph, and `scoring` fills a (frames, states) matrix of log
likelihoods. `pruning` chooses which cells of that matrix are worth scoring.

The graph and the scores meet in the searches. `viterbi` finds the best path exactly, and `beam`
looks for it as frames arrive, in bounded memory. `nbest` finds the best word strings, and
`forward_backward` scores the paths through each cell. `phones` reads the phones off a path.

`operating_point` sets the costs and thresholds that decide between words and no words.
`decoding_graph` combines them with a model and a grammar into the recogniser's decision rule.
"""
