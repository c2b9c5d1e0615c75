"""A tree that is grown by hand."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

import attrs
import numpy as np

from hedgerow_core import Floats, HedgerowError, Singles, Tree
from hedgerow_plugins.trees import dumps
from hedgerow_plugins.trees.packed import Packed


@attrs.define(eq=False, repr=False, slots=False)
class Node:
    """A leaf with a value (a number or a vector), or a branch with a question. `freeze` makes it a flat `Tree`.

    A row goes left if `x[feature] <= threshold` in float32 or, at a node with `categories`, if its code is one of them.
    A feature is a column's position, or its name.
    """

    feature: int | str | None = None
    threshold: float | None = None
    value: Any = None
    left_child: "Node | None" = None
    right_child: "Node | None" = None
    missing_left: bool = attrs.field(default=False, kw_only=True)
    categories: Collection[int] | None = attrs.field(default=None, kw_only=True)

    def is_leaf(self) -> bool:
        """A childless node without a value is no leaf, but an unfinished branch."""
        return self.value is not None and self.left_child is None and self.right_child is None

    def walk(self) -> Iterator[tuple["Node", int]]:
        """Each node that has a value or a full question, with its layer: parents first, and left before right."""
        waiting: list[tuple[Node | None, int]] = [(self, 0)]
        seen = set()
        while waiting:
            node, layer = waiting.pop()
            if node is not None and (node.value is not None or node._asks()):
                seen.add(node)
                if layer >= len(seen):
                    raise HedgerowError("this is no tree: a node hangs below itself")
                yield node, layer
                waiting += [(node.right_child, layer + 1), (node.left_child, layer + 1)]

    def num_nodes(self) -> int:
        """This node and all below it."""
        return sum(1 for _ in self.walk())

    def max_depth(self) -> int:
        """The number of nodes on the longest path."""
        return max((layer + 1 for _, layer in self.walk()), default=0)

    def get_leaf_values(self) -> list[Any]:
        """From left to right."""
        return [node.value for node, _ in self.walk() if node.is_leaf()]

    def training_complete(self) -> bool:
        """Whether every branch has a question and two children."""
        open_places = 1
        for node, _ in self.walk():
            if not (node.is_leaf() or node._asks()):
                return False
            open_places += -1 if node.is_leaf() else 1
        return not open_places

    def add_leaf_node(self, is_left: bool, value: Any) -> None:
        """Add a leaf as the left or right child."""
        self._attach(is_left, Node(value=value))

    def add_branch_node(
        self,
        is_left: bool,
        feature: int | str,
        threshold: float | None = None,
        *,
        missing_left: bool = False,
        categories: Collection[int] | None = None,
    ) -> "Node":
        """Add a split, on a `threshold` or on the `categories` that go left, as the left or right child."""
        return self._attach(is_left, Node(feature, threshold, missing_left=missing_left, categories=categories))

    def predict(self, X: Any) -> Floats:
        """The leaf value of each row: (N,), or (N, width) for vectors. An empty tree adds nothing."""
        features, names = read_matrix(X)
        if all(part is None for part in (self.feature, self.threshold, self.value, self.left_child, self.right_child)):
            return np.zeros(len(features))
        tree = self.freeze(names=names)
        values = np.zeros((len(features), tree.value.shape[1]), order="F")
        Packed([tree], values.shape[1]).add(features, values)
        return values[:, 0] if values.shape[1] == 1 else values

    def freeze(self, output: int = 0, names: Sequence[str] = ()) -> Tree:
        """The flat tree whose leaves add to the margins from column `output` on. `names` place named features."""
        nodes = self._by_layer()
        is_branch = np.array([not node.is_leaf() for node in nodes])
        branches = [node for node in nodes if not node.is_leaf()]
        groups = [list(node.categories) for node in branches if node.categories is not None]
        if not all(isinstance(code, Integral) and 0 <= int(code) < 2**24 for group in groups for code in group):
            raise HedgerowError("a node's categories must be codes: whole numbers from 0 to 2^24")
        subsets = np.zeros((len(groups), max((max(group, default=0) + 1 for group in groups), default=0)), np.bool_)
        for members, group in zip(subsets, groups, strict=True):
            members[group] = True

        feature, left, subset = np.full((3, len(nodes)), -1, np.int32)
        feature[is_branch] = [_position(node.feature, names) for node in branches]
        left[is_branch] = np.arange(1, len(nodes), 2)
        subset[is_branch & [node.categories is not None for node in nodes]] = np.arange(len(groups))
        try:
            threshold = dumps.single([node.threshold or 0 for node in nodes])
            leaves = np.array([np.ravel(node.value) for node in nodes if node.is_leaf()], np.float64)
        except (TypeError, ValueError):
            raise HedgerowError("thresholds must be numbers, and leaves numbers or vectors of one length") from None
        value = np.zeros((len(nodes), leaves.shape[1]))
        value[~is_branch] = leaves
        missing_left = np.array([node.missing_left for node in nodes], np.bool_)
        return Tree(feature, threshold, left, missing_left, value, subset, subsets, output)

    @staticmethod
    def thaw(tree: Tree) -> "Node":
        """The nodes of a flat tree."""
        values = (tree.value[:, 0] if tree.value.shape[1] == 1 else tree.value).tolist()
        nodes = [Node() for _ in values]
        for at, node in enumerate(nodes):
            if tree.feature[at] < 0:
                node.value = values[at]
                continue
            node.feature, node.missing_left = int(tree.feature[at]), bool(tree.missing_left[at])
            node.left_child, node.right_child = nodes[tree.left[at]], nodes[tree.left[at] + 1]
            if tree.subset[at] < 0:
                node.threshold = dumps.short(tree.threshold[at])
            else:
                node.categories = np.flatnonzero(tree.subsets[tree.subset[at]]).tolist()
        return nodes[0]

    def to_serialized_xgboost(self) -> dict[str, Any]:
        """The nested dict of XGBoost's JSON dump."""
        return dumps.write([node._fields() for node in self._by_layer()])

    @staticmethod
    def from_serialized_xgboost(tree: Mapping[str, Any]) -> "Node":
        """From one tree of XGBoost's JSON dump, or of pfl's."""
        nodes = [Node(**fields._asdict()) for fields in dumps.read(tree)]
        branches = [node for node in nodes if node.feature is not None]
        for node, left, right in zip(branches, nodes[1::2], nodes[2::2], strict=True):
            node.left_child, node.right_child = left, right
        return nodes[0]

    def __repr__(self) -> str:
        return f"<Node: {self._describe()}>"

    def __str__(self) -> str:
        return "\n".join("  " * layer + node._describe() for node, layer in self.walk()) or self._describe()

    def __reduce__(self) -> tuple[Any, ...]:
        # Flat, because pickle and deepcopy would recurse through the children.
        nodes = self._everyone()
        places: dict[Node | None, int] = {node: place for place, node in enumerate(nodes)}
        links = [{side: places.get(vars(node)[side]) for side in _SIDES} for node in nodes]
        return _relink, ([(type(node), vars(node) | link) for node, link in zip(nodes, links, strict=True)],)

    def _fields(self) -> dumps.Fields:
        feature = None if self.is_leaf() else self.feature
        return dumps.Fields(feature, self.threshold, self.value, self.missing_left, self.categories)

    def _asks(self) -> bool:
        return self.feature is not None and (self.threshold is not None or self.categories is not None)

    def _attach(self, is_left: bool, child: "Node") -> "Node":
        if self.is_leaf() or not self._asks():
            raise HedgerowError("only a branch with a feature and a threshold can have children")
        setattr(self, _SIDES[not is_left], child)
        return child

    def _by_layer(self) -> list["Node"]:
        """A finished tree's nodes, layer by layer, so that the k-th branch has children 2k + 1 and 2k + 2."""
        if not self.training_complete():
            raise HedgerowError("the tree is unfinished: every branch needs a question and two children")
        return [node for node, _ in sorted(self.walk(), key=lambda placed: placed[1])]

    def _everyone(self) -> list["Node"]:
        nodes, seen = [self], {self, None}
        for node in nodes:
            fresh = {node.left_child, node.right_child} - seen
            nodes += filter(None, fresh)
            seen |= fresh
        return nodes

    def _describe(self) -> str:
        if self.is_leaf():
            return f"leaf {self.value}"
        if not self._asks():
            return "empty"
        test = f"<= {self.threshold}" if self.categories is None else f"in {sorted(self.categories)}"
        return f"x[{self.feature!r}] {test}, missing go {'left' if self.missing_left else 'right'}"


