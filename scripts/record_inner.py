"""Records every inner tensor of a test case with ONNX Runtime, for `sofie verify CASE --inner FILE`.

Needs numpy, onnx and onnxruntime. The inputs are those of the case's first data set.
"""

import argparse
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper


def record(case: Path) -> dict[str, np.ndarray]:
    model = onnx.load(case / "model.onnx")
    graph = model.graph
    weights = {weight.name for weight in graph.initializer}
    fed = [value.name for value in graph.input if value.name not in weights]
    data_set = min(case.glob("test_data_set_*"), key=lambda path: (len(path.name), path.name))
    feed = {name: numpy_helper.to_array(onnx.load_tensor(data_set / f"input_{i}.pb")) for i, name in enumerate(fed)}

    names = [name for node in graph.node for name in node.output if name]
    outputs = {value.name for value in graph.output}
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name not in outputs)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    values = dict(zip(names, session.run(names, feed), strict=True))
    # An npz has no place for sequences and optionals, and holds strings only at a fixed width.
    tensors = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    return {name: value.astype(str) if value.dtype == object else value for name, value in tensors.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", type=Path, help="a folder with model.onnx and test_data_set_0")
    parser.add_argument("-o", "--output", type=Path, default=Path("inner.npz"))
    arguments = parser.parse_args()
    tensors = record(arguments.case)
    # numpy.savez takes the names as keywords, and so fails on a tensor called "file".
    with zipfile.ZipFile(arguments.output, "w") as archive:
        for name, tensor in tensors.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, tensor)
    print(f"{len(tensors)} tensors in {arguments.output}")


if __name__ == "__main__":
    main()
