"""Utilities that are not about speech: arrays, files, errors, limits, progress and workers."""
