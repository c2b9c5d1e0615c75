"""Boosted trees that are put together by hand."""

import abc
from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import attrs
import numpy as np

from hedgerow_core import Array, Floats, Forest, HedgerowError, Loss, Predictor, Schema, Tree, traits
from hedgerow_plugins.losses.classes import Logistic, Softmax
from hedgerow_plugins.losses.values import Squared
from hedgerow_plugins.trees.node import Node, read_matrix
from hedgerow_plugins.trees.predictor import AdditiveModel


class GBDT(abc.ABC):
    """A base value plus one leaf of each finished tree. A schedule can read from it where training stands.

    `max_depth` counts the splits from root to leaf. It is there for schedules, and limits no tree.
    """

    loss: Loss = Squared()

    def __init__(self, base_value: Any = 0, max_depth: int = 3) -> None:
        self.base_value, self.max_depth = base_value, max_depth
        self.trees: list[Node] = []

    @property
    def current_tree(self) -> int:
        """The tree that is growing or, if none is, the next one."""
        return len(self.trees) - (self._growing() is not None)

    @property
    def current_depth(self) -> int:
        """The layer that the growing tree gets next."""
        return 0 if (tree := self._growing()) is None else tree.max_depth()

    def add_tree(self, root: Node) -> None:
        """Append a tree, given by its root."""
        if not isinstance(root, Node):
            raise HedgerowError(f"a tree is added as its root Node, not as a {type(root).__name__}")
        if self._growing() is not None:
            raise HedgerowError("the previous tree is unfinished: every branch needs a question and two children")
        self.trees.append(root)

    def freeze(self, names: Sequence[str] = ()) -> AdditiveModel:
        """The predictor that a learner returns. `names` place named features."""
        trees = tuple(root.freeze(names=names) for root in self._finished())
        return AdditiveModel(Forest(np.array(self.base_value, np.float64, ndmin=1), trees), self.loss)

    def predict(self, X: Any) -> Floats:
        features, names = read_matrix(X)
        return self._link(self.freeze(names).margins(features))

    def get_max_min_predictions(self) -> tuple[float, float]:
        """Bounds on `predict`, from each tree's extreme leaves."""
        if np.size(self.base_value) > 1:
            raise HedgerowError("only trees with one output have a highest and a lowest prediction")
        extremes = np.full((2, 1), self.base_value, np.float64)
        for root in self._finished():
            leaves = root.get_leaf_values()
            extremes[:, 0] += np.max(leaves), np.min(leaves)
        highest, lowest = self._link(extremes).tolist()
        return highest, lowest

    def to_serialized_xgboost(self) -> list[dict[str, Any]]:
        """The trees in the form of XGBoost's JSON dump."""
        return [root.to_serialized_xgboost() for root in self._finished()]

    @abc.abstractmethod
    def evaluate(self, X: Any, y: Any) -> dict[str, float]:
        """Metrics of the finished trees, for targets of shape (N,) or (N, 1)."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: base value {self.base_value}, {len(self.trees)} trees>"

    def __str__(self) -> str:
        return "\n\n".join([repr(self), *(f"tree {index}\n{root}" for index, root in enumerate(self.trees))])

    def _link(self, margins: Floats) -> Floats:
        outputs = self.loss.link(margins)
        return outputs[:, -1] if margins.shape[1] == 1 else outputs

    def _growing(self) -> Node | None:
        return self.trees[-1] if self.trees and not self.trees[-1].training_complete() else None

    def _finished(self) -> list[Node]:
        return [root for root in self.trees if root.training_complete()]


class GBDTClassifier(GBDT):
    """`predict` gives the chance of class 1. With one base value per class, it gives (N, K) chances by softmax."""

    def __init__(self, base_value: Any = 0, max_depth: int = 3) -> None:
        super().__init__(base_value, max_depth)
        self.loss = Softmax() if np.size(base_value) > 1 else Logistic()

    def predict_classes(self, X: Any) -> Array:
        """The likeliest class of each row."""
        prob = self.predict(X)
        classes: Array = prob.argmax(axis=1) if prob.ndim > 1 else (prob > 0.5).astype(np.int64)
        return classes

    def evaluate(self, X: Any, y: Any) -> dict[str, float]:
        return {"accuracy": float(np.mean(_errors(self.predict_classes(X), y) == 0))}


class GBDTRegressor(GBDT):
    """`predict` gives the value."""

    def evaluate(self, X: Any, y: Any) -> dict[str, float]:
        predictions = self.predict(X)
        errors = _errors(predictions[:, 0] if predictions.ndim > 1 else predictions, y)
        return {"mae": float(np.mean(np.abs(errors))), "mse": float(np.mean(errors**2))}


@runtime_checkable
class _Fitted(Protocol):
    @property
    def predictor(self) -> Predictor: ...

    @property
    def schema(self) -> Schema: ...


def as_gbdt(model: object) -> GBDT:
    """A copy of a fitted model's trees. Its features and categories are their positions in the model's schema."""
    if not isinstance(model, _Fitted) or (predictor := traits.Predictor.of(model.predictor)).forest is None:
        raise HedgerowError("only a fitted model of boosted trees can be seen as a GBDT")
    base = predictor.forest.base
    kind = GBDTRegressor if model.schema.classes is None else GBDTClassifier
    gbdt = kind(base.item() if len(base) == 1 else base.tolist())
    gbdt.loss = predictor.loss
    gbdt.trees = [Node.thaw(_widened(tree, len(base))) for tree in predictor.forest.trees]
    gbdt.max_depth = max((root.max_depth() - 1 for root in gbdt.trees), default=0)
    return gbdt


def _widened(tree: Tree, outputs: int) -> Tree:
    after = outputs - tree.output - tree.value.shape[1]
    return attrs.evolve(tree, value=np.pad(tree.value, [(0, 0), (tree.output, after)]), output=0)


def _errors(predictions: Array, y: Any) -> Floats:
    targets, rows = np.asarray(y), len(predictions)
    if not rows or targets.shape not in ((rows,), (rows, 1)) or targets.dtype.kind not in "biuf":
        raise HedgerowError(f"y must hold one number for each row of X; X has {rows} rows, and y is {targets.shape}")
    errors: Floats = predictions - targets.ravel()
    return errors
