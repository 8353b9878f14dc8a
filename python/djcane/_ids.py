"""The caller's ids: their type and their order. The library holds ids as text, in its own order."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

TEXT = pa.string()


def _plain_type(kind: pa.DataType, keeps_categories: bool) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        values = _plain_type(kind.value_type, keeps_categories)
        return pa.dictionary(pa.int64(), values) if keeps_categories else values
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(_plain_type(kind.value_type, keeps_categories))
    return pa.large_string() if kind == pa.string_view() else kind


def plain(column: Any) -> Any:
    """An Arrow column without the categories and views that Parquet and the kernels refuse."""
    # Arrow can't decode categories that are views, as those of Polars are.
    return column.cast(_plain_type(column.type, True)).cast(_plain_type(column.type, False))


def id_array(ids: Any) -> pa.Array:
    """`ids` as integers if they all are, and otherwise as text."""
    if isinstance(ids, pa.ChunkedArray):
        ids = plain(ids).combine_chunks()
    elif not isinstance(ids, pa.Array) and not hasattr(ids, "dtype"):
        ids = list(ids)
    try:
        array = plain(pa.array(ids))
        if isinstance(array, pa.ChunkedArray):
            array = array.combine_chunks()
        if pa.types.is_integer(array.type):
            return array
        if pa.types.is_floating(array.type):
            return array.cast(pa.int64())
        if array.type in (TEXT, pa.large_string()):
            return array.cast(TEXT)
    except (pa.ArrowException, OverflowError):
        pass
    values = ids.to_pylist() if isinstance(ids, pa.Array) else list(ids)
    return pa.array([str(value) for value in values], TEXT)


def is_distinct(ids: pa.Array) -> bool:
    return bool(pc.count_distinct(ids).as_py() == len(ids))


def as_type(texts: Any, kind: pa.DataType) -> Any:
    """`texts` as integers of this type, or of a wider one, if that loses nothing."""
    for candidate in (kind, pa.int64()) if pa.types.is_integer(kind) else ():
        try:
            numbers = texts.cast(candidate)
        except pa.ArrowInvalid:
            continue
        if numbers.cast(texts.type).equals(texts):
            return numbers
    return texts


def positions(ids: Any, among: Any) -> NDArray[np.int64]:
    """The position of each of `ids`, compared as text. Others get the position after the last."""
    found = pc.index_in(ids.cast(pa.large_string()), value_set=among.cast(pa.large_string()))
    return np.asarray(found.fill_null(len(among)), np.int64)


def row_order(ids: Any, first: pa.Array) -> NDArray[np.intp]:
    """The order that puts `ids` as in `first`, and then the rest; numbers ascend."""
    keys = [np.asarray(ids)] if pa.types.is_integer(ids.type) else []
    return np.lexsort([*keys, positions(ids, first)])


def next_number(texts: pa.Array) -> int:
    """One more than the largest whole number among `texts`."""
    numbers = texts.filter(pc.match_substring_regex(texts, r"^\d{1,18}$")).cast(pa.int64())
    return int(pc.max(numbers).as_py()) + 1 if len(numbers) else 0
