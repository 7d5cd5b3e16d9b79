"""Whole experiments: configs, splits of the data, stages and their folder, results and the report.

`run` takes a `config` through every stage, and `systems` trains one system on one split.
"""
