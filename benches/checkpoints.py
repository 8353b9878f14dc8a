"""What checkpoints cost each long stage, as a share of the default time between two.

A stage runs without checkpoints and with many. The time that they add, over their number, is the
cost of one. An import spaces them by their cost, and pays mostly for sending its drafts to the disk
all along, so its share is the whole of the time that is added.
"""

from __future__ import annotations

import shutil
import statistics
from pathlib import Path

import harness

DEFAULT_SECONDS = 45
NEVER = 1e8
REPEATS = 3


def cases(data: Path) -> list[tuple[str, str, float, list[object]]]:
    """A name, a stage, the seconds between its many checkpoints, and a command that has it."""
    edges = ["--edges", data / "edges.csv"]
    walks = ["--num-walks=2", "--walk-length=20"]
    features = ["--features", data / "features.csv"]
    labelled = [*features, "--labels", data / "labels.csv", "--train-ratio=0.9"]
    return [
        ("Import", "import edges", 2, ["import", "--edges", data / "large" / "edges.csv"]),
        ("Walks", "walks", 0.1, ["walk", *edges, "--num-walks=4", "--p=0.5", "--q=2"]),
        ("Skip-gram in memory", "Skip-gram", 0.25, ["embed", *edges, *walks]),
        ("Skip-gram on disk", "Skip-gram", 0.25, ["embed", *edges, *walks, "--memory=128MiB"]),
        ("Autoencoder", "autoencoder", 0.25, ["embed", *features, "--content=autoencoder"]),
        ("Classifier", "train classifier", 0.25, ["run", *labelled, "--classifier=mlp"]),
    ]


def timed(stage: str, command: list[object], interval: float, out: Path) -> tuple[float, int]:
    """The stage's time, and its tasks."""
    shutil.rmtree(out, ignore_errors=True)
    job = [*command[1:], f"--checkpoint-seconds={interval}", "--out", out]
    seconds = harness.djcane(str(command[0]), *job).stage_seconds(stage)
    status = harness.measure(harness.binary(), "status", out, "--json").result
    return seconds, next(each["tasks"] for each in status["stages"] if each["name"] == stage)


def main() -> None:
    harness.parser(__doc__, data=False).parse_args()
    with harness.workspace() as work:
        harness.djcane("generate", "--nodes=1000000", "--edges=10000000", "--out", work)
        large = ["--nodes=10000000", "--edges=100000000", "--features=0"]
        harness.djcane("generate", *large, "--out", work / "large")
        harness.header(["Stage", "Without", "With many", "Tasks", "Share"])
        for name, stage, interval, command in cases(work):
            runs = [
                [timed(stage, command, seconds, work / "run") for seconds in (NEVER, interval)]
                for _ in range(REPEATS)
            ]
            (plain, few), (cut, many) = map(statistics.median_low, zip(*runs, strict=True))
            share = (cut - plain) / ((many - few) * DEFAULT_SECONDS or plain)
            harness.row(name, f"{plain:.2f} s", f"{cut:.2f} s", f"{few}, {many}", f"{share:.1%}")


if __name__ == "__main__":
    main()
