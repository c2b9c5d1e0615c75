"""What the scores' kernels do, as ONNX operators."""

from hedgerow_core import Tensor, onnx_op
from hedgerow_plugins.kernels import ranks


def widen(low: Tensor, high: Tensor, by: Tensor) -> Tensor:
    """(N, 2) ends. Where a negative amount leaves nothing, both are the midpoint."""
    below, above = low - by, high + by
    return onnx_op("Where", below > above, (low + high) / 2, onnx_op("Concat", below, above, axis=1))


def margin(prob: Tensor) -> Tensor:
    """The highest probability of any other class, minus the class's own."""
    top = onnx_op("ReduceMax", prob, [1])
    alone = onnx_op("ReduceSum", onnx_op("Where", prob < top, 0.0, 1.0), [1]) <= 1
    second = onnx_op("Where", alone, onnx_op("ReduceMax", onnx_op("Where", prob < top, prob, 0.0), [1]), top)
    return onnx_op("Where", prob < top, top, second) - prob


def ranked(prob: Tensor, form: ranks.Form) -> Tensor:
    """A score that follows the order of classes, with U = 1. Tied classes all take the best of their places."""
    kind, step, free, _ = form
    others = onnx_op("Unsqueeze", prob, [1])
    likelier = onnx_op("Where", others > onnx_op("Unsqueeze", prob, [2]), 1.0, 0.0)
    rank = onnx_op("ReduceSum", likelier, [2], keepdims=0)
    if kind == ranks.MASS:
        mass = onnx_op("ReduceSum", likelier * others, [2], keepdims=0) + prob
        return mass + step * onnx_op("Max", rank + (1 - free), 0.0)
    return onnx_op("ReduceMax", prob, [1]) + step * rank if kind == ranks.TOP else rank + 1
