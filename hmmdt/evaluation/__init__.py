"""Judging hypotheses against references: error rates, and how much of a difference is chance.

`error_rates` aligns transcripts and counts their errors. `significance` gives confidence intervals
and p-values from such counts, and `comparison` tests two systems from their transcripts.
"""
