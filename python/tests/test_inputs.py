"""Data in memory joins as its owner means it to, and comes back in the same order and types."""

import djcane
import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

NODES = 120
GRAPH = nx.planted_partition_graph(3, NODES // 3, 0.25, 0.01, seed=1)
Y = np.repeat([0, 1, 2], NODES // 3)
X = np.random.default_rng(0).normal(3 * np.eye(3, 6)[Y]).astype(np.float32)
TEXTS = [["red ruby rose", "green grass leaf", "blue sky sea"][label] for label in Y]
NAMES = [f"paper {node}" for node in range(NODES)]
NAMED = nx.relabel_nodes(GRAPH, dict(enumerate(NAMES)))
QUICK = {"dimensions": 16, "classifier": "logistic", "progress": False}


def accuracy(run, truth=Y):
    return np.mean(np.array(run.predictions["label"]) == np.asarray(truth).astype(str))


@pytest.fixture(scope="module")
def of_arrays():
    return djcane.run(nx.to_scipy_sparse_array(GRAPH), features=X, labels=Y, **QUICK)


@pytest.fixture(scope="module")
def of_texts():
    return djcane.run(GRAPH, text=TEXTS, labels=Y, **QUICK)


def test_vectors_are_in_the_caller_s_row_order(of_arrays):
    model = LogisticRegression().fit(of_arrays.vectors[::2], Y[::2])
    assert model.score(of_arrays.vectors[1::2], Y[1::2]) > 0.95


def test_so_is_every_other_result(of_arrays, tmp_path):
    for run in (of_arrays, djcane.open(of_arrays.path)):
        assert run.ids.tolist() == run.embeddings["node"].to_pylist() == list(range(NODES))
        assert np.array_equal(np.stack(run.embeddings["vector"].to_numpy()), run.vectors)
        assert accuracy(run) > 0.95
        assert np.mean(run.probabilities.argmax(axis=1) == Y) > 0.95
        run.export("npy", tmp_path / "rows.npy")
        assert np.array_equal(np.load(tmp_path / "rows.npy"), run.vectors)
        assert np.loadtxt(tmp_path / "rows.ids.txt").tolist() == list(range(NODES))


@pytest.mark.parametrize("seed", range(6))
def test_any_ids_in_any_order_come_back_as_they_were_given(seed):
    random = np.random.default_rng(seed)
    numbers = random.choice(np.arange(-50, 5000), NODES, replace=False)
    ids = [numbers, numbers.astype(np.int32), numbers.astype(str)][seed % 3]
    edges = pd.DataFrame(ids[np.array(GRAPH.edges)], columns=["source", "target"])
    frame = pd.DataFrame(X).add_prefix("x")
    inputs = [
        {"features": X, "labels": Y, "ids": ids},
        {"features": frame.set_index(pd.Index(ids, name="paper")), "labels": Y},
        {"features": sparse.csr_array(X), "labels": pd.Series(Y, ids)},
        {"features": frame, "labels": list(Y), "ids": list(ids)},
        {"features": pl.DataFrame({"node": ids, **frame}), "labels": pl.Series(Y)},
        {"features": pa.table(frame), "labels": pa.array(Y), "ids": pa.array(ids)},
    ][seed]
    run = djcane.run(edges, **inputs, **QUICK)
    assert run.ids.tolist() == ids.tolist()
    assert accuracy(run) > 0.95


def test_integer_ids_merge_with_the_caller_s_frame():
    papers = pl.DataFrame({"node": np.arange(NODES, dtype=np.uint32) * 7, "label": Y})
    edges = pl.DataFrame(np.array(GRAPH.edges, np.uint32) * 7, ["source", "target"], orient="row")
    run = djcane.run(edges, labels=papers, **QUICK)
    assert len(papers.join(pl.from_arrow(run.predictions), on="node")) == NODES
    assert len(papers.to_pandas().merge(run.similar([7, 14], k=3).to_pandas(), on="node")) == 6
    assert run.similar(7, k=1)["query"].to_pylist() == [7]


def test_ids_that_only_look_like_numbers_stay_text():
    run = djcane.embed([("7", "007"), ("007", "8")], dimensions=4, progress=False)
    assert sorted(run.ids) == ["007", "7", "8"]
    assert sorted(djcane.embed([(1, "b"), (1, 2)], dimensions=4).ids) == ["1", "2", "b"]


def test_a_column_goes_with_its_frame_and_a_doubtful_list_is_refused():
    papers = pd.DataFrame(X).add_prefix("x").assign(node=range(NODES), kind=Y)
    papers = papers.sample(frac=1, random_state=0).reset_index(drop=True)
    run = djcane.run(GRAPH, features=papers, labels=papers["kind"], **QUICK)
    assert np.mean(np.array(run.predictions.sort_by("node")["label"]) == Y.astype(str)) > 0.95
    with pytest.raises(ValueError, match="say which with 'ids'"):
        djcane.run(GRAPH, features=papers, labels=papers["kind"].to_numpy())


@pytest.mark.parametrize("column", [list, pd.Series, pl.Series, np.array])
def test_rows_without_ids_are_new_nodes(of_texts, column):
    new = of_texts.predict(text=column(["blue sky", "blue sea", "green leaf"]))
    assert new["node"].to_pylist() == [NODES, NODES + 1, NODES + 2]
    alone = of_texts.predict(text={"a": "blue sky", "b": "blue sea", "c": "green leaf"})
    assert new["vector"] == alone["vector"]


def test_new_nodes_keep_their_order(of_arrays):
    new = of_arrays.predict(
        features=X[::-1], edges=[(NODES + it, NODES - 1 - it) for it in range(NODES)]
    )
    assert new["node"].to_pylist() == list(range(NODES, 2 * NODES))
    assert np.mean(np.array(new["label"]) == Y[::-1].astype(str)) > 0.95
    named = of_arrays.predict(features=X[:2], ids=["z", "a"])
    assert named["node"].to_pylist() == ["z", "a"]


def test_new_rows_need_not_have_the_run_s_column_names():
    papers = pd.DataFrame({"key": NAMES, "words": TEXTS})
    cites = nx.to_pandas_edgelist(NAMED, "newer", "older")
    columns = {"text_column": "words", "source_column": "newer", "target_column": "older"}
    run = djcane.run(cites, text=papers, labels=Y, **columns, **QUICK)
    new = run.predict(text={"new": "blue sky"}, edges=[("new", NAMES[-1])])
    assert new["label"].to_pylist() == ["2"]


def test_ids_name_the_rows_of_lists(tmp_path):
    (tmp_path / "ids.txt").write_text("\n".join(NAMES))
    for ids in (NAMES, tmp_path / "ids.txt"):
        run = djcane.run(NAMED, text=TEXTS, labels=list(Y), ids=ids, **QUICK)
        assert accuracy(run) > 0.95


def test_polars_categories_enums_and_lazy_frames(of_texts):
    papers = pl.DataFrame({"node": range(NODES), "text": TEXTS, "label": Y.astype(str)})
    for kind in (pl.Categorical, pl.Enum(["0", "1", "2"])):
        labels = papers.select("node", pl.col("label").cast(kind))
        run = djcane.run(GRAPH, text=papers.drop("label").lazy(), labels=labels, **QUICK)
        assert run.predictions == of_texts.predictions


@pytest.mark.parametrize("column", [np.array, list, pd.Series, pl.Series])
def test_a_boolean_mask_is_a_split(column):
    mask = column([node % 4 == 0 for node in range(NODES)])
    metrics = djcane.run(GRAPH, labels=Y, split=mask, **QUICK).metrics
    assert (metrics["training_nodes"], metrics["scores"]["test"]["nodes"]) == (30, 90)


def test_networkx_attributes_are_inputs():
    graph = nx.relabel_nodes(GRAPH, dict(enumerate(NAMES)))
    for row, name in enumerate(NAMES):
        graph.nodes[name].update(x=X[row], title=TEXTS[row], seen=row % 2 == 0)
    nx.set_edge_attributes(graph, 2.0, "strength")
    graph.add_node("alone")
    attributes = {"features": "x", "text": ["title"], "labels": "block", "split": "seen"}
    run = djcane.run(graph, **attributes, weight_column="strength", **QUICK)
    assert run.ids.tolist() == [*NAMES, "alone"]
    assert (run.imported["features"], run.imported["weighted"]) == (6 + 9, True)
    assert run.metrics["scores"]["test"]["nodes"] == NODES // 2
    assert run.metrics["scores"]["test"]["micro_f1"] > 0.95
    with pytest.raises(ValueError, match="attribute 'titel'"):
        djcane.run(graph, features=["x", "titel"])


@pytest.mark.parametrize(
    "form", [nx.to_numpy_array, nx.to_pandas_adjacency, nx.to_dict_of_lists, nx.to_pandas_edgelist]
)
def test_every_form_of_a_graph_gives_the_same_vectors(form):
    graph = nx.cycle_graph(30)
    expected = djcane.embed(graph, dimensions=4, progress=False)
    run = djcane.embed(form(graph), dimensions=4, progress=False)
    assert run.ids.tolist() == list(range(30))
    assert np.array_equal(run.vectors, expected.vectors)


def test_features_may_be_dictionaries_of_counts():
    counts = {node: dict.fromkeys(text.split(), 2) for node, text in enumerate(TEXTS)}
    run = djcane.run(features=counts, labels=Y, classifier="logistic", progress=False)
    assert (run.imported["features"], accuracy(run)) == (9, 1)


def test_an_undirected_graph_goes_both_ways_when_directions_are_kept():
    assert djcane.import_(nx.path_graph(4), directed=True).imported["edges"] == 6


def test_a_missing_file_in_a_list_is_not_taken_for_text(data):
    with pytest.raises(ValueError, match=r"no file 'absent\.csv'"):
        djcane.run(data, text=[str(data / "labels.csv"), "absent.csv"])


def leaking_inputs(route, name, labels):
    papers = pd.DataFrame(np.random.default_rng(1).normal(size=(len(labels), 3))).add_prefix("x")
    papers = papers.assign(**{name: labels}).rename_axis("node").reset_index()
    if route == "attributes":
        graph = nx.cycle_graph(len(labels))
        nx.set_node_attributes(graph, papers.drop(columns="node").to_dict("index"))
        return {"edges": graph, "features": ["x0", "x1", name], "labels": name}
    return {
        "two frames": {"features": papers, "labels": papers[["node", name]].copy()},
        "one frame": {"features": papers, "labels": papers, "label_column": name},
        "series": {"features": papers, "labels": papers[name]},
        "polars": {"features": pl.DataFrame(papers), "labels": pl.Series(papers[name])},
    }[route]


@pytest.mark.parametrize("name", ["y", "topic", "outcome"])
@pytest.mark.parametrize("route", ["two frames", "one frame", "series", "polars", "attributes"])
def test_labels_among_the_features_are_no_content(route, name):
    labels = np.random.default_rng(0).integers(0, 2, 400)
    inputs = leaking_inputs(route, name, labels)
    run = djcane.run(**inputs, train_ratio=0.5, classifier="logistic", progress=False)
    assert run.metrics["scores"]["test"]["micro_f1"] < 0.65
