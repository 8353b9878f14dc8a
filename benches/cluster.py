"""Times the walks and Skip-gram of a million synthetic nodes on one and two Dask workers."""

from __future__ import annotations

import shutil

import djcane
import harness
from distributed import Client, LocalCluster


def main() -> None:
    parser = harness.parser(__doc__, data=False)
    parser.add_argument("--nodes", type=int, default=1_000_000)
    nodes = parser.parse_args().nodes
    harness.header(["One-thread workers", "Walks, s", "Skip-gram, s", "Both, s", "Speed-up"])
    with harness.workspace() as work:
        data, totals = djcane.generate(work / "data", nodes=nodes, edges=10 * nodes, features=0), []
        job = {"num_walks": 4, "walk_length": 20, "partitions": 2, "memory": "512MiB"}
        local = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        for workers in (1, 2):
            with LocalCluster(n_workers=workers, **local) as cluster, Client(cluster) as client:
                run = djcane.embed(data, out=work / "run", client=client, progress=False, **job)
            stages = {stage["name"]: stage["seconds"] for stage in run.metrics["stages"]}
            times = [stages["walks"], stages["Skip-gram"]]
            totals.append(sum(times))
            cells = (f"{seconds:.1f}" for seconds in (*times, totals[-1]))
            harness.row(workers, *cells, f"{totals[0] / totals[-1]:.2f}x")
            shutil.rmtree(run.path)


if __name__ == "__main__":
    main()
