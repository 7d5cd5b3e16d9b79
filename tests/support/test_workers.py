"""What hmmdt changes in the process, and what it keeps on the machine."""

import os
import subprocess
import sys

from threadpoolctl import threadpool_info, threadpool_limits

USE_A_KERNEL = """
import numpy as np
from hmmdt.decoding.adaptation import TransformSums
print(TransformSums(np.ones((1, 1, 1)), np.zeros((1, 1)), 4.0).best_transform()[0, 0])
"""


def test_overlapping_calls_leave_blas_as_they_found_it(recognizer, sets):
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2):
        first, second = recognizer.decode(sets["dev"]), recognizer.decode(sets["test"])
        next(first), next(second), list(first)
        assert threads() == {1}
        list(second)
        assert threads() == {2}


def test_a_damaged_compile_cache_is_compiled_again(tmp_path):
    def run():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return float(subprocess.check_output([sys.executable, "-c", USE_A_KERNEL], env=environment))

    assert run() == 2
    for pattern in ("*.nbc", "*.nbi"):
        (path,) = tmp_path.rglob(pattern)
        content = path.read_bytes()
        third = len(content) // 3
        path.write_bytes(content[:third] + bytes(third) + content[2 * third :])
        assert run() == 2
