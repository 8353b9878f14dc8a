"""The table in docs/links.md: each link scorer on three real graphs, over five seeds."""

from statistics import mean

from harness import djcane, header, parser, row, workspace

GRAPHS = ["cora", "dblp", "pubmed"]
SEEDS = range(5)
RANKS = [100, 500, 1000, 5000]


def main() -> None:
    data = parser(__doc__).parse_args().data
    header(["Graph", "Scorer", "AUC", "AP", *(f"P@{k}" for k in RANKS), "P@held-out"])
    for graph in GRAPHS:
        with workspace() as out:
            runs = [djcane("links", data / graph, "--out", out, "--seed", seed) for seed in SEEDS]
        for scores in zip(*(run.result["scorers"] for run in runs), strict=True):
            precisions = [{at["k"]: at["precision"] for at in it["precision_at"]} for it in scores]
            columns = [[it[name] for it in scores] for name in ("roc_auc", "average_precision")]
            for k in [*RANKS, max(precisions[0])]:
                columns.append([it[k] for it in precisions if k in it])
            cells = (f"{100 * mean(values):.2f}" if values else "" for values in columns)
            row(graph, f"`{scores[0]['scorer']}`", *cells)


if __name__ == "__main__":
    main()
