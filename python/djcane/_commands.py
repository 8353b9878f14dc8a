"""The commands that begin from a user's data, or from a run's path."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from djcane._call import Called, call, temporary_folder
from djcane._folders import TemporaryFolder, caller_ids_path
from djcane._keywords import TABLES, PathLike, Table, takes_settings_of
from djcane._run import Run

if TYPE_CHECKING:
    from distributed import Client
    from typing_extensions import Unpack

    from djcane import _settings


def _job(
    command: str,
    data: Table,
    settings: Mapping[str, Any],
    progress: bool,
    client: Client | None = None,
) -> Called:
    if isinstance(data, str | os.PathLike) and (
        os.path.isdir(data) or Path(data).suffix in (".npz", ".mat")
    ):
        return call(command, [data], settings, progress=progress, client=client)
    if data is not None:
        if settings.get("edges") is not None:
            raise TypeError("the edges were given twice")
        settings = {**settings, "edges": data}
    return call(command, [], settings, progress=progress, client=client)


def _require_shared_folder(out: PathLike | None, client: Client | None) -> None:
    if out is None and client is not None:
        raise ValueError("a cluster needs 'out', a folder that all its workers share")


def _remember_ids(run: Path, called: Called, data: Table, settings: Mapping[str, Any]) -> None:
    if called.ids is not None:
        from djcane._results import save_caller_ids

        save_caller_ids(run, called.ids)
    # With no inputs, a command continues with those that the folder recorded.
    elif data is not None or any(settings.get(name) for name in TABLES):
        caller_ids_path(run).unlink(missing_ok=True)


def _run_in_folder(
    command: str,
    data: Table,
    out: PathLike | None,
    settings: Mapping[str, Any],
    progress: bool,
    client: Client | None,
) -> Run:
    _require_shared_folder(out, client)
    result = Run(TemporaryFolder() if out is None else out)
    called = _job(command, data, {**settings, "out": result.path}, progress, client)
    if command in ("run", "embed"):
        _remember_ids(result.path, called, data, settings)
    return result


def _scores(
    command: str,
    data: Table,
    out: PathLike | None,
    settings: Mapping[str, Any],
    progress: bool,
    client: Client | None,
) -> dict[str, Any]:
    _require_shared_folder(out, client)
    with temporary_folder(None) as temporary:
        settings = {**settings, "out": out or temporary}
        return dict(_job(command, data, settings, progress, client).result)


@takes_settings_of("run")
def run(
    data: Table = None,
    *,
    out: PathLike | None = None,
    client: Client | None = None,
    progress: bool = True,
    **settings: Unpack[_settings.RunSettings],
) -> Run:
    """Runs every stage, and continues where an earlier call with the same `out` stopped.

    `edges`, `features`, `text`, `labels`, `split` and `years` take paths, frames, matrices,
    NetworkX graphs and their attributes' names, dictionaries from ids, and lists. `ids` names the
    rows that have no ids.

    Args:
        data: A data set's folder, or the edges.
        out: The run's folder. Without one, a temporary folder lasts as long as the result.
        client: A Dask client whose workers share the tasks.
        progress: Whether to show progress on standard error.

    Raises:
        ValueError: The input or the settings can't work.
        OSError: The disk failed, or is full.
    """
    return _run_in_folder("run", data, out, settings, progress, client)


@takes_settings_of("import")
def import_(
    data: Table = None,
    *,
    out: PathLike | None = None,
    progress: bool = True,
    **settings: Unpack[_settings.ImportSettings],
) -> Run:
    """Like `run`, but only reads the inputs. The result's `imported` says what was found."""
    return _run_in_folder("import", data, out, settings, progress, None)


@takes_settings_of("walk")
def walk(
    data: Table = None,
    *,
    out: PathLike | None = None,
    client: Client | None = None,
    progress: bool = True,
    **settings: Unpack[_settings.WalkSettings],
) -> Run:
    """Like `run`, but ends at the walks."""
    return _run_in_folder("walk", data, out, settings, progress, client)


@takes_settings_of("embed")
def embed(
    data: Table = None,
    *,
    out: PathLike | None = None,
    client: Client | None = None,
    progress: bool = True,
    **settings: Unpack[_settings.EmbedSettings],
) -> Run:
    """Like `run`, but ends at the embeddings."""
    return _run_in_folder("embed", data, out, settings, progress, client)


@takes_settings_of("evaluate")
def evaluate(
    data: Table = None,
    *,
    out: PathLike | None = None,
    client: Client | None = None,
    progress: bool = True,
    **settings: Unpack[_settings.EvaluateSettings],
) -> dict[str, Any]:
    """Scores over repeated splits and training ratios, as in evaluation.json."""
    return _scores("evaluate", data, out, settings, progress, client)


@takes_settings_of("links")
def links(
    data: Table = None,
    *,
    out: PathLike | None = None,
    client: Client | None = None,
    progress: bool = True,
    **settings: Unpack[_settings.LinksSettings],
) -> dict[str, Any]:
    """Scores link prediction on held-out edges, as in links.json."""
    return _scores("links", data, out, settings, progress, client)


@takes_settings_of("plan")
def plan(
    data: Table = None, *, out: PathLike | None = None, **settings: Unpack[_settings.PlanSettings]
) -> dict[str, Any]:
    """The memory, disk and time that each stage of a run would take."""
    return dict(_job("plan", data, {**settings, "out": out}, progress=False).result)


@takes_settings_of("generate")
def generate(
    out: PathLike, *, nodes: int, edges: int, **settings: Unpack[_settings.GenerateSettings]
) -> Path:
    """Writes a synthetic citation graph into the folder `out`, and returns that."""
    call("generate", [], {**settings, "out": out, "nodes": nodes, "edges": edges})
    return Path(out)


@takes_settings_of("demo")
def demo(
    out: PathLike | None = None,
    *,
    progress: bool = True,
    **settings: Unpack[_settings.DemoSettings],
) -> Run:
    """Generates a small synthetic citation graph in the run's folder `data`, and runs on it."""
    result = Run(TemporaryFolder() if out is None else out)
    call("demo", [], {**settings, "out": result.path}, progress=progress)
    return result


def status(path: PathLike) -> dict[str, Any]:
    """What a finished, running or interrupted run holds."""
    return dict(call("status", [path], {}).result)


def open(path: PathLike) -> Run:
    """The run in the folder `path`."""
    status(path)
    return Run(path)


@takes_settings_of("commit")
def commit(
    data: Table = None,
    *,
    out: PathLike,
    progress: bool = True,
    **settings: Unpack[_settings.CommitSettings],
) -> list[Path]:
    """For a cluster: accepts finished tasks, and gives the next round's orders, if any."""
    called = _job("commit", data, {**settings, "out": out}, progress)
    if "finished" in called.result and settings.get("until") in (None, "run", "embed"):
        _remember_ids(Path(out), called, data, settings)
    return [Path(order) for order in called.result.get("orders", [])]


def tasks(path: PathLike) -> list[Path]:
    """For a cluster: the orders of the tasks that can run now."""
    return [Path(order) for order in call("tasks", [path], {}).result]


@takes_settings_of("task")
def task(order: PathLike, **settings: Unpack[_settings.TaskSettings]) -> None:
    """For a cluster: runs one task."""
    call("task", [order], settings)
