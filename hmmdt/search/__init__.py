"""Paths through a graph of HMM states.

`graph` compiles any grammar into one, and `scoring` fills a (frames, states) matrix of log
likelihoods. The two meet only in the searches: `viterbi`, `nbest` and `forward_backward`.
`pruning` chooses which cells of the matrix are worth scoring.
"""
