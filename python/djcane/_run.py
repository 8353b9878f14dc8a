"""A run folder, as arrays and tables."""

from __future__ import annotations

import json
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
    command: Callable[[Mapping[str, Any]], Called],
    output: PathLike | None,
    settings: Mapping[str, Any],
) -> tuple[pa.Table | None, Called]:
    """Runs a command that writes a table. Without an `output` to hold it, the table is returned."""
    import pyarrow.parquet as pq

    if output is not None:
        return None, command({**settings, "output": output})
    with temporary_folder(settings.get("scratch")) as folder:
        called = command({**settings, "output": folder / "table.parquet"})
        return pq.read_table(folder / "table.parquet"), called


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
        """`node`, `label`, `probability` and `given_label`."""
        return self._table("predictions.parquet")

    def _table(self, name: str) -> pa.Table:
        import pyarrow.parquet as pq

        return self._read(lambda results: results.in_caller_order(pq.read_table(self.path / name)))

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
        read = self._read(lambda results: results.description["inputs"])
        columns = {name.replace("-", "_"): it for name, it in read.items() if "column" in name}
        earlier = Earlier(columns, lambda: self._read(lambda results: results.next_id()))
        return call(command, [self.path, *folders], settings, progress=progress, earlier=earlier)

    @overload
    def predict(
        self, *folders: PathLike, **settings: Unpack[_settings.PredictSettings]
    ) -> pa.Table: ...
    @overload
    def predict(
        self, *folders: PathLike, output: PathLike, **settings: Unpack[_settings.PredictSettings]
    ) -> None: ...
    @takes_settings_of("predict")
    def predict(
        self, *folders: PathLike, output: PathLike | None = None, **settings: Any
    ) -> pa.Table | None:
        """Labels and embeds new nodes, without changing the run. Inputs are as for `djcane.run`.

        Rows without ids are new nodes, numbered on from the run's largest whole-number id. With
        `output`, the table goes to that file instead.
        """
        table, called = _tabulate(
            partial(self._call_with_inputs, "predict", folders), output, settings
        )
        if table is None:
            return None
        return self._read(lambda results: results.of_new_nodes(table, called.ids))

    @takes_settings_of("similar")
    def similar(
        self, nodes: Nodes | None = None, k: int = 10, **settings: Unpack[_settings.SimilarSettings]
    ) -> pa.Table:
        """The `k` nearest nodes to each of `nodes`."""
        keywords = _keywords.commands()["similar"]
        _keywords.check_names(settings, keywords)
        search = {**settings, "k": k}
        ids = _texts(nodes)
        if nodes is not None and all(keywords[name].group == "Search" for name in search):
            flags = list(_keywords.flags("similar", search))
            return self._read(lambda results: results.similar(ids, flags))
        rows = call("similar", [self.path, *ids], search).result
        return self._read(lambda results: results.similar_table(rows))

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
