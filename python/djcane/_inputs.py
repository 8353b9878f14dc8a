"""Writes the inputs that are in memory as files that the importer reads."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from djcane import _networkx, _tables
from djcane._ids import TEXT, id_array, is_distinct
from djcane._keywords import TABLES
from djcane._paths import is_in_memory, names_a_matrix
from djcane._tables import NodeTable, is_from

# Small row groups let the importer stream them under any budget.
_GROUP_BYTES = 2 << 20
# The first of these with a row for each of its nodes gives the order of the results.
_ORDERING = ("features", "text", "edges", "labels")
_CONTENT = ("features", "text")


@dataclass
class Written:
    """The inputs as files."""

    settings: dict[str, Any] = field(default_factory=dict)
    """What replaces the caller's settings."""
    files: dict[Path, str] = field(default_factory=dict)
    """The keyword that each file stands for."""
    ids: pa.Array | None = None
    """The caller's ids, in its order. An empty array still tells their type."""


@dataclass
class _Inputs:
    """The inputs in memory, each in one of three forms."""

    edges: list[pa.Table] = field(default_factory=list)
    tables: dict[str, NodeTable] = field(default_factory=dict)
    matrices: dict[str, Any] = field(default_factory=dict)
    graph_nodes: pa.Array | None = None
    has_label_rows: bool = True
    """False for a dictionary of labels, whose order means nothing."""

    def unnamed(self) -> dict[str, int]:
        """The number of rows of each input that has no ids."""
        tables = {name: it.table.num_rows for name, it in self.tables.items() if it.ids is None}
        return {name: matrix.shape[0] for name, matrix in self.matrices.items()} | tables

    def orders(self) -> Iterator[tuple[str, pa.Array]]:
        """The ids of each input that lists its nodes once."""
        named = {name: rows.ids for name, rows in self.tables.items()} | {"edges": self.graph_nodes}
        for name in _ORDERING if self.has_label_rows else _ORDERING[:-1]:
            if (ids := named.get(name)) is not None and is_distinct(ids):
                yield name, ids


@contextmanager
def _converting(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, TypeError) as error:
        raise ValueError(f"{name!r} can't be read as a table: {error}") from error


def _as_matrix(name: str, value: Any) -> Any:
    """None unless `value` is a matrix. Two columns of edges are not one."""
    if is_from(value, "scipy"):
        return value.tocsr()
    is_array = getattr(value, "ndim", None) == 2 and not _tables.is_frame(value)
    is_adjacency = name == "edges" and is_array and value.shape[0] == value.shape[1] > 3
    if not is_adjacency and not (is_array and name in ("features", "labels", "orders")):
        return None
    matrix = np.asarray(value)
    return matrix.astype(np.float32) if name == "features" and matrix.dtype == object else matrix


def _ids_of_its_frame(series: Any, inputs: _Inputs, settings: Mapping[str, Any]) -> pa.Array | None:
    """A column of a frame that is also an input is about that frame's nodes, whatever its index."""
    for name, rows in inputs.tables.items():
        frame = settings[name]
        is_pair = is_from(series, "pandas") and is_from(frame, "pandas") and frame.ndim == 2
        if is_pair and series.name in frame.columns and series.index.equals(frame.index):
            return rows.ids
    return None


def _read(settings: Mapping[str, Any]) -> _Inputs:
    inputs = _Inputs(has_label_rows=not isinstance(settings.get("labels"), Mapping))
    edges = settings.get("edges")
    graph = edges if is_from(edges, "networkx") and hasattr(edges, "degree") else None
    names = [name for name in TABLES if name != "ids" and settings.get(name) is not None]
    for name in sorted(names, key=lambda name: not _tables.is_frame(settings[name])):
        value = settings[name]
        with _converting(name):
            if graph is not None and name == "edges":
                inputs.edges = _networkx.edge_tables(graph, settings)
                inputs.graph_nodes = id_array(graph)
            elif graph is not None and (attributes := _networkx.attribute_names(graph, value)):
                inputs.tables[name] = _networkx.attribute_table(name, graph, attributes, settings)
            elif not is_in_memory(name, value):
                continue
            elif (matrix := _as_matrix(name, value)) is not None:
                inputs.matrices[name] = matrix
            elif name == "edges":
                inputs.edges = [_tables.edge_table(value, settings)]
            elif (heading := _tables.series_name(value)) and (
                ids := _ids_of_its_frame(value, inputs, settings)
            ) is not None:
                inputs.tables[name] = _tables.column_table(name, value, ids, settings, heading)
            else:
                inputs.tables[name] = _tables.node_table(name, value, settings)
    return inputs


def _given_ids(ids: Any) -> pa.Array:
    if not is_in_memory("ids", ids):
        path = Path(ids[0] if isinstance(ids, list | tuple) else ids)
        if path.suffix == ".npy":
            ids = np.load(path, allow_pickle=False)
        else:
            ids = [line.strip().strip('"') for line in path.read_text("utf-8-sig").splitlines()]
            ids = [
                it for row, it in enumerate(ids) if it and (row or it.lower() not in ("node", "id"))
            ]
    with _converting("ids"):
        return _tables.distinct_ids(ids)


