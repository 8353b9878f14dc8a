"""Turns keywords into flags, and calls a command."""

from __future__ import annotations

import glob
import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from djcane import _cluster, _native

if TYPE_CHECKING:
    from distributed import Client

PathLike = str | os.PathLike[str]

_TABLES = ("edges", "features", "text", "labels", "split", "years", "orders", "ids")


def _is_in_memory(value: object) -> bool:
    """A list of texts may be labels or ids, unless each names a file."""
    if isinstance(value, list | tuple):
        return not all(_is_path(item) for item in value)
    return not isinstance(value, str | os.PathLike | int | float | None)


def _is_path(item: object) -> bool:
    is_file_name = isinstance(item, str) and ("." in item or os.sep in item)
    return isinstance(item, os.PathLike) or (is_file_name and _matches_a_file(str(item)))


def _matches_a_file(pattern: str) -> bool:
    return os.path.exists(pattern) or bool(glob.glob(pattern))


def _flags(options: dict[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        flag = "-k" if name == "k" else "--" + name.replace("_", "-")
        for item in value if isinstance(value, list | tuple) else [value]:
            if isinstance(item, bool) and name == "header":
                yield f"{flag}={str(item).lower()}"
            elif item is True:
                yield flag
            elif item is not None and item is not False:
                yield f"{flag}={os.fspath(item) if isinstance(item, os.PathLike) else item}"


def call(
    command: str,
    positional: Sequence[PathLike],
    options: dict[str, Any],
    *,
    progress: bool = False,
    client: Client | None = None,
) -> Any:
    """Runs a command and returns its result. Tables in memory reach it as temporary files."""

    def connect(address: str) -> _cluster.Workers:
        return _cluster.connect(address) if client is None else _cluster.Workers(client)

    scratch = options.get("scratch")
    if scratch is not None:
        os.makedirs(scratch, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="djcane-", dir=scratch) as folder:
        options = dict(options)
        held = {name: options[name] for name in _TABLES if _is_in_memory(options.get(name))}
        if held:
            from djcane import _tables

            options |= _tables.write_all(held, Path(folder))
        if client is not None:
            options["scheduler"] = "the client"
        arguments = [command, *_flags(options), "--", *(os.fspath(item) for item in positional)]
        return json.loads(_native.call(arguments, progress, connect) or "null")
