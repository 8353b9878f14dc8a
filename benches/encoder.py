"""Measures `--encoder`: fidelity and speed against its peers, accuracy, the fast mode, and search.

It downloads the models that it names.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import MIB, THREADS, Measured, djcane, header, parser, row, workspace
from numpy.typing import NDArray

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
OTHERS = ("intfloat/e5-small-v2", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
NON_LATIN = [
    "Случайные блуждания на больших графах",
    "图神经网络的半监督学习",
    "グラフ上のランダムウォーク",
    "대규모 그래프의 노드 분류",
    "تصنيف العقد في الشبكات الكبيرة",
    "हिन्दी भाषा का व्याकरण",
    "Θεωρία γράφων και ΟΔΟΣ",
    "ทฤษฎีกราฟ 🙂",
]
BATCH = 32
MODES = {
    "Words": [],
    "Fast": ["--encoder", MODEL, "--encoder-mode=fast"],
    "Full": ["--encoder", MODEL],
}
Vectors = NDArray[np.float32]


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def samples(data: Path, titles: int, abstracts: int) -> dict[str, list[str]]:
    def sample(graph: str, count: int) -> list[str]:
        return list(read(data / graph / "text.csv.gz").text.sample(count, random_state=0))

    return {"titles": sample("arxiv-1996", titles), "abstracts": sample("citeseer-text", abstracts)}


def embed(texts: list[str], *flags: object) -> tuple[Vectors, Measured]:
    """The vectors of a whole `embed` command, in the order of the texts."""
    with workspace() as work:
        pd.DataFrame({"node": range(len(texts)), "text": texts}).to_parquet(work / "text.parquet")
        done = djcane("embed", "--text", work / "text.parquet", *flags, "--out", work / "run")
        table = pd.read_parquet(work / "run" / "embeddings.parquet")
    return np.stack(table.vector)[np.argsort(table.node.astype(int))], done


def raw(texts: list[str], model: str = MODEL) -> tuple[Vectors, Measured]:
    return embed(texts, "--encoder", model, "--encoder-mode=raw")


def pytorch(model: str = MODEL) -> Callable[[list[str]], Any]:
    import torch
    from sentence_transformers import SentenceTransformer

    torch.set_num_threads(THREADS)
    loaded = SentenceTransformer(model, device="cpu")
    return lambda texts: loaded.encode(texts, batch_size=BATCH, normalize_embeddings=True)


def onnx(batch: int) -> Callable[[list[str]], Any]:
    """The quantised model, on batches of texts of like length."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    session = onnxruntime.InferenceSession(path, options)

    def encode(texts: list[str]) -> list[Vectors]:
        tokens = sorted(tokenizer(texts, truncation=True, max_length=256)["input_ids"], key=len)
        sums = []
        for first in range(0, len(tokens), batch):
            rows = tokens[first : first + batch]
            ids = np.array([each + [0] * (len(rows[-1]) - len(each)) for each in rows])
            mask = (ids > 0).astype(np.int64)
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
            sums.append(mask[:, None].astype(np.float32) @ session.run(None, inputs)[0])
        return sums

    return encode


