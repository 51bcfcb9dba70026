"""Two changes to the recogniser's graph, made as it is loaded, that together make it about three times as fast."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

_MIN_CHANNELS = 96  # A smaller product gains less time than converting its input takes.
_MAX_WEIGHT = 63  # Seven bits. With eight, AVX2's multiply-add saturates.


def optimised_recogniser(path: Path, *, for_cpu: bool) -> bytes:
    model = onnx.load(path)
    _accept_any_height(model.graph)
    if for_cpu:
        _quantise(model)
    return bytes(model.SerializeToString())


def _accept_any_height(graph: onnx.GraphProto) -> None:
    """The model is convolutional up to one pooling over its three rows of features. That becomes a mean of all rows."""
    graph.input[0].type.tensor_type.shape.dim[2].dim_param = "height"
    graph.ClearField("value_info")
    [(index, pooling)] = [(index, node) for index, node in enumerate(graph.node) if node.op_type == "AveragePool"]
    for attribute in pooling.attribute:
        if attribute.name in ("kernel_shape", "strides"):
            attribute.ints[0] = 1
    mean = helper.make_node("ReduceMean", [pooling.input[0]], ["mean_of_rows"], axes=[2])
    pooling.input[0] = "mean_of_rows"
    graph.node.insert(index, mean)


def _quantise(model: onnx.ModelProto) -> None:
    """Converts the large matrix products to 8-bit integers.

    ONNX Runtime's own quantiser either needs calibration images, or produces integer convolutions that are slower than
    the original. A 1x1 convolution is a matrix product, for which it has a fast kernel that needs no calibration.
    """
    graph = model.graph
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    nodes = []
    for node in graph.node:
        tensor = tensors.get(node.input[1]) if node.op_type in ("Conv", "MatMul") else None
        if tensor is None or min(tensor.dims[:2]) < _MIN_CHANNELS or any(side > 1 for side in tensor.dims[2:]):
            nodes.append(node)
            continue
        (source, name), target, weights = node.input, node.output[0], numpy_helper.to_array(tensor)
        if node.op_type == "MatMul":
            graph.initializer.extend(_integers_and_scales(weights, name))
            nodes.append(_product(source, name, target))
        else:
            graph.initializer.extend(_integers_and_scales(weights[:, :, 0, 0].T, name))
            nodes += [
                helper.make_node("Transpose", [source], [f"{name}.input"], perm=[0, 2, 3, 1]),
                _product(f"{name}.input", name, f"{name}.output"),
                helper.make_node("Transpose", [f"{name}.output"], [target], perm=[0, 3, 1, 2]),
            ]
    graph.ClearField("node")
    graph.node.extend(nodes)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))


def _integers_and_scales(weights: NDArray[Any], name: str) -> list[onnx.TensorProto]:
    scales = np.maximum(np.abs(weights).max(axis=0), np.finfo(np.float32).tiny) / _MAX_WEIGHT
    return [
        numpy_helper.from_array(np.round(weights / scales).astype(np.int8), f"{name}.integers"),
        numpy_helper.from_array(scales.astype(np.float32), f"{name}.scales"),
    ]


def _product(source: str, name: str, target: str) -> onnx.NodeProto:
    inputs = [source, f"{name}.integers", f"{name}.scales"]
    return helper.make_node("DynamicQuantizeMatMul", inputs, [target], domain="com.microsoft")
