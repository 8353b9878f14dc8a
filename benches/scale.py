"""Measures runs that do not fit their budget, on synthetic graphs with the shape of papers100M."""

from __future__ import annotations

import os
import shutil
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import harness
import pyarrow.parquet as pq
import quality
from harness import MIB

GIB = 1 << 30
EDGES_PER_NODE = 14.5
SHAPE = ["--features=128", "--classes=172", "--labelled=0.014"]
PAPERS = ["--nodes=111M", "--edges=1.6B", "--features=128", "--labels=1.5M", "--classes=172"]


def files_in(folder: Path) -> Iterator[Path]:
    for parent, _, names in os.walk(folder):
        yield from (Path(parent) / name for name in names)


def unnamed_files(folder: Path) -> Iterator[Path]:
    """Sorts spill to files that have no name, and that only the process's descriptors reach."""
    with suppress(OSError):
        for task in Path("/proc/self/task").iterdir():
            for child in (task / "children").read_text().split():
                under_time = Path(f"/proc/{child}/task/{child}/children").read_text().split()
                for process in [child, *under_time]:
                    descriptors = Path(f"/proc/{process}/fd").iterdir()
                    yield from (it for it in descriptors if it.readlink().is_relative_to(folder))


def used_disk(folder: Path) -> int:
    sizes = {}
    for path in [*files_in(folder), *unnamed_files(folder)]:
        with suppress(FileNotFoundError):
            status = path.stat()
            sizes[status.st_ino] = 512 * status.st_blocks
    return sum(sizes.values())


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


def generate(work: Path, nodes: int, *shape: str) -> Path:
    data = work / "data"
    shutil.rmtree(data, ignore_errors=True)
    size = ["--nodes", nodes, "--edges", int(EDGES_PER_NODE * nodes)]
    harness.djcane("generate", "--layout=ogb", *size, *shape, "--out", data)
    return data


def graph_alone(work: Path, nodes: int) -> Path:
    return generate(work, nodes, "--features=0", "--labelled=0")


def budget(nodes: int) -> str:
    """In proportion to 1.5 GiB for 20 million nodes, and at least 256 MiB."""
    return f"--memory={max(256, 1536 * nodes // 20_000_000)}MiB"


