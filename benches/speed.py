"""Times djcane beside its peers, which it installs from PyPI into environments of their own."""

from __future__ import annotations

import functools
import gzip
import os
import shutil
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import harness
import numpy as np
import pandas as pd
import quality
from threadpoolctl import threadpool_limits

HERE = Path(__file__).resolve().parent
PEERS = Path(os.environ.get("DJCANE_PEERS", harness.ROOT / "target" / "peers"))
PACKAGES = {
    "grape": ["ensmallen==0.8.100", "numpy"],
    "pecanpy": ["pecanpy==2.0.9", "numpy<2"],
    "pycleora": ["pycleora==3.2.1"],
}
# The walks from each node, and their length.
WORK = {"pubmed": (10, 80), "arxiv-ai": (4, 80), "com-dblp": (1, 40)}


@functools.cache
def peer_python(package: str) -> Path:
    python = PEERS / package / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", PEERS / package], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *PACKAGES[package]], check=True)
    return python


class Bench:
    """The real graphs, and a folder to work in."""

    def __init__(self, data: Path, work: Path) -> None:
        self.data, self.work, self.out = data, work, work / "run"

    def peer(self, name: str, graph: str) -> tuple[float, quality.Embedding]:
        edges, saved = self.work / f"{graph}.tsv", self.work / "peer.npz"
        with gzip.open(self.data / graph / "edges.csv.gz", "rt") as table:
            edges.write_text(table.read().partition("\n")[2].replace(",", "\t"))
        python = peer_python(name.split("_")[0])
        seconds = harness.measure(
            python, HERE / "peers.py", name, edges, *WORK[graph], saved
        ).result
        arrays = np.load(saved)
        return seconds, (pd.Index(arrays["ids"]), arrays["vectors"])

    def ours(self, command: str, *flags: object) -> float:
        """The median of five whole processes, each in an empty folder."""
        times = []
        for _ in range(5):
            shutil.rmtree(self.out, ignore_errors=True)
            times.append(harness.djcane(command, *flags, "--out", self.out).seconds)
        return sorted(times)[2]

    def flags(self, graph: str) -> list[object]:
        walks, length = WORK[graph]
        edges = self.data / graph / "edges.csv.gz"
        return ["--edges", edges, "--num-walks", walks, "--walk-length", length]

    def score(self, embedding: quality.Embedding, graph: str) -> str:
        if (self.data / graph / "labels.csv.gz").exists():
            return f"{quality.accuracy(embedding, self.data / graph):.1f}"
        return f"{quality.neighbour_share(embedding, self.data / graph):.1f}% neighbours"


def compare(work: str, ours: float, peer: str, theirs: float, scores: str = "") -> None:
    harness.row(work, f"{ours:.2f} s", peer, f"{theirs:.2f} s", f"{theirs / ours:.1f}x", scores)


def embed(bench: Bench) -> None:
    for graph, (walks, length) in WORK.items():
        ours = bench.ours("embed", *bench.flags(graph))
        score = bench.score(quality.of_run(bench.out), graph)
        for peer in ("GRAPE", "PecanPy")[: 2 if graph == "pubmed" else 1]:
            theirs, vectors = bench.peer(peer.lower(), graph)
            scores = f"{score} / {bench.score(vectors, graph)}"
            compare(f"`embed` {graph}, {walks} x {length}", ours, peer, theirs, scores)


def kernel(bench: Bench) -> None:
    """Skip-gram's arithmetic on pubmed against a large product of floats, the practical peak."""
    square = np.ones((4096, 4096), np.float32)
    with threadpool_limits(harness.THREADS):
        peak = 2 * 4096**3 / min(timeit.repeat(lambda: square @ square, number=1, repeat=5))
    shutil.rmtree(bench.out, ignore_errors=True)
    run = harness.djcane("embed", *bench.flags("pubmed"), "--out", bench.out)
    walks = pd.read_parquet(bench.out / "walks")["walk"]
    # Four centres meet each distinct context and 8 negatives, in three products of 128 columns.
    spans = [
        (max(at - reach, 0), at + 4 + reach) for at in range(0, 80, 4) for reach in range(1, 11)
    ]
    targets = 8 + np.mean([len(set(walk[a:b])) for walk in walks[:200] for a, b in spans])
    rate = len(walks) * 80 * targets * 128 * 6 / run.stage_seconds("Skip-gram")
    figures = f"{rate / 1e9:.0f} of {peak / 1e9:.0f} billion operations a second"
    harness.row(
        "Skip-gram's stage, pubmed", "", "NumPy's product", "", f"{rate / peak:.0%}", figures
    )


def fast(bench: Bench) -> None:
    ours = bench.ours("embed", "--edges", bench.data / "pubmed" / "edges.csv.gz", "--pipeline=fast")
    theirs, vectors = bench.peer("pycleora", "pubmed")
    scores = [bench.score(each, "pubmed") for each in (quality.of_run(bench.out), vectors)]
    compare("`embed --pipeline fast` pubmed", ours, "pycleora", theirs, " / ".join(scores))


