"""Kills runs at random moments, and makes each step of their commits fail.

Every run must then finish with the bytes of one that was left alone.
"""

from __future__ import annotations

import hashlib
import itertools
import json
import random
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import harness

METHODS = [
    ["--memory=1GiB"],
    ["--memory=48MiB", "--dimensions=512", "--num-walks=2", "--walk-length=20"],
    ["--memory=64MiB", "--pipeline=paper", "--num-walks=2", "--walk-length=20"],
    ["--memory=64MiB", "--walk=gat2vec", "--classifier=mlp", "--num-walks=1", "--partitions=2"],
]
# A fresh run is killed within so many seconds, so that the short first stages are hit too.
FIRST_LIFE = 0.03
# Every system call by which a file gets its name, reaches the disk, or goes.
COMMIT_CALLS = "fsync fdatasync rename renameat renameat2 link linkat unlink unlinkat"


def hashes(run: Path) -> dict[str, str]:
    files = [*run.glob("*.parquet"), *run.glob("walks/*")]
    return {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}


def expect(is_so: bool, fault: str) -> None:
    if not is_so:
        sys.exit(fault)


def stage_of(run: Path) -> str:
    """The first stage that is not done."""
    status = subprocess.run(
        [harness.binary(), "status", run, "--json"], capture_output=True, check=False
    )
    stages = json.loads(status.stdout)["stages"] if status.returncode == 0 else []
    unfinished = (stage for stage in stages if stage["done"] < max(stage["tasks"], 1))
    return next((stage["name"] for stage in unfinished), "first or last moments")


def kill_at_random(work: Path, kills: int, nodes: int, seed: int) -> None:
    data, run, chance, hit = work / "data", work / "run", random.Random(seed), Counter[str]()
    graph = ["--nodes", nodes, "--edges", 5 * nodes, "--features=300", "--labelled=0.05"]
    harness.djcane("generate", *graph, "--out", data)
    for done, method in enumerate(METHODS, 1):
        job = ["run", data, "--train-ratio=0.5", "--checkpoint-seconds=0.02", *method]
        seconds = harness.djcane(*job, "--out", work / "whole").seconds
        whole, longest = hashes(work / "whole"), FIRST_LIFE
        while hit.total() < kills * done / len(METHODS):
            threads = f"--threads={chance.randint(1, 3)}"
            command = [harness.binary(), *job, threads, "--quiet", "--out", run]
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
            try:
                expect(process.wait(chance.uniform(0, longest)) == 0, f"{command} failed")
                expect(hashes(run) == whole, f"{command} gave other bytes")
                shutil.rmtree(run)
                longest = FIRST_LIFE
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
                hit[stage_of(run)] += 1
                longest = min(2 * longest, seconds / 3)
                expect(hashes(run).items() <= whole.items(), f"{command} showed a partial file")
        harness.djcane(*job, "--out", run)
        expect(hashes(run) == whole, f"{job} gave other bytes")
        shutil.rmtree(run)
        shutil.rmtree(work / "whole")
    print(f"{hit.total()} kills, and the same bytes every time:", dict(hit.most_common()))


def fail_each_commit_step(work: Path) -> None:
    """A run replaces a finished one, while strace breaks one system call after another."""
    data, old, run, broken = work / "small", work / "old", work / "run", 0
    harness.djcane(
        "generate", "--nodes=60", "--edges=200", "--features=20", "--labelled=1", "--out", data
    )
    job = ["run", data, "--threads=1", "--dimensions=8", "--train-ratio=0.5"]
    # The old run reads the edges another way, so that they are imported again, with checkpoints.
    job += ["--checkpoint-seconds=0.001"]
    harness.djcane(*job, "--directed", "--seed=1", "--out", old)
    harness.djcane(*job, "--out", work / "new")
    before, whole = hashes(old), hashes(work / "new")
    for call in COMMIT_CALLS.split():
        for step in itertools.count(1):
            shutil.rmtree(run, ignore_errors=True)
            shutil.copytree(old, run)
            fault = "signal=KILL" if broken % 2 else "error=ENOSPC"
            trace = ["strace", "-f", "-o", work / "trace", "-e", f"trace=?{call}"]
            trace += ["-e", f"inject=?{call}:{fault}:when={step}"]
            ended = subprocess.run(
                [*trace, harness.binary(), *job, "--out", run], capture_output=True, check=False
            )
            if ended.returncode == 0 and "INJECTED" not in (work / "trace").read_text():
                break
            place, broken = f"{fault} at {call} number {step}", broken + 1
            expect(ended.returncode in (0, 1, -9), f"{place}: {ended.stderr.decode()}")
            shown = hashes(run).items()
            expect(
                all(file in before.items() or file in whole.items() for file in shown),
                f"{place} showed a partial file",
            )
            harness.djcane(*job, "--out", run)
            expect(hashes(run) == whole, f"{place} gave other bytes")
    expect(broken > 0, "strace broke no system call")
    print(f"{broken} steps of the commit failed, and the bytes were the same every time")


def main() -> None:
    parser = harness.parser(__doc__, data=False)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--nodes", type=int, default=30_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    started = time.monotonic()
    with harness.workspace() as work:
        kill_at_random(work, arguments.kills, arguments.nodes, arguments.seed)
        fail_each_commit_step(work)
    print(f"in {time.monotonic() - started:.0f} s")


if __name__ == "__main__":
    main()
