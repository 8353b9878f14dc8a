"""Measures runs that do not fit their budget: time, memory and disk against the plan."""

from __future__ import annotations

import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import harness
import quality
from harness import MIB


def files_in(folder: Path) -> Iterator[Path]:
    for parent, _, names in os.walk(folder):
        yield from (Path(parent) / name for name in names)


def used_disk(folder: Path) -> int:
    """Asks the file system, since sorts spill to files that have no name."""
    return shutil.disk_usage(folder).used


def evict(folder: Path) -> None:
    """Drops the folder's files from the page cache, writing them out first."""
    for path in files_in(folder):
        with suppress(FileNotFoundError), open(path, "rb") as file:
            os.fdatasync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@contextmanager
def meanwhile(action: Callable[[], object]) -> Iterator[None]:
    """Repeats `action` four times a second."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(0.25):
            action()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def whole_run(work: Path, nodes: int) -> None:
    data, out = work / f"data-{nodes}", work / f"run-{nodes}"
    harness.djcane("generate", "--nodes", nodes, "--edges", 10 * nodes, "--out", data)
    job = [data, "--memory=256MiB", "--num-walks=4", "--walk-length=20", "--out", out]
    plan, disk = harness.djcane("plan", *job).result, [used_disk(work)]
    with meanwhile(lambda: disk.append(used_disk(work))):
        run = harness.djcane("run", *job)
    planned = {stage["name"]: stage for stage in plan["stages"]}
    harness.header(
        [f"{nodes:,} nodes", "Time, s", "Planned", "Peak, MiB", "Planned", "Written, GB"]
    )
    for stage in run.result["metrics"]["stages"]:
        forecast = planned.get(stage["name"], {"seconds": 0, "memory": 0})
        times = (f"{each['seconds']:.1f}" for each in (stage, forecast))
        memory = (stage["peak_memory"] // MIB, forecast["memory"] // MIB)
        harness.row(stage["name"], *times, *memory, f"{stage['bytes_written'] / 1e9:.1f}")
    memory = (run.peak_bytes // MIB, plan["memory"] // MIB)
    harness.row("whole run", f"{run.seconds:.1f}", f"{plan['seconds']:.1f}", *memory, "")
    [(name, score)] = run.result["metrics"]["scores"].items()
    print(f"\nPeak disk {(max(disk) - disk[0]) / 1e9:.1f} GB, planned {plan['disk'] / 1e9:.1f} GB.")
    print(
        f"{1e6 * run.seconds / nodes:.0f} µs a node; {name} micro-F1 {100 * score['micro_f1']:.1f}."
    )
    shutil.rmtree(data)
    shutil.rmtree(out)


def out_of_core(work: Path) -> None:
    """Two million nodes have 977 MiB of tables, ten times a budget of 97 MiB."""
    data, out, tokens = work / "data", work / "run", 2_000_000 * 4 * 20
    harness.djcane("generate", "--nodes=2000000", "--edges=20000000", "--features=0", "--out", data)
    job = ["--edges", data / "edges.csv", "--num-walks=4", "--walk-length=20", "--out", out]
    harness.header(["`embed`", "Time, s", "Peak, MiB", "Skip-gram's bytes a token"])
    for memory, evicts in (("8GiB", False), ("97MiB", False), ("97MiB", True)):
        with meanwhile(lambda evicts=evicts: evicts and evict(out)):
            run = harness.djcane("embed", *job, "--memory", memory)
        [stage] = (each for each in run.result["metrics"]["stages"] if each["name"] == "Skip-gram")
        moved = (stage["bytes_read"] + stage["bytes_written"]) / tokens
        name = f"`--memory {memory}`" + (", files evicted from the page cache" if evicts else "")
        harness.row(name, f"{run.seconds:.1f}", run.peak_bytes // MIB, f"{moved:.0f}")
        shutil.rmtree(out)


def partitions(work: Path, data: Path) -> None:
    """Tables of 4 and 20 times the budget get about as many slices; `--partitions` forces them."""
    harness.header(["Graph", "Tables", "Accuracy", "Neighbours among the 10 nearest, %"])
    for graph, walks in (("pubmed", 10), ("arxiv-ai", 4)):
        job = ["--edges", data / graph / "edges.csv.gz", "--num-walks", walks, "--walk-length=80"]
        for count in (None, 4, 20):
            forced = ["--partitions", count] if count else []
            harness.djcane("embed", *job, *forced, "--memory=256MiB", "--out", work / "run")
            vectors = quality.of_run(work / "run")
            scores = (
                measure(vectors, data / graph)
                for measure in (quality.accuracy, quality.neighbour_share)
            )
            name = f"`--partitions {count}`" if count else "in memory"
            harness.row(graph, name, *(f"{score:.1f}" for score in scores))


def main() -> None:
    sections = ["run", "out-of-core", "partitions"]
    parser = harness.parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    parser.add_argument("--nodes", nargs="+", type=int, default=[500_000, 5_000_000])
    arguments = parser.parse_args()
    with harness.workspace() as work:
        for nodes in arguments.nodes if "run" in arguments.only else []:
            whole_run(work, nodes)
        if "out-of-core" in arguments.only:
            out_of_core(work)
        if "partitions" in arguments.only:
            partitions(work, arguments.data)


if __name__ == "__main__":
    main()
