"""The commands on a finished run, with the caller's ids and row order."""

import json

import djcane
import networkx as nx
import numpy as np
import pandas as pd
import pytest

NODES = 150
GRAPH = nx.planted_partition_graph(3, NODES // 3, 0.2, 0.01, seed=1)
WORDS = [["red", "ruby", "rose"], ["green", "grass", "leaf"], ["blue", "sky", "sea"]]
BLOCKS = np.arange(NODES) // 50
PAPERS = pd.DataFrame(
    {
        "node": range(NODES),
        "title": [" ".join(np.delete(WORDS[it], node % 3)) for node, it in enumerate(BLOCKS)],
        "label": [WORDS[block][0] for block in BLOCKS],
    }
).sample(frac=1, random_state=0)
ORDER = PAPERS["node"].tolist()


def fresh_run():
    return djcane.run(GRAPH, text=PAPERS, labels=PAPERS, dimensions=16, progress=False)


@pytest.fixture(scope="module")
def run():
    return fresh_run()


def test_the_likeliest_classes_are_those_of_the_probabilities(run):
    top = run.top(2)
    assert top["node"].to_pylist() == np.repeat(ORDER, 2).tolist()
    assert np.array_equal(top["probability"], np.sort(run.probabilities)[:, :0:-1].ravel())
    assert run.predictions["given_label"].to_pylist() == PAPERS["label"].tolist()


def test_predict_ranks_scores_and_writes(run, tmp_path):
    new = {"text": ["blue sky", "red rose"], "labels": ["blue", "green"]}
    table = run.predict(**new, top=2)
    assert table["node"].to_pylist() == [150, 150, 151, 151]
    assert table["label"].to_pylist()[::2] == ["blue", "red"]
    summary = run.predict(**new, output=tmp_path / "new.csv")
    assert summary["scores"] == json.loads(table.schema.metadata[b"summary"])["scores"]
    assert summary["scores"]["accuracy"] == 0.5
    assert pd.read_csv(tmp_path / "new.csv")["label"].tolist() == ["blue", "red"]


def test_an_update_adds_rows_after_the_old_ones():
    run = fresh_run()
    before = run.content
    texts = pd.Series(["blue sky", "red rose", "green leaf"], [900, 1000, 200])
    assert run.update(text=texts, edges=[(900, 149), (1000, 0)], progress=False)["new_nodes"] == 3
    assert run.update(text=["red ruby"], progress=False)["new_nodes"] == 1
    assert run.ids.tolist() == [*ORDER, 900, 1000, 200, 1001]
    assert np.array_equal(run.content[:NODES], before)
    assert run.predictions["label"].to_pylist()[NODES:] == ["blue", "red", "green", "red"]
    with pytest.raises(ValueError, match="need 'ids'"):
        run.update(labels=["red"])
    run.update(text={"a name": "blue sea"}, progress=False)
    assert run.ids.tolist() == [*map(str, [*ORDER, 900, 1000, 200, 1001]), "a name"]


def test_a_packed_run_answers_alike(run, tmp_path):
    packed = run.pack(tmp_path / "packed")
    assert packed.ids.tolist() == ORDER
    assert np.allclose(packed.vectors, run.vectors, atol=1e-3)
    assert packed.predictions == run.predictions.drop_columns("given_label")
    assert packed.similar(3, by="structure") == run.similar(3, by="structure")
    assert packed.predict(text=["blue sky"])["label"].to_pylist() == ["blue"]


def test_explain_gives_the_caller_s_ids(run):
    explained = run.explain(149)
    assert (explained["node"], explained["classes"][0]["label"]) == (149, "blue")
    neighbours = {neighbour["node"] for neighbour in explained["neighbours"]}
    assert neighbours and neighbours <= set(GRAPH[149])


def test_similar_takes_all_nodes_a_text_or_a_file(run, tmp_path):
    every = run.similar(all=True, k=1, by="structure")
    assert every["query"].to_pylist() == ORDER
    cosines = run.structure @ run.structure.T - 2 * np.eye(NODES)
    assert np.allclose(every["similarity"], cosines.max(axis=1), atol=1e-3)
    found = run.similar(query="sky sea", k=5)
    assert set(found["title"].to_pylist()) == {"sky sea"}
    assert min(found["node"].to_pylist()) >= 100
    assert run.similar([1, 2], k=3, output=tmp_path / "near.csv")["queries"] == 2
    assert len(pd.read_csv(tmp_path / "near.csv")) == 6


@pytest.mark.parametrize("command", ["similar", "recommend"])
def test_an_unknown_id_among_known_ones_is_a_warning(run, command):
    with pytest.warns(UserWarning, match='no node "999"') as heard:
        assert getattr(run, command)([1, 999], k=2)["query"].to_pylist() == [1, 1]
    assert heard[0].filename == __file__


def test_recommend_gives_nodes_that_are_not_yet_cited(run):
    best = run.recommend(149, k=5)["node"].to_pylist()
    assert len(best) == 5
    assert not any(GRAPH.has_edge(149, node) for node in best)
    manuscript = run.recommend(query="green grass", references=[50, 51], k=5)["node"].to_numpy()
    assert np.mean(BLOCKS[manuscript] == 1) > 0.5
    assert run.recommend(all=True, k=1)["query"].to_pylist() == ORDER


def test_topics_are_the_planted_blocks(run):
    found = run.topics(3)
    assert found["table"]["node"].to_pylist() == ORDER
    assert len(set(zip(found["table"]["topic"].to_pylist(), BLOCKS[ORDER], strict=True))) == 3
    assert found["topics"][0]["central_nodes"][0]["node"] in GRAPH
