"""Writes tables, matrices and graphs in memory as files that the importer reads."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

_VALUE_COLUMNS = {"labels": "label", "years": "year"}
_VALUE_NAMES = {"label", "class", "text", "title", "abstract", "split", "year"}
# Small row groups let the importer stream them under any budget.
_GROUP_BYTES = 2 << 20


def _is_from(value: object, package: str) -> bool:
    """Tells a type without importing its package, which may be missing."""
    return any(kind.__module__.split(".")[0] == package for kind in type(value).__mro__)


def _texts(ids: Any) -> pa.Array:
    texts = [str(node) for node in ids]
    if len(set(texts)) < len(texts):
        raise ValueError("two nodes have the same id once they are written as text")
    return pa.array(texts, pa.string())


def _graph_tables(graph: Any) -> list[pa.Table]:
    """A NetworkX graph's edges, then its isolated nodes."""
    _texts(graph)
    edges = list(graph.edges(data="weight"))
    columns = {
        "source": pa.array([str(edge[0]) for edge in edges], pa.string()),
        "target": pa.array([str(edge[1]) for edge in edges], pa.string()),
    }
    if any(edge[2] is not None for edge in edges):
        columns["weight"] = pa.array([1.0 if edge[2] is None else float(edge[2]) for edge in edges])
    lone = _texts(node for node, degree in graph.degree() if degree == 0)
    nowhere = pa.array([[]] * len(lone), pa.list_(pa.string()))
    isolated = pa.table({"source": lone, "target": nowhere})
    return [pa.table(columns), isolated][: 1 + bool(len(lone))]


def _edge_table(edges: Any) -> pa.Table:
    """Rows of a source, a target and perhaps a weight; or an array of sources above targets."""
    if isinstance(edges, np.ndarray):
        if edges.shape == (2, 3):
            raise ValueError("a 2 x 3 array may be two edges or three: give a list of pairs")
        columns = list(edges if edges.shape[0] == 2 and edges.shape[-1] > 3 else edges.T)
    elif any(isinstance(edge, str) for edge in edges):
        raise ValueError(f"some of these files do not exist: {edges}")
    else:
        columns = list(zip(*edges, strict=True))
        columns[:2] = [[str(node) for node in ends] for ends in columns[:2]]
    if len(columns) not in (2, 3):
        raise ValueError("edges need a source, a target and perhaps a weight")
    return pa.table(dict(zip(("source", "target", "weight"), columns, strict=False)))


def _has_ids_in_index(name: str, frame: Any) -> bool:
    """Unnamed numbers may be left from a sort or a filter, so a first column of ids beats them."""
    if frame.index.name is not None or frame.index.dtype.kind not in "iu":
        return True
    first, heading = frame.iloc[:, 0], frame.columns[0]
    if frame.shape[1] == 1 or first.dtype.kind in "fb" or str(heading).lower() in _VALUE_NAMES:
        return True
    if name != "features" or first.dtype.kind not in "iu":
        return False
    is_long = frame.shape[1] == 3
    return not isinstance(heading, str) or not (first.is_unique or is_long)


def _frame_table(name: str, frame: Any) -> pa.Table:
    keeps_index = name != "edges" and _has_ids_in_index(name, frame)
    return pa.Table.from_pandas(frame.rename(columns=str), preserve_index=keeps_index)


def _tables(name: str, value: Any, row_ids: Any) -> list[pa.Table]:
    if _is_from(value, "networkx") and hasattr(value, "degree"):
        return _graph_tables(value)
    if _is_from(value, "pandas") and value.ndim == 2:
        return [_frame_table(name, value)]
    if hasattr(value, "column_names") or hasattr(value, "columns"):
        return [pa.table(value)]
    if name == "edges":
        return [_edge_table(value if isinstance(value, np.ndarray) else list(value))]
    column = _VALUE_COLUMNS.get(name, name)
    if isinstance(value, Mapping) or _is_from(value, "pandas"):
        ids, values = zip(*value.items(), strict=True)
        return [pa.table({"node": _texts(ids), column: pa.array(values, from_pandas=True)})]
    if row_ids is not None and len(row_ids) != len(value):
        raise ValueError(f"{name} has {len(value)} rows, but there are {len(row_ids)} ids")
    nodes = np.arange(len(value)) if row_ids is None else _texts(row_ids)
    return [pa.table({"node": nodes, column: pa.array(value, from_pandas=True)})]


def _write(name: str, value: Any, row_ids: Any, folder: Path) -> list[Path]:
    path = folder / name
    if name == "ids":
        ids = _texts(value).to_pylist()
        if any(node != node.strip() or len(node.splitlines()) != 1 for node in ids):
            raise ValueError("an id in `ids` is empty, or has a line break or outer spaces")
        path.write_text("".join(f"{node}\n" for node in ids), encoding="utf-8")
        return [path]
    if _is_from(value, "scipy"):
        from scipy import sparse

        sparse.save_npz(path, value.tocsr(), compressed=False)
        return [path.with_suffix(".npz")]
    if name in ("features", "labels") and isinstance(value, np.ndarray) and value.ndim == 2:
        np.save(path, value, allow_pickle=False)
        return [path.with_suffix(".npy")]
    paths = []
    for part, table in enumerate(_tables(name, value, row_ids)):
        paths.append(folder / f"{name}-{part}.parquet")
        group_rows = 1 + _GROUP_BYTES * table.num_rows // max(table.nbytes, 1)
        pq.write_table(table, paths[-1], group_rows, compression="none", use_dictionary=False)
    return paths


def write_all(inputs: dict[str, Any], folder: Path) -> dict[str, list[Path]]:
    """Writes each input into `folder`. `ids` names the rows of matrices and of plain lists."""
    return {name: _write(name, value, inputs.get("ids"), folder) for name, value in inputs.items()}
