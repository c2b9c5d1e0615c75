"""How a plugin describes its arithmetic for ONNX export. Nothing here needs the `onnx` package."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias, runtime_checkable

import attrs
import numpy as np

from hedgerow_core.arrays import Array
from hedgerow_core.errors import HedgerowError
from hedgerow_core.tree import Forest

Operand: TypeAlias = "Tensor | Array | Sequence[int] | float"


@attrs.frozen(eq=False)
class Tensor:
    """The output of one ONNX operator. Numbers are float64, and the first axis runs over the rows.

    `+`, `-`, `*`, `/`, `@` and comparisons work as in numpy. `onnx_op` gives every other operator.
    """

    operator: str
    inputs: tuple["Tensor | Array", ...] = ()
    attributes: dict[str, Any] = attrs.Factory(dict)

    __array_ufunc__ = None  # so that `array + tensor` is a tensor

    def columns(self, *positions: int) -> "Tensor":
        """(N, len(positions)) from an (N, K) tensor."""
        return onnx_op("Gather", self, np.array(positions, np.int64), axis=1)

    def __add__(self, other: Operand) -> "Tensor":
        return onnx_op("Add", self, other)

    def __sub__(self, other: Operand) -> "Tensor":
        return onnx_op("Sub", self, other)

    def __rsub__(self, other: Operand) -> "Tensor":
        return onnx_op("Sub", other, self)

    def __mul__(self, other: Operand) -> "Tensor":
        return onnx_op("Mul", self, other)

    def __truediv__(self, other: Operand) -> "Tensor":
        return onnx_op("Div", self, other)

    def __rtruediv__(self, other: Operand) -> "Tensor":
        return onnx_op("Div", other, self)

    def __matmul__(self, other: Operand) -> "Tensor":
        return onnx_op("MatMul", self, other)

    def __neg__(self) -> "Tensor":
        return onnx_op("Neg", self)

    def __lt__(self, other: Operand) -> "Tensor":
        return onnx_op("Less", self, other)

    def __le__(self, other: Operand) -> "Tensor":
        return onnx_op("LessOrEqual", self, other)

    def __gt__(self, other: Operand) -> "Tensor":
        return onnx_op("Greater", self, other)

    def __ge__(self, other: Operand) -> "Tensor":
        return onnx_op("GreaterOrEqual", self, other)

    def __bool__(self) -> bool:
        raise TypeError("a tensor has no values yet; use the operator 'Where' in place of `if`")

    __radd__, __rmul__ = __add__, __mul__


def onnx_op(operator: str, *inputs: Operand, **attributes: Any) -> Tensor:
    """Apply an operator of ONNX's default domain, version 21, that has one output.

    Args:
        operator: Its name, such as "Exp".
        inputs: Tensors or constants. A Python number is a float64, an array keeps its type, and a list of
            whole numbers, such as axes, is int64.
        attributes: Its attributes.
    """
    values = (
        each if isinstance(each, Tensor) else np.asarray(each, np.float64 if isinstance(each, int | float) else None)
        for each in inputs
    )
    return Tensor(operator, tuple(values), attributes)


def onnx_forest(forest: Forest, features: Tensor) -> Tensor:
    """A forest's (N, K) margins for (N, F) features."""
    # onnx's reference evaluator takes a member 0 for the end of a set, so splits on sets read codes that start at 1.
    shifted = sorted({int(j) for tree in forest.trees for j in tree.feature[(tree.subset >= 0) & (tree.feature >= 0)]})
    if shifted:
        features = onnx_op("Concat", features.columns(*shifted) + 1.0, features, axis=1)
    return Tensor("TreeEnsemble", (features,), {"forest": forest, "shifted": shifted})


@attrs.frozen(eq=False)
class OnnxCases:
    """What `Cases` are to arrays: the (N, K) `outputs` that a score reads, and by role the (N, columns) `context`."""

    outputs: Tensor
    context: dict[str, Tensor]


@runtime_checkable
class OnnxExportable(Protocol):
    """A plugin that can be part of an ONNX model. Its `to_onnx` does on tensors what one of its methods does on arrays.

    | Plugin | Signature | Stands for |
    |---|---|---|
    | predictor | `to_onnx(features)` | `predict` |
    | loss | `to_onnx(margins)` | `link` |
    | score for classes | `to_onnx(prob)` | `nonconformity` |
    | score for numbers | `to_onnx(prediction, threshold)` | `interval` |
    | thresholds | `to_onnx(cases, promise)` | `thresholds` |
    | grouping | `to_onnx(cases)` | `assign` for every class, as int64 |
    """

    def to_onnx(self, *inputs: Any) -> Tensor:
        """Raise `NotExportable` under options that ONNX cannot hold."""


class NotExportable(HedgerowError):
    """ONNX cannot hold this `plugin`, for this `reason`. The export names the plugin as a spec does."""

    def __init__(self, plugin: object, reason: str) -> None:
        super().__init__(plugin, reason)
        self.plugin, self.reason = plugin, reason


def onnx_of(plugin: object, *inputs: Any) -> Tensor:
    """A plugin's part of the ONNX model. One that is not `OnnxExportable` is refused."""
    if not isinstance(plugin, OnnxExportable):
        raise NotExportable(plugin, "it has no to_onnx method")
    return plugin.to_onnx(*inputs)
