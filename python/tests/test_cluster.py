"""A real scheduler and worker processes on this machine give the bytes of a local run."""

import os
import signal
import subprocess
import threading
import time

import djcane
import pytest
from distributed import Client, LocalCluster

JOB = {"num_walks": 20, "partitions": 2, "memory": "256MiB", "train_ratio": 0.5}


@pytest.fixture(scope="module")
def client():
    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster) as it:
        yield it


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return djcane.generate(tmp_path_factory.mktemp("graph"), nodes=6000, edges=30_000)


def results(folder):
    files = [*folder.glob("*.parquet"), *folder.glob("walks/*")]
    return {file.name: hash(file.read_bytes()) for file in files}


@pytest.fixture(scope="module")
def expected(graph):
    run = djcane.run(graph, **JOB)
    return results(run.path)


def wait_for(folder, pattern):
    deadline = time.monotonic() + 60
    while not any(folder.glob(f"djcane-state/stages/{pattern}")):
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_workers_do_the_work_and_give_the_same_bytes(client, graph, expected, tmp_path):
    djcane.run(graph, out=tmp_path, client=client, **JOB)
    assert results(tmp_path) == expected
    assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_a_worker_may_die_halfway_through_a_task(client, graph, expected, tmp_path):
    before = set(client.run(os.getpid).values())

    def kill():
        wait_for(tmp_path, "skip-gram.*/task-4.json")
        while not (busy := [worker for worker, tasks in client.processing().items() if tasks]):
            time.sleep(0.001)
        os.kill(client.run(os.getpid, workers=busy[:1])[busy[0]], signal.SIGKILL)

    threading.Thread(target=kill, daemon=True).start()
    djcane.run(graph, out=tmp_path, client=client, **JOB)
    assert results(tmp_path) == expected
    client.wait_for_workers(2)
    assert set(client.run(os.getpid).values()) != before


def test_the_driver_may_restart_on_the_cluster_or_off_it(client, graph, expected, tmp_path):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in JOB.items()]
    local = ["djcane", "run", graph, "--out", tmp_path, *flags]
    spread = [*local, "--scheduler", client.scheduler.address]
    for command, task in ((spread, 3), (local, 9), (spread, 15)):
        with subprocess.Popen(command) as driver:
            wait_for(tmp_path, f"skip-gram.*/task-{task}.json")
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
