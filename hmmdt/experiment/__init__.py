"""Configs, stages and their files, results and the report."""
