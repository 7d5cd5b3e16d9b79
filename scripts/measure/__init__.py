"""Every figure in the docs. scripts/evaluate.py and scripts/benchmark.py run these."""
