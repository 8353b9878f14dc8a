"""An open run answers as the commands do, and from one version of its folder."""

import copy
import json
import pickle
import subprocess
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser

import djcane
import numpy as np
import pyarrow.parquet as pq
import pytest

QUICK = {"dimensions": 16, "content_dimensions": 24, "classifier": "logistic", "progress": False}


@pytest.fixture(scope="module")
def run(data):
    return djcane.run(data, train_ratio=0.5, **QUICK)


def test_arrays_hold_what_the_public_files_do(run):
    file = pq.read_table(run.path / "embeddings.parquet")
    assert run.ids.tolist() == file["node"].to_pylist()
    assert np.array_equal(run.vectors, np.stack(file["vector"].to_numpy()))
    assert (run.structure.shape, run.content.shape) == ((800, 16), (800, 24))
    assert np.array_equal(np.hstack([run.structure, run.content]), run.vectors)
    predictions = pq.read_table(run.path / "predictions.parquet")
    likeliest = run.classes[run.probabilities.argmax(axis=1)]
    assert likeliest.tolist() == predictions["label"].to_pylist()
    assert np.array_equal(run.probabilities.max(axis=1), predictions["probability"])


def test_classes_that_a_node_does_not_keep_share_what_is_left():
    labels = np.arange(300) % 15
    features = np.random.default_rng(0).normal(np.eye(15)[labels])
    run = djcane.run(features=features, labels=labels, classifier="logistic", progress=False)
    assert run.classes.tolist() == [str(label) for label in range(15)]
    assert run.kept_classes == 10
    ascending = np.sort(run.probabilities, axis=1)
    assert np.allclose(ascending.sum(axis=1), 1, atol=1e-3)
    assert np.array_equal(ascending[:, 0], ascending[:, 4])
    assert run.structure.shape == (300, 0)


def test_a_run_without_labels_says_so(data):
    with pytest.raises(ValueError, match="no classifier"):
        _ = djcane.embed(data, dimensions=8, progress=False).probabilities


def test_an_open_run_follows_a_rerun_as_a_whole(data, tmp_path):
    run = djcane.run(data, out=tmp_path, **QUICK)
    run.similar(run.ids[0])
    assert run.vectors.shape[1] == 40
    djcane.run(data, out=tmp_path, **QUICK | {"dimensions": 8})
    assert np.array_equal(run.vectors, np.stack(run.embeddings["vector"].to_numpy()))
    assert run.vectors.shape[1] == 32
    assert run.similar(run.ids[0]) == djcane.open(tmp_path).similar(run.ids[0])


def test_similar_gives_the_rows_of_the_command(run):
    nodes = list(run.ids[:2])
    command = ["djcane", "similar", run.path, *nodes, "-k3", "--by=content", "--unlinked", "--json"]
    expected = json.loads(subprocess.check_output(command))
    for resources in ({}, {"threads": 1}):
        found = run.similar(nodes, 3, by="content", unlinked=True, **resources).to_pylist()
        for row, printed in zip(found, expected, strict=True):
            assert row == printed | {"similarity": pytest.approx(printed["similarity"])}
    with pytest.raises(ValueError, match="for 'by'"):
        run.similar(nodes, by="colour")
    assert run.similar([]).schema == run.similar(nodes).schema


def test_threads_share_a_run(run):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run.similar, run.ids[:8])) == [run.similar(it) for it in run.ids[:8]]


def test_a_temporary_run_outlives_its_folder_in_a_pickle(data):
    run = djcane.embed(data, dimensions=8, progress=False)
    expected = run.similar(run.ids[0])
    path = run.path
    copies = [pickle.loads(pickle.dumps(run)), copy.deepcopy(run)]
    del run
    assert not path.exists()
    assert all(it.similar(it.ids[0]) == expected for it in copies)


def test_a_notebook_shows_the_scores_and_the_report(data, tmp_path):
    run = djcane.run(data, out=tmp_path / "<b>", train_ratio=0.5, **QUICK)
    tags = {}
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.update({tag: dict(attributes)})
    parser.feed(run._repr_html_())
    assert f"<td>{run.metrics['scores']['test']['micro_f1']:.1%}</td>" in run._repr_html_()
    assert tags["iframe"]["srcdoc"] == (run.path / "report.html").read_text()
    assert "b" not in tags


def test_the_early_steps_and_the_demo(data):
    assert djcane.import_(data, progress=False).imported["nodes"] == 800
    walked = djcane.walk(data, num_walks=2, progress=False)
    assert pq.read_table(walked.path / "walks").num_rows == 1600
    assert djcane.demo(progress=False).metrics["scores"]["test"]["micro_f1"] > 0.5


def test_any_engine_can_drive_the_rounds(data, tmp_path):
    job = QUICK | {"partitions": 2, "memory": "256MiB"}
    while orders := djcane.commit(data, out=tmp_path, **job):
        assert sorted(djcane.tasks(tmp_path)) == sorted(orders)
        for order in orders:
            djcane.task(order, threads=1)
    assert np.array_equal(djcane.open(tmp_path).vectors, djcane.run(data, **job).vectors)
