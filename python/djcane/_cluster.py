"""Runs a round of djcane's tasks on Dask. The driver in Rust decides everything else."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from djcane import _native

if TYPE_CHECKING:
    from distributed import Client

_POLL_SECONDS = 0.2
# The budget is per worker, so a worker runs one task at a time, on all its threads.
_one_at_a_time = threading.Lock()


def run_order(order: str) -> None:
    """Runs one task on a worker."""
    from distributed import get_worker

    threads = get_worker().state.nthreads
    with _one_at_a_time:
        _native.call(["task", f"--threads={threads}", "--", order], False, connect)


class Workers:
    """The workers of a Dask client."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def count(self) -> int:
        """How many tasks they run at once."""
        return len(self._client.nthreads())

    def run(self, orders: list[os.PathLike[str]]) -> Iterator[list[int]]:
        """Runs every order, and yields the positions of the finished ones now and then."""
        from distributed import wait

        if not self.count():
            print("waiting for workers", file=sys.stderr)
        futures = self._client.map(run_order, [os.fspath(order) for order in orders], pure=False)
        waiting = dict(enumerate(futures))
        try:
            while waiting:
                with self._client.as_current(), suppress(TimeoutError):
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
