"""The commands that begin from a user's data."""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import TYPE_CHECKING, Any

from djcane._call import PathLike, call
from djcane._run import Run

if TYPE_CHECKING:
    from distributed import Client


def _job(
    command: str, data: Any, options: dict[str, Any], progress: bool, client: Client | None = None
) -> Any:
    is_path = isinstance(data, str | os.PathLike)
    if is_path and (os.path.isdir(data) or Path(data).suffix in (".npz", ".mat")):
        return call(command, [data], options, progress=progress, client=client)
    if data is not None:
        if options.get("edges") is not None:
            raise TypeError("the edges were given twice")
        options = options | {"edges": data}
    return call(command, [], options, progress=progress, client=client)


def _run_in_folder(
    command: str,
    data: Any,
    out: PathLike | None,
    settings: dict[str, Any],
    progress: bool,
    client: Client | None,
) -> Run:
    if out is None and client is not None:
        raise ValueError("a cluster needs `out`, a folder that all its workers share")
    result = Run(tempfile.mkdtemp(prefix="djcane-") if out is None else out)
    if out is None:
        weakref.finalize(result, shutil.rmtree, result.path, ignore_errors=True)
    _job(command, data, settings | {"out": result.path}, progress, client)
    return result


def _scores(
    command: str,
    data: Any,
    out: PathLike | None,
    settings: dict[str, Any],
    progress: bool,
    client: Client | None,
) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="djcane-") as temporary:
        return dict(_job(command, data, settings | {"out": out or temporary}, progress, client))


def run(
    data: Any = None,
    *,
    out: PathLike | None = None,
    client: Client | None = None,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Runs every stage, and continues where an earlier call with the same `out` stopped.

    Args:
        data: A data set's folder, or the edges.
        out: The run's folder. Without one, a temporary folder lasts as long as the result.
        client: A Dask client whose workers share the tasks.
        progress: Whether to show progress on standard error.
        **settings: The command's flags. `edges`, `features`, `text`, `labels` and `split` take
            paths, pandas or Arrow tables, NumPy or SciPy matrices, NetworkX graphs, dictionaries
            from ids, and lists. `ids` names the rows of matrices and lists.

    Raises:
        ValueError: The input or the settings can't work.
        OSError: The disk failed, or is full.
    """
    return _run_in_folder("run", data, out, settings, progress, client)


def embed(
    data: Any = None,
    *,
    out: PathLike | None = None,
    client: Client | None = None,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Like `run`, but ends at the embeddings."""
    return _run_in_folder("embed", data, out, settings, progress, client)


def evaluate(
    data: Any = None,
    *,
    out: PathLike | None = None,
    client: Client | None = None,
    progress: bool = True,
    **settings: Any,
) -> dict[str, Any]:
    """Scores over repeated splits and training ratios, as in evaluation.json."""
    return _scores("evaluate", data, out, settings, progress, client)


def links(
    data: Any = None,
    *,
    out: PathLike | None = None,
    client: Client | None = None,
    progress: bool = True,
    **settings: Any,
) -> dict[str, Any]:
    """Scores link prediction on held-out edges, as in links.json."""
    return _scores("links", data, out, settings, progress, client)


def plan(data: Any = None, **settings: Any) -> dict[str, Any]:
    """The memory, disk and time that each stage of a run would take."""
    return dict(_job("plan", data, settings, progress=False))


def generate(out: PathLike, *, nodes: int, edges: int, **settings: Any) -> Path:
    """Writes a synthetic citation graph into the folder `out`, and returns that."""
    call("generate", [], settings | {"out": out, "nodes": nodes, "edges": edges})
    return Path(out)


def status(path: PathLike) -> dict[str, Any]:
    """What a finished, running or interrupted run holds."""
    return dict(call("status", [path], {}))


def open(path: PathLike) -> Run:
    """The run in the folder `path`."""
    status(path)
    return Run(path)
