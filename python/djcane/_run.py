"""A run folder, as arrays and tables."""

from __future__ import annotations

import json
import shutil
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, overload

from djcane import _keywords, _native, _notebook
from djcane._call import Called, Earlier, call, reworded_errors, temporary_folder
from djcane._folders import TemporaryFolder, caller_ids_path
from djcane._keywords import PathLike, takes_settings_of

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    from numpy.typing import NDArray
    from typing_extensions import Unpack

    from djcane import _settings
    from djcane._results import Results

Nodes = str | int | Iterable[object]
_Value = TypeVar("_Value")


def _version(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_ctime_ns, status.st_size


def _texts(nodes: Nodes | None) -> list[str]:
    if nodes is None:
        return []
    if isinstance(nodes, str) or not isinstance(nodes, Iterable):
        return [str(nodes)]
    return [str(node) for node in nodes]


def _tabulate(
    command: Callable[[Mapping[str, Any]], Called], settings: Mapping[str, Any]
) -> tuple[pa.Table, Called]:
    """Runs a command that writes a table to its `output`, and reads that."""
    import pyarrow.parquet as pq

    with temporary_folder(settings.get("scratch")) as folder:
        called = command({**settings, "output": folder / "table.parquet"})
        return pq.read_table(folder / "table.parquet"), called


def _warn(notes: Iterable[str]) -> None:
    for note in notes:
        warnings.warn(_keywords.reword(note), stacklevel=4)


class Run:
    """The results in a run's folder.

    What it reads stays in memory. If a command replaces the folder's results, all of it is dropped
    and the new results are read. Rows are in the order of the inputs that were in memory.
    """

    def __init__(self, path: PathLike | TemporaryFolder) -> None:
        self._folder = path if isinstance(path, TemporaryFolder) else Path(path).absolute()
        self.path = path.path if isinstance(path, TemporaryFolder) else Path(path).absolute()
        self._open: tuple[object, Results] | None = None

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def _repr_html_(self) -> str:
        return _notebook.html(self.path)

    def __reduce__(self) -> tuple[type[Run], tuple[Path | TemporaryFolder]]:
        return Run, (self._folder,)

    def _results(self) -> Results:
        from djcane._results import Results

        version = (_version(_native.manifest_path(self.path)), _version(caller_ids_path(self.path)))
        if self._open is None or self._open[0] != version:
            self._open = (version, Results(self.path))
        return self._open[1]

    def _read(self, read: Callable[[Results], _Value]) -> _Value:
        """What `read` gives, from one version of the results."""
        while True:
            results = self._results()
            try:
                with reworded_errors():
                    return read(results)
            except (OSError, RuntimeError):
                # A rerun that ended meanwhile has removed the files.
                if results is self._results():
                    raise

    @property
    def ids(self) -> NDArray[Any]:
        """The id of each row: integers if they were given so from memory, and otherwise text."""
        return self._read(lambda results: results.ids)

    @property
    def vectors(self) -> NDArray[np.float32]:
        """A row for each node: its structure, then its content."""
        return self._read(lambda results: results.vectors)

    @property
    def structure(self) -> NDArray[np.float32]:
        """The first columns of `vectors`, which come from the edges. There may be none."""
        return self._read(lambda it: it.vectors[:, : it.description["structure_width"]])

    @property
    def content(self) -> NDArray[np.float32]:
        """The other columns of `vectors`, which come from features and text. There may be none."""
        return self._read(lambda it: it.vectors[:, it.description["structure_width"] :])

    @property
    def classes(self) -> NDArray[np.object_]:
        """The label of each column of `probabilities`, as text. Whole numbers sort by value."""
        return self._read(lambda results: results.classes)

    @property
    def kept_classes(self) -> int:
        """For how many classes, a node's likeliest, the run stores its probability."""
        return self._read(lambda results: int(results.description["kept_classes"]))

    @property
    def probabilities(self) -> NDArray[np.float32]:
        """A row for each node and a column for each of `classes`.

        Only the `kept_classes` largest of a row are the model's. The others share what is left of
        1 equally, or are 0 if a node may have several labels.
        """
        return self._read(lambda results: results.probabilities)

    @property
    def embeddings(self) -> pa.Table:
        """`node` and `vector`."""
        return self._read(lambda results: results.embeddings())

    @property
    def predictions(self) -> pa.Table:
        """`node`, `label`, `probability` and, unless the run is packed, `given_label`."""
        import pyarrow.parquet as pq

        def read(results: Results) -> pa.Table:
            path = self.path / "predictions.parquet"
            # A packed run has no public tables.
            return results.in_caller_order(
                pq.read_table(path) if path.exists() else self._top(None)
            )

        return self._read(read)

    def top(self, k: int) -> pa.Table:
        """Like `predictions`, with a row for each of a node's `k` likeliest classes."""
        table = self._top(k)
        return self._read(lambda results: results.in_caller_order(table))

    def _top(self, k: int | None) -> pa.Table:
        export = partial(call, "export", [self.path])
        return _tabulate(export, {"format": "predictions", "top": k})[0]

    @property
    def metrics(self) -> dict[str, Any]:
        """The scores, and what each stage took."""
        return dict(json.loads((self.path / "metrics.json").read_bytes()))

    @property
    def imported(self) -> dict[str, Any]:
        """What the import found, and how each file was read."""
        return dict(json.loads((self.path / "import.json").read_bytes()))

    def _call_with_inputs(
        self,
        command: str,
        folders: Sequence[PathLike],
        settings: Mapping[str, Any],
        progress: bool = False,
    ) -> Called:
        def ask(read: Callable[[Results], _Value]) -> _Value:
            answer = self._read(read)
            # While the run is open, an update can't remove the files that it replaces.
            self._open = None if command == "update" else self._open
            return answer

        inputs = ask(lambda results: results.description["inputs"])
        columns = {name.replace("-", "_"): it for name, it in inputs.items() if "column" in name}
        earlier = Earlier(columns, lambda: ask(lambda results: results.next_id()))
        return call(command, [self.path, *folders], settings, progress=progress, earlier=earlier)

    @overload
    def predict(
        self, *folders: PathLike, **settings: Unpack[_settings.PredictSettings]
    ) -> pa.Table: ...
    @overload
    def predict(
        self, *folders: PathLike, output: PathLike, **settings: Unpack[_settings.PredictSettings]
    ) -> dict[str, Any]: ...
    @takes_settings_of("predict")
    def predict(
        self, *folders: PathLike, output: PathLike | None = None, **settings: Any
    ) -> pa.Table | dict[str, Any]:
        """Labels and embeds new nodes, without changing the run. Inputs are as for `djcane.run`.

        Rows without ids are new nodes, numbered on from the run's largest whole-number id. With
        `output` the table goes to that file, and the result is a summary, with the scores on any
        `labels`.
        """
        predict = partial(self._call_with_inputs, "predict", folders)
        if output is not None:
            return dict(predict({**settings, "output": output}).result)
        table, called = _tabulate(predict, settings)
        table = table.replace_schema_metadata({"summary": json.dumps(called.result)})
        return self._read(lambda results: results.of_new_nodes(table, called.ids))

    @takes_settings_of("update")
    def update(
        self,
        *folders: PathLike,
        progress: bool = True,
        **settings: Unpack[_settings.UpdateSettings],
    ) -> dict[str, Any]:
        """Folds new nodes, edges, content and labels into the run, and says what changed.

        Inputs are as for `predict`. The rows of new nodes follow the old ones.
        """
        from djcane._results import extend_caller_ids

        old = self._read(lambda it: None if it.caller_ids is None else it.id_column)
        called = self._call_with_inputs("update", folders, settings, progress)
        if old is not None and called.result["changed"]:
            extend_caller_ids(self.path, old, called.ids)
        return dict(called.result)

    @takes_settings_of("explain")
    def explain(
        self, node: object, **settings: Unpack[_settings.ExplainSettings]
    ) -> dict[str, Any]:
        """Why a node has its label."""
        explained = call("explain", [self.path, str(node)], settings).result
        return dict(self._read(lambda results: results.json_with_caller_ids(explained)))

    def _search(
        self, command: str, nodes: Nodes | None, settings: Mapping[str, Any]
    ) -> pa.Table | dict[str, Any]:
        keywords = _keywords.commands()[command]
        _keywords.check_names(settings, keywords)
        given = {name: value for name, value in settings.items() if value is not None}
        ids = _texts(nodes)
        search = partial(call, command, [self.path, *ids])
        if "output" in given:
            return dict(search(given).result)
        if given.get("all"):
            table, called = _tabulate(search, given)
            _warn(called.notes)
            return self._read(lambda results: results.in_caller_order(table, "query"))
        if nodes is not None and not ids and given.keys().isdisjoint(["query", "nodes_from"]):
            rows = []
        elif command == "similar" and all(keywords[name].group == "Search" for name in given):
            flags = list(_keywords.flags(command, given))
            printed, notes = self._read(lambda results: results.native.similar(ids, flags))
            rows = json.loads(printed)
            _warn(notes)
        else:
            called = search(given)
            rows = called.result
            _warn(called.notes)
        return self._read(lambda results: results.answers(command, rows, "query" in given))

    @overload
    def similar(
        self, nodes: Nodes | None = None, k: int = 10, **settings: Unpack[_settings.SimilarSettings]
    ) -> pa.Table: ...
    @overload
    def similar(
        self,
        nodes: Nodes | None = None,
        k: int = 10,
        *,
        output: PathLike,
        **settings: Unpack[_settings.SimilarSettings],
    ) -> dict[str, Any]: ...
    @takes_settings_of("similar")
    def similar(
        self,
        nodes: Nodes | None = None,
        k: int = 10,
        *,
        output: PathLike | None = None,
        **settings: Any,
    ) -> pa.Table | dict[str, Any]:
        """The `k` nearest nodes to each of `nodes`, or the best matches of a `query`.

        With `all` the rows have no titles or labels. With `output` they go to that file, and the
        result is a summary.
        """
        return self._search("similar", nodes, {**settings, "k": k, "output": output})

    @overload
    def recommend(
        self,
        nodes: Nodes | None = None,
        k: int = 10,
        **settings: Unpack[_settings.RecommendSettings],
    ) -> pa.Table: ...
    @overload
    def recommend(
        self,
        nodes: Nodes | None = None,
        k: int = 10,
        *,
        output: PathLike,
        **settings: Unpack[_settings.RecommendSettings],
    ) -> dict[str, Any]: ...
    @takes_settings_of("recommend")
    def recommend(
        self,
        nodes: Nodes | None = None,
        k: int = 10,
        *,
        output: PathLike | None = None,
        **settings: Any,
    ) -> pa.Table | dict[str, Any]:
        """The `k` likeliest missing citations of each of `nodes`, or of a manuscript's `query`.

        `all` and `output` are as for `similar`.
        """
        return self._search("recommend", nodes, {**settings, "k": k, "output": output})

    @takes_settings_of("topics")
    def topics(
        self,
        k: int | None = None,
        *,
        output: PathLike | None = None,
        **settings: Unpack[_settings.TopicsSettings],
    ) -> dict[str, Any]:
        """Named clusters. Each node's is in the result's `table`, unless it goes to `output`."""
        topics = partial(call, "topics", [self.path])
        if output is None:
            table, called = _tabulate(topics, {**settings, "k": k})
            more = {"table": self._read(lambda results: results.in_caller_order(table))}
        else:
            called = topics({**settings, "k": k, "output": output})
            more = {}
        return {**self._read(lambda results: results.json_with_caller_ids(called.result)), **more}

    @takes_settings_of("pack")
    def pack(self, output: PathLike, **settings: Unpack[_settings.PackSettings]) -> Run:
        """A small copy in the new folder `output`, which still predicts, searches and exports."""
        call("pack", [self.path], {**settings, "output": output})
        packed = Run(output)
        if caller_ids_path(self.path).exists():
            shutil.copyfile(caller_ids_path(self.path), caller_ids_path(packed.path))
        return packed

    @takes_settings_of("export")
    def export(
        self, format: str, output: PathLike, **settings: Unpack[_settings.ExportSettings]
    ) -> None:
        """Writes the run in another tool's format. The rows of `npy` are those of `vectors`."""

        def write() -> None:
            call("export", [self.path], {**settings, "format": format, "output": output})

        if format == "npy":
            self._read(lambda results: results.export_npy(Path(output), write))
        else:
            write()
