#!/usr/bin/env python3
"""Measure the times in docs/benchmarks.md. Run it on an idle machine, with GNU time installed.

DATA is as for evaluate.py. For --kaldi FOLDER:

    micromamba create -y -p FOLDER -c conda-forge 'kaldi=5.5.1172=cpu*'
"""

from measure import english_speed, speed
from measure.harness import run_sections

if __name__ == "__main__":
    run_sections(
        __doc__,
        speed.kaldi, speed.kernels, speed.threads, speed.optimisers, speed.commands, speed.calls,
        english_speed.english, speed.scale, speed.awkward, speed.cluster,
    )  # fmt: skip
