"""A real scheduler and worker processes on this machine give the bytes of a local run."""

import asyncio
import os
import re
import signal
import subprocess
import threading
import time

import distributed
import djcane
import pytest
from distributed import Client, LocalCluster

JOB = {"num_walks": 20, "partitions": 2, "memory": "256MiB", "train_ratio": 0.5}
LOCAL = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": None}


@pytest.fixture(scope="module")
def client():
    workers = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "1GiB"}
    with LocalCluster(**workers, **LOCAL) as cluster, Client(cluster) as it:
        yield it


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return djcane.generate(tmp_path_factory.mktemp("graph"), nodes=2000, edges=10_000)


def results(folder):
    files = [*folder.glob("*.parquet"), *folder.glob("walks/*")]
    return {file.name: hash(file.read_bytes()) for file in files}


@pytest.fixture(scope="module")
def expected(graph):
    run = djcane.run(graph, **JOB)
    return results(run.path)


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def wait_for(folder, pattern):
    wait_until(lambda: any(folder.glob(f"djcane-state/stages/{pattern}")))


def test_workers_do_the_work_and_give_the_same_bytes(client, graph, expected, tmp_path):
    djcane.run(graph, out=tmp_path, client=client, **JOB)
    assert results(tmp_path) == expected
    assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_a_worker_may_die_halfway_through_a_task(client, graph, expected, tmp_path):
    before = set(client.run(os.getpid).values())

    def kill():
        wait_for(tmp_path, "skipgram.*/task-4.json")
        while not (busy := [worker for worker, tasks in client.processing().items() if tasks]):
            time.sleep(0.001)
        os.kill(client.run(os.getpid, workers=busy[:1])[busy[0]], signal.SIGKILL)

    threading.Thread(target=kill, daemon=True).start()
    djcane.run(graph, out=tmp_path, client=client, **JOB)
    assert results(tmp_path) == expected
    client.wait_for_workers(2, timeout=120)
    assert set(client.run(os.getpid).values()) != before


def test_the_driver_may_restart_on_the_cluster_or_off_it(client, graph, expected, tmp_path):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in JOB.items()]
    local = ["djcane", "run", graph, "--out", tmp_path, *flags]
    spread = [*local, "--scheduler", client.scheduler.address]
    for command, task in ((spread, 3), (local, 9), (spread, 15)):
        with subprocess.Popen(command) as driver:
            wait_for(tmp_path, f"skipgram.*/task-{task}.json")
            driver.kill()
    subprocess.run(spread, check=True)
    assert results(tmp_path) == expected


def test_a_worker_s_error_reaches_the_caller(client, graph, tmp_path):
    def limit_files(size):
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    client.run(limit_files, 10_000)
    with pytest.raises(RuntimeError, match="make room on the disk"):
        djcane.run(graph, out=tmp_path, client=client, **JOB)
    client.run(limit_files, -1)


def test_the_budget_stays_below_the_point_where_dask_pauses_a_worker(client, data, tmp_path):
    job = {"out": tmp_path, "client": client, "dimensions": 8}
    with pytest.raises(ValueError, match=r"raise the limit to \d+MiB, or use 'memory'") as raised:
        djcane.embed(data, memory="900MiB", **job)
    limit, most = map(int, re.findall(r"(\d+)MiB", str(raised.value))[-2:])
    idle = max(client.run(lambda dask_worker: dask_worker.monitor.get_process_memory()).values())
    assert idle / 2**20 + 900 < 0.8 * limit
    assert djcane.embed(data, **job).metrics["memory_budget"] == most << 20


def test_workers_that_come_late_share_the_tasks(graph, tmp_path):
    """The first worker has a thread for every task, and is held up in one of them."""

    def hold_up():
        from djcane import _native

        def call(*arguments):
            while not (tmp_path / "go").exists():
                time.sleep(0.05)
            return run_task(*arguments)

        run_task = _native.call
        _native.call = call

    def open_orders():
        return len(subprocess.check_output(["djcane", "tasks", tmp_path / "run"]).splitlines())

    walk = ["djcane", "walk", graph, "--out", tmp_path / "run", "--num-walks=80", "--partitions=8"]
    with LocalCluster(n_workers=1, threads_per_worker=8, **LOCAL) as cluster, Client(cluster) as it:
        it.run(hold_up)
        with subprocess.Popen([*walk, "--scheduler", cluster.scheduler_address]) as driver:
            try:
                wait_until(lambda: any(it.processing().values()))
                assert open_orders() > 2
                cluster.scale(2)
                wait_until(lambda: open_orders() == 1)
            finally:
                (tmp_path / "go").touch()
        assert driver.returncode == 0


def test_a_wait_may_end_in_asyncio_s_own_timeout(client, data, tmp_path, monkeypatch):
    """As on Python 3.10, where that is not the built-in TimeoutError."""

    def wait(*_):
        time.sleep(0.01)
        raise asyncio.TimeoutError

    monkeypatch.setattr(asyncio, "TimeoutError", type("TimeoutError", (Exception,), {}))
    monkeypatch.setattr(distributed, "wait", wait)
    run = djcane.embed(data, out=tmp_path, client=client, memory="256MiB", dimensions=8)
    assert djcane.status(run.path)["state"] == "finished"
