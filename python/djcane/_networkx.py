"""A NetworkX graph and its attributes as tables."""

from __future__ import annotations

import glob
import os
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from djcane import _tables
from djcane._tables import NodeTable


def edge_tables(graph: Any, settings: Mapping[str, Any]) -> list[pa.Table]:
    """Its edges, then its isolated nodes."""
    named = _tables.column_names(settings, "weight_column")
    edges = list(graph.edges(data=(*named, "weight")[0]))
    if settings.get("directed") and not graph.is_directed():
        edges += [(target, source, weight) for source, target, weight in edges]
    ids = _tables.distinct_ids(graph)
    place = {node: position for position, node in enumerate(graph)}
    columns = [ids.take(pa.array([place[it[end]] for it in edges], pa.int64())) for end in (0, 1)]
    if any(weight is not None for _, _, weight in edges):
        columns.append(pa.array([1.0 if it[2] is None else float(it[2]) for it in edges]))
    elif named and edges:
        raise ValueError(f"'weight_column': no edge has the attribute {named[0]!r}")
    linked = _tables.pair_table(columns, settings)
    lone = ids.filter(pa.array([degree == 0 for _, degree in graph.degree()], pa.bool_()))
    isolated = [lone, pa.array([[]] * len(lone), pa.list_(ids.type)), pa.repeat(1.0, len(lone))]
    tables = [linked, pa.table(isolated[: len(columns)], names=linked.column_names)]
    return tables if len(lone) else tables[:1]


def attribute_names(graph: Any, value: object) -> list[str]:
    """`value` as a list, if it names attributes of the nodes."""
    names: list[Any] = list(value) if isinstance(value, list | tuple) else [value]
    if not names or not all(isinstance(name, str) for name in names):
        return []
    known = {key for _, attributes in graph.nodes(data=True) for key in attributes}
    if (
        isinstance(value, str)
        and value not in known
        and not (os.path.exists(value) or glob.glob(value))
    ):
        raise ValueError(f"{value!r} is neither a file nor an attribute of the graph's nodes")
    # Short texts in row order may happen to spell an attribute.
    if known.isdisjoint(names) or (len(names) == len(graph) and not known.issuperset(names)):
        return []
    for name in names:
        if name not in known:
            raise ValueError(f"no node of the graph has the attribute {name!r}")
    return names


def attribute_table(
    name: str, graph: Any, attributes: list[str], settings: Mapping[str, Any]
) -> NodeTable:
    """The input `name`, from the nodes that have any of `attributes`."""
    nodes = dict(graph.nodes(data=True))
    has_any = [any(own.get(it) is not None for it in attributes) for own in nodes.values()]
    ids = _tables.distinct_ids(graph).filter(pa.array(has_any))
    kept = [own for own, has in zip(nodes.values(), has_any, strict=True) if has]
    columns = {it: [own.get(it) for own in kept] for it in attributes}
    if name == "features":
        table = pa.table({it: _tables.value_array(name, columns[it]) for it in attributes})
        return _tables.with_ids(NodeTable(table, None), ids)
    if name == "text":
        # The labels' own attribute is no content.
        texts = [columns[it] for it in attributes if [it] != _as_list(settings.get("labels"))]
        joined = [
            " ".join(str(it) for it in row if it is not None) for row in zip(*texts, strict=True)
        ]
        if not texts:
            raise ValueError("'text' and 'labels' name the same attribute")
        return _tables.column_table(name, joined, ids, settings)
    if len(attributes) > 1:
        raise ValueError(f"{name!r} takes one attribute, not {len(attributes)}")
    return _tables.column_table(name, columns[attributes[0]], ids, settings, attributes[0])


def _as_list(value: object) -> list[object]:
    return list(value) if isinstance(value, list | tuple) else [value] * isinstance(value, str)
