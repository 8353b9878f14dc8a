"""Kills runs and updates at random moments, and makes each step of their commits fail.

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
from typing import Any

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


def survives(job: list[Any], chance: random.Random, longest: float) -> bool:
    """Runs a command on a random number of threads, and kills it within `longest` seconds."""
    command = [harness.binary(), *job, f"--threads={chance.randint(1, 3)}", "--quiet"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    try:
        expect(process.wait(chance.uniform(0, longest)) == 0, f"{command} failed")
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
        return False
    return True


def shows_only(run: Path, *versions: dict[str, str]) -> bool:
    """Whether each public file is that of one of the versions."""
    return all(any(file in each.items() for each in versions) for file in hashes(run).items())


def generate(data: Path, nodes: int) -> None:
    graph = ["--nodes", nodes, "--edges", 5 * nodes, "--features=300", "--labelled=0.05"]
    harness.djcane("generate", *graph, "--out", data)


def kill_at_random(work: Path, kills: int, nodes: int, seed: int) -> None:
    data = work / "data"
    run = work / "run"
    chance = random.Random(seed)
    hit = Counter[str]()
    generate(data, nodes)
    for done, method in enumerate(METHODS, 1):
        job = ["run", data, "--train-ratio=0.5", "--checkpoint-seconds=0.02", *method]
        seconds = harness.djcane(*job, "--out", work / "whole").seconds
        whole, longest = hashes(work / "whole"), FIRST_LIFE
        while hit.total() < kills * done / len(METHODS):
            if survives([*job, "--out", run], chance, longest):
                expect(hashes(run) == whole, f"{job} gave other bytes")
                shutil.rmtree(run)
                longest = FIRST_LIFE
            else:
                hit[stage_of(run)] += 1
                longest = min(2 * longest, seconds / 3)
                expect(shows_only(run, whole), f"{job} showed a partial file")
        harness.djcane(*job, "--out", run)
        expect(hashes(run) == whole, f"{job} gave other bytes")
        shutil.rmtree(run)
        shutil.rmtree(work / "whole")
    print(f"{hit.total()} kills, and the same bytes every time:", dict(hit.most_common()))


def kill_updates(work: Path, kills: int, nodes: int, seed: int) -> None:
    """An update brings the last rows of each table, with enough labels to fit again."""
    old = work / "before"
    run = work / "updated"
    chance = random.Random(seed)
    generate(work / "growing", nodes)
    for table, share in {"edges.csv": 0.9, "features.csv": 0.9, "labels.csv": 0.8}.items():
        header, *rows = (work / "growing" / table).read_text().splitlines(keepends=True)
        cut = int(share * len(rows))
        for part, kept in (("first", rows[:cut]), ("later", rows[cut:])):
            (work / part).mkdir(exist_ok=True)
            (work / part / table).write_text(header + "".join(kept))
    harness.djcane("run", work / "first", "--memory=64MiB", "--num-walks=2", "--out", old)
    job = ["update", run, work / "later", "--memory=64MiB", "--checkpoint-seconds=0.02"]
    shutil.copytree(old, run)
    seconds = harness.djcane(*job).seconds
    whole = hashes(run)
    hits = 0
    while hits < kills:
        shutil.rmtree(run)
        shutil.copytree(old, run)
        longest = FIRST_LIFE
        while not survives(job, chance, longest):
            hits += 1
            longest = min(2 * longest, 2 * seconds)
            expect(shows_only(run, hashes(old), whole), f"{job} showed a partial file")
        expect(hashes(run) == whole, f"{job} gave other bytes")
    print(f"{hits} kills of an update, and the same bytes every time")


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
            expect(shows_only(run, before, whole), f"{place} showed a partial file")
            harness.djcane(*job, "--out", run)
            expect(hashes(run) == whole, f"{place} gave other bytes")
    expect(broken > 0, "strace broke no system call")
    print(f"{broken} steps of the commit failed, and the bytes were the same every time")


def refuse_every_sync(work: Path) -> None:
    """Some network file systems have no sync, and a run must do without."""
    calls = "fsync,fdatasync"
    trace = ["strace", "-f", "-o", work / "trace", "-e", f"inject={calls}:error=EOPNOTSUPP"]
    job = [harness.binary(), "run", work / "small", "--out", work / "unsynced"]
    ended = subprocess.run([*trace, "-e", f"trace={calls}", *job], capture_output=True, check=False)
    expect(ended.returncode == 0, f"without syncs: {ended.stderr.decode()}")


def main() -> None:
    parser = harness.parser(__doc__, data=False)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--nodes", type=int, default=30_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    started = time.monotonic()
    with harness.workspace() as work:
        kill_at_random(work, arguments.kills, arguments.nodes, arguments.seed)
        kill_updates(work, arguments.kills // 4, arguments.nodes, arguments.seed)
        fail_each_commit_step(work)
        refuse_every_sync(work)
    print(f"in {time.monotonic() - started:.0f} s")


if __name__ == "__main__":
    main()
