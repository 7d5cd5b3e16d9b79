"""What hmmdt changes in the process, and what it keeps on the machine."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from conftest import RATE, cli, samples_of
from threadpoolctl import threadpool_info, threadpool_limits

import hmmdt
from hmmdt.corpus.kaldi import write_directory
from hmmdt.features.cepstra import Cepstra

USE_A_KERNEL = """
import numpy as np
from hmmdt.decoding.adaptation import TransformSums
print(TransformSums(np.ones((1, 1, 1)), np.zeros((1, 1)), 4.0).best_transform()[0, 0])
"""


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_blas_has_one_thread_in_our_work_and_its_own_in_the_callers(
    recognizer, sets, clip, monkeypatch
):
    ours, callers, analyse = set(), set(), Cepstra.analyse
    monkeypatch.setattr(Cepstra, "analyse", lambda *a: ours.update(blas_threads()) or analyse(*a))
    samples = samples_of(clip)
    with threadpool_limits(2):
        for call in (
            lambda: [recognizer.recognize(samples, RATE)],
            lambda: [recognizer.align(samples, clip.text, RATE)],
            lambda: [hmmdt.feature_vectors(recognizer.model, samples, RATE)],
            lambda: recognizer.events(np.array_split(samples, 20), RATE, partial=True),
            lambda: recognizer.decode(sets["train"], jobs=2),
        ):
            for _ in call():
                callers |= blas_threads()
    assert (ours, callers) == ({1}, {2})


@pytest.mark.parametrize(
    "change",
    [
        "numba.version_info = (0, 99, 0)",
        "del numba.core.caching.CompileResultCacheImpl",
        "del numba.core.caching.Cache._load_overload",
    ],
)
def test_a_new_numba_costs_at_most_a_compilation(change, tmp_path):
    program = f"import numba, numba.core.caching; {change}\n{USE_A_KERNEL}"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert float(subprocess.check_output([sys.executable, "-c", program], env=environment)) == 2
    assert list(tmp_path.rglob("*.nbc"))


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


def test_kernels_that_were_compiled_ahead_are_read_from_a_folder_that_is_read_only(tmp_path):
    """Root can write anywhere, so the program is made to find that it cannot."""
    read_only = "import tempfile; tempfile.TemporaryFile = lambda **_: open('/', 'w')\n"

    def messages(program):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        command = [
            sys.executable,
            "-c",
            f"import logging; logging.basicConfig(level=20)\n{program}",
        ]
        return subprocess.run(command, env=environment, capture_output=True, check=True).stderr

    assert b"cannot be kept" in messages(read_only + USE_A_KERNEL)
    assert b"kept for next time" in messages(USE_A_KERNEL)
    assert len(list(tmp_path.rglob("*.nbc"))) == 1
    assert messages(read_only + USE_A_KERNEL) == b""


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
    lines = subprocess.check_output([sys.executable, "-c", FORK, "0.04"], text=True).splitlines()
    processes, squares = zip(*map(str.split, lines), strict=True)
    assert list(map(int, squares)) == [n**2 for n in range(40)]
    assert len(set(processes)) == 3

    with subprocess.Popen([sys.executable, "-c", FORK, "0.2"], stdout=subprocess.PIPE) as parent:
        next(line for line in parent.stdout if int(line.split()[0]) != parent.pid)
        parent.kill()
        parent.communicate(timeout=30)  # the pipe stays open while any of its copies lives


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the workers are threads")
def test_ctrl_c_ends_forked_work_whenever_it_comes():
    at_fork = "import os, signal; os.register_at_fork(before=lambda: signal.raise_signal(2))"
    done = subprocess.run(
        [sys.executable, "-c", at_fork + FORK, "0.04"], capture_output=True, timeout=30
    )
    assert done.returncode == -signal.SIGINT
    assert len(done.stdout.splitlines()) == 2  # those from before the fork

    with subprocess.Popen([sys.executable, "-c", FORK, "0.3"], stdout=subprocess.PIPE) as parent:
        next(line for line in parent.stdout if int(line.split()[0]) != parent.pid)
        for _ in range(2):
            time.sleep(0.05)
            parent.send_signal(signal.SIGINT)
        try:
            assert parent.wait(30) == -signal.SIGINT
        finally:
            parent.kill()


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the workers are threads")
def test_a_killed_worker_is_named_as_the_cause(utterances, tmp_path):
    many = [
        u._replace(
            id=f"{n}-{u.id}", recording=u.recording._replace(path=f"/{'./' * n}{u.recording.path}")
        )
        for n in range(7)
        for u in utterances
    ]
    write_directory(tmp_path / "data", many)
    program = "import os; os.register_at_fork(after_in_child=os.abort); import hmmdt.__main__"
    command = (
        sys.executable,
        "-c",
        program,
        "features",
        tmp_path / "data",
        tmp_path / "out",
        "--jobs=2",
    )
    printed = subprocess.run(command, capture_output=True, text=True).stderr
    assert printed.startswith("error: A worker process was killed, perhaps for lack of memory. ")


def test_forked_decoding_equals_one_thread(quick, utterances, tmp_path):
    many = [u._replace(id=f"{n}-{u.id}", speaker=None) for n in range(7) for u in utterances]
    write_directory(tmp_path / "data", many)
    one, two = (cli("decode", quick, tmp_path / "data", "--jobs", n).stdout for n in (1, 2))
    assert one == two and len(one.splitlines()) == len(many)


USE_EVERY_OPTION = """
import gc, sys
from numba.core.dispatcher import Dispatcher
import hmmdt
from hmmdt.compiling import call_every_kernel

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


def test_compiling_ahead_covers_all_that_any_option_needs(quick, sets, tmp_path):
    subprocess.run(
        [sys.executable, "-c", USE_EVERY_OPTION, quick, sets["dev"], tmp_path], check=True
    )
