"""What every benchmark needs: the command, a measured child process, and Markdown tables."""

from __future__ import annotations

import argparse
import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
THREADS = 2
MIB = 1 << 20


def parser(description: str | None, *, data: bool = True) -> argparse.ArgumentParser:
    """A parser that takes the folder of the real graphs."""
    arguments = argparse.ArgumentParser(description=description)
    if data:
        arguments.add_argument("data", type=lambda name: Path(name).resolve(), help="real graphs")
    return arguments


@functools.cache
def binary() -> str:
    """The command in $DJCANE, or else a fresh release build."""
    if "DJCANE" in os.environ:
        return os.environ["DJCANE"]
    subprocess.run(["cargo", "build", "--release", "--quiet"], cwd=ROOT, check=True)
    return str(Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "release" / "djcane")


@dataclass
class Measured:
    """A finished process, as GNU time saw it."""

    seconds: float
    cpu_seconds: float
    peak_bytes: int
    output: str

    @property
    def result(self) -> Any:
        """Its output, read as JSON."""
        return json.loads(self.output)

    def stage_seconds(self, *names: str) -> float:
        """The time of some of a djcane run's stages."""
        stages = {stage["name"]: stage["seconds"] for stage in self.result["metrics"]["stages"]}
        return float(sum(stages[name] for name in names))


def measure(*command: object) -> Measured:
    """Runs a whole process, with every numerical library held to `THREADS`."""
    pools = ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON")
    environment = os.environ | {f"{pool}_NUM_THREADS": str(THREADS) for pool in pools}
    with tempfile.NamedTemporaryFile("r") as report:
        timed = ["/usr/bin/time", "-f", "%e %U %S %M", "-o", report.name, *map(str, command)]
        done = subprocess.run(timed, env=environment, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
        seconds, user, system, kibibytes = map(float, report.read().split())
    return Measured(seconds, user + system, int(kibibytes) << 10, done.stdout)


def djcane(command: str, *flags: object) -> Measured:
    """Runs one of djcane's commands on `THREADS` threads, unless the flags say otherwise."""
    return measure(binary(), command, "--threads", THREADS, *flags, "--json", "--quiet")


@contextmanager
def workspace() -> Iterator[Path]:
    """An empty folder, which is removed afterwards."""
    folder = Path(tempfile.mkdtemp(prefix="djcane-bench-"))
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


def row(*cells: object) -> None:
    """Prints a row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(names: Iterable[str]) -> None:
    """Begins a Markdown table."""
    names = list(names)
    print()
    row(*names)
    print("|" + "---|" * len(names), flush=True)
