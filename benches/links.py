"""The tables in docs/search.md: each link scorer on three real graphs, over five seeds."""

from statistics import mean
from typing import Any

from harness import djcane, header, parser, row, workspace

GRAPHS = ["cora", "dblp", "pubmed"]
DRAWS = ["matched", "uniform"]
SEEDS = range(5)


def percent(values: list[float]) -> str:
    return f"{100 * mean(values):.2f}"


def measures(scores: Any) -> list[float]:
    precisions = [at["precision"] for at in scores["precision_at"]]
    return [scores["roc_auc"], scores["average_precision"], precisions[0], precisions[-1]]


def main() -> None:
    data = parser(__doc__).parse_args().data
    results: dict[tuple[str, str], list[Any]] = {(a, b): [] for a in GRAPHS for b in DRAWS}
    for graph in GRAPHS:
        with workspace() as out:
            for seed in SEEDS:
                for draw in DRAWS:
                    flags = ["--out", out, "--seed", seed, "--non-edges", draw]
                    results[graph, draw].append(djcane("links", data / graph, *flags).result)

    header(["Graph", "Non-edges", "Scorer", "AUC", "AP", "P@100", "P@held-out"])
    for names, runs in results.items():
        for scores in zip(*(run["scorers"] for run in runs), strict=True):
            columns = zip(*map(measures, scores), strict=True)
            row(*names, f"`{scores[0]['scorer']}`", *(percent(list(it)) for it in columns))

    header(["Graph", "Recall at 1", "At 10", "At 50", "MRR"])
    for graph in GRAPHS:
        runs = [run["per_node"] for run in results[graph, DRAWS[0]]]
        values = ([*(at["recall"] for at in run["recall_at"]), run["mrr"]] for run in runs)
        row(graph, *(percent(list(it)) for it in zip(*values, strict=True)))


if __name__ == "__main__":
    main()
