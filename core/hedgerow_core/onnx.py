"""How a plugin describes its arithmetic for ONNX export. Nothing here needs the `onnx` package."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, cast

import attrs
import numpy as np

from hedgerow_core.arrays import Array
from hedgerow_core.errors import HedgerowError
from hedgerow_core.tree import Forest

Operand: TypeAlias = "Tensor | Array | Sequence[int] | float"
_Binary: TypeAlias = Callable[["Tensor", Operand], "Tensor"]


def _binary(operator: str) -> tuple[_Binary, _Binary]:
    """The methods for a tensor on the left of an operator, and on its right."""
    return lambda self, other: onnx_op(operator, self, other), lambda self, other: onnx_op(operator, other, self)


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

    __add__, __radd__ = _binary("Add")
    __sub__, __rsub__ = _binary("Sub")
    __mul__, __rmul__ = _binary("Mul")
    __truediv__, __rtruediv__ = _binary("Div")
    __matmul__, __rmatmul__ = _binary("MatMul")
    __lt__, __gt__ = _binary("Less")
    __le__, __ge__ = _binary("LessOrEqual")

    def __neg__(self) -> "Tensor":
        return onnx_op("Neg", self)

    def __bool__(self) -> bool:
        raise TypeError("a tensor has no values yet; use the operator 'Where' in place of `if`")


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


class NotExportable(HedgerowError):
    """ONNX cannot hold this `plugin`, for this `reason`. The export names the plugin as a spec does."""

    def __init__(self, plugin: object, reason: str) -> None:
        super().__init__(plugin, reason)
        self.plugin, self.reason = plugin, reason


def onnx_of(plugin: object, *inputs: Any) -> Tensor:
    """A plugin's part of the ONNX model, from its method `to_onnx`. A plugin without one is refused.

    That method does on tensors what another does on arrays. It raises `NotExportable` under options that ONNX cannot
    hold.

    | Plugin | Signature | Stands for |
    |---|---|---|
    | predictor | `to_onnx(features)` | `predict` |
    | loss | `to_onnx(margins)` | `link` |
    | target kind | `to_onnx(values, schema)` | some of its `outputs`, by name |
    | score for classes | `to_onnx(prob)` | `nonconformity` |
    | score for numbers | `to_onnx(prediction, threshold)` | `interval` |
    | thresholds | `to_onnx(cases, promise)` | `thresholds` |
    | grouping | `to_onnx(cases)` | `assign` for every class, as int64 |
    """
    if not (to_onnx := getattr(plugin, "to_onnx", None)):
        raise NotExportable(plugin, "it has no to_onnx method")
    return cast(Tensor, to_onnx(*inputs))
