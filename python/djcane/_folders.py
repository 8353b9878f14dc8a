"""The package's own file in a run folder, and folders that last as long as an object does."""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from pathlib import Path

from djcane import _native


def caller_ids_path(run: Path) -> Path:
    """Where a run keeps the type and the order of the ids that it was given from memory."""
    return _native.manifest_path(run).with_name("python-ids.parquet")


def _remove(path: Path, owner: int) -> None:
    # A forked child must not remove its parent's folder.
    if os.getpid() == owner:
        shutil.rmtree(path, ignore_errors=True)


class TemporaryFolder:
    """A folder that goes when this object does. A pickle or a deep copy holds its files."""

    def __init__(self, files: dict[str, bytes] | None = None) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="djcane-"))
        weakref.finalize(self, _remove, self.path, os.getpid())
        for name, content in (files or {}).items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(content)

    def __reduce__(self) -> tuple[type[TemporaryFolder], tuple[dict[str, bytes]]]:
        paths = [path for path in self.path.rglob("*") if path.is_file()]
        # A public file is a second name of another, and pickle stores one object once.
        contents = {path.stat().st_ino: path.read_bytes() for path in paths}
        files = {str(path.relative_to(self.path)): contents[path.stat().st_ino] for path in paths}
        return TemporaryFolder, (files,)
