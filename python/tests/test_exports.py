"""The exports load in the tools that they are for, and `similar` agrees with NumPy."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from gensim.models import KeyedVectors
from gensim.models.word2vec import LineSentence

NODES = 600
STRUCTURE = 32
ODD_IDS = {"P1": "007", "P2": "NA", "P3": "Zoë#文", "P4": "-5"}


def djcane(*arguments: object) -> str:
    command = ["djcane", *map(str, arguments), "--quiet"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def read_table(path: Path, **options: object) -> pd.DataFrame:
    ids = dict.fromkeys(["node", "source", "target"], str)
    return pd.read_csv(path, dtype=ids, keep_default_na=False, **options)


@pytest.fixture(scope="module")
def run(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("exports")
    data = folder / "data"
    djcane("generate", "--nodes", NODES, "--edges", 3000, "--titles", "--out", data)
    (data / "features.csv").unlink()
    for table in data.iterdir():
        read_table(table).replace(ODD_IDS).to_csv(table, index=False)
    djcane("run", data, "--dimensions", STRUCTURE, "--out", folder / "run")
    return folder / "run"


def published(run: Path) -> tuple[list[str], np.ndarray]:
    table = pd.read_parquet(run / "embeddings.parquet")
    return list(table["node"]), np.stack(list(table["vector"]))


def export(run: Path, kind: str, output: Path) -> Path:
    djcane("export", run, "--format", kind, "--output", output)
    return output


@pytest.mark.parametrize("kind", ["word2vec", "word2vec-binary"])
def test_gensim_loads_the_vectors(run: Path, tmp_path: Path, kind: str) -> None:
    path = export(run, kind, tmp_path / "vectors")
    loaded = KeyedVectors.load_word2vec_format(path, binary=kind.endswith("binary"))
    ids, vectors = published(run)
    assert loaded.index_to_key == ids
    assert np.array_equal(loaded.vectors, vectors)


def test_gensim_reads_the_walks(run: Path, tmp_path: Path) -> None:
    ids = pd.read_parquet(run / "nodes.parquet")["node"].to_numpy()
    expected = [list(ids[walk]) for walk in pd.read_parquet(run / "walks")["walk"]]
    assert list(LineSentence(export(run, "walks", tmp_path / "walks.txt"))) == expected


def test_numpy_loads_the_array(run: Path, tmp_path: Path) -> None:
    ids, vectors = published(run)
    assert np.array_equal(np.load(export(run, "npy", tmp_path / "v.npy"), mmap_mode="r"), vectors)
    assert (tmp_path / "v.ids.txt").read_text(encoding="utf-8").splitlines() == ids


def test_pandas_loads_the_tables(run: Path, tmp_path: Path) -> None:
    ids, vectors = published(run)
    table = read_table(export(run, "csv", tmp_path / "v.csv")).set_index("node")
    assert list(table.index) == ids
    assert np.array_equal(table.to_numpy(np.float32), vectors)

    expected = pd.read_parquet(run / "predictions.parquet").drop(columns="given_label")
    predictions = read_table(export(run, "predictions", tmp_path / "p.csv"))
    pd.testing.assert_frame_equal(predictions, expected, check_dtype=False)

    tensor = np.loadtxt(export(run, "projector", tmp_path / "v.tsv"), np.float32, delimiter="\t")
    assert np.array_equal(tensor, vectors)
    metadata = read_table(tmp_path / "v.metadata.tsv", sep="\t").set_index("node")
    assert list(metadata.index) == ids
    assert list(metadata["label"]) == list(expected["label"])
    assert dict(metadata["title"]) == dict(read_table(run.parent / "data/text.csv").to_numpy())


@pytest.mark.parametrize(
    ("by", "columns"),
    [("both", slice(None)), ("structure", slice(STRUCTURE)), ("content", slice(STRUCTURE, None))],
)
def test_similar_is_exact(run: Path, tmp_path: Path, by: str, columns: slice) -> None:
    ids, vectors = published(run)
    (tmp_path / "ids.txt").write_text("\n".join(ids), encoding="utf-8")
    flags = ["--nodes-from", tmp_path / "ids.txt", "--by", by, "--json"]
    found = pd.DataFrame(json.loads(djcane("similar", run, *flags)))

    units = vectors[:, columns].astype(np.float64)
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    cosines = units @ units.T
    np.fill_diagonal(cosines, -2)
    best = -np.sort(-cosines)[:, :10].ravel()
    index = pd.Index(ids)
    pairs = index.get_indexer(found["query"]), index.get_indexer(found["node"])
    assert np.array_equal(pairs[0], np.repeat(np.arange(NODES), 10))
    # Two nodes may swap places only where the published 16 bits can't tell them apart.
    assert np.allclose(cosines[pairs], best, rtol=0, atol=1e-3)
    assert np.allclose(found["similarity"], best, rtol=0, atol=1e-3)