def by_name(stages: list[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    return {stage["name"]: stage for stage in stages}


def whole_run(work: Path, nodes: int, flags: list[str]) -> None:
    """The default `run` against its plan."""
    out = work / "run"
    job = [generate(work, nodes, *SHAPE), budget(nodes), *flags, "--out", out]
    plan = harness.djcane("plan", *job).result
    disk = [0]
    with meanwhile(lambda: disk.append(used_disk(out))):
        run = harness.djcane("run", *job)
    planned = by_name(plan["stages"])
    columns = ["Time, s", "Planned", "CPU, s", "Peak, MiB", "Planned", "Written, GB"]
    harness.header([f"{nodes:,} nodes, `{budget(nodes)}`", *columns])
    for stage in run.result["metrics"]["stages"]:
        forecast = planned.get(stage["name"], {"seconds": 0, "memory": 0})
        times = (
            f"{it:.1f}" for it in (stage["seconds"], forecast["seconds"], stage["cpu_seconds"])
        )
        memory = (stage["peak_memory"] // MIB, forecast["memory"] // MIB)
        harness.row(stage["name"], *times, *memory, f"{stage['bytes_written'] / 1e9:.1f}")
    times = (f"{it:.1f}" for it in (run.seconds, plan["seconds"], run.cpu_seconds))
    harness.row("whole run", *times, run.peak_bytes // MIB, plan["memory"] // MIB, "")
    print(
        f"\nFor each node: {1e6 * run.seconds / nodes:.0f} µs, a peak of {max(disk) / nodes:.0f}"
        f" bytes of disk, and {used_disk(out) / nodes:.0f} at the end. The plan has"
        f" {plan['disk'] / max(disk):.2f}x the disk and {plan['seconds'] / run.seconds:.2f}x the"
        f" time. Test micro-F1 {100 * run.result['metrics']['scores']['test']['micro_f1']:.1f}."
    )


def papers_plan(work: Path, threads: int) -> Any:
    flags = ["--memory=8GiB", "--threads", threads, "--out", work / "none"]
    return harness.djcane("plan", *PAPERS, *flags).result


def papers(work: Path, _nodes: int, _flags: list[str]) -> None:
    """What `plan` says of papers100M."""
    plan = papers_plan(work, 32)
    harness.header(["papers100M, `--memory=8GiB`", "Threads", "Disk in use, GiB", "Time, min"])
    for stage in [*plan["stages"], plan | {"name": "whole run", "threads": 32}]:
        minutes = f"{stage['seconds'] / 60:.1f}"
        harness.row(stage["name"], stage["threads"], stage["disk"] // GIB, minutes)


def resumed(work: Path, nodes: int, flags: list[str]) -> None:
    """`embed` with narrow vectors and short walks, killed in Skip-gram and started again."""
    out = work / "run"
    narrow = ["--dimensions=16", "--walk-length=10", "--window-size=5", "--memory=8GiB", *flags]
    job = [str(graph_alone(work, nodes)), *narrow, "--out", str(out)]
    disk = [0]
    started = time.monotonic()
    with meanwhile(lambda: disk.append(used_disk(out))):
        command = [harness.binary(), "embed", "--quiet", f"--threads={harness.THREADS}", *job]
        with subprocess.Popen(command) as first:
            while not any(out.glob("djcane-state/stages/skipgram.*/task-3.json")):
                if first.poll() is not None:
                    raise SystemExit("`embed` ended before it could be killed")
                time.sleep(0.01)
            status = Path(f"/proc/{first.pid}/status").read_text()
            first.kill()
        killed = time.monotonic() - started
        run = harness.djcane("embed", *job)
    peak = max(run.peak_bytes, int(status.split("VmHWM:")[1].split()[0]) << 10)
    harness.header(["Nodes", "Arcs", "Vectors", "Killed at, s", "Rest, s", "Peak, MiB", "Disk, GB"])
    vectors = pq.read_metadata(out / "embeddings.parquet").num_rows
    counts = (f"{it:,}" for it in (nodes, 2 * run.result["import"]["edges"], vectors))
    harness.row(
        *counts, f"{killed:.0f}", f"{run.seconds:.0f}", peak // MIB, f"{max(disk) / 1e9:.1f}"
    )


def threads(work: Path, nodes: int, flags: list[str]) -> None:
    """One thread against two, and from there an estimate for 32 by Amdahl's law."""
    out = work / "run"
    job = [generate(work, nodes, *SHAPE), budget(nodes), *flags, "--out", out]
    one = harness.djcane("run", *job, "--threads=1")
    shutil.rmtree(out)
    two = harness.djcane("run", *job, "--threads=2")
    alone = by_name(one.result["metrics"]["stages"])
    large = by_name(papers_plan(work, 32)["stages"])
    columns = ["One thread, s", "Two, s", "Serial, s", "Threads at 111M nodes", "32, estimated, s"]
    harness.header([f"{nodes:,} nodes", *columns])
    stages = two.result["metrics"]["stages"]
    estimate = two.seconds - sum(stage["seconds"] for stage in stages)
    for stage in stages:
        whole = alone[stage["name"]]["seconds"]
        # Whatever time one of two threads was idle counts as serial.
        serial = min(max(2 * stage["seconds"] - stage["cpu_seconds"], 0), whole)
        usable = large.get(stage["name"], {"threads": 1})["threads"]
        many = serial + (whole - serial) / usable
        estimate += many
        times = (f"{it:.2f}" for it in (whole, stage["seconds"], serial))
        harness.row(stage["name"], *times, usable, f"{many:.2f}")
    harness.row("whole run", one.seconds, two.seconds, "", "", f"{estimate:.2f}")
    print(
        f"\nTwo threads are {one.seconds / two.seconds:.2f}x as fast as one."
        f" The estimate for 32 is {one.seconds / estimate:.1f}x."
    )


def out_of_core(work: Path, nodes: int, flags: list[str]) -> None:
    """Skip-gram's tables take 512 bytes a node, and the smaller budget is a tenth of that."""
    out = work / "run"
    job = [graph_alone(work, nodes), "--num-walks=4", "--walk-length=20", *flags, "--out", out]
    small = f"{512 * nodes // 10 // MIB}MiB"
    harness.header([f"`embed`, {nodes:,} nodes", "Time, s", "CPU, s", "Peak, MiB", "Skip-gram, s"])
    for memory, evicts in (("8GiB", False), (small, False), (small, True)):
        with meanwhile((lambda: evict(out)) if evicts else (lambda: None)):
            run = harness.djcane("embed", *job, "--memory", memory)
        name = f"`--memory {memory}`" + (", files evicted from the page cache" if evicts else "")
        times = (f"{it:.1f}" for it in (run.seconds, run.cpu_seconds))
        harness.row(name, *times, run.peak_bytes // MIB, f"{run.stage_seconds('Skip-gram'):.1f}")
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


SECTIONS = {
    "run": (whole_run, [1_000_000, 20_000_000]),
    "papers": (papers, [0]),
    "resumed": (resumed, [111_000_000]),
    "threads": (threads, [500_000]),
    "out-of-core": (out_of_core, [2_000_000]),
}


def main() -> None:
    parser = harness.parser(__doc__, data=False)
    parser.epilog = "Other flags go to djcane. Files are written under $TMPDIR."
    parser.add_argument("section", choices=[*SECTIONS, "partitions"])
    parser.add_argument("--nodes", nargs="+", type=int, help="in place of the section's own sizes")
    parser.add_argument("--data", type=Path, help="real graphs, for `partitions`")
    arguments, flags = parser.parse_known_args()
    if arguments.section == "partitions":
        if arguments.data is None:
            parser.error("`partitions` needs --data")
        with harness.workspace() as work:
            partitions(work, arguments.data)
        return
    measure, sizes = SECTIONS[arguments.section]
    for nodes in arguments.nodes or sizes:
        with harness.workspace() as work:
            measure(work.resolve(), nodes, flags)


if __name__ == "__main__":
    main()
