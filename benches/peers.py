"""Runs one peer on an edge file, and prints its time as JSON. Each has its own environment."""

from __future__ import annotations

import argparse
import json
import time
from collections.abc import Iterable
from typing import Any

import numpy as np

Result = tuple[float, Iterable[str], Any]


def grape_graph(edges: str) -> Any:
    from ensmallen import Graph

    return Graph.from_csv(
        edge_path=edges,
        directed=False,
        edge_list_separator="\t",
        edge_list_header=False,
        sources_column_number=0,
        destinations_column_number=1,
        verbose=False,
    )


def grape(job: argparse.Namespace) -> Result:
    """Walks and training; loading is not counted."""
    from ensmallen import models

    graph = grape_graph(job.edges)
    model = models.SkipGram(
        embedding_size=128,
        epochs=1,
        walk_length=job.length,
        iterations=job.walks,
        window_size=10,
        number_of_negative_samples=5,
        return_weight=1,
        explore_weight=1,
        learning_rate=0.025,
        verbose=False,
    )
    started = time.perf_counter()
    vectors = model.fit_transform(graph)[0]
    return time.perf_counter() - started, graph.get_node_names(), vectors


def grape_walks(job: argparse.Namespace) -> Result:
    """Uniform walks that stay in memory; loading is not counted."""
    graph = grape_graph(job.edges)
    started = time.perf_counter()
    graph.complete_walks(walk_length=job.length, iterations=job.walks)
    return time.perf_counter() - started, [], []


def pecanpy_graph(edges: str, kind: str, **bias: float) -> Any:
    from pecanpy import pecanpy as modes

    graph = getattr(modes, kind)(workers=2, **bias)
    graph.read_edg(edges, weighted=False, directed=False)
    return graph


def pecanpy(job: argparse.Namespace) -> Result:
    """Loading, walks and gensim's training."""
    started = time.perf_counter()
    graph = pecanpy_graph(job.edges, "FirstOrderUnweighted")
    vectors = graph.embed(128, job.walks, job.length, window_size=10, epochs=1)
    return time.perf_counter() - started, graph.nodes, vectors


def pecanpy_walks(job: argparse.Namespace) -> Result:
    """node2vec walks; loading and a first call, which compiles, are not counted."""
    graph = pecanpy_graph(job.edges, "SparseOTF", p=0.5, q=2)
    graph.simulate_walks(1, 2)
    started = time.perf_counter()
    graph.simulate_walks(job.walks, job.length - 1)
    return time.perf_counter() - started, [], []


def pycleora(job: argparse.Namespace) -> Result:
    """Loading and propagation, with its defaults at 128 columns."""
    import pycleora as cleora

    started = time.perf_counter()
    with open(job.edges) as lines:
        pairs = (line.strip().replace("\t", " ") for line in lines)
        graph = cleora.SparseMatrix.from_iterator(pairs, "complex::reflexive::node")
    vectors = cleora.embed(graph, feature_dim=128)
    return time.perf_counter() - started, graph.entity_ids, vectors


def main() -> None:
    peers = {peer.__name__: peer for peer in (grape, grape_walks, pecanpy, pecanpy_walks, pycleora)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=peers)
    parser.add_argument("edges", help="tab-separated, without a header")
    parser.add_argument("walks", type=int)
    parser.add_argument("length", type=int)
    parser.add_argument("output", help="an .npz file for the ids and vectors")
    job = parser.parse_args()
    seconds, ids, vectors = peers[job.peer](job)
    np.savez(job.output, ids=np.array(list(ids), str), vectors=np.asarray(vectors, np.float32))
    print(json.dumps(seconds))


if __name__ == "__main__":
    main()
