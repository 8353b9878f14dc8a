"""The package takes what notebooks hold, and gives what the command gives."""

import os
import signal
import subprocess
import sys
import threading
import time

import djcane
import duckdb
import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.metrics import f1_score


def read(data, name):
    return pd.read_csv(data / f"{name}.csv", dtype={"node": str, "feature": str})


def by_id(run):
    return pd.DataFrame(run.vectors, index=run.ids).sort_index()


def test_tables_and_graphs_give_the_bytes_of_the_command(data, tmp_path):
    subprocess.run(["djcane", "run", data, "--out", tmp_path, "--quiet"], check=True)
    expected = djcane.open(tmp_path)
    edges, features, labels = (read(data, name) for name in ("edges", "features", "labels"))
    series = labels.set_index("node")["label"]
    for inputs in (
        {"edges": edges, "features": features, "labels": labels},
        {"edges": pa.table(edges), "features": pa.table(features), "labels": series},
        {"edges": nx.from_pandas_edgelist(edges), "features": features, "labels": dict(series)},
        {
            "edges": list(edges.itertuples(index=False)),
            "features": [data / "features.csv"],
            "labels": series.to_frame(),
        },
    ):
        run = djcane.run(**inputs, progress=False)
        assert by_id(run).equals(by_id(expected))
        assert run.predictions.sort_by("node") == expected.predictions.sort_by("node")


def test_matrices_join_by_position_or_by_ids():
    graph = nx.planted_partition_graph(2, 40, 0.3, 0.01, seed=1)
    adjacency, labels = nx.to_scipy_sparse_array(graph), np.repeat([0, 1], 40)
    features = np.random.default_rng(0).normal(labels[:, None], size=(80, 6)).astype(np.float32)
    for content in (features, sparse.coo_matrix(features), pd.DataFrame(features)):
        run = djcane.run(adjacency, features=content, labels=labels, train_ratio=0.5)
        assert run.ids.tolist() == list(range(80))
        assert run.metrics["scores"]["test"]["micro_f1"] > 0.9
    names = [f"paper {node}" for node in range(80)]
    run = djcane.run(adjacency, features=features, labels=list(labels), ids=names)
    assert run.ids.tolist() == names
    assert run.predictions.to_pandas().set_index("node")["label"]["paper 79"] == "1"


def test_a_frame_s_ids_survive_sorting_and_slicing():
    graph = nx.cycle_graph(12)
    counts = pd.DataFrame(np.random.default_rng(0).integers(0, 4, (12, 5))).add_prefix("word")
    labels = pd.DataFrame({"paper_no": range(11, -1, -1), "topic": ["late"] * 6 + ["early"] * 6})
    run = djcane.run(graph, features=counts, labels=labels)
    shuffled = djcane.run(graph, features=counts.iloc[::-1], labels=labels.sample(frac=1))
    assert run.imported["features"] == 5
    assert np.array_equal(shuffled.vectors[::-1], run.vectors)
    assert shuffled.predictions.sort_by("node") == run.predictions


def test_a_networkx_graph_keeps_its_weights_and_isolated_nodes():
    graph = nx.karate_club_graph()
    graph.add_node("all alone")
    run = djcane.embed(graph, dimensions=8)
    counts = {name: run.imported[name] for name in ("nodes", "edges", "self_loops", "weighted")}
    assert counts == {"nodes": 35, "edges": 78, "self_loops": 0, "weighted": True}
    assert not by_id(run).loc["all alone"].any()


def test_the_scores_are_scikit_learn_s(data):
    labels = read(data, "labels").set_index("node")["label"].astype(str)
    split = pd.Series(np.where(np.arange(len(labels)) % 8, "test", "train"), labels.index)
    run = djcane.run(data, split=split)
    test = split.index[split == "test"]
    predicted = run.predictions.to_pandas().set_index("node")["label"][test]
    for average in ("micro", "macro"):
        expected = f1_score(labels[test], predicted, average=average)
        assert run.metrics["scores"]["test"][f"{average}_f1"] == pytest.approx(expected)


def test_duckdb_finds_every_step_among_the_edges(data):
    run = djcane.embed(data, p=0.5, q=2)
    steps, strays = duckdb.sql(f"""
        with steps as (
            select unnest(walk[:-2]) a, unnest(walk[2:]) b from '{run.path}/walks/*.parquet'),
        edges as (
            select source, target from '{data}/edges.csv'
            union select target, source from '{data}/edges.csv')
        select count(*), count(*) - count(source) from steps
        join '{run.path}/nodes.parquet' x on x.index = a
        join '{run.path}/nodes.parquet' y on y.index = b
        left join edges on source = x.node and target = y.node""").fetchall()[0]
    assert (steps, strays) == (800 * 5 * 39, 0)


def test_a_run_answers_questions(data, tmp_path):
    run = djcane.run(data)
    first, second = run.ids[:2]
    assert run.similar([first, second], k=3).num_rows == 6
    new = run.predict(edges=[("new", first), ("new", second)])
    assert new["node"].to_pylist() == ["new"]
    run.export("npy", tmp_path / "vectors.npy")
    assert np.array_equal(np.load(tmp_path / "vectors.npy"), run.vectors)
    assert len(djcane.evaluate(data, ratios=[0.2, 0.5], repeats=1, parts="both")["results"]) == 2
    assert djcane.plan(nodes=10**6, edges=10**7, memory="1GiB")["memory"] <= 1 << 30


def test_faults_are_ordinary_exceptions(data, tmp_path):
    (tmp_path / "edges.csv").write_text("source,target\na,b\nc\n")
    with pytest.raises(ValueError, match=r"edges\.csv:3"):
        djcane.run(tmp_path / "edges.csv")
    with pytest.raises(ValueError, match="did you mean 'num_walks'"):
        djcane.run(data, num_walk=3)
    with pytest.raises(ValueError, match="no run"):
        djcane.open(tmp_path)
    with pytest.raises(ValueError, match="same id"):
        djcane.embed(nx.Graph([(1, "1")]))


def test_other_threads_run_meanwhile_and_ctrl_c_stops_it(data, tmp_path):
    def interrupt():
        while not (tmp_path / "walks").exists():
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    # A shell's background job begins with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        djcane.embed(data, out=tmp_path, epochs=10_000)
    assert djcane.status(tmp_path)["state"] == "interrupted"


def test_the_command_loads_no_large_library():
    code = "import sys, djcane.__main__; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
