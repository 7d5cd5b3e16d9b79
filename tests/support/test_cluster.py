"""A real Dask scheduler and worker processes, on loopback."""

import subprocess
import sys

import pytest
from conftest import QUICK, as_options, cli
from distributed import Client, LocalCluster


@pytest.fixture
def cluster():
    with LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0", protocol="tcp"
    ) as scheduler:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler_address]
        command += ["--nthreads=1", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
        workers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            with Client(scheduler) as client:
                client.wait_for_workers(2, timeout=60)
            yield scheduler.scheduler_address, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_the_model_is_the_local_one_though_a_worker_is_killed(cluster, quick, sets, tmp_path):
    address, workers = cluster
    command = [
        "hmmdt",
        "run",
        quick / "config.toml",
        "--out",
        tmp_path,
        "--scheduler",
        address,
    ]
    with subprocess.Popen(
        command + as_options(QUICK), stderr=subprocess.PIPE, text=True
    ) as process:
        next(line for line in process.stderr if line.startswith("ML:"))
        workers[0].kill()
        messages = process.stderr.read()
    assert process.returncode == 0, messages
    assert (tmp_path / "model.npz").read_bytes() == (quick / "model.npz").read_bytes()
    decode = "decode", quick, sets["test"], "--json"
    assert cli(*decode, "--scheduler", address).stdout == cli(*decode).stdout


def test_systems_and_seeds_side_by_side_give_the_local_results(cluster, sets, tmp_path):
    (tmp_path / "c.toml").write_text(
        "data.seeds = 2\nml.mixtures = 1\nexamples.final_pass = true\n[systems.ml]\n"
        "[systems.mce]\ndiscriminative = { epochs = 1, rate = 0.02 }\n"
    )
    command = ["run", "c.toml", "--stop-stage", 4, *(f"--{n}={path}" for n, path in sets.items())]
    local = cli(*command, "--out", "local", cwd=tmp_path)
    remote = cli(*command, "--out", "remote", "--scheduler", cluster[0], "--stage", 1, cwd=tmp_path)
    assert remote.stdout == local.stdout
    assert "ML:" in local.stderr and "ML:" not in remote.stderr  # the workers trained them
    first, second = (tmp_path / out / "mce/model.npz" for out in ("local", "remote"))
    assert first.read_bytes() == second.read_bytes()
