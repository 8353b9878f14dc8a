"""A scikit-learn estimator. Only this module needs scikit-learn."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted
except ImportError as error:
    raise ImportError("the estimator needs scikit-learn: pip install 'djcane[sklearn]'") from error

from djcane import _commands, _ids, _keywords, _tables
from djcane._keywords import FROM_Y, PathLike, Table, takes_settings_of

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from djcane import _settings

__all__ = ["NodeClassifier"]


def _node_ids(X: Any) -> pa.Array:
    if getattr(X, "ndim", 1) == 1 and not _tables.is_frame(X):
        # A list of one-item lists is a column too.
        is_column = isinstance(X, list) and all(isinstance(row, list) for row in X)
        return _ids.id_array([node for (node,) in X] if is_column else X)
    column = np.asarray(X)
    if column.ndim != 2 or column.shape[1] != 1:
        raise ValueError("X must be one column of node ids; content goes to 'features' or 'text'")
    return _ids.id_array(column[:, 0])


class NodeClassifier(ClassifierMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Embeds and classifies the nodes of one graph. A sample is a node, and `X` holds its id.

    The whole graph and all content are seen in `fit`, but only the labels in `y`.

    Attributes:
        classes_: The labels of `y`, or the numbers of its columns.
        run_: The `Run` of the latest fit.
    """

    @takes_settings_of("run", without=FROM_Y)
    def __init__(
        self,
        edges: Table = None,
        *,
        out: PathLike | None = None,
        progress: bool = False,
        **settings: Unpack[_settings.EstimatorSettings],
    ) -> None:
        """Takes the settings of `djcane.run`, but for the labels and the split.

        Args:
            edges: The graph.
            out: A run's folder. Fits that share one, one after another, embed the graph once.
            progress: Whether to show progress on standard error.
        """
        names = [name for name in _keywords.commands()["run"] if name not in FROM_Y]
        _keywords.check_names(settings, names)
        given = {**settings, "edges": edges, "out": out, "progress": progress}
        for name in (*names, "progress"):
            setattr(self, name, given.get(name))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = tags.input_tags.string = True
        tags.target_tags.required = False
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Runs on the graph, with the labels `y` for the nodes `X`. Without `y` it only embeds.

        `y` has a class for each node, or a column of 0 and 1 for each class.
        """
        for name in ("classes_", "_probabilities"):
            self.__dict__.pop(name, None)
        settings = self.get_params(deep=False)
        nodes = _node_ids(X)
        if y is None:
            self.run_ = _commands.embed(**settings)
        else:
            self._classify(nodes, y, settings)
        # A later fit in the same folder must not change this one's answers.
        self._nodes = pa.array(self.run_.ids)
        self._vectors = self.run_.vectors
        return self

    def _classify(self, nodes: pa.Array, y: Any, settings: dict[str, Any]) -> None:
        targets = y.toarray() if _tables.is_from(y, "scipy") else np.asarray(y)
        if len(targets) != len(nodes):
            raise ValueError(f"X has {len(nodes)} nodes, but y has {len(targets)} rows")
        check_classification_targets(targets)
        is_multi_label = targets.ndim == 2 and targets.shape[1] > 1
        if is_multi_label:
            classes = codes = np.arange(targets.shape[1])
            rows, labels = np.nonzero(targets)
            nodes = nodes.take(rows)
            settings["multi_label"] = True
        else:
            classes, places = np.unique(targets.ravel(), return_inverse=True)
            # Integers go as they are, so that -1 means what it does in a file.
            codes = classes if classes.dtype.kind == "i" else np.arange(len(classes))
            labels = codes[places]
        # Under y's name, so that a column of that name among the content is left out.
        given = _tables.column_table("labels", labels, nodes, settings, _tables.series_name(y))
        self.run_ = _commands.run(**settings, labels=given.table)
        learned = np.searchsorted(codes, self.run_.classes.astype(np.int64))
        if is_multi_label:
            self.classes_ = classes
            self._probabilities = np.zeros((len(self.run_.ids), len(classes)), np.float32)
            self._probabilities[:, learned] = self.run_.probabilities
            self._threshold = self.run_.metrics["classifier"]["threshold"]
        else:
            self.classes_ = classes[learned]
            self._probabilities = self.run_.probabilities
            self._threshold = None

    def _rows(self, X: Any) -> NDArray[np.int64]:
        check_is_fitted(self)
        nodes = _node_ids(X)
        rows = _ids.positions(nodes, self._nodes)
        for unknown in np.flatnonzero(rows == len(self._nodes))[:1]:
            node = nodes[unknown].as_py()
            raise ValueError(f"the graph has no node {node!r}; `run_.predict` takes new nodes")
        return rows

    def transform(self, X: Any) -> NDArray[np.float32]:
        """The vectors of the nodes `X`: structure, then content."""
        rows = self._rows(X)
        return self._vectors[rows]

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """The names of the columns of `transform`."""
        check_is_fitted(self)
        return np.array([f"v{column}" for column in range(self._vectors.shape[1])], object)

    def predict_proba(self, X: Any) -> NDArray[np.float32]:
        """The probability of each of `classes_`, with the limit of `Run.probabilities`."""
        check_is_fitted(self, "classes_", msg="%(name)s must first be fitted with labels y")
        return self._probabilities[self._rows(X)]

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class of each node, or a row of 0 and 1 if `y` had such rows."""
        probabilities = self.predict_proba(X)
        likeliest = probabilities.argmax(axis=1)
        if self._threshold is None:
            return np.asarray(self.classes_[likeliest])
        chosen = (probabilities >= self._threshold) & (probabilities > 0)
        chosen[np.arange(len(chosen)), likeliest] = True
        return np.asarray(chosen, np.int64)
