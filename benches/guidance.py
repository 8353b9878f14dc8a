"""Compares GuidedWalk's constants with DeepWalk, inside the training labels of one 80% split."""

from __future__ import annotations

import harness
import pandas as pd

CANDIDATES = {
    "DeepWalk": None,
    "s = 4, 2, 0.5; none hidden": "s-same=4, s-white=2, s-oppo=0.5, hide=0",
    "s = 4, 2, 0.5; half hidden": "s-same=4, s-white=2, s-oppo=0.5, hide=0.5",
    "s = 4, 2, 0.5; 80% hidden": "s-same=4, s-white=2, s-oppo=0.5, hide=0.8",
    "s = 4, 4, 1; none hidden": "s-same=4, s-white=4, s-oppo=1, hide=0",
    "s = 4, 4, 1; half hidden": "s-same=4, s-white=4, s-oppo=1, hide=0.5",
}


def main() -> None:
    data = harness.parser(__doc__).parse_args().data
    graphs = ("cora", "citeseer")
    harness.header(["Walk", *graphs])
    with harness.workspace() as work:
        for graph in graphs:
            labels = pd.read_csv(data / graph / "labels.csv.gz", dtype=str)
            orders = pd.read_csv(data / graph / "orders.csv.gz", dtype={"node": str})
            training = orders["node"][orders["order0"] < int(0.8 * len(labels))]
            labels[labels["node"].isin(training)].to_csv(work / f"{graph}.csv", index=False)
        for name, constants in CANDIDATES.items():
            method = (harness.ROOT / "pipelines" / "paper.toml").read_text()
            (work / "method.toml").write_text(
                f"{method}guidance = {{ {constants} }}\n"
                if constants
                else method.replace('"guided"', '"deepwalk"')
            )
            cells = []
            for graph in graphs:
                flags = ["--labels", work / f"{graph}.csv", "--pipeline", work / "method.toml"]
                flags += ["--ratios=0.8", "--repeats=10", "--parts=both", "--out", work / graph]
                [trials] = harness.djcane("evaluate", data / graph, *flags).result["results"]
                cells.append(f"{100 * trials['micro_f1']['mean']:.1f}")
            harness.row(name, *cells)


if __name__ == "__main__":
    main()