def _borrowed_ids(inputs: _Inputs) -> pa.Array | None:
    """Rows without ids are those of an input that has as many, unless its nodes are 0, 1, 2..."""
    unnamed = inputs.unnamed()
    for name, ids in inputs.orders():
        if set(unnamed.values()) != {len(ids)}:
            continue
        counted = pa.array(np.arange(len(ids))).cast(TEXT)
        texts = ids.cast(TEXT)
        if not texts.sort().equals(counted.sort()):
            return ids
        doubtful = [it for it in unnamed if it != "edges"]
        if name in _CONTENT and doubtful and not texts.equals(counted):
            raise ValueError(
                f"the rows of {doubtful[0]!r} may be those of {name!r}, or nodes 0, 1, 2...: "
                "say which with 'ids'"
            )
        break
    return None


def _row_ids(inputs: _Inputs, given: Any, next_id: Callable[[], int] | None) -> pa.Array | None:
    """The names of the rows that have none. None leaves them numbered from zero."""
    unnamed = inputs.unnamed()
    if given is not None:
        return _given_ids(given) if unnamed or is_in_memory("ids", given) else None
    if not unnamed:
        return None
    borrowed = _borrowed_ids(inputs)
    if borrowed is not None or next_id is None:
        return borrowed
    if "edges" in unnamed or unnamed.keys().isdisjoint(_CONTENT):
        raise ValueError(f"the rows of {next(iter(unnamed))!r} need 'ids' to tell their nodes")
    return pa.array(next_id() + np.arange(max(unnamed.values())))


def _caller_ids(inputs: _Inputs, rows: pa.Array | None, settings: Mapping[str, Any]) -> Any:
    if rows is not None:
        return rows
    for _, ids in inputs.orders():
        return ids
    kinds = [table.ids.type for table in inputs.tables.values() if table.ids is not None]
    kinds += [_tables.edge_id_type(table, settings) for table in inputs.edges if table.num_columns]
    return pa.array([], kinds[0]) if kinds else None


def _write_table(table: pa.Table, path: Path) -> Path:
    group_rows = 1 + _GROUP_BYTES * table.num_rows // max(table.nbytes, 1)
    pq.write_table(table, path, group_rows, compression="none", use_dictionary=False)
    return path


def _write_matrix(matrix: Any, path: Path) -> Path:
    if isinstance(matrix, np.ndarray):
        np.save(path, matrix, allow_pickle=False)
        return path.with_suffix(".npy")
    from scipy import sparse

    sparse.save_npz(path, matrix, compressed=False)
    return path.with_suffix(".npz")


def _write_ids(ids: pa.Array, path: Path) -> Path:
    texts = ids.cast(TEXT).to_pylist()
    if any(node != node.strip() or len(node.splitlines()) != 1 for node in texts):
        raise ValueError("an id in 'ids' is empty, or has a line break or outer spaces")
    # The heading keeps a first id of "node" from being taken for one.
    path.write_text("".join(f'"{node}"\n' for node in ["node", *texts]), encoding="utf-8")
    return path


def write(settings: Mapping[str, Any], folder: Path, next_id: Callable[[], int] | None) -> Written:
    """Writes the inputs among `settings` into `folder`.

    For nodes that join a run, `next_id` gives the number of the first row without an id.
    """
    frame: Any = settings.get("edges")
    if _tables.is_adjacency_frame(frame):
        settings = {**settings, "ids": frame.index, "edges": frame.to_numpy()}
    inputs = _read(settings)
    unnamed = inputs.unnamed()
    row_ids = _row_ids(inputs, settings.get("ids"), next_id)
    for name, count in unnamed.items():
        if row_ids is not None and count != len(row_ids):
            raise ValueError(f"{name!r} has {count} rows, but there are {len(row_ids)} ids")
    counted = pa.array(np.arange(max(unnamed.values()))) if unnamed else None
    rows = counted if row_ids is None else row_ids
    written = Written(ids=_caller_ids(inputs, rows, settings))

    paths = {name: [_write_matrix(it, folder / name)] for name, it in inputs.matrices.items()}
    for name, table in inputs.tables.items():
        if table.ids is None and rows is not None:
            table = _tables.with_ids(table, rows[: unnamed[name]])
        with _converting(name):
            paths[name] = [_write_table(table.table, folder / f"{name}.parquet")]
    for part, edges in enumerate(inputs.edges):
        paths.setdefault("edges", []).append(_write_table(edges, folder / f"edges-{part}.parquet"))
    if row_ids is not None:
        # The importer refuses ids that no matrix needs.
        is_needed = inputs.matrices or not unnamed or any(map(names_a_matrix, settings.values()))
        paths["ids"] = [_write_ids(row_ids, folder / "ids.txt")] if is_needed else []
    written.settings = paths
    written.files = {path: name for name, files in paths.items() for path in files}
    return written
