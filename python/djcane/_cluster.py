"""Runs a round of djcane's tasks on Dask. The driver in Rust decides everything else."""

from __future__ import annotations

import math
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from djcane import _native

if TYPE_CHECKING:
    from distributed import Client, Worker

_POLL_SECONDS = 0.2
_MIB = 1 << 20
# What Python and Dask add to a worker, with room to spare.
_WORKER_BYTES = 128 * _MIB
_LEAST_BUDGET = 64 * _MIB
# The budget is per worker, so a worker runs one task at a time, on all its threads.
_one_at_a_time = threading.Lock()


def _memory_limit(dask_worker: Worker) -> tuple[int, float]:
    """A worker's limit, or zero, and the share of it at which Dask pauses or kills the worker."""
    import dask

    manager = dask_worker.memory_manager
    shares = [manager.memory_pause_fraction, dask.config.get("distributed.worker.memory.terminate")]
    return manager.memory_limit or 0, min([1.0, *filter(None, shares)])


def _most_budget(limit: int, share: float) -> float:
    return int(limit * share - _WORKER_BYTES) // _MIB * _MIB if limit else math.inf


def _require_room(budget: int, limit: int, share: float) -> None:
    most = _most_budget(limit, share)
    if budget > most:
        enough = math.ceil((budget + _WORKER_BYTES + _MIB) / share / _MIB)
        lower = f", or use `memory` {most // _MIB}MiB or less" if most >= _LEAST_BUDGET else ""
        raise ValueError(
            f"Dask stops a worker at {share:.0%} of its memory limit of {limit // _MIB}MiB, which "
            f"can't hold a budget of {budget // _MIB}MiB: raise the limit to {enough}MiB{lower}"
        )


def run_order(order: str, budget: int) -> None:
    """Runs one task on a worker."""
    from distributed import Reschedule, get_worker

    worker = get_worker()
    # The driver could not check a worker that came late.
    _require_room(budget, *_memory_limit(worker))
    # Dask gives a worker a task for each thread. Those that wait here go back to be shared out.
    if not _one_at_a_time.acquire(timeout=_POLL_SECONDS):
        raise Reschedule
    try:
        _native.call(["task", f"--threads={worker.state.nthreads}", "--", order], None, connect)
    finally:
        _one_at_a_time.release()


class Workers:
    """The workers of a Dask client."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._budget = 0

    def count(self) -> int:
        """How many tasks they run at once, counting workers that were asked for and are to come."""
        return max(len(self._client.nthreads()), len(getattr(self._client.cluster, "plan", ())))

    def budget(self, asked: int, is_default: bool) -> int:
        """The budget for each worker. A default is lowered to what they hold."""
        limits = self._client.run(_memory_limit).values()
        if is_default:
            most = min((_most_budget(*limit) for limit in limits), default=math.inf)
            asked = int(min(asked, max(most, _LEAST_BUDGET)))
        for limit in limits:
            _require_room(asked, *limit)
        self._budget = asked
        return asked

    def run(self, orders: list[os.PathLike[str]]) -> Iterator[list[int]]:
        """Runs every order, and yields the positions of the finished ones now and then."""
        import asyncio

        from distributed import wait

        if not self._client.nthreads():
            print("waiting for workers", file=sys.stderr)
        paths = [os.fspath(order) for order in orders]
        futures = self._client.map(run_order, paths, budget=self._budget, pure=False)
        waiting = dict(enumerate(futures))
        try:
            while waiting:
                # Before Python 3.11, asyncio has a TimeoutError of its own.
                with self._client.as_current(), suppress(TimeoutError, asyncio.TimeoutError):
                    wait(list(waiting.values()), _POLL_SECONDS, "FIRST_COMPLETED")
                finished = [position for position, future in waiting.items() if future.done()]
                for position in finished:
                    future = waiting.pop(position)
                    # Fetching a result would run the task again if its worker has since died.
                    if future.status in ("error", "cancelled"):
                        future.result()
                yield finished
        finally:
            for future in futures:
                future.release()


def connect(address: str) -> Workers:
    """The workers of the scheduler at `address`."""
    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError("a cluster needs Dask: pip install 'djcane[dask]'") from error
    return Workers(Client(address, set_as_default=False))