_SIDES = ("left_child", "right_child")


def read_matrix(X: Any) -> tuple[Singles, list[str]]:
    """Rows of numbers, and their columns' names if they have any."""
    names: list[str] = []
    try:
        if not isinstance(X, np.ndarray | list):
            import narwhals as nw

            if isinstance(frame := nw.from_native(X, eager_only=True, pass_through=True), nw.DataFrame):
                columns = (each.cast(nw.Float32) if each.dtype == nw.Boolean else each for each in frame.iter_columns())
                X, names = np.transpose([column.to_numpy() for column in columns]), frame.columns
        features = dumps.single(X)
    except (TypeError, ValueError) as error:
        raise HedgerowError(f"X must hold numbers, with categories as their codes: {error}") from None
    if features.ndim != 2:
        raise HedgerowError(f"X must have the shape (rows, features), not {features.shape}")
    return features, names


def _position(feature: Any, names: Sequence[str]) -> int:
    if isinstance(feature, str):
        if feature not in names:
            raise HedgerowError(f"the tree reads the feature {feature!r}, and X has no column of that name")
        return names.index(feature)
    if not (0 <= feature < 2**31 and feature == int(feature)):
        raise HedgerowError(f"a feature is a column's name, or its position from 0, not {feature!r}")
    return int(feature)


def _relink(states: Sequence[tuple[type[Node], dict[str, Any]]]) -> Node:
    nodes = [cls.__new__(cls) for cls, _ in states]
    for node, (_, state) in zip(nodes, states, strict=True):
        vars(node).update(state, **{side: None if state[side] is None else nodes[state[side]] for side in _SIDES})
    return nodes[0]
