"""Files written by the real libraries import as the same graph as the clean CSV files do."""

from __future__ import annotations

import gzip
import json
import subprocess
import uuid
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import duckdb
import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse as sp

NODES = 60
RANDOM = np.random.default_rng(7)
PAIRS = sorted({(n, int(m)) for n in range(NODES) for m in RANDOM.integers(0, n + 1, 3) if m != n})
PAIRS += [(0, NODES - 1)] * ((NODES - 1, 0) not in PAIRS)
WEIGHTS = RANDOM.integers(1, 40, len(PAIRS)) / 4
MATRIX = RANDOM.integers(0, 8, (NODES, 5)) * (RANDOM.random((NODES, 5)) < 0.6) / 4
CLASSES = RANDOM.integers(0, 3, NODES)
ADJACENCY = sp.coo_array((WEIGHTS, tuple(np.array(PAIRS).T)), shape=(NODES, NODES))
NAMES = [f"P{n}" for n in range(NODES)]

Writer = Callable[[Any], object]


def run(*flags: object) -> subprocess.CompletedProcess[str]:
    command = ["djcane", "import", *map(str, flags), "--out", "out", "--quiet"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


class Imported:
    """What an import stored, under the user's ids."""

    def __init__(self, *flags: object) -> None:
        done = run(*flags)
        assert done.returncode == 0, done.stderr
        self.summary = json.loads(Path("out/import.json").read_text())
        self.ids: list[str] = pd.read_parquet("out/nodes.parquet").node.tolist()

    def file(self, table: str, name: str) -> Path:
        stages = dict(
            json.loads(Path("out/djcane-state/run.json").read_text())["value"]["attempt"]["stages"]
        )
        return Path("out/djcane-state/stages", stages[f"import {table}"], name)

    def keys(self, table: str) -> list[str]:
        ends = np.fromfile(self.file(table, "keys.u64"), np.uint64)
        text = self.file(table, "keys.text").read_bytes()
        return [text[start:end].decode() for start, end in pairwise(ends)]

    def edges(self) -> dict[tuple[str, str], float]:
        """The arcs of an import with --directed."""
        ends = np.fromfile(self.file("edges", "directed.offsets"), np.int64)
        targets = np.fromfile(self.file("edges", "directed.targets"), np.uint32)
        totals = np.fromfile(self.file("edges", "directed.totals"), np.float64)
        found = {}
        for node, start, end in zip(self.ids, ends, ends[1:], strict=False):
            weights = np.diff(totals[start:end], prepend=0) if len(totals) else [1] * (end - start)
            for target, weight in zip(targets[start:end], weights, strict=True):
                found[node, self.ids[target]] = weight
        return found

    def dense_rows(self, width: int) -> list[Any]:
        """The rows of a table of one stripe: origins and scales, then 16 bits a value."""
        stripe = self.file("content", "features.f16").read_bytes()
        origins, scales = np.frombuffer(stripe[: 8 * width], np.float32).reshape(2, width)
        stored = np.frombuffer(stripe[8 * width :], np.float16).reshape(-1, width)
        rows = origins + scales * stored
        return [{"columns": range(width), "values": np.nan_to_num(row)} for row in rows]

    def features(self) -> dict[tuple[str, str], float]:
        names = self.keys("content")
        rows = pa.ipc.open_stream(self.file("content", "features.arrow")).read_all().to_pylist()
        return {
            (node, names[column].strip()): value
            for node, row in zip(self.ids, rows or self.dense_rows(len(names)), strict=False)
            for column, value in zip(row["columns"], row["values"], strict=True)
            if value != 0
        }

    def table(self, table: str) -> set[tuple[str, str]]:
        cells = np.fromfile(self.file(table, "table.cells"), np.uint32).reshape(-1, 3)
        names = self.keys(table)
        return {(self.ids[row], names[key]) for key, row, _ in cells if key < len(names)}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


def write(name: str, content: str | bytes) -> None:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    data = content.encode() if isinstance(content, str) else content
    Path(name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)


def csv(**options: Any) -> Writer:
    return lambda frame: frame.to_csv("t", **({"index": False} | options))


def renamed(*names: str, **options: Any) -> Writer:
    return lambda frame: csv(**options)(frame.set_axis(names, axis=1))


def duck(options: str, columns: str = "*") -> Writer:
    def copy(frame: pd.DataFrame) -> None:
        connection = duckdb.connect()
        connection.register("frame", frame)
        connection.sql(f"copy (select {columns} from frame) to 't' ({options})")

    return copy


def arrow(frame: pd.DataFrame) -> pa.Table:
    return pa.Table.from_pandas(frame, preserve_index=False)


def ipc_stream(frame: pd.DataFrame) -> None:
    with pa.ipc.new_stream("t", arrow(frame).schema) as stream:
        stream.write_table(arrow(frame), max_chunksize=7)


def spark_csv(frame: pd.DataFrame) -> None:
    for marker in ["_SUCCESS", "part-00000.csv", "_temporary/0/part-00009.csv"]:
        write(f"t/{marker}", "")
    write("t/.part-00001.csv.crc", b"crc\0\xff")
    for part in range(1, 11):
        frame[part - 1 :: 10].to_csv(f"t/part-{part:05}.csv", header=False, index=False)


def r_table(frame: pd.DataFrame) -> None:
    numbered = frame.set_axis([str(row + 1) for row in range(len(frame))])
    numbered.to_csv("t", sep=" ", index_label=False, quoting=2)


def titled(title: str, **options: Any) -> Writer:
    return lambda frame: write("t", title + frame.to_csv(index=False, **options))


def shuffled(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.sample(frac=1, random_state=1)


TABLES: dict[str, Writer] = {
    "clean": csv(),
    "pandas": csv(index=True),
    "pandas, saved twice": lambda f: f.reset_index(names="Unnamed: 0").to_csv("t"),
    "pandas, shuffled": lambda f: shuffled(f).to_csv("t"),
    "columns reversed": lambda f: csv()(f.iloc[:, ::-1]),
    "upper case": lambda f: csv()(f.rename(columns=str.upper)),
    "R": csv(index=True, quoting=2),
    "R, csv2": csv(index=True, quoting=2, sep=";", decimal=","),
    "R, table": r_table,
    "Excel": csv(sep=";", decimal=",", encoding="utf-8-sig", lineterminator="\r\n"),
    "Excel, Unicode": csv(sep="\t", decimal=",", encoding="utf-16", lineterminator="\r\n"),
    "Excel, Macintosh": csv(lineterminator="\r"),
    "Excel, hint": titled("sep=;\n", sep=";"),
    "title": titled("Our papers, 2024\n\n"),
    "padded title": titled("Paper data;;\n;;\n", sep=";"),
    "bars": csv(sep="|"),
    "gzip": csv(compression="gzip"),
    "zstd": duck("format csv, compression zstd"),
    "joined": lambda f: write("t", f[:9].to_csv(index=False) + f[9:].to_csv(index=False)),
    "JSON Lines": lambda f: f.to_json("t", orient="records", lines=True),
    "DuckDB JSON": duck("format json"),
    "Parquet": lambda f: f.to_parquet("t"),
    "Parquet, shuffled": lambda f: shuffled(f).to_parquet("t"),
    "Parquet, indexed": lambda f: f.set_index(f.columns[0]).to_parquet("t"),
    "Parquet, categories": lambda f: f.astype({f.columns[0]: "category"}).to_parquet("t"),
    "Parquet, nullable": lambda f: f.convert_dtypes().to_parquet("t", compression="gzip"),
    "Parquet, version 2": lambda f: f.to_parquet("t", data_page_version="2.0", row_group_size=7),
    "DuckDB Parquet": duck("format parquet, compression zstd"),
    "DuckDB threads": duck("format csv, per_thread_output"),
    "partitioned by id": lambda f: f.to_parquet("t", partition_cols=[f.columns[0]]),
    "partitioned by value": lambda f: f.to_parquet("t", partition_cols=[f.columns[1]]),
    "Feather": lambda f: f.to_feather("t"),
    "Feather, indexed": lambda f: f.set_index(f.columns[0]).to_feather("t", compression="zstd"),
    "Arrow stream": ipc_stream,
}
KINDS_OF_ID = pytest.mark.parametrize("ids", [NAMES, list(range(NODES))], ids=["text", "numbers"])


def edge_frame(ids: list[Any]) -> pd.DataFrame:
    return pd.DataFrame([(ids[a], ids[b]) for a, b in PAIRS], columns=["source", "target"])


def edges(ids: list[Any], *, weighted: bool = False) -> dict[tuple[str, str], float]:
    weights = WEIGHTS if weighted else np.ones(len(PAIRS))
    return {(str(ids[a]), str(ids[b])): w for (a, b), w in zip(PAIRS, weights, strict=True)}


def features(ids: list[Any], prefix: str = "") -> dict[tuple[str, str], float]:
    return {(str(ids[n]), f"{prefix}{c}"): MATRIX[n, c] for n, c in np.argwhere(MATRIX)}


def labels(ids: list[Any]) -> set[tuple[str, str]]:
    return {(str(node), str(label)) for node, label in zip(ids, CLASSES, strict=True)}


def cases(writers: dict[str, Any]) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("writer", writers.values(), ids=writers.keys())


@KINDS_OF_ID
@cases(TABLES)
def test_every_table_in_every_storage(writer: Writer, ids: list[Any]) -> None:
    long = [(ids[n], f"w{c}", MATRIX[n, c]) for n, c in np.argwhere(MATRIX)]
    frames = {
        "edges": edge_frame(ids).assign(weight=WEIGHTS),
        "features": pd.DataFrame(long, columns=["node", "feature", "value"]),
        "labels": pd.DataFrame({"node": ids, "label": CLASSES}),
        "split": pd.DataFrame({"node": ids, "split": ["train", "test"] * (NODES // 2)}),
    }
    Path("data").mkdir()
    for name, frame in frames.items():
        writer(frame)
        Path("t").rename(f"data/{name}.any")
    found = Imported("data", "--directed")
    assert found.edges() == edges(ids, weighted=True)
    assert found.features() == features(ids, "w")
    assert found.table("labels") == labels(ids)
    assert found.table("split") == {(str(n), part) for n, part in frames["split"].to_numpy()}


def graph(frame: pd.DataFrame) -> nx.DiGraph:
    return nx.from_pandas_edgelist(frame, create_using=nx.DiGraph)


def neighbours(frame: pd.DataFrame) -> pd.DataFrame:
    lists = frame.groupby("source").target.agg(list)
    return lists.rename("references").rename_axis("id").reset_index()


def apoc(frame: pd.DataFrame) -> None:
    nodes = pd.DataFrame({"_id": frame.source.unique(), "_labels": ":Paper"})
    links = frame.set_axis(["_start", "_end"], axis=1).assign(_type="CITES")
    csv(quoting=1)(pd.concat([nodes.astype(str), links.astype(str)]))


@KINDS_OF_ID
@cases(
    {
        "no header": csv(header=False),
        "spaces": csv(header=False, sep=" "),
        "two tabs": lambda f: write("t", "".join(f"{a}\t\t{b}\n" for a, b in f.to_numpy())),
        "spaced bars": lambda f: write("t", "".join(f"{a} | {b}\n" for a, b in f.to_numpy())),
        "margin": lambda f: write("t", "".join(f",{a},{b},\n" for a, b in f.to_numpy())),
        "other words": renamed("left", "right"),
        "title over other words": lambda f: titled("Links\n")(f.set_axis(["l", "r"], axis=1)),
        "twin names": lambda f: renamed("cited_doi", "citing_doi")(f.iloc[:, ::-1]),
        "pandas, no names": lambda f: f.set_axis([0, 1], axis=1).to_csv("t"),
        "R, no names": renamed("V1", "V2", quoting=1),
        "Spark": spark_csv,
        "Gephi": lambda f: csv()(f.rename(columns=str.title).assign(Type="Directed", Id=f.index)),
        "Gephi, matrix": lambda f: nx.to_pandas_adjacency(graph(f)).to_csv("t", sep=";"),
        "Neo4j": lambda f: renamed(":START_ID(P)", ":END_ID(P)", ":TYPE")(f.assign(t="CITES")),
        "Neo4j, query": renamed("a.id", "b.id"),
        "Neo4j, APOC": apoc,
        "NetworkX": lambda f: nx.write_edgelist(graph(f), "t"),
        "NetworkX, commas": lambda f: nx.write_edgelist(graph(f), "t", delimiter=","),
        "NetworkX, lists": lambda f: write("t", json.dumps(nx.to_dict_of_lists(graph(f)))),
        "lists, CSV": lambda f: csv()(neighbours(f)),
        "lists, JSON Lines": lambda f: TABLES["JSON Lines"](neighbours(f)),
        "lists, Parquet": lambda f: neighbours(f).set_index("id").to_parquet("t"),
        "NumPy": lambda f: (
            np.save("t.npy", np.array(f.values.tolist())),
            Path("t.npy").rename("t"),
        ),
    }
)
def test_edges(writer: Writer, ids: list[Any]) -> None:
    writer(edge_frame(ids))
    found = Imported("--edges", "t", "--directed")
    assert found.edges() == edges(ids)
    assert len(found.ids) == NODES


@cases({name: TABLES[name] for name in ["Parquet", "Feather", "JSON Lines"]})
def test_an_empty_list_of_targets_is_an_isolated_node(writer: Writer) -> None:
    writer(pd.DataFrame({"source": ["a", "z"], "target": [["b", "c"], []]}))
    found = Imported("--edges", "t", "--directed")
    assert (found.edges(), found.ids) == ({("a", "b"): 1, ("a", "c"): 1}, ["a", "b", "c", "z"])


@pytest.mark.parametrize("kind", ["double", "decimal(20, 0)", "ubigint", "hugeint", "varchar"])
def test_typed_ids_are_their_digits(kind: str) -> None:
    ids = [n * 10**13 for n in range(NODES)]
    duck("format parquet", f"columns(*)::{kind}")(edge_frame(ids))
    assert Imported("--edges", "t", "--directed").edges() == edges(ids)


def test_uuids_are_spelled_as_usual() -> None:
    ids = [str(uuid.UUID(int=n << 100)) for n in range(NODES)]
    duck("format parquet", "columns(*)::uuid")(edge_frame(ids))
    assert Imported("--edges", "t", "--directed").edges() == edges(ids)


def test_networkx_weights_and_adjacency_lists() -> None:
    links = nx.DiGraph()
    links.add_weighted_edges_from((*pair, w) for pair, w in edges(NAMES, weighted=True).items())
    nx.write_edgelist(links, "data")
    nx.write_weighted_edgelist(links, "third.gz")
    nx.write_adjlist(links, "lists")
    for flags in (["data"], ["third.gz", "--weighted"]):
        assert Imported("--edges", *flags, "--directed").edges() == edges(NAMES, weighted=True)
    for flags in (["third.gz"], ["lists", "--edge-format", "adjlist"]):
        assert Imported("--edges", *flags, "--directed").edges() == edges(NAMES)


def test_graphml_from_networkx() -> None:
    graph = nx.DiGraph()
    graph.add_nodes_from(
        (name, {"label": int(it)}) for name, it in zip(NAMES, CLASSES, strict=True)
    )
    graph.add_weighted_edges_from(
        (NAMES[a], NAMES[b], weight) for (a, b), weight in zip(PAIRS, WEIGHTS, strict=True)
    )
    nx.write_graphml(graph, "g.graphml")
    imported = Imported("g.graphml", "--directed")
    assert imported.edges() == {(a, b): weight for a, b, weight in graph.edges(data="weight")}
    assert (imported.summary["labelled_nodes"], imported.summary["classes"]) == (NODES, 3)


@cases({w.__name__: w for w in [nx.write_gexf, nx.write_gml, nx.write_pajek]})
def test_other_graph_formats_are_refused_by_name(writer: Any) -> None:
    writer(nx.path_graph(5), "t")
    assert "is not read" in run("--edges", "t").stderr


def vectors(convert: Callable[[Any], Any]) -> Callable[[pd.DataFrame], pd.DataFrame]:
    return lambda f: pd.DataFrame({"id": f.index, "v": [convert(row) for row in f.to_numpy()]})


def spark_vectors(frame: pd.DataFrame) -> None:
    def vector(row: Any) -> dict[str, Any]:
        if row[0]:
            return {"type": 1, "size": None, "indices": None, "values": list(row)}
        return {"type": 0, "size": 5, "indices": row.nonzero()[0], "values": row[row != 0]}

    vectors(vector)(frame).to_parquet("t")


def as_map(row: Any) -> dict[str, float]:
    return {str(column): float(value) for column, value in enumerate(row) if value}


def fixed_size(frame: pd.DataFrame) -> None:
    lists = pa.FixedSizeListArray.from_arrays(MATRIX.astype(np.float16).ravel(), 5)
    pq.write_table(pa.table({"node": frame.index, "embedding": lists}), "t")


@KINDS_OF_ID
@cases(
    {
        "wide": lambda f: f.to_csv("t"),
        "wide, no header": lambda f: f.to_csv("t", header=False, sep=" "),
        "wide, named index": lambda f: f.rename_axis("accession").to_csv("t"),
        "wide, with text": lambda f: f.assign(title="A title", label=1).to_csv("t"),
        "wide, Parquet": lambda f: f.to_parquet("t"),
        "wide, Parquet, named": lambda f: f.rename_axis("accession").to_parquet("t"),
        "wide, JSON Lines": lambda f: TABLES["JSON Lines"](f.reset_index(names="id")),
        "melted": lambda f: f.reset_index(names="doc").melt("doc").to_csv("t"),
        "stacked": lambda f: f.stack().to_csv("t", header=False),
        "lists": lambda f: vectors(list)(f).to_parquet("t"),
        "lists, printed": lambda f: vectors(list)(f).to_csv("t"),
        "arrays, printed": lambda f: vectors(np.array)(f).to_csv("t"),
        "tuples, printed": lambda f: vectors(lambda row: tuple(row.tolist()))(f).to_csv("t"),
        "Neo4j": lambda f: csv()(vectors(lambda row: ";".join(map(str, row)))(f)),
        "lists, JSON Lines": lambda f: TABLES["JSON Lines"](vectors(list)(f)),
        "maps, JSON Lines": lambda f: TABLES["JSON Lines"](vectors(as_map)(f)),
        "fixed size": fixed_size,
        "Spark": spark_vectors,
    }
)
def test_features(writer: Writer, ids: list[Any]) -> None:
    writer(pd.DataFrame(MATRIX, index=ids).rename(columns=str))
    assert Imported("--features", "t").features() == features(ids)


@KINDS_OF_ID
@cases(
    {
        "Series": lambda f: f.label.to_csv("t"),
        "Series, no name": lambda f: f.label.rename(None).to_csv("t"),
        "index": lambda f: shuffled(f).assign(title=NAMES).iloc[:, ::-1].to_parquet("t"),
        "range": lambda f: f.to_parquet("t"),
        "floats": lambda f: f.astype(float).to_csv("t"),
        "floats, Parquet": lambda f: f.astype(float).to_parquet("t"),
        "other words": lambda f: renamed("doc", "kind")(f.reset_index()),
        "other words, numbered": lambda f: renamed("doc", "label", index=True)(f.reset_index()),
        "one-hot": lambda f: pd.get_dummies(f.label).rename_axis("node").to_csv("t"),
        "tuples": lambda f: f.map(lambda label: (str(label),)).to_csv("t"),
        "lists": lambda f: f.map(lambda label: [label]).to_parquet("t"),
        "Gephi": lambda f: renamed("Id", "Label", "class")(
            f.assign(l=NAMES).iloc[:, ::-1].reset_index()
        ),
        "Neo4j": lambda f: renamed("paperId:ID(P)", "label", ":LABEL")(
            f.reset_index().assign(k="P")
        ),
    }
)
def test_labels(writer: Writer, ids: list[Any]) -> None:
    edge_frame(ids).to_csv("e.csv")
    writer(pd.DataFrame({"label": CLASSES}, index=ids))
    found = Imported("--edges", "e.csv", "--labels", "t")
    assert (found.table("labels"), len(found.ids)) == (labels(ids), NODES)


def test_a_field_that_spark_leaves_out_may_first_come_late() -> None:
    rows = [{"id": n, "title": "Some words " * 9} for n in range(5000)] + [{"id": -1, "label": "x"}]
    write("t", "\n".join(map(json.dumps, rows)))
    assert Imported("--text", "t", "--labels", "t").table("labels") == {("-1", "x")}


def test_a_label_among_the_features_is_no_feature() -> None:
    pd.DataFrame(MATRIX, index=NAMES).assign(y=CLASSES).to_csv("t")
    for flags in (["--labels", "t"], ["--label-column", "y"]):
        found = Imported("--features", "t", *flags)
        assert (found.features(), found.table("labels")) == (features(NAMES), labels(NAMES))


TEXTS = ['"Smart" grids, again', 'say "hi", then\ngo', "5\\", 'Schr\\"odinger', "", "图网络"]


@cases(
    {
        name: TABLES[name]
        for name in ["pandas", "R", "Excel, Unicode", "JSON Lines", "Parquet, indexed", "Feather"]
    }
)
def test_text_with_quotes_and_line_ends(writer: Writer) -> None:
    writer(pd.DataFrame({"node": list("abcdef"), "title": TEXTS}))
    words = "a smart,a grids,a again,b say,b hi,b then,b go,d schr,d odinger"
    words += ",f 图,f 网,f 络,f 图网,f 网络"
    found = Imported("--text", "t")
    assert ({" ".join(cell) for cell in found.features()}, found.ids) == (
        set(words.split(",")),
        list("abcdef"),
    )


def sparse_parts(prefix: str, matrix: Any) -> dict[str, Any]:
    parts = ["data", "indices", "indptr", "shape"]
    return {f"{prefix}_{part}": getattr(sp.csr_array(matrix), part) for part in parts}


@cases(
    {
        "csr": lambda m: sp.save_npz("m.npz", sp.csr_matrix(m)),
        "csc": lambda m: sp.save_npz("m.npz", sp.csc_array(m), compressed=False),
        "coo": lambda m: sp.save_npz("m.npz", sp.coo_array(m)),
        "npy": lambda m: np.save("m.npy", m),
        "Fortran order": lambda m: np.save("m.npy", np.asfortranarray(m, ">f4")),
        "halves": lambda m: np.savez("m.npz", anything=m.astype(np.float16)),
        "Matrix Market": lambda m: scipy.io.mmwrite("m.mtx", sp.coo_array(m)),
        "Matrix Market, dense": lambda m: scipy.io.mmwrite("m.mtx", m),
        "MATLAB": lambda m: scipy.io.savemat("m.mat", {"m": sp.csc_array(m)}, do_compression=True),
        "MATLAB, dense": lambda m: scipy.io.savemat("m.mat", {"m": m}),
    }
)
def test_matrices_with_ids(writer: Writer) -> None:
    files = []
    for name, matrix in [("edges", ADJACENCY.toarray()), ("features", MATRIX)]:
        writer(matrix)
        files += [f"--{name}", next(Path().glob("m.*")).rename(name)]
    np.save("ids.npy", NAMES)
    pd.Series(NAMES, name="id").to_csv("ids.csv", index=False, quoting=1)
    for ids in ["ids.npy", "ids.csv"]:
        found = Imported(*files, "--ids", ids, "--directed", "--weighted")
        assert found.edges() == edges(NAMES, weighted=True)
        assert found.features() == features(NAMES)


@pytest.mark.parametrize("dtype", ["i1", ">i2", "u2", "i4", "u4", "i8", ">u8", "f2", "f4", "f8"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_arrays_of_pairs(dtype: str, order: Any) -> None:
    ids = list(range(NODES))
    np.save("labels.npy", CLASSES.astype(dtype))
    for pairs in (np.array(PAIRS), np.array(PAIRS).T, np.c_[PAIRS, np.ones(len(PAIRS))]):
        np.save("edges.npy", np.array(pairs, dtype, order=order))
        found = Imported(".", "--directed")
        assert (found.edges(), found.table("labels")) == (edges(ids), labels(ids))


def papers100m() -> None:
    Path("d/raw").mkdir(parents=True)
    arrays = {"edge_index": np.array(PAIRS).T, "node_feat": MATRIX, "num_nodes_list": [NODES]}
    np.savez_compressed("d/raw/data.npz", **arrays)
    np.savez_compressed("d/raw/node-label.npz", node_label=CLASSES[:, None].astype(np.float32))


def ogb() -> None:
    tables = {"edge": PAIRS, "node-feat": MATRIX, "node-label": CLASSES, "num-node-list": [NODES]}
    for name, rows in tables.items():
        write(f"d/raw/{name}.csv.gz", pd.DataFrame(rows).to_csv(index=False, header=False))


def plain_matrices() -> None:
    Path("d").mkdir()
    np.savetxt("d/edges.txt", PAIRS, fmt="%d")
    np.savetxt("d/features.txt", MATRIX)
    np.savetxt("d/labels.txt", CLASSES, fmt="%d")


def gnn_benchmark() -> None:
    Path("d").mkdir()
    arrays = sparse_parts("adj", ADJACENCY) | sparse_parts("attr", MATRIX)
    np.savez("d/graph.npz", **arrays, labels=CLASSES, idx_to_node=np.array({0: "pickled"}))


def matlab() -> None:
    Path("d").mkdir()
    group = sp.csc_array(np.eye(3, dtype=bool)[CLASSES])
    variables = {"note": "text", "Network": ADJACENCY, "Attributes": MATRIX, "group": group}
    scipy.io.savemat("d/graph.mat", variables)


@cases({w.__name__: w for w in [papers100m, ogb, plain_matrices, gnn_benchmark, matlab]})
def test_folders_of_matrices(writer: Callable[[], None]) -> None:
    writer()
    found, ids = Imported("d", "--directed"), list(range(NODES))
    assert found.edges() == edges(ids)
    assert found.features() == features(ids)
    assert found.table("labels") == labels(ids)


def work(number: int, cited: list[int], title: str, updated: str) -> str:
    url = "https://openalex.org/W{}".format
    topic = {"display_name": title, "field": {"display_name": f"Field {number % 2}"}}
    record = {"id": url(number), "title": title, "publication_year": 2000 + number}
    record |= {"referenced_works": list(map(url, cited)), "updated_date": updated}
    record |= {"abstract_inverted_index": {"graphs": [0, 1]}, "primary_topic": topic}
    return json.dumps(record) + "\n"


def test_openalex_snapshot() -> None:
    works = "d/data/works/updated_date="
    write("d/data/authors/part_000.gz", '{"id": "https://openalex.org/A1"}')
    write("d/data/works/manifest", "{}")
    write(f"{works}2024-01-01/part_000.gz", "")
    write(f"{works}2024-01-01/part_001.gz", work(1, [3], "stale", "2024-01-01"))
    fresh = [work(n, [2, 99], "fresh", "2024-02-01") for n in (1, 3)]
    write(f"{works}2024-02-01/part_000.gz", "".join([*fresh, work(2, [], "fresh", "2024")]))
    found = Imported("d", "--directed")
    assert set(found.edges()) == {("W1", "W2"), ("W3", "W2")}
    assert found.features()["W1", "graphs"] == 2
    assert {word for _, word in found.features()} == {"fresh", "graphs"}
    assert found.summary["labelled_nodes"] == 0
    assert "dropped 2 citations" in json.dumps(found.summary)
    found = Imported("d", "--keep-cited", "--label-column", "field", "--test-from-year", 2003)
    assert (found.summary["nodes"], found.summary["classes"]) == (4, 2)


def test_pipes_globs_and_repeated_flags() -> None:
    frame = edge_frame(NAMES)
    for part in range(3):
        write(f"e/{part}/part.csv.gz", frame[part::3].to_csv(index=False))
    flags = ["--edges", "e/0/part.csv.gz", "--edges", "e/[12]/*"]
    for given in (["--edges", "e/**/*"], flags):
        found = Imported(*given, "--directed")
        assert (found.edges(), found.summary["duplicate_edges"]) == (edges(NAMES), 0)
    piped = "djcane import --edges <(zcat e/*/*) --labels - --out piped --json"
    done = subprocess.run(["bash", "-c", piped], input=b"P1,x\n", capture_output=True, check=True)
    summary = json.loads(done.stdout)["import"]
    assert (summary["nodes"], summary["labelled_nodes"]) == (NODES, 1)


@cases(
    {
        "null id": lambda: pd.DataFrame({"src": [1, None], "dst": [2, 3]}).to_parquet("t"),
        "no weight": lambda: write("t", '{"src":1,"dst":2,"weight":1}\n{"src":1,"dst":3}'),
        "pandas JSON": lambda: write("t", "\n" + edge_frame(NAMES).to_json()),
    }
)
def test_a_faulty_row_is_named(writer: Callable[[], None]) -> None:
    writer()
    done = run("--edges", "t")
    assert (done.returncode, "t:2" in done.stderr) == (2, True), done.stderr


@cases({name: TABLES[name] for name in ["Parquet", "Feather", "Arrow stream", "gzip", "zstd"]})
def test_a_cut_off_file_is_refused(writer: Writer) -> None:
    writer(edge_frame(NAMES))
    write("t", Path("t").read_bytes()[:-30])
    assert run("--edges", "t").returncode == 2


def test_pickles_are_never_loaded() -> None:
    np.save("f.npy", np.array([{}, []], dtype=object))
    assert "never pickled" in run("--features", "f.npy").stderr


def test_a_large_page_is_refused_with_a_budget_that_holds_it() -> None:
    text = "repeat(md5(range::text), 6)"
    duckdb.sql(
        f"copy (select range as id, {text} as text from range(100000)) to 't' (format parquet)"
    )
    refusal = run("--text", "t", "--memory", "48MiB").stderr
    budget = refusal.split("--memory ")[1].split()[0]
    assert Imported("--text", "t", "--memory", budget).summary["nodes"] == 100000
