"""What hmmdt changes in the process, and what it keeps on the machine."""

import os
import subprocess
import sys

import pytest
from conftest import cli
from threadpoolctl import threadpool_info, threadpool_limits

from hmmdt.corpus.kaldi import write_directory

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


FORK = """
import os, sys, time
from hmmdt.support.pools import start_workers

def work(number):
    time.sleep(float(sys.argv[1]))
    return os.getpid(), number**2

with start_workers(2) as workers:
    for process, square in workers.for_python().map(work, range(40)):
        print(process, square, flush=True)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the workers are threads")
def test_forks_keep_the_order_and_end_with_their_parent():
    lines = subprocess.check_output([sys.executable, "-c", FORK, "0.01"], text=True).splitlines()
    processes, squares = zip(*map(str.split, lines), strict=True)
    assert list(map(int, squares)) == [n**2 for n in range(40)]
    assert len(set(processes)) == 3

    with subprocess.Popen([sys.executable, "-c", FORK, "0.2"], stdout=subprocess.PIPE) as parent:
        next(line for line in parent.stdout if int(line.split()[0]) != parent.pid)
        parent.kill()
        parent.communicate(timeout=30)  # the pipe stays open while any of its copies lives


def test_forked_decoding_equals_one_thread(quick, utterances, tmp_path):
    many = [u._replace(id=f"{n}-{u.id}", speaker=None) for n in range(7) for u in utterances]
    write_directory(tmp_path / "data", many)
    one, two = (cli("decode", quick, tmp_path / "data", "--jobs", n).stdout for n in (1, 2))
    assert one == two and len(one.splitlines()) == len(many)


USE_EVERY_OPTION = """
import gc, sys
from numba.core.dispatcher import Dispatcher
import hmmdt
from hmmdt.warm_up import call_every_kernel

def compiled():
    kernels = [own for own in gc.get_objects() if isinstance(own, Dispatcher)]
    return {own.__name__: len(own.signatures) for own in kernels if own.targetoptions.get("nogil")}

call_every_kernel()
before = compiled()
assert set(before.values()) == {1}, before
model, data, out = sys.argv[1:]
hmmdt.train_mce(model, data, out, settings={"discriminative.epochs": 1})
for options in ({}, {"reject": True}, {"grammar": "4", "pause": 2}):
    list(hmmdt.load(model, **options).decode(data, nbest=3))
list(hmmdt.load(model).align_data(data))
list(hmmdt.load(model).stream([bytes(range(200)) * 400], 44100))
assert compiled() == before, compiled()
"""


def test_the_warm_up_compiles_all_that_any_option_needs(quick, sets, tmp_path):
    subprocess.run(
        [sys.executable, "-c", USE_EVERY_OPTION, quick, sets["dev"], tmp_path], check=True
    )