def walks(bench: Bench) -> None:
    for graph in ("arxiv-ai", "com-dblp"):
        ours = bench.ours("walk", *bench.flags(graph))
        compare(f"`walk` {graph}, uniform", ours, "GRAPE", bench.peer("grape_walks", graph)[0])
    for graph in ("pubmed", "arxiv-ai"):
        theirs = bench.peer("pecanpy_walks", graph)[0]
        guided = ["--walk=guided", "--labels", bench.data / graph / "labels.csv.gz"]
        for name, flags in (("node2vec", ["--p=0.5", "--q=2"]), ("guided", guided)):
            ours = bench.ours("walk", *bench.flags(graph), *flags)
            compare(f"`walk` {graph}, {name}", ours, "PecanPy node2vec", theirs)


def commands(bench: Bench) -> None:
    """Commands that have no peer, and Python beside the command line."""
    import djcane

    def alone(work: str, seconds: float, remark: str = "") -> None:
        harness.row(work, f"{seconds:.2f} s", "", "", "", remark)

    for graph in ("cora", "pubmed"):
        ours, times = bench.ours("run", bench.data / graph, "--train-ratio=0.8"), []
        alone(f"`run` {graph}, 80% training", ours)
        for _ in range(3):
            started = time.perf_counter()
            djcane.run(bench.data / graph, train_ratio=0.8, threads=harness.THREADS, progress=False)
            times.append(time.perf_counter() - started)
        compare(f"`djcane.run` {graph}", sorted(times)[1], "the command", ours)
    alone("`export` pubmed, word2vec", exported(bench))
    job = ("embed", bench.data / "com-dblp", "--out", bench.work / "again")
    harness.djcane(*job)
    alone("`embed` com-dblp, repeated", harness.djcane(*job).seconds)
    alone(
        "`links` pubmed", harness.djcane("links", bench.data / "pubmed", "--out", bench.out).seconds
    )
    alone("`predict` a withheld 20% of pubmed", *withheld(bench))
    star = bench.work / "star.csv"
    star.write_text("source,target\n" + "".join(f"hub,{leaf}\n" for leaf in range(100_000)))
    alone(
        "`embed` a star of 100,000, node2vec",
        bench.ours("embed", "--edges", star, "--p=0.25", "--q=4"),
    )
    million = bench.work / "million"
    harness.djcane("generate", "--nodes=1000000", "--edges=5000000", "--out", million)
    harness.djcane("embed", million, "--num-walks=1", "--walk-length=10", "--out", million)
    node = pd.read_parquet(million / "nodes.parquet")["node"][0]
    alone("`similar`, a million synthetic nodes", harness.djcane("similar", million, node).seconds)


def exported(bench: Bench) -> float:
    output = bench.work / "vectors.txt"
    return harness.djcane("export", bench.out, "--format=word2vec", "--output", output).seconds


def withheld(bench: Bench) -> tuple[float, str]:
    """Runs on pubmed without the test nodes of its first 80% split, then predicts those."""

    def read(name: str) -> pd.DataFrame:
        return pd.read_csv(bench.data / "pubmed" / f"{name}.csv.gz", dtype=str)

    orders, labels = read("orders"), read("labels").set_index("node")["label"]
    late = orders["node"][orders["order0"].astype(int) >= int(0.8 * len(labels))]
    for name, ids in (("edges", 2), ("features", 1), ("labels", 1)):
        table = read(name)
        is_late = table.iloc[:, :ids].isin(set(late)).any(axis=1)
        for part, rows in (("old", table[~is_late]), ("new", table[is_late])):
            (bench.work / part).mkdir(exist_ok=True)
            rows.to_csv(bench.work / part / f"{name}.csv", index=False)
    run, output = bench.work / "old-run", bench.work / "new.parquet"
    harness.djcane("run", bench.work / "old", "--out", run)
    seconds = harness.djcane("predict", run, bench.work / "new", "--output", output).seconds
    predicted = pd.read_parquet(output).set_index("node")["label"]
    return seconds, f"accuracy {100 * (predicted[late] == labels[late]).mean():.1f}"


def script(name: str) -> Callable[[Bench], None]:
    def run(bench: Bench) -> None:
        subprocess.run([sys.executable, HERE / name, bench.data], check=True)

    return run


def main() -> None:
    sections = {
        "embed": embed,
        "kernel": kernel,
        "fast": fast,
        "walks": walks,
        "commands": commands,
    }
    sections |= {"learners": script("learners.py"), "import": script("importing.py")}
    parser = harness.parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=sections, default=list(sections))
    arguments = parser.parse_args()
    harness.header(["Work", "djcane", "Peer", "Its time", "Ratio", "Quality: djcane / peer"])
    with harness.workspace() as work:
        for name in arguments.only:
            sections[name](Bench(arguments.data, work))


if __name__ == "__main__":
    main()
