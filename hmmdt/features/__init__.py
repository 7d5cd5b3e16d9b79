"""Cepstra, their cache, and the normalised vectors that are made from them on demand."""
