"""The importer against DuckDB and scikit-learn, in a small budget, and on published layouts."""

from __future__ import annotations

import shutil
import sys
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from harness import MIB, THREADS, Measured, binary, djcane, header, measure, parser, row, workspace

# DuckDB keeps each undirected edge once, which is half of what djcane sorts.
DUCKDB = """
import sys, duckdb
edges, out, threads, memory = sys.argv[1:]
limits = {"threads": threads, "memory_limit": memory, "temp_directory": f"{out}.spill"}
duckdb.connect(config=limits | {"preserve_insertion_order": False}).sql(f'''
  create view edges as from read_csv('{edges}', all_varchar = true);
  create table ids as select (row_number() over (order by id) - 1)::uinteger as number, id
    from (select distinct unnest([source, target]) as id from edges);
  copy ids to '{out}.ids.parquet';
  copy (select distinct least(a.number, b.number) as low, greatest(a.number, b.number) as high
    from edges join ids a on source = a.id join ids b on target = b.id
    where source <> target order by low, high) to '{out}.edges.parquet'
''')
"""
SKLEARN = """
import sys, time, pandas
from sklearn.feature_extraction.text import TfidfVectorizer
started = time.perf_counter()
TfidfVectorizer().fit_transform(pandas.read_csv(sys.argv[1]).text)
print(time.perf_counter() - started)
"""


def imported(work: Path, *flags: object, command: str = "import") -> Measured:
    """Imports into a fresh folder."""
    shutil.rmtree(work / "run", ignore_errors=True)
    return djcane(command, *flags, "--out", work / "run")


def generated(folder: Path, nodes: int, edges: int, *flags: object) -> Path:
    djcane("generate", "--nodes", nodes, "--edges", edges, *flags, "--out", folder)
    return folder


def stored(run: Path) -> tuple[object, ...]:
    """A run's ids, graph, labels and feature columns, whatever the features are called."""

    def file(table: str, name: str) -> Path:
        return next(run.glob(f"*/stages/import-{table}.*/{name}"))

    rows = pa.ipc.open_stream(file("content", "features.arrow")).read_pandas()
    cells = rows.explode(["columns", "values"]).dropna().reset_index()
    columns = sorted(
        group[["index", "values"]].values.tolist() for _, group in cells.groupby("columns")
    )
    arrays = [("edges", "undirected.offsets"), ("edges", "undirected.targets")]
    arrays += [("labels", "table.cells"), ("labels", "keys.text")]
    ids = pd.read_parquet(run / "nodes.parquet").node.tolist()
    return ids, columns, *(file(*array).read_bytes() for array in arrays)


def published(data: Path, work: Path) -> None:
    header(["As published", "Nodes", "Edges", "Features", "Labelled", "Equals its CSV copy"])
    for folder in sorted((data / "as-published").iterdir()):
        summary, verdict = imported(work, folder).result["import"], ""
        if folder.name in ("cora", "citeseer"):
            original = stored(work / "run")
            imported(work, data / folder.name)
            verdict = "yes" if original == stored(work / "run") else "NO"
        counts = (f"{summary[name]:,}" for name in ("nodes", "edges", "features", "labelled_nodes"))
        row(folder.name, *counts, verdict)
    header(["edges.csv.gz of", "Import, whole process"])
    for name in ("pubmed", "arxiv-ai", "com-dblp"):
        row(name, f"{imported(work, '--edges', data / name / 'edges.csv.gz').seconds:.2f} s")


def against_duckdb(work: Path, edges: int) -> None:
    file = generated(work / "data", edges // 10, edges, "--features", 0) / "edges.csv"
    header([f"{edges:,} synthetic edges in", "djcane", "Peak", "DuckDB", "Peak", "Ratio"])
    for memory in ("256MiB", "1GiB"):
        ours = imported(work, "--edges", file, "--memory", memory)
        figures = [f"{ours.seconds:.1f} s", f"{ours.peak_bytes // MIB} MiB"]
        try:
            peer = measure(sys.executable, "-c", DUCKDB, file, work / "duck", THREADS, memory)
        except SystemExit as failure:
            row(memory, *figures, "out of memory" if "Memory" in str(failure) else failure, "", "")
            continue
        count = duckdb.sql(f"select count(*) from '{work}/duck.edges.parquet'").fetchall()[0][0]
        assert count == ours.result["import"]["edges"]
        figures += [f"{peer.seconds:.1f} s", f"{peer.peak_bytes // MIB} MiB"]
        row(memory, *figures, f"{peer.seconds / ours.seconds:.1f}x")


def against_sklearn(work: Path, titles: int) -> None:
    file = generated(work / "data", titles, titles, "--titles", "--features", 50_000) / "text.csv"
    ours = imported(work, "--text", file, "--content-dimensions", 2, command="embed")
    seconds = ours.stage_seconds("import content", "weigh content")
    peer = float(measure(sys.executable, "-c", SKLEARN, file).output)
    header(["TF-IDF from a CSV file of", "djcane", "scikit-learn", "Ratio"])
    row(
        f"{titles:,} synthetic titles",
        f"{seconds:.2f} s",
        f"{peer:.2f} s",
        f"{peer / seconds:.1f}x",
    )


def in_a_small_budget(work: Path, nodes: int) -> None:
    sizes = ["--titles", "--features", 1_000_000, "--labelled", min(1, 1_000_000 / nodes)]
    data = generated(work / "data", nodes, 4 * nodes, *sizes)
    tables = ["edges", "features", "text", "labels"]
    for name in tables:
        table = pyarrow.csv.read_csv(data / f"{name}.csv")
        pyarrow.parquet.write_table(table, data / f"{name}.parquet", row_group_size=len(table))
    header([f"{nodes:,} synthetic nodes in 48 MiB", "Files", "Threads", "Peak", "Time"])
    for ending, threads in (("csv", THREADS), ("csv", 64), ("parquet", 64)):
        files = {f"--{name}": data / f"{name}.{ending}" for name in tables}
        flags = [*(part for flag in files.items() for part in flag), "--threads", threads]
        shutil.rmtree(work / "run", ignore_errors=True)
        ours = measure(binary(), "import", *flags, "--memory", "48MiB", "--out", work / "run")
        size = sum(file.stat().st_size for file in files.values())
        row(
            ending,
            f"{size // MIB} MiB",
            threads,
            f"{ours.peak_bytes / MIB:.1f} MiB",
            f"{ours.seconds:.0f} s",
        )


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--scale", type=float, default=1, help="of the synthetic inputs")
    given = arguments.parse_args()
    with workspace() as work:
        published(given.data, work)
    sizes = {against_duckdb: 50e6, against_sklearn: 1e6, in_a_small_budget: 5e6}
    for compare, size in sizes.items():
        with workspace() as work:
            compare(work, int(size * given.scale))


if __name__ == "__main__":
    main()
