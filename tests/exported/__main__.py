"""Compares sofie with ONNX Runtime on the operators that ONNX's own suite leaves out or barely covers."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import classical
import microsoft
import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

import control


def as_tensor(value):
    """ZipMap's rows of labelled probabilities are a plain matrix in sofie."""
    return np.float32([list(row.values()) for row in value]) if isinstance(value, list) else value


def write_case(folder, model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    for number, feed in enumerate(feeds):
        data_set = folder / f"test_data_set_{number}"
        data_set.mkdir(parents=True)
        inputs = [feed[port.name] for port in session.get_inputs()]
        for role, values in (("input", inputs), ("output", session.run(None, feed))):
            for index, value in enumerate(values):
                onnx.save_tensor(numpy_helper.from_array(as_tensor(value)), data_set / f"{role}_{index}.pb")
    onnx.save(model, folder / "model.onnx")


def main():
    parser = argparse.ArgumentParser(prog="python tests/exported", description=__doc__)
    parser.add_argument("--sofie", default="target/debug/sofie", help="the sofie command")
    parser.add_argument("--keep", type=Path, help="write the cases to this new folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.keep or Path(temporary)
        for name, model, feeds in [*microsoft.cases(), *classical.cases(), *control.cases()]:
            write_case(folder / name, model, feeds)
        command = [arguments.sofie, "verify", folder, "--atol=1e-4"]
        sys.exit(subprocess.run(command, env=os.environ | {"SOFIE_VERIFY_IR": "1"}).returncode)


if __name__ == "__main__":
    main()
