"""Calls a command with keywords."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from djcane import _cluster, _keywords, _native
from djcane._keywords import TABLES, PathLike
from djcane._paths import is_in_memory

if TYPE_CHECKING:
    import pyarrow as pa
    from distributed import Client


@dataclass
class Called:
    result: Any
    """What the command prints as JSON."""
    ids: pa.Array | None
    """The ids of the inputs that were in memory, in their order and type."""
    notes: list[str]
    """What it would have said, if it showed no progress."""


@dataclass
class Earlier:
    """What new inputs must know of the run that they join."""

    settings: Mapping[str, Any]
    """How it read its files."""
    next_id: Callable[[], int]


@contextmanager
def reworded_errors(files: Mapping[Path, str] | None = None) -> Iterator[None]:
    """Makes the library's errors name keywords."""
    try:
        yield
    except (ValueError, OSError, RuntimeError) as error:
        error.args = (_keywords.reword(str(error), files),)
        raise


@contextmanager
def temporary_folder(scratch: PathLike | None) -> Iterator[Path]:
    if scratch is not None:
        os.makedirs(scratch, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="djcane-", dir=scratch) as folder:
        yield Path(folder).resolve()


def call(
    command: str,
    positional: Sequence[PathLike],
    settings: Mapping[str, Any],
    *,
    progress: bool = False,
    client: Client | None = None,
    earlier: Earlier | None = None,
) -> Called:
    """Runs a command. Tables in memory reach it as temporary files."""

    def connect(address: str) -> _cluster.Workers:
        return _cluster.connect(address) if client is None else _cluster.Workers(client)

    _keywords.check_names(settings, _keywords.commands()[command])
    settings = {name: value for name, value in settings.items() if value is not None}
    if client is not None:
        settings["scheduler"] = "the client"
    ids = None
    files: dict[Path, str] = {}
    with temporary_folder(settings.get("scratch")) as folder:
        if any(is_in_memory(name, settings.get(name)) for name in TABLES):
            from djcane import _inputs

            known = {**earlier.settings, **settings} if earlier else settings
            written = _inputs.write(known, folder, earlier.next_id if earlier else None)
            settings |= written.settings
            ids = written.ids
            files = written.files
        flags = _keywords.flags(command, settings)
        arguments = [command, *flags, "--", *(os.fspath(item) for item in positional)]
        reword = partial(_keywords.reword, files=files) if progress else None
        with reworded_errors(files):
            printed, notes = _native.call(arguments, reword, connect)
    return Called(json.loads(printed or "null"), ids, [_keywords.reword(it, files) for it in notes])
