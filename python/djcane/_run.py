"""A run folder, as arrays and tables."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from djcane._call import PathLike, call

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    from numpy.typing import NDArray


def _read(path: Path, columns: list[str] | None = None) -> pa.Table:
    import pyarrow.parquet as pq

    return pq.read_table(path, columns=columns)


class Run:
    """The results in a run's folder. `ids` and `vectors` are read once, together."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).absolute()

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @cached_property
    def _arrays(self) -> tuple[NDArray[np.object_], NDArray[np.float32]]:
        import numpy as np
        import pyarrow.parquet as pq

        file = pq.ParquetFile(self.path / "embeddings.parquet")
        rows, width = file.metadata.num_rows, file.schema_arrow.field("vector").type.list_size
        ids, vectors, first = np.empty(rows, object), np.empty((rows, width), np.float32), 0
        for batch in file.iter_batches(batch_size=4096):
            held = slice(first, first := first + len(batch))
            ids[held] = batch["node"].to_numpy(zero_copy_only=False)
            vectors[held] = batch["vector"].flatten().to_numpy().reshape(-1, width)
        return ids, vectors

    @property
    def ids(self) -> NDArray[np.object_]:
        """The id of each row of `vectors`, as text."""
        return self._arrays[0]

    @property
    def vectors(self) -> NDArray[np.float32]:
        """A row for each node: its structure, then its content."""
        return self._arrays[1]

    @property
    def embeddings(self) -> pa.Table:
        """`node` and `vector`."""
        return _read(self.path / "embeddings.parquet")

    @property
    def predictions(self) -> pa.Table:
        """`node`, `label` and `probability`."""
        return _read(self.path / "predictions.parquet")

    @property
    def metrics(self) -> dict[str, Any]:
        """The scores, and what each stage took."""
        return dict(json.loads((self.path / "metrics.json").read_bytes()))

    @property
    def imported(self) -> dict[str, Any]:
        """What the import found, and how each file was read."""
        return dict(json.loads((self.path / "import.json").read_bytes()))

    def predict(self, *folders: PathLike, **inputs: Any) -> pa.Table:
        """Labels and embeds new nodes. It takes the same inputs as `djcane.run`."""
        with tempfile.TemporaryDirectory(prefix="djcane-") as temporary:
            output = Path(temporary) / "predicted.parquet"
            call("predict", [self.path, *folders], inputs | {"output": output})
            return _read(output)

    def similar(self, nodes: str | int | Iterable[object], k: int = 10, **options: Any) -> pa.Table:
        """The `k` nearest nodes to each of `nodes`. Options are `by` and `unlinked`."""
        import pyarrow as pa

        is_one = isinstance(nodes, str) or not isinstance(nodes, Iterable)
        ids = [str(node) for node in ([nodes] if is_one else nodes)]  # type: ignore[union-attr]
        return pa.Table.from_pylist(call("similar", [self.path, *ids], options | {"k": k}))

    def export(self, format: str, output: PathLike, **options: Any) -> None:
        """Writes the run in another tool's format."""
        call("export", [self.path], options | {"format": format, "output": output})
