#!/usr/bin/env python3
"""Measure the error rates in docs/accuracy.md.

DATA holds an4, arabic, commands, fsdd, speechocean, tidigits and noisy, each from `hmmdt prepare`.
The last two are from synthesise.py. speechocean's lexicon.txt goes beside its train folder.
"""

from measure import accuracy, guard, listening, phones
from measure.harness import run_sections

if __name__ == "__main__":
    run_sections(
        __doc__,
        accuracy.headline, accuracy.left_out, accuracy.peers, accuracy.criteria, accuracy.papers,
        accuracy.few_examples, accuracy.mismatch,
        listening.spotting, listening.rejection, listening.pins,
        phones.new_words, phones.boundaries,
        accuracy.pruning, accuracy.estimator, guard.guard,
    )  # fmt: skip
