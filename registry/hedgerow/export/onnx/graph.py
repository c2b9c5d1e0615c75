"""From tensors to an ONNX model. This is the only module that imports `onnx`."""

from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter
from typing import Any, Self

import attrs
import numpy as np

from hedgerow.export.onnx.trees import tree_ensemble
from hedgerow_core import Array, HedgerowError, Tensor, onnx_op

_ML = "ai.onnx.ml"
_OPSETS = {"": 21, _ML: 5}
_ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")


@attrs.frozen(eq=False)
class Port:
    """An input or output of the model. Its shape is (rows, *shape)."""

    tensor: Tensor
    dtype: type
    shape: tuple[int, ...]
    doc: str

    @classmethod
    def of_column(cls, column: Tensor, dtype: type, doc: str) -> Self:
        """An (N,) output from an (N, 1) tensor."""
        return cls(onnx_op("Squeeze", column, [1]), dtype, (), doc)


def serialize(inputs: Mapping[str, Port], outputs: Mapping[str, Port], doc: str, metadata: dict[str, str]) -> bytes:
    """The bytes of a model that has passed ONNX's own check of types and shapes."""
    try:
        import onnx
        from onnx import helper, numpy_helper
    except ImportError:
        raise HedgerowError("ONNX export needs the onnx package: pip install 'hedgerow[onnx]'") from None

    def declare(name: str, port: Port) -> Any:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(port.dtype))
        return helper.make_tensor_value_info(name, kind, ["rows", *port.shape], port.doc)

    # Longer than any run of underscores in a column's name, so that no name of ours is one of those.
    prefix = "_" * (1 + max(name.count("_") for name in inputs))
    names = {port.tensor: name for name, port in inputs.items()}
    nodes: list[Any] = []
    constants: list[Any] = []

    def name_of(value: Tensor | Array) -> str:
        if isinstance(value, Tensor):
            return names[value]
        constants.append(numpy_helper.from_array(value, f"{prefix}constant{len(constants)}"))
        return str(constants[-1].name)

    def add(operator: str, operands: Sequence[Tensor | Array], output: str, attributes: Mapping[str, Any]) -> None:
        if operator == "TreeEnsemble" and "forest" in attributes:
            attributes = tree_ensemble(attributes["forest"], attributes["shifted"])
        plain = {k: numpy_helper.from_array(v) if isinstance(v, np.ndarray) else v for k, v in attributes.items()}
        domain = _ML if operator in _ML_OPERATORS else ""
        nodes.append(helper.make_node(operator, [*map(name_of, operands)], [output], output, domain=domain, **plain))

    for tensor in _in_order([port.tensor for port in outputs.values()]):
        if tensor not in names:
            names[tensor] = f"{prefix}{tensor.operator}{len(nodes)}"
            add(tensor.operator, tensor.inputs, names[tensor], tensor.attributes)
    for name, port in outputs.items():
        add("Identity", [port.tensor], name, {})

    ends = ([declare(*each) for each in ports.items()] for ports in (inputs, outputs))
    opsets = [helper.make_opsetid(*each) for each in _OPSETS.items()]
    graph = helper.make_graph(nodes, "hedgerow", next(ends), next(ends), constants)
    model = helper.make_model_gen_version(graph, opset_imports=opsets, producer_name="hedgerow", doc_string=doc)
    helper.set_model_props(model, metadata)
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise HedgerowError(f"a plugin's to_onnx gave an invalid graph: {error}") from None
    return bytes(model.SerializeToString())


def _in_order(outputs: list[Tensor]) -> list[Tensor]:
    """All tensors that the outputs depend on, each after its inputs."""
    sources: dict[Tensor, list[Tensor]] = {}
    while outputs:
        if (tensor := outputs.pop()) not in sources:
            sources[tensor] = [each for each in tensor.inputs if isinstance(each, Tensor)]
            outputs += sources[tensor]
    return list(TopologicalSorter(sources).static_order())
