"""The tables in docs/search.md: `recommend`, `topics` and `similar`, beside their peers."""

import argparse
import random
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import faiss
import igraph
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from harness import MIB, THREADS, djcane, header, parser, row, workspace
from numpy.typing import NDArray
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_mutual_info_score

QUERIES = 1000
K = 10
BUDGET = "256MiB"
RECALL = 0.95
# `recommend` does not read the structure vectors, so its runs make them cheaply.
SHORT_WALKS = ["--num-walks", 1, "--walk-length", 10]


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def read_vectors(run: Path) -> tuple[pd.Index, NDArray[np.float32]]:
    """The ids, and the public vectors at unit length."""
    table = pq.read_table(run / "embeddings.parquet")
    values = table["vector"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
    lengths = np.linalg.norm(values, axis=1, keepdims=True)
    return pd.Index(table["node"].to_pylist()), values / np.maximum(lengths, 1e-30)


def hide_references(arcs: pd.DataFrame) -> pd.DataFrame:
    """One reference of each of `QUERIES` papers that have five or more."""
    counts = arcs.source.value_counts().sort_index()
    papers = counts[counts >= 5].sample(QUERIES, random_state=0).index
    return arcs[arcs.source.isin(papers)].groupby("source").sample(1, random_state=0)


def baseline_recalls(arcs: pd.DataFrame, hidden: pd.DataFrame, years: pd.Series) -> list[float]:
    """The recall of Adamic-Adar and of shared references. Ties are in random order."""
    ends = [years.index.get_indexer(arcs[end]) for end in ("source", "target")]
    cites = sparse.csr_matrix((np.ones(len(arcs)), ends), shape=(len(years),) * 2)
    linked = ((cites + cites.T) > 0).astype(float)
    weights = sparse.diags(1 / np.log(np.maximum(linked.sum(axis=1).A1, 2)))
    papers, targets = (years.index.get_indexer(hidden[end]) for end in ("source", "target"))
    recalls = []
    for scores in (linked[papers] @ weights @ linked, (cites[papers] @ cites.T).power(2) @ cites):
        found = 0.0
        for paper, target, sparse_row in zip(papers, targets, scores, strict=True):
            own = sparse_row.toarray()[0]
            own[years.to_numpy() > years.iloc[paper]] = -1
            own[[paper, *linked[paper].indices]] = -1
            if own[target] > 0:
                found += np.clip((K - (own > own[target]).sum()) / (own == own[target]).sum(), 0, 1)
        recalls.append(found / len(hidden))
    return recalls


def recommend(arguments: argparse.Namespace) -> None:
    header(["Graph", "Adamic-Adar", "Shared references", "`recommend`", "`--all`", "Peak"])
    for graph in ("arxiv-1996", "ogbn-arxiv"):
        data = arguments.data / graph
        arcs = read(data / "edges.csv.gz").query("source != target").drop_duplicates()
        hidden = hide_references(arcs)
        arcs = arcs.drop(hidden.index)
        years = read(data / "years.csv.gz").set_index("node").year.astype(int)
        with workspace() as out:
            arcs.to_csv(out / "edges.csv", index=False)
            inputs = ["--edges", out / "edges.csv", "--years", data / "years.csv.gz"]
            inputs += [part for text in data.glob("text.*") for part in ("--text", text)]
            djcane("embed", *inputs, *SHORT_WALKS, "--out", out / "run")
            done = djcane("recommend", out / "run", "--all", "--output", out / "all.parquet")
            best = pd.read_parquet(out / "all.parquet")
        found = hidden.merge(best, left_on=["source", "target"], right_on=["query", "node"])
        recalls = [*baseline_recalls(arcs, hidden, years), len(found) / len(hidden)]
        cells = [f"{100 * recall:.1f}" for recall in recalls]
        row(graph, *cells, f"{done.seconds:.1f} s", f"{done.peak_bytes // MIB} MiB")


def topics(arguments: argparse.Namespace) -> None:
    header(["Graph", "Leiden", "k-means, as many as classes", "k-means, as many", "`topics`"])
    for graph in ("cora", "arxiv-1996"):
        data = arguments.data / graph
        with workspace() as out:
            djcane("embed", data, "--out", out / "run")
            djcane("topics", out / "run", "--output", out / "topics.parquet")
            ids, vectors = read_vectors(out / "run")
            found = pd.read_parquet(out / "topics.parquet").set_index("node").topic[ids]
        classes = read(data / "labels.csv.gz").set_index("node").label[ids]
        arcs = read(data / "edges.csv.gz")
        pairs = np.column_stack([ids.get_indexer(arcs.source), ids.get_indexer(arcs.target)])
        random.seed(0)
        network = igraph.Graph(len(ids), pairs.tolist()).simplify()
        partitions = [network.community_leiden("modularity", n_iterations=-1).membership]
        for count in (classes.nunique(), found.nunique()):
            partitions.append(KMeans(count, n_init=3, random_state=0).fit_predict(vectors))
        cells = [
            f"{100 * adjusted_mutual_info_score(classes, it):.1f}" for it in [*partitions, found]
        ]
        row(graph, *cells[:-1], f"{cells[-1]} ({found.nunique()} topics)")


def synthetic_run(out: Path, nodes: int, *settings: object, titles: bool = False) -> Path:
    """Embeds a synthetic graph of 40 classes, with five edges for each node."""
    shape = ["--nodes", nodes, "--edges", 5 * nodes, "--classes", 40]
    djcane("generate", *shape, *["--titles"] * titles, "--out", out / "data")
    content = ["--text", out / "data/text.csv"] if titles else [out / "data"]
    edges = ["--edges", out / "data/edges.csv"] * titles
    djcane("embed", *content, *edges, *settings, "--out", out / "run")
    return out / "run"


def hnsw_rows(
    vectors: NDArray[np.float32],
    queries: NDArray[np.intp],
    recall_of: Callable[[NDArray[np.intp]], float],
) -> None:
    """Widens HNSW's search until it has the recall. The time of `queries` is scaled to all."""
    faiss.omp_set_num_threads(THREADS)
    index = faiss.IndexHNSWFlat(vectors.shape[1], 32, faiss.METRIC_INNER_PRODUCT)
    started = time.perf_counter()
    index.add(vectors)
    building = time.perf_counter() - started
    for breadth in (16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 2048):
        index.hnsw.efSearch = breadth
        started = time.perf_counter()
        found = index.search(vectors[queries], K + 1)[1]
        searching = (time.perf_counter() - started) * len(vectors) / len(queries)
        if recall_of(found) >= RECALL:
            break
    seconds = f"{building + searching:.0f} s ({building:.0f} s to build)"
    row(f"FAISS HNSW, M 32, efSearch {breadth}", f"{recall_of(found):.3f}", seconds, "")


def similar(arguments: argparse.Namespace) -> None:
    with workspace() as out:
        run = arguments.run or synthetic_run(out, arguments.nodes or 1_000_000)
        table = out / "all.parquet"
        done = djcane("similar", run, "--all", "--memory", BUDGET, "--output", table)
        ids, vectors = read_vectors(run)
        queries = np.random.default_rng(0).choice(len(ids), 2 * QUERIES, replace=False)
        rows = pd.read_parquet(table, filters=[("query", "in", list(ids[queries]))])
    exact = faiss.knn(vectors[queries], vectors, K + 1, faiss.METRIC_INNER_PRODUCT)[1]
    truth = [set(nodes[nodes != query][:K]) for query, nodes in zip(queries, exact, strict=True)]

    def recall_of(found: Iterable[Iterable[int]]) -> float:
        return sum(len(a & set(b)) for a, b in zip(truth, found, strict=True)) / K / len(truth)

    lists = rows.groupby("query").node.agg(list)[ids[queries]]
    recall = recall_of(ids.get_indexer(nodes) for nodes in lists)
    header([f"{len(ids):,} nodes, {vectors.shape[1]} columns", "Recall at 10", "Time", "Peak"])
    stated = f"{recall:.3f} (states {done.result['recall'] or 1:.3f})"
    row("`similar --all`", stated, f"{done.seconds:.0f} s", f"{done.peak_bytes // MIB} MiB")
    hnsw_rows(vectors, queries, recall_of)


def large(arguments: argparse.Namespace) -> None:
    header(["Synthetic nodes", "Command", "Time", "Peak"])
    nodes = arguments.nodes or 5_000_000
    with workspace() as out:
        run = arguments.run or synthetic_run(out, nodes, *SHORT_WALKS, titles=True)
        title = djcane("similar", run, "P1", "-k", 1).result[0]["title"]
        for command, *flags in (
            ["topics", "--output", out / "topics.parquet"],
            ["similar", "--query", title],
        ):
            done = djcane(command, run, *flags, "--memory", BUDGET)
            row(
                f"{nodes:,}",
                f"`{command} {flags[0]}`",
                f"{done.seconds:.2f} s",
                f"{done.peak_bytes // MIB} MiB",
            )


def main() -> None:
    tables = {table.__name__: table for table in (recommend, topics, similar, large)}
    options = parser(__doc__)
    options.add_argument("tables", nargs="*", help=f"some of {', '.join(tables)} (all)")
    options.add_argument("--nodes", type=int, help="the size of the synthetic graph")
    options.add_argument("--run", type=Path, help="a finished run to use in its place")
    arguments = options.parse_args()
    for name in arguments.tables or tables:
        tables[name](arguments)


if __name__ == "__main__":
    main()
