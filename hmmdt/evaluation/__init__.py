"""Judging hypotheses against references: error rates, and how much of a difference is chance."""
