"""The estimator works with scikit-learn's tools, and no fold sees another's labels."""

import pickle
import subprocess
import sys

import djcane
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from djcane.sklearn import NodeClassifier
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline

GRAPH = nx.planted_partition_graph(3, 50, 0.2, 0.01, seed=1)
NODES = np.random.default_rng(0).permutation(150)
Y = np.array(["NA", "b", " c"])[NODES // 50]
QUICK = {"dimensions": 16, "classifier": "logistic"}


def test_it_scores_in_cross_validation_and_in_a_pipeline():
    model = NodeClassifier(GRAPH, dimensions=16)
    scores = cross_validate(model, NODES, Y, cv=2, scoring=["accuracy", "roc_auc_ovr"])
    assert min(*scores["test_accuracy"], *scores["test_roc_auc_ovr"]) > 0.9
    pipeline = make_pipeline(NodeClassifier(GRAPH, **QUICK), LogisticRegression())
    assert cross_val_score(pipeline, pd.DataFrame({"paper": NODES}), Y, cv=2).min() > 0.9


def test_it_answers_as_a_run_does():
    model = NodeClassifier(GRAPH, **QUICK).fit(NODES[:90], Y[:90])
    codes = np.unique(Y, return_inverse=True)[1]
    run = djcane.run(GRAPH, labels=pd.Series(codes[:90], NODES[:90]), progress=False, **QUICK)
    assert model.classes_.tolist() == [" c", "NA", "b"]
    assert np.array_equal(model.transform(run.ids[::-1]), run.vectors[::-1])
    assert np.array_equal(model.predict_proba(run.ids[::-1]), run.probabilities[::-1])
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(NODES), model.predict(NODES))
    with pytest.raises(ValueError, match="no node 150"):
        model.predict([3, 150])


def test_settings_are_parameters():
    model = NodeClassifier(GRAPH, **QUICK)
    assert repr(clone(model).set_params(edges="e.csv", dimensions=None)) == (
        "NodeClassifier(classifier='logistic', edges='e.csv')"
    )
    search = GridSearchCV(model, {"dimensions": [1, 16]}, cv=2).fit(NODES, Y)
    assert search.best_params_ == {"dimensions": 16}
    with pytest.raises(NotFittedError):
        clone(search.best_estimator_).transform(NODES)
    with pytest.raises(ValueError, match="no setting 'labels'"):
        NodeClassifier(GRAPH, labels="labels.csv")


@pytest.mark.parametrize("walk", ["deepwalk", "guided"])
def test_random_labels_score_at_chance(walk, tmp_path):
    random = np.random.default_rng(1)
    papers = pd.DataFrame(random.normal(size=(150, 3))).add_prefix("x")
    papers["outcome"] = random.integers(0, 2, 150)
    model = NodeClassifier(GRAPH, features=papers, walk=walk, dimensions=16, out=tmp_path)
    folds = cross_validate(
        model, papers.index, papers["outcome"], cv=3, return_estimator=True, return_indices=True
    )
    assert folds["test_score"].mean() < 0.65
    # Later folds have trained on these nodes, in the same folder.
    first = folds["indices"]["test"][0]
    assert folds["estimator"][0].score(first, papers["outcome"][first]) == folds["test_score"][0]


def test_without_labels_it_only_embeds():
    model = NodeClassifier(GRAPH, dimensions=8).set_output(transform="pandas")
    assert model.fit_transform(NODES).shape == (150, 8)
    with pytest.raises(NotFittedError, match="labels"):
        model.predict(NODES)


def test_minus_one_is_unlabelled_and_a_matrix_is_several_labels():
    blocks = NODES // 50
    model = NodeClassifier(GRAPH, **QUICK).fit(NODES, np.where(NODES % 2, blocks, -1))
    assert model.classes_.tolist() == [0, 1, 2]
    marks = np.column_stack([blocks < 2, np.zeros(150), blocks > 0]).astype(int)
    predicted = model.fit(NODES[:90], marks[:90]).predict(NODES[90:])
    assert f1_score(marks[90:], predicted, average="micro") > 0.9


def test_the_package_does_without_scikit_learn():
    code = "import sys; sys.modules['sklearn'] = None; import djcane; djcane.embed([(0, 1)])"
    subprocess.run([sys.executable, "-c", code], check=True)
