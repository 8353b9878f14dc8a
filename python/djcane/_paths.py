"""Tells the names of files from data in memory."""

from __future__ import annotations

import glob
import os
from numbers import Number

# A longer list with a text that names no file is data, and is not looked at further.
_MOST_FILES_CHECKED = 100


def _is_path(item: object) -> bool:
    if not isinstance(item, str):
        return isinstance(item, os.PathLike)
    could_be = ("." in item or os.sep in item) and item.strip("./*? ") and "\0" not in item
    return bool(could_be and (os.path.exists(item) or next(glob.iglob(item), None)))


def is_in_memory(name: str, value: object) -> bool:
    """A list of texts may be labels or ids, unless each names a file."""
    if not isinstance(value, list | tuple):
        return not isinstance(value, str | os.PathLike | Number | None)
    if all(map(_is_path, value)):
        return False
    if len(value) <= _MOST_FILES_CHECKED and any(
        _is_path(it) and os.path.isfile(it) for it in value
    ):
        missing = next(item for item in value if not _is_path(item))
        raise ValueError(f"{name!r} lists files, but there is no file {missing!r}")
    return True


def names_a_matrix(value: object) -> bool:
    """Whether `value` is the path of a matrix, or a list that begins with one."""
    path = value[0] if isinstance(value, list | tuple) and value else value
    if not isinstance(path, str | os.PathLike):
        return False
    return str(path).removesuffix(".gz").endswith((".npy", ".npz", ".mtx", ".mat"))
