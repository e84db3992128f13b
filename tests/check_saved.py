"""Passes each case under a folder through onnx.checker, and runs its data sets in ONNX Runtime."""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper


def arrays(data_set, role):
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in sorted(data_set.glob(f"{role}_*.pb"))]


models, runs = sorted(Path(sys.argv[1]).glob("*/model.onnx")), 0
for model in models:
    onnx.checker.check_model(model, full_check=True)
    for weight in onnx.load(model).graph.initializer:
        assert numpy_helper.to_array(weight).shape == tuple(weight.dims)
    for data_set in model.parent.glob("test_data_set_*"):
        session = onnxruntime.InferenceSession(model)
        feed = dict(zip([value.name for value in session.get_inputs()], arrays(data_set, "input"), strict=True))
        for actual, expected in zip(session.run(None, feed), arrays(data_set, "output"), strict=True):
            np.testing.assert_allclose(actual, expected, 1e-5)
        runs += 1
print(f"{len(models)} models, {runs} runs")
