"""Turns frames, series, dictionaries and lists into Arrow tables, and finds their ids."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from djcane._ids import id_array, is_distinct, plain

# These only tell which ids to give back. The importer decides how a table with ids is read.
ID_NAMES = ("newid", "node", "nodeid", "id", "paperid", "vertexid", "docid")
_VALUE_NAMES = {"label", "class", "category", "topic", "y", "text", "title", "abstract", "split"}
_COLUMN_SETTINGS = {"labels": "label_column", "text": "text_column", "years": "year_column"}
_DEFAULT_COLUMNS = {"labels": "label", "years": "year"}
_NARROW_COLUMNS = 16


@dataclass
class NodeTable:
    """A table about nodes."""

    table: pa.Table
    ids: pa.Array | None
    """The node of each row. None if the rows are known only by their position."""


def is_from(value: object, package: str) -> bool:
    """Tells a type without importing its package, which may be missing."""
    return any(kind.__module__.split(".")[0] == package for kind in type(value).__mro__)


def is_frame(value: object) -> bool:
    if is_from(value, "pandas"):
        return value.ndim == 2  # type: ignore[attr-defined,no-any-return]
    return hasattr(type(value), "columns") or hasattr(type(value), "column_names")


def is_adjacency_frame(value: Any) -> bool:
    """Whether `value` is a pandas frame with a row and a column for each node."""
    is_pandas = is_from(value, "pandas") and value.ndim == 2
    return bool(is_pandas and len(value) > 3 and value.index.equals(value.columns))


def column_names(settings: Mapping[str, Any], setting: str) -> list[str]:
    """The columns that a setting such as `text_column` gives by name, and not by number."""
    value = settings.get(setting)
    values = value if isinstance(value, list | tuple) else [value]
    return [it for it in values if isinstance(it, str) and not it.isdigit()]


def _bare(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def arrow_table(frame: Any, keeps_index: bool = False) -> pa.Table:
    """A pandas, Polars, DuckDB or Arrow table, with types that Parquet holds."""
    if is_from(frame, "pandas"):
        return pa.Table.from_pandas(frame.rename(columns=str), preserve_index=keeps_index)
    table = pa.table(frame.collect() if hasattr(type(frame), "collect") else frame)
    columns = [plain(column) for column in table.columns]
    return pa.table(columns, names=table.column_names, metadata=table.schema.metadata)


def _has_default_index(value: Any) -> bool:
    index = value.index
    is_counted = type(index).__name__ == "RangeIndex" and (index.start, index.step) == (0, 1)
    return is_counted and index.name is None


def _named_id_column(table: pa.Table, settings: Mapping[str, Any]) -> int | None:
    given = str(settings.get("id_column"))
    if given.isdigit() and 0 < int(given) <= table.num_columns:
        return int(given) - 1
    headings = [_bare(heading) for heading in table.column_names]
    for usual in (*map(_bare, column_names(settings, "id_column")), *ID_NAMES):
        if usual in headings:
            place = headings.index(usual)
            # A wide table of words may have a column for the word "node".
            is_narrow = table.num_columns <= _NARROW_COLUMNS
            if place == 0 or is_narrow or is_distinct(id_array(table.column(place))):
                return place
    return None


def _begins_with_ids(name: str, table: pa.Table, values: set[str]) -> bool:
    """Whether a first column with no usual name holds ids."""
    heading = table.column_names[0]
    first = plain(table.column(0))
    if table.num_columns == 1 or heading.isdigit() or heading.lower() in values:
        return False
    if not pa.types.is_integer(first.type):
        return first.type in (pa.string(), pa.large_string())
    holds_marks = (pc.max(first).as_py() or 0) <= 1
    may_repeat = name != "features" or table.num_columns == 3
    return is_distinct(first) or (may_repeat and not holds_marks)


def frame_table(name: str, frame: Any, settings: Mapping[str, Any]) -> NodeTable:
    table = arrow_table(frame)
    if not table.num_columns:
        raise ValueError(f"{name!r} has no columns")
    place = _named_id_column(table, settings)
    is_pandas = is_from(frame, "pandas")
    # Unnamed numbers may be left from a sort or a filter, so a first column of ids beats them.
    has_id_index = is_pandas and (
        frame.index.name is not None or frame.index.dtype.kind not in "iu"
    )
    if place is None and not has_id_index:
        given = [it for key in _COLUMN_SETTINGS.values() for it in column_names(settings, key)]
        given.append(str(series_name(settings.get("labels"))))
        values = _VALUE_NAMES | {"year"} | {it.lower() for it in given}
        place = 0 if _begins_with_ids(name, table, values) else None
    if place is not None:
        return NodeTable(table, id_array(table.column(place)))
    if not is_pandas or _has_default_index(frame):
        return NodeTable(table, None)
    return NodeTable(arrow_table(frame, True), id_array(frame.index.get_level_values(0)))


def series_name(value: object) -> str | None:
    """The name of a pandas or Polars series."""
    is_series = (is_from(value, "pandas") or is_from(value, "polars")) and not is_frame(value)
    name = getattr(value, "name", None) if is_series else None
    return name if isinstance(name, str) and name else None


def value_array(name: str, values: Any) -> Any:
    if isinstance(values, list) and values and isinstance(values[0], Mapping):
        cells = [[(str(key), value) for key, value in row.items()] for row in values]
        return pa.array(cells, pa.map_(pa.string(), pa.float64()))
    if is_from(values, "polars"):
        values = values.to_arrow()
    elif not isinstance(values, pa.Array | pa.ChunkedArray):
        is_foreign_array = hasattr(values, "__array__") and not is_from(values, "pandas")
        values = pa.array(np.asarray(values) if is_foreign_array else values, from_pandas=True)
    values = plain(values)
    if name == "split" and pa.types.is_boolean(values.type):
        return pc.if_else(values, "train", "test")
    return values


def column_table(
    name: str, values: Any, ids: Any, settings: Mapping[str, Any], heading: str | None = None
) -> NodeTable:
    """One value for each node. Labels keep their `heading`, which the content then leaves out."""
    keeps_heading = name == "labels" and heading and _bare(heading) not in ID_NAMES
    own = heading if keeps_heading and heading else _DEFAULT_COLUMNS.get(name, name)
    first, *others = column_names(settings, _COLUMN_SETTINGS.get(name, "")) or [own]
    column = value_array(name, values)
    table = pa.table({first: column} | {it: pa.nulls(len(column), pa.string()) for it in others})
    rows = NodeTable(table, None)
    return rows if ids is None else with_ids(rows, id_array(ids))


def with_ids(rows: NodeTable, ids: pa.Array) -> NodeTable:
    heading = "node_id" if "node" in rows.table.column_names else "node"
    return NodeTable(rows.table.add_column(0, heading, ids), ids)


def node_table(name: str, value: Any, settings: Mapping[str, Any]) -> NodeTable:
    """Anything but a matrix."""
    if is_frame(value):
        return frame_table(name, value, settings)
    if is_from(value, "networkx") and not isinstance(value, Mapping):
        value = dict(value)
    if isinstance(value, Mapping):
        return column_table(name, list(value.values()), distinct_ids(value), settings)
    has_ids = is_from(value, "pandas") and hasattr(value, "index") and not _has_default_index(value)
    return column_table(name, value, value.index if has_ids else None, settings, series_name(value))


def distinct_ids(nodes: Any) -> pa.Array:
    ids = id_array(nodes)
    if ids.null_count or not is_distinct(ids):
        raise ValueError("an id is missing, or two nodes have the same id once written as text")
    return ids


def _edge_columns(settings: Mapping[str, Any]) -> list[str]:
    usual = ("source", "target", "weight")
    return [(*column_names(settings, f"{name}_column"), name)[0] for name in usual]


def pair_table(columns: list[Any], settings: Mapping[str, Any]) -> pa.Table:
    """Edges from their sources, their targets and perhaps their weights."""
    if len(columns) not in (2, 3):
        raise ValueError("'edges' need a source, a target and perhaps a weight")
    names = _edge_columns(settings)[: len(columns)]
    return pa.table([*map(id_array, columns[:2]), *columns[2:]], names=names)


def edge_table(edges: Any, settings: Mapping[str, Any]) -> pa.Table:
    """A frame, each node's neighbours, rows of pairs or triples, or sources above targets."""
    if is_frame(edges):
        return arrow_table(edges)
    if isinstance(edges, dict):
        sources = distinct_ids(edges)
        targets = [[str(node) for node in ends] for ends in edges.values()]
        columns = [sources, pa.array(targets, pa.list_(pa.string()))]
        return pa.table(columns, names=_edge_columns(settings)[:2])
    if hasattr(edges, "__array__"):
        edges = np.asarray(edges)
        if edges.shape == (2, 3):
            raise ValueError("a 2 x 3 array may be two edges or three: give a list of pairs")
        is_two_rows = edges.shape[0] == 2 and edges.shape[-1] != 2
        return pair_table(list(edges if is_two_rows else edges.T), settings)
    edges = list(edges)
    if any(isinstance(edge, str) for edge in edges):
        raise ValueError(f"some of these files do not exist: {edges}")
    return pair_table([list(column) for column in zip(*edges, strict=True)], settings)


def edge_id_type(edges: pa.Table, settings: Mapping[str, Any]) -> pa.DataType:
    """The type of the ids in a table of edges."""
    usual = [*column_names(settings, "source_column"), "source", "src", "from", "citing"]
    source = next((it for it in usual if it in edges.column_names), 0)
    return id_array(edges.column(source).slice(0, 1)).type
