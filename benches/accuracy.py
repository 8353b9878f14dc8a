"""Scores the pipelines on the real graphs, over the fixed splits of orders.csv.gz."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import harness

CITATION_GRAPHS = ("cora", "citeseer", "pubmed")
RATIOS = [ratio / 10 for ratio in range(1, 10)]
# DjCaNE with the SVM in the paper's Tables 2 to 4, at each ratio: micro-F1, then macro-F1.
PUBLISHED = {
    "cora": (
        [78.31, 83.49, 84.85, 85.16, 87.28, 88.71, 90.03, 88.17, 88.52],
        [74.52, 80.86, 83.04, 84.40, 85.61, 86.38, 88.86, 86.41, 87.44],
    ),
    "citeseer": (
        [70.60, 73.10, 75.07, 76.65, 76.65, 78.39, 78.44, 78.54, 78.55],
        [66.24, 69.56, 71.73, 72.89, 73.34, 74.52, 74.86, 75.17, 75.34],
    ),
    "pubmed": (
        [85.48, 85.50, 86.05, 86.50, 86.63, 86.53, 87.02, 87.09, 87.07],
        [83.47, 85.04, 85.71, 86.07, 86.02, 86.12, 86.79, 87.00, 86.67],
    ),
}
# Micro-F1 on cora, citeseer and pubmed in its Tables 5 and 6, with the flags for the same method.
VARIANTS = [
    ("Structure alone", ["--parts=structure"], "86.2 70.3 83.8"),
    ("Content alone", ["--parts=content"], "71.7 71.9 82.2"),
    ("GuidedWalk, autoencoder", [], "88.2 78.2 87.1"),
    ("GuidedWalk, PCA", ["--content=pca"], "88.6 78.6 87.8"),
    ("DeepWalk, autoencoder", ["--walk=deepwalk"], "85.8 71.7 86.1"),
    ("DeepWalk, PCA", ["--walk=deepwalk", "--content=pca"], "85.9 72.3 86.1"),
    ("node2vec (0.25, 0.75), autoencoder", ["--p=0.25", "--q=0.75"], "84.6 72.0 85.5"),
    ("node2vec (0.25, 0.75), PCA", ["--p=0.25", "--q=0.75", "--content=pca"], "84.5 72.9 85.5"),
    ("node2vec (0.5, 0.5), autoencoder", ["--p=0.5", "--q=0.5"], "84.9 72.2 85.4"),
    ("node2vec (0.5, 0.5), PCA", ["--p=0.5", "--q=0.5", "--content=pca"], "84.0 72.9 85.4"),
    ("node2vec (0.75, 0.25), autoencoder", ["--p=0.75", "--q=0.25"], "84.7 72.8 85.6"),
    ("node2vec (0.75, 0.25), PCA", ["--p=0.75", "--q=0.25", "--content=pca"], "84.6 72.8 85.6"),
]


class Scorer:
    """Keeps a run folder for each graph, so that stages and splits are computed once."""

    def __init__(self, data: Path, work: Path) -> None:
        self.data, self.work = data, work

    def run(self, command: str, graph: str, *flags: object) -> Any:
        return harness.djcane(command, self.data / graph, *flags, "--out", self.work / graph).result

    def trials(self, graph: str, ratio: float, *flags: object, repeats: int = 10) -> Any:
        parts = [] if any(str(flag).startswith("--parts") for flag in flags) else ["--parts=both"]
        protocol = [f"--ratios={ratio}", f"--repeats={repeats}", *parts]
        return self.run("evaluate", graph, *protocol, *flags)["results"][0]


def percent(spread: Any) -> str:
    return f"{100 * spread['mean']:.1f}"


def with_error(spread: Any) -> str:
    """The mean and its standard error."""
    return f"{percent(spread)} ± {100 * spread['deviation'] / len(spread['splits']) ** 0.5:.1f}"


def headline(scorer: Scorer) -> None:
    harness.header(["Default pipeline", "10%", "80%", "Planetoid split"])
    for graph in (*CITATION_GRAPHS, "facebook-page", "twitch-de", "actor"):
        repeats = 10 if graph in CITATION_GRAPHS else 3
        cells = [
            with_error(scorer.trials(graph, ratio, repeats=repeats)["micro_f1"])
            for ratio in (0.1, 0.8)
        ]
        test = scorer.run("run", graph)["metrics"]["scores"]["test"] if repeats == 10 else None
        harness.row(graph, *cells, f"{100 * test['micro_f1']:.1f}" if test else "")
    scores = scorer.run("run", "pubmed", "--train-ratio=0.8")["metrics"]["scores"]
    print(f"\npubmed at 80%: calibration error {scores['test']['calibration_error']:.3f},", end=" ")
    print(", ".join(f"{name} {100 * each['micro_f1']:.1f}" for name, each in scores.items()))
    tight = Scorer(scorer.data, scorer.work / "tight").trials(
        "facebook-page", 0.8, "--memory=64MiB", repeats=3
    )
    print(f"facebook-page at 80% in 64 MiB: {with_error(tight['micro_f1'])}")


def ratios(scorer: Scorer) -> None:
    harness.header(["Micro-F1 / macro-F1", *(f"{ratio:.0%}" for ratio in RATIOS)])
    for graph in CITATION_GRAPHS:
        published = (f"{a:.1f} / {b:.1f}" for a, b in zip(*PUBLISHED[graph], strict=True))
        harness.row(f"{graph}, published", *published)
        cells = []
        for ratio in RATIOS:
            repeats = 2 if graph == "pubmed" and ratio not in (0.1, 0.8) else 10
            trials = scorer.trials(graph, ratio, "--pipeline=paper", repeats=repeats)
            cells.append(f"{percent(trials['micro_f1'])} / {percent(trials['macro_f1'])}")
        harness.row(f"{graph}, ours", *cells)


def variants(scorer: Scorer) -> None:
    harness.header(["SVM at 80%: ours (published)", *CITATION_GRAPHS])
    for name, flags, published in VARIANTS:
        cells = []
        for graph, theirs in zip(CITATION_GRAPHS, published.split(), strict=True):
            repeats = 10 if not flags else 1 if graph == "pubmed" else 5
            trials = scorer.trials(graph, 0.8, "--pipeline=paper", *flags, repeats=repeats)
            cells.append(f"{percent(trials['micro_f1'])} ({theirs})")
        harness.row(name, *cells)


def doc2vec(graph: Path, ratio: float) -> str:
    """gensim's Doc2Vec on the titles, then logistic regression, on three of the same splits."""
    import pandas as pd
    from gensim.models.doc2vec import Doc2Vec, TaggedDocument
    from gensim.utils import simple_preprocess
    from sklearn.linear_model import LogisticRegression

    names = ("labels", "text", "orders")
    labels, text, orders = (
        pd.read_csv(graph / f"{name}.csv.gz", index_col="node") for name in names
    )
    table = labels.join(text).join(orders).fillna("")
    titles = [
        TaggedDocument(simple_preprocess(title), [row]) for row, title in enumerate(table["text"])
    ]
    model = Doc2Vec(
        titles, vector_size=128, dm=0, dbow_words=1, min_count=1, epochs=20, workers=harness.THREADS
    )
    vectors, scores = model.dv.vectors, []
    for split in range(3):
        train = (table[f"order{split}"] < int(ratio * len(table))).to_numpy()
        fitted = LogisticRegression(max_iter=500).fit(vectors[train], table["label"][train])
        scores.append(fitted.score(vectors[~train], table["label"][~train]))
    return f"{100 * sum(scores) / 3:.1f}"


