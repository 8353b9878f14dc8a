"""How good structure vectors are, by measures that no tool here was built on."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

Embedding = tuple[pd.Index, np.ndarray]


def of_run(run: Path) -> Embedding:
    """The ids and vectors in a run's folder."""
    table = pq.read_table(run / "embeddings.parquet")
    vectors = table["vector"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
    return pd.Index(table["node"].to_pandas()), vectors


def accuracy(embedding: Embedding, graph: Path) -> float:
    """Logistic regression (C = 10) on unit vectors: the mean of three random halves, in percent."""
    ids, vectors = embedding
    labels = pd.read_csv(graph / "labels.csv.gz", dtype=str, keep_default_na=False)
    rows = ids.get_indexer(labels["node"])
    inputs, targets = normalize(vectors[rows[rows >= 0]]), labels["label"].to_numpy()[rows >= 0]
    scores = []
    for seed in range(3):
        train, test = np.array_split(np.random.default_rng(seed).permutation(len(targets)), 2)
        model = LogisticRegression(C=10, max_iter=300).fit(inputs[train], targets[train])
        scores.append(model.score(inputs[test], targets[test]))
    return 100 * float(np.mean(scores))


def neighbour_share(embedding: Embedding, graph: Path, sample: int = 2000) -> float:
    """Of a node's neighbours, up to ten, the share among its 10 nearest by cosine, in percent."""
    ids, vectors = embedding
    edges = pd.read_csv(graph / "edges.csv.gz", dtype=str, keep_default_na=False)
    ends = np.stack([ids.get_indexer(edges[end]) for end in ("source", "target")])
    ends = ends[:, ends[0] != ends[1]]
    arcs = np.unique(np.concatenate([ends[0] * len(ids) + ends[1], ends[1] * len(ids) + ends[0]]))
    degrees = np.bincount(arcs // len(ids), minlength=len(ids))
    nodes = np.random.default_rng(0).choice(np.flatnonzero(degrees), sample, replace=False)
    unit, shares = normalize(vectors), []
    for batch in np.array_split(nodes, sample // 100):
        cosines = unit[batch] @ unit.T
        cosines[np.arange(len(batch)), batch] = -2
        pairs = batch[:, None] * len(ids) + np.argpartition(-cosines, 10, axis=1)[:, :10]
        found = arcs[np.minimum(np.searchsorted(arcs, pairs), len(arcs) - 1)] == pairs
        shares.extend(found.sum(axis=1) / np.minimum(degrees[batch], 10))
    return 100 * float(np.mean(shares))
