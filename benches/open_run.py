"""Times Python's repeated `Run.similar`, and what data in memory costs against files."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from functools import partial

import djcane
import harness
import pandas as pd


def milliseconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - started)


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--graph", default="pubmed")
    arguments = parser.parse_args()
    folder = arguments.data / arguments.graph
    frames = {name: pd.read_csv(folder / f"{name}.csv.gz") for name in ("edges", "features")}
    files = {name: folder / f"{name}.csv.gz" for name in frames}
    job = {"threads": harness.THREADS, "progress": False}
    harness.header(["Call", "ms"])
    for name, inputs in (("files", files), ("frames", frames)):
        embed = partial(djcane.embed, **inputs, **job)
        harness.row(f"`embed` of {name}", f"{min(milliseconds(embed) for _ in range(2)):.0f}")
    run = djcane.run(**frames, labels=folder / "labels.csv.gz", classifier="logistic", **job)
    harness.row("`vectors`", f"{milliseconds(lambda: run.vectors):.1f}")
    first, *later = (milliseconds(partial(run.similar, node)) for node in run.ids[:201])
    harness.row("`similar`, the first", f"{first:.1f}")
    harness.row("`similar`, median of the next 200", f"{statistics.median(later):.1f}")


if __name__ == "__main__":
    main()
