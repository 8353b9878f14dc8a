"""What checkpoints cost each long stage, as a share of its time.

A stage runs without checkpoints and with many; the quickest of three runs counts. Where each task
ends in a checkpoint, the added time over the added tasks is the cost of one, which is set against
the default time between two. Elsewhere a checkpoint mostly syncs files that are written anyway.
That is lost in the noise between runs, so the share is that of all syncs, as strace times them.
"""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from pathlib import Path

import harness

DEFAULT_SECONDS = 45
NEVER = 1e8
REPEATS = 3


@dataclass
class Case:
    """A stage, a command that has it, and the seconds between its many checkpoints."""

    name: str
    stage: str
    command: list[object]
    interval: float
    tasks_are_checkpoints: bool = True


def cases(data: Path) -> list[Case]:
    edges = ["--edges", data / "edges.csv"]
    embed = ["embed", *edges, "--num-walks=2", "--walk-length=20"]
    features = ["--features", data / "features.csv"]
    run = ["run", *features, "--labels", data / "labels.csv", "--train-ratio=0.9"]
    large = ["import", "--edges", data / "large" / "edges.csv"]
    return [
        Case("Import in memory", "import edges", large, 2, tasks_are_checkpoints=False),
        Case("Import in 1 GiB", "import edges", [*large, "--memory=1GiB"], 2, False),
        Case("Walks", "walks", ["walk", *edges, "--num-walks=2", "--p=0.5", "--q=2"], 0.1),
        Case("Skip-gram in memory", "Skip-gram", embed, 0.25),
        Case("Skip-gram on disk", "Skip-gram", [*embed, "--memory=128MiB"], 2, False),
        Case("Autoencoder", "autoencoder", ["embed", *features, "--content=autoencoder"], 0.25),
        Case("Classifier", "train classifier", [*run, "--classifier=mlp"], 0.25),
    ]


def timed(case: Case, interval: float, out: Path) -> tuple[float, int]:
    """The stage's time, and its tasks."""
    shutil.rmtree(out, ignore_errors=True)
    command, stage = case.command, case.stage
    job = [*command[1:], f"--checkpoint-seconds={interval}", "--out", out]
    seconds = harness.djcane(str(command[0]), *job).stage_seconds(stage)
    status = harness.measure(harness.binary(), "status", out, "--json").result
    return seconds, next(each["tasks"] for each in status["stages"] if each["name"] == stage)


def share_of_syncs(case: Case, work: Path) -> float:
    shutil.rmtree(work / "run")
    calls = "trace=fsync,fdatasync,sync_file_range"
    trace = ["strace", "-f", "--seccomp-bpf", "-c", "-w", "-o", work / "trace", "-e", calls]
    job = [*case.command, f"--checkpoint-seconds={case.interval}", "--out", work / "run"]
    run = harness.measure(*trace, harness.binary(), *job, "--threads", harness.THREADS)
    total = (work / "trace").read_text().splitlines()[-1]
    return float(total.split()[1]) / run.seconds


def main() -> None:
    parser = harness.parser(__doc__, data=False)
    parser.add_argument("--only", nargs="+", default=[""], help="how the stages' names begin")
    only = tuple(parser.parse_args().only)
    with harness.workspace() as work:
        harness.djcane("generate", "--nodes=1000000", "--edges=10000000", "--out", work)
        large = ["--nodes=10000000", "--edges=100000000", "--features=0"]
        harness.djcane("generate", *large, "--out", work / "large")
        harness.header(["Stage", "Without", "With many", "Tasks", "Share"])
        for case in (case for case in cases(work) if case.name.startswith(only)):
            runs = [
                [timed(case, interval, work / "run") for interval in (NEVER, case.interval)]
                for _ in range(REPEATS)
            ]
            (plain, few), (cut, many) = map(min, zip(*runs, strict=True))
            if case.tasks_are_checkpoints:
                share = (cut - plain) / (many - few) / DEFAULT_SECONDS
            else:
                share = share_of_syncs(case, work)
            times = (f"{seconds:.2f} s" for seconds in (plain, cut))
            harness.row(case.name, *times, f"{few}, {many}", f"{share:.2%}")


if __name__ == "__main__":
    main()