def fidelity(arguments: argparse.Namespace) -> None:
    kinds = samples(arguments.data, 200, 30)
    kinds["empty"] = ["", " "]
    kinds["overlong"] = [" ".join(kinds["abstracts"][first::3] * 4) for first in range(3)]
    kinds["non-Latin"] = NON_LATIN
    texts = [text for each in kinds.values() for text in each]
    ends = np.cumsum([len(each) for each in kinds.values()])[:-1]
    header(["Least cosine with sentence-transformers", *kinds, "Peak MiB"])
    for model in (MODEL, *OTHERS):
        vectors, done = raw(texts, model)
        cosines = np.split((vectors * pytorch(model)(texts)).sum(axis=1), ends)
        row(model, *(f"{each.min():.4f}" for each in cosines), done.peak_bytes // MIB)


def speed(arguments: argparse.Namespace) -> None:
    """djcane's whole command, against the peers' calls with their models loaded."""

    def rate(encode: Callable[[list[str]], Any], texts: list[str]) -> float:
        encode(texts[:BATCH])
        started = time.perf_counter()
        encode(texts)
        return len(texts) / (time.perf_counter() - started)

    header(["Texts a second", "djcane", "sentence-transformers", "ONNX Runtime, quantised"])
    for kind, texts in samples(arguments.data, 16_000, 1600).items():
        few = texts[: len(texts) // 8]
        rates = [len(texts) / raw(texts)[1].seconds, rate(pytorch(), few)]
        rates.append(max(rate(onnx(batch), few) for batch in (1, 8, BATCH)))
        row(kind, *(f"{each:,.0f}" for each in rates))


def write_split(folder: Path, order: int, size: float, path: Path) -> Path:
    """Trains on a share of the labels, or on so many of each class."""
    table = read(folder / "orders.csv.gz").merge(read(folder / "labels.csv.gz"))
    table = table.iloc[np.argsort(table[f"order{order}"].astype(int))]
    if size < 1:
        trains = np.arange(len(table)) < int(size * len(table))
    else:
        trains = table.groupby("label").cumcount() < size
    table.assign(split=np.where(trains, "train", "test"))[["node", "split"]].to_csv(
        path, index=False
    )
    return path


def accuracy(arguments: argparse.Namespace) -> None:
    header(["Micro-F1", "Training labels", *MODES])
    for graph in arguments.graphs:
        folder = arguments.data / graph
        tables = [f"--{name}={folder / name}.csv.gz" for name in ("edges", "text", "labels")]
        with workspace() as work:
            for size, name in ((20, "20 a class"), (0.5, "50%")):
                scores = np.zeros((arguments.orders, len(MODES)))
                for order in range(arguments.orders):
                    split = write_split(folder, order, size, work / "split.csv")
                    for at, (mode, flags) in enumerate(MODES.items()):
                        done = djcane(
                            "run", *tables, "--split", split, *flags, "--out", work / mode
                        )
                        scores[order, at] = done.result["metrics"]["scores"]["test"]["micro_f1"]
                row(graph, name, *(f"{100 * score:.1f}" for score in scores.mean(axis=0)))


def write_titles(data: Path, count: int, path: Path) -> Path:
    """Synthetic titles: the first half of one real title, and the second of another."""
    words = read(data / "arxiv-1996" / "text.csv.gz").text.str.split()
    firsts = np.array([" ".join(each[: len(each) // 2]) + " " for each in words], dtype=object)
    seconds = np.array([" ".join(each[len(each) // 2 :]) for each in words], dtype=object)
    left, right = np.random.default_rng(0).integers(len(words), size=(2, count))
    pd.DataFrame({"node": range(count), "text": firsts[left] + seconds[right]}).to_parquet(path)
    return path


def fast(arguments: argparse.Namespace) -> None:
    header(["Seconds", "Titles", "The encoder's stages", "The whole command"])
    with workspace() as work:
        for mode, count in (("Fast", 1_000_000), ("Full", arguments.full_titles)):
            text = write_titles(arguments.data, count, work / "text.parquet")
            done = djcane("embed", "--text", text, *MODES[mode], "--out", work / mode)
            stages = done.stage_seconds("convert encoder", "encode texts", "blend with the words")
            row(mode, f"{count:,}", f"{stages:.1f}", f"{done.seconds:.1f}")


def rare_words(arguments: argparse.Namespace) -> None:
    header(["Among the first ten by its three rarest words, %", *MODES])
    for graph in arguments.graphs:
        path = arguments.data / graph / "text.csv.gz"
        texts = read(path).set_index("node").text.str.lower().str.findall(r"[a-z0-9]{2,}").map(set)
        counts = texts.explode().value_counts()
        papers = texts[texts.map(len) >= 3].sample(200, random_state=0)
        shares = []
        for flags in MODES.values():
            with workspace() as out:
                djcane("embed", "--text", path, *flags, "--out", out)
                found = []
                for paper, own in papers.items():
                    query = " ".join(sorted(own, key=lambda word: (counts[word], word))[:3])
                    matches = djcane("similar", out, "--query", query).result
                    found.append(any(match["node"] == paper for match in matches))
            shares.append(f"{100 * np.mean(found):.1f}")
        row(graph, *shares)


def latency(arguments: argparse.Namespace) -> None:
    header(["A query over 5M titles", "Median seconds"])
    with workspace() as work:
        text = write_titles(arguments.data, 5_000_000, work / "text.parquet")
        for mode in ("Words", "Fast"):
            djcane("embed", "--text", text, *MODES[mode], "--out", work / "run")
            queries = [djcane("similar", work / "run", "--query=protein folding") for _ in range(5)]
            row(mode, f"{np.median([each.seconds for each in queries]):.2f}")


def main() -> None:
    functions = (fidelity, speed, accuracy, fast, rare_words, latency)
    tables = {table.__name__: table for table in functions}
    options = parser(__doc__)
    options.add_argument("tables", nargs="*", help=f"some of {', '.join(tables)} (all)")
    options.add_argument("--graphs", nargs="+", default=["citeseer-m10", "citeseer-text"])
    options.add_argument("--orders", type=int, default=3, help="the splits of each graph")
    options.add_argument("--full-titles", type=int, default=1_000_000, help="for the full mode")
    arguments = options.parse_args()
    for name in arguments.tables or tables:
        tables[name](arguments)


if __name__ == "__main__":
    main()