def gat2vec(scorer: Scorer) -> None:
    shares, titles = (0.1, 0.3, 0.5), ["--text", scorer.data / "citeseer-m10" / "text.csv.gz"]
    harness.header(["Micro-F1 / macro-F1", *(f"{ratio:.0%}" for ratio in shares)])
    for graph, name, flags in (
        ("citeseer-m10", "gat2vec", ["--pipeline=gat2vec"]),
        ("citeseer-m10", "gat2vec-bip", ["--pipeline=gat2vec-bip"]),
        ("citeseer-m10", "default, from the titles", titles),
        ("blogcatalog-gat2vec", "gat2vec-bip", ["--pipeline=gat2vec-bip"]),
        ("blogcatalog-deepwalk", "default", []),
    ):
        results = [scorer.trials(graph, ratio, *flags, repeats=3) for ratio in shares]
        for prefix, protocol in (("", ""), ("top_k_", ", top-k")):
            if results[0][f"{prefix}micro_f1"]:
                cells = (
                    f"{percent(each[f'{prefix}micro_f1'])} / {percent(each[f'{prefix}macro_f1'])}"
                    for each in results
                )
                harness.row(f"{graph}, {name}{protocol}", *cells)
    harness.row(
        "citeseer-m10, Doc2Vec", *(doc2vec(scorer.data / "citeseer-m10", ratio) for ratio in shares)
    )


def quick(scorer: Scorer) -> None:
    """Fails if cora's scores fall well below those in the docs."""
    for pipeline, floor in (("default", 0.885), ("paper", 0.85)):
        micro = scorer.trials("cora", 0.8, f"--pipeline={pipeline}", repeats=3)["micro_f1"]
        print(f"cora at 80%, {pipeline}: {percent(micro)}")
        if micro["mean"] < floor:
            sys.exit(f"that is below {floor}")


def main() -> None:
    sections = {
        section.__name__: section for section in (headline, ratios, variants, gat2vec, quick)
    }
    parser = harness.parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=sections, default=list(sections))
    parser.add_argument("--keep", type=Path, help="a folder for the runs, so that a rerun resumes")
    arguments = parser.parse_args()
    with harness.workspace() as work:
        for name in arguments.only:
            sections[name](Scorer(arguments.data, arguments.keep or work))


if __name__ == "__main__":
    main()
