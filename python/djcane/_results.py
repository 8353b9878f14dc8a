"""One version of a run's results, read as it is needed and in the caller's ids."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from djcane import _ids, _native
from djcane._folders import caller_ids_path
from djcane._ids import TEXT

_BLOCK_VALUES = 1 << 20
_ID_COLUMNS = ("node", "query")
_ANSWER_COLUMNS = {
    "query": TEXT,
    "node": TEXT,
    "title": TEXT,
    "labels": pa.list_(TEXT),
    "predicted": pa.bool_(),
}
_SCORE_COLUMNS = {"similar": "similarity", "recommend": "score"}


def save_caller_ids(run: Path, ids: pa.Array) -> None:
    """Integers stay integers only if every node's id is one."""
    path = caller_ids_path(run)
    if ids.type != TEXT:
        kinds = {_ids.as_type(block, ids.type).type for block in Results(run).text_id_blocks()}
        ids = ids.cast(TEXT if TEXT in kinds else ids.type if kinds == {ids.type} else pa.int64())
    partial = path.with_suffix(".partial")
    pq.write_table(pa.table({"node": ids}), partial)
    os.replace(partial, path)


def extend_caller_ids(run: Path, old: pa.ChunkedArray, given: pa.Array | None) -> None:
    """After an update: the `old` rows stay in place, and new ones follow as they were `given`."""
    texts = old.cast(TEXT)
    if given is not None:
        is_new = _ids.positions(given, texts) == len(texts)
        texts = pa.chunked_array([*texts.chunks, given.cast(TEXT).filter(is_new)], TEXT)
    save_caller_ids(run, _ids.as_type(texts, old.type).combine_chunks())


