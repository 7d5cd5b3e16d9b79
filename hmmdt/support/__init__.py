"""Plumbing that knows nothing of speech: arrays, files, errors, limits, progress and workers."""
