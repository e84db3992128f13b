"""Computes one node with ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper

OPSETS = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
IR_VERSION = 11

# Without VNNI, ONNX Runtime's products of signed bytes saturate. These get unsigned ones, 128 higher.
BYTE_PRODUCTS = {"ConvInteger", "MatMulInteger", "QLinearConv", "QLinearMatMul"}

OPTIONS = onnxruntime.SessionOptions()
OPTIONS.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
OPTIONS.intra_op_num_threads = OPTIONS.inter_op_num_threads = 1
OPTIONS.log_severity_level = 4


class Unfit(Exception):
    """The node that was drawn does not suit its operands."""


def need(condition: object) -> None:
    if not condition:
        raise Unfit


class Oracle:
    def __init__(self, node: onnx.NodeProto, inputs: dict[str, np.dtype]) -> None:
        self.lifted = {name for name, dtype in inputs.items() if dtype == np.int8 and node.op_type in BYTE_PRODUCTS}
        self.lowers = node.op_type.startswith("QLinear") and bool(self.lifted & set(node.input[7:8]))
        types = inputs | dict.fromkeys(self.lifted, np.dtype(np.uint8))
        declared = [helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(types[n]), None) for n in types]
        graph = helper.make_graph([node], "node", declared, [onnx.ValueInfoProto(name=name) for name in node.output])
        model = helper.make_model(graph, opset_imports=OPSETS, ir_version=IR_VERSION)
        try:
            self.session = onnxruntime.InferenceSession(model.SerializeToString(), OPTIONS, enable_fallback=False)
        except Exception as error:
            raise Unfit from error

    def __call__(self, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
        lifted = {name: np.asarray(inputs[name].view(np.uint8) ^ 128) for name in self.lifted}
        try:
            outputs = self.session.run(None, inputs | lifted)
        except Exception as error:
            raise Unfit from error
        return [(y ^ 128).view(np.int8) for y in outputs] if self.lowers else outputs