class Results:
    """What a folder holds until its next change."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def native(self) -> _native.OpenRun:
        return _native.OpenRun(self.path)

    @cached_property
    def description(self) -> dict[str, Any]:
        return dict(json.loads(self.native.describe()))

    @cached_property
    def caller_ids(self) -> pa.Array | None:
        path = caller_ids_path(self.path)
        return pq.read_table(path)["node"].combine_chunks() if path.exists() else None

    @cached_property
    def id_type(self) -> pa.DataType:
        path = caller_ids_path(self.path)
        return pq.read_schema(path).field("node").type if path.exists() else TEXT

    def _blocks(self, width: int) -> Iterator[tuple[int, int]]:
        nodes = self.native.nodes()
        step = max(1, _BLOCK_VALUES // max(width, 1))
        return ((start, min(start + step, nodes)) for start in range(0, nodes, step))

    def text_id_blocks(self) -> Iterator[pa.Array]:
        return (pa.array(self.native.ids(*block), TEXT) for block in self._blocks(16))

    @cached_property
    def _stored_ids(self) -> pa.ChunkedArray:
        return _ids.as_type(pa.chunked_array(self.text_id_blocks(), TEXT), self.id_type)

    @cached_property
    def _order(self) -> NDArray[np.intp]:
        """The stored node of each row."""
        if self.caller_ids is None:
            return np.arange(self.native.nodes())
        return _ids.row_order(self._stored_ids, self.caller_ids)

    @cached_property
    def id_column(self) -> pa.ChunkedArray:
        return self._stored_ids.take(self._order)

    @cached_property
    def ids(self) -> NDArray[Any]:
        return np.array(self.id_column)

    def next_id(self) -> int:
        return max(map(_ids.next_number, self.text_id_blocks()), default=0)

    def _matrix(
        self, width: int, read: Callable[[int, int], NDArray[np.float32]]
    ) -> NDArray[np.float32]:
        """The rows that `read` gives for each range of stored nodes, in the caller's order."""
        row_of = np.argsort(self._order)
        matrix = np.empty((len(row_of), width), np.float32)
        for start, end in self._blocks(width):
            matrix[row_of[start:end]] = read(start, end)
        return matrix

    @cached_property
    def vectors(self) -> NDArray[np.float32]:
        def read(start: int, end: int) -> NDArray[np.float32]:
            values = np.frombuffer(self.native.vectors(start, end), np.float32)
            return values.reshape(end - start, -1)

        return self._matrix(self.description["width"], read)

    def embeddings(self) -> pa.Table:
        kind = pa.list_(pa.field("item", pa.float32(), nullable=False), self.vectors.shape[1])
        vectors = pa.FixedSizeListArray.from_arrays(self.vectors.ravel(), type=kind)
        return pa.table({"node": self.id_column, "vector": vectors})

    @cached_property
    def _class_order(self) -> list[int]:
        """The stored class of each column. Numbers sort as numbers, so 10 follows 9."""
        names = self.description["classes"]
        if not names:
            raise ValueError(f"{self.path}: this run has no classifier; run it with 'labels'")
        return np.argsort(_ids.as_type(pa.array(names), pa.int64()), kind="stable").tolist()  # type: ignore[no-any-return]

    @cached_property
    def classes(self) -> NDArray[np.object_]:
        return np.array(self.description["classes"], object)[self._class_order]

    @cached_property
    def probabilities(self) -> NDArray[np.float32]:
        column_of = np.argsort(self._class_order)
        dropped = len(column_of) - self.description["kept_classes"]
        shares_rest = dropped and self.description["threshold"] is None

        def read(start: int, end: int) -> NDArray[np.float32]:
            pairs = np.frombuffer(self.native.rankings(start, end), np.float32)
            classes, kept = pairs.reshape(end - start, -1, 2).transpose(2, 0, 1)
            rows = np.zeros((end - start, len(column_of)), np.float32)
            if shares_rest:
                rest = (1 - kept.sum(axis=1, dtype=np.float64)) / dropped
                rows += np.clip(rest, 0, kept[:, -1])[:, None]
            np.put_along_axis(rows, column_of[classes.astype(np.intp)], kept, axis=1)
            return rows

        return self._matrix(len(column_of), read)

    def with_caller_ids(self, table: pa.Table, kind: pa.DataType | None = None) -> pa.Table:
        """`table` with ids of the caller's type."""
        for place, name in enumerate(table.column_names):
            if name in _ID_COLUMNS:
                typed = _ids.as_type(table[name], kind or self.id_type)
                table = table.set_column(place, table.field(name).with_type(typed.type), typed)
        return table

    def in_caller_order(self, table: pa.Table, column: str = "node") -> pa.Table:
        """A table about the run's nodes, in the order of `ids`."""
        if self.caller_ids is not None:
            rows = _ids.positions(table[column], self.id_column)
            table = table.take(np.argsort(rows, kind="stable"))
        return self.with_caller_ids(table)

    def of_new_nodes(self, table: pa.Table, given: pa.Array | None) -> pa.Table:
        """A table about the nodes of a later call, in the order and type of its `given` ids."""
        if given is None:
            return self.with_caller_ids(table)
        table = self.with_caller_ids(table, given.type)
        return table.take(_ids.row_order(table["node"], given))

    def answers(self, command: str, rows: list[dict[str, Any]], is_of_text: bool) -> pa.Table:
        """The rows that `similar` or `recommend` printed."""
        schema = pa.schema({**_ANSWER_COLUMNS, _SCORE_COLUMNS[command]: pa.float64()})
        table = pa.Table.from_pylist(rows, schema)
        typed = self.with_caller_ids(table)
        return typed.set_column(0, "query", table["query"]) if is_of_text else typed

    def json_with_caller_ids(self, value: Any) -> Any:
        """A command's result, with each `node` of the caller's type."""
        if isinstance(value, list):
            return [self.json_with_caller_ids(item) for item in value]
        if not isinstance(value, dict):
            return value
        typed = {key: self.json_with_caller_ids(item) for key, item in value.items()}
        if isinstance(value.get("node"), str):
            typed["node"] = _ids.as_type(pa.array([value["node"]]), self.id_type)[0].as_py()
        return typed

    def export_npy(self, output: Path, export: Callable[[], None]) -> None:
        """Runs `export`, then puts its rows, which carry no ids, in the caller's order."""
        if self.caller_ids is None:
            return export()
        side = output.with_suffix(".ids.txt")
        lines = "".join(f"{node}\n" for node in self.id_column.to_pylist()).encode()
        # The library would take an earlier export's reordered ids for someone else's file.
        if side.is_file() and side.read_bytes() == lines:
            side.unlink()
        export()
        stored = np.load(output, mmap_mode="r")
        with tempfile.TemporaryDirectory(dir=output.parent) as folder:
            path = Path(folder, "rows.npy")
            ordered = np.lib.format.open_memmap(path, "w+", stored.dtype, stored.shape)
            for start, end in self._blocks(stored.shape[1]):
                ordered[start:end] = stored[self._order[start:end]]
            ordered.flush()
            # No crash may leave one order beside the ids of the other.
            side.unlink()
            os.replace(path, output)
        side.write_bytes(lines)
