"""One maximum-likelihood loop, one discriminative loop, and what they need."""
