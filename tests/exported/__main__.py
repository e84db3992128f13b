"""Compares sofie with ONNX Runtime or ONNX's reference, on what ONNX's own suite leaves out or barely covers."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import classical
import microsoft
import newest
import numpy as np
import onnx
import onnxruntime
import trees
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

import control
import quantized


def as_tensor(value):
    """ZipMap's rows of labelled probabilities are a plain matrix in sofie."""
    return np.float32([list(row.values()) for row in value]) if isinstance(value, list) else value


def runtime_session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    # DynamicQuantizeLSTM quantises each thread's share of a batch by itself. The cases have two sequences.
    options.intra_op_num_threads = 2
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def write_case(folder, model, feeds, session):
    for number, feed in enumerate(feeds):
        data_set = folder / f"test_data_set_{number}"
        data_set.mkdir(parents=True)
        inputs = [feed[port.name] for port in model.graph.input]
        for role, values in (("input", inputs), ("output", session.run(None, feed))):
            for index, value in enumerate(values):
                onnx.save_tensor(numpy_helper.from_array(as_tensor(value)), data_set / f"{role}_{index}.pb")
    onnx.save(model, folder / "model.onnx")


def main():
    parser = argparse.ArgumentParser(prog="python tests/exported", description=__doc__)
    parser.add_argument("--sofie", default="target/debug/sofie", help="the sofie command")
    parser.add_argument("--keep", type=Path, help="write the cases to this new folder")
    parser.add_argument("--only", default="", help="a regular expression for the names of the cases to run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.keep or Path(temporary)
        for module in (microsoft, quantized, classical, trees, control, newest):
            oracle = ReferenceEvaluator if module is newest else runtime_session
            for name, model, feeds in module.cases():
                if re.search(arguments.only, name):
                    write_case(folder / name, model, feeds, oracle(model))
        command = [arguments.sofie, "verify", folder, "--atol=1e-4"]
        sys.exit(subprocess.run(command, env=os.environ | {"SOFIE_VERIFY_IR": "1"}).returncode)


if __name__ == "__main__":
    main()
