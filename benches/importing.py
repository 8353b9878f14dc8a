"""The importer against DuckDB and scikit-learn, in a small budget, and on published layouts."""

from __future__ import annotations

import gzip
import json
import shutil
import sys
from pathlib import Path

import duckdb
import numpy as np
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
# It reads the files once, and neither looks for newer copies nor cuts the text into words.
DUCKDB_WORKS = """
import sys, duckdb
files, out, threads = sys.argv[1:]
duckdb.connect(config={"threads": threads, "preserve_insertion_order": False}).sql(f'''
  create table works as select id, referenced_works, primary_topic.field.display_name as label,
    title || ' ' || array_to_string(list_transform(list_sort(flatten(list_transform(
      map_entries(abstract_inverted_index),
      lambda word: list_transform(word.value, lambda place: (place, word.key))
    ))), lambda pair: pair[2]), ' ') as text
  from read_json('{files}', format = 'newline_delimited', columns = {{
    id: 'varchar', title: 'varchar', referenced_works: 'varchar[]',
    abstract_inverted_index: 'map(varchar, integer[])',
    primary_topic: 'struct(field struct(display_name varchar))'}});
  copy (select id, text, label from works) to '{out}.works.parquet';
  copy (from (select id as source, unnest(referenced_works) as target from works)
    semi join works on target = works.id) to '{out}.edges.parquet'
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


def figures(measured: Measured) -> list[str]:
    return [f"{measured.seconds:.1f} s", f"{measured.peak_bytes // MIB} MiB"]


def generated(folder: Path, nodes: int, edges: int, *flags: object) -> Path:
    djcane("generate", "--nodes", nodes, "--edges", edges, *flags, "--out", folder)
    return folder


def stored(run: Path) -> tuple[object, ...]:
    """A run's ids, graph, labels and feature columns, whatever the features are called."""

    def file(table: str, name: str) -> Path:
        stages = dict(
            json.loads((run / "djcane-state/run.json").read_text())["value"]["attempt"]["stages"]
        )
        return Path(run, "djcane-state/stages", stages[f"import {table}"], name)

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
        try:
            peer = measure(sys.executable, "-c", DUCKDB, file, work / "duck", THREADS, memory)
        except SystemExit as failure:
            reason = "out of memory" if "Memory" in str(failure) else failure
            row(memory, *figures(ours), reason, "", "")
            continue
        count = duckdb.sql(f"select count(*) from '{work}/duck.edges.parquet'").fetchall()[0][0]
        assert count == ours.result["import"]["edges"]
        row(memory, *figures(ours), *figures(peer), f"{peer.seconds / ours.seconds:.1f}x")


def write_works(folder: Path, count: int, parts: int = 16) -> None:
    """Synthetic works in OpenAlex's layout. Abstracts and authors are drawn from 20,000 of each."""
    random = np.random.default_rng(1)
    url = "https://openalex.org/"
    letters = random.integers(ord("a"), ord("z") + 1, (100_000, 11), dtype=np.uint8)
    words = [bytes(word[: 3 + rank % 9]).decode() for rank, word in enumerate(letters)]

    def description(number: int) -> str:
        drawn = [words[int(len(words) ** share) - 1] for share in random.random(160)]
        index: dict[str, list[int]] = {}
        for place, word in enumerate(drawn[10:]):
            index.setdefault(word, []).append(place)
        field = {"id": f"{url}fields/{number % 26}", "display_name": f"Field {number % 26}"}
        authors = [
            {
                "author_position": "middle",
                "author": {"id": f"{url}A{number}{at}", "display_name": name},
            }
            for at, name in enumerate(drawn[:4])
        ]
        fields = {
            "title": " ".join(drawn[:10]),
            "publication_year": 1990 + number % 35,
            "authorships": authors,
            "primary_topic": {"id": f"{url}T{number % 4000}", "field": field},
            "abstract_inverted_index": index,
        }
        return json.dumps(fields, separators=(",", ":"))[1:]

    descriptions = [description(number) for number in range(min(count, 20_000))]
    first = 2_000_000_000
    for part, works in enumerate(np.array_split(np.arange(count), parts)):
        path = folder / f"updated_date=2026-01-{part + 1:02}" / "part_0000.gz"
        path.parent.mkdir(parents=True)
        # Half of the references lead out of the subset.
        cited = (first + random.integers(0, 2 * count, (len(works), 20))).tolist()
        with gzip.open(path, "wt", compresslevel=1) as file:
            for work, targets in zip(works.tolist(), cited, strict=True):
                references = ",".join(f'"{url}W{target}"' for target in targets)
                rest = descriptions[work % len(descriptions)]
                file.write(
                    f'{{"id":"{url}W{first + work}","referenced_works":[{references}],{rest}\n'
                )


def openalex(work: Path, works: int) -> None:
    write_works(work / "works", works)
    ours = imported(work, work / "works", "--label-column", "field", "--memory", "256MiB")
    peer = measure(
        sys.executable, "-c", DUCKDB_WORKS, work / "works/*/*.gz", work / "duck", THREADS
    )
    count = duckdb.sql(f"select count(*) from '{work}/duck.edges.parquet'").fetchall()[0][0]
    summary = ours.result["import"]
    assert count == summary["edges"] + summary["duplicate_edges"] + summary["self_loops"]
    header(["Synthetic OpenAlex works", "djcane", "Peak", "DuckDB", "Peak", "Ratio"])
    row(f"{works:,}", *figures(ours), *figures(peer), f"{peer.seconds / ours.seconds:.1f}x")


def dense(work: Path, nodes: int) -> None:
    values = np.random.default_rng(1).standard_normal((nodes, 128), dtype=np.float32)
    np.save(work / "float32.npy", values)
    np.save(work / "float16.npy", values.astype(np.float16))
    vectors = pa.FixedSizeListArray.from_arrays(values.ravel(), 128)
    columns = {f"x{column}": values[:, column] for column in range(128)}
    lists, wide = (
        pa.table({"id": np.arange(nodes)} | it) for it in ({"features": vectors}, columns)
    )
    pyarrow.parquet.write_table(lists, work / "lists.parquet")
    pyarrow.parquet.write_table(wide, work / "wide.parquet")
    pyarrow.csv.write_csv(wide, work / "wide.csv")
    header([f"{nodes:,} synthetic rows of 128 features", "Time", "Peak", "Stored bytes a node"])
    for name in ("float16.npy", "float32.npy", "lists.parquet", "wide.parquet", "wide.csv"):
        ours = imported(work, "--features", work / name, "--memory", "1GiB")
        size = sum(file.stat().st_size for file in work.glob("run/*/stages/*/features.*"))
        row(name, *figures(ours), size // nodes)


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
    arguments.add_argument("--only", nargs="+", help="some sections, by their functions' names")
    given = arguments.parse_args()
    if not given.only or "published" in given.only:
        with workspace() as work:
            published(given.data, work)
    sizes = {
        against_duckdb: 50e6,
        openalex: 1e6,
        dense: 1e6,
        against_sklearn: 1e6,
        in_a_small_budget: 5e6,
    }
    for compare, size in sizes.items():
        if given.only and compare.__name__ not in given.only:
            continue
        with workspace() as work:
            compare(work, int(size * given.scale))


if __name__ == "__main__":
    main()
