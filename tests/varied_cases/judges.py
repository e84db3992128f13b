"""What ONNX Runtime and ONNX's reference evaluator make of a variant. Odd inputs can crash either, or never end."""

import multiprocessing
import os
import resource
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection

import numpy as np
import onnx
import onnxruntime
from onnx.reference import ReferenceEvaluator

from variants import Feed, Variant

Outputs = list[np.ndarray]
Engine = Callable[[onnx.ModelProto], Callable[[Feed], Outputs]]

SECONDS = 3
MEMORY_BYTES = 6 << 30
MOST_ELEMENTS = 1 << 20


def runtime(model: onnx.ModelProto) -> Callable[[Feed], Outputs]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, enable_fallback=False)
    return lambda feed: session.run(None, feed)


def reference(model: onnx.ModelProto) -> Callable[[Feed], Outputs]:
    evaluator = ReferenceEvaluator(model)
    return lambda feed: evaluator.run(None, feed)


def limit_memory() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def answer(engine: Engine, model: onnx.ModelProto, feeds: list[Feed], pipe: Connection) -> None:
    limit_memory()
    warnings.simplefilter("ignore")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    run = None
    for feed in feeds:
        try:
            run = run or engine(model)
            outputs = [np.asarray(output) for output in run(feed)]
            pipe.send(outputs if all(output.size <= MOST_ELEMENTS for output in outputs) else "too large to compare")
        except Exception as error:
            pipe.send(str(error))


def verdicts(engine: Engine, variant: Variant) -> list[Outputs | str]:
    """For each feed the outputs, or why there are none."""
    found: list[Outputs | str] = []
    while len(found) < len(variant.feeds):
        ours, theirs = multiprocessing.Pipe(duplex=False)
        arguments = (engine, variant.model, variant.feeds[len(found) :], theirs)
        process = multiprocessing.get_context("fork").Process(target=answer, args=arguments)
        process.start()
        theirs.close()
        try:
            while len(found) < len(variant.feeds):
                if not ours.poll(SECONDS):
                    raise EOFError
                found.append(ours.recv())
        except EOFError:
            found.append("it crashed or hung")
        process.kill()
        process.join()
    return found


def is_close(got: Outputs, expected: Outputs) -> bool:
    return len(got) == len(expected) and all(map(is_one_close, got, expected))


def is_one_close(got: np.ndarray, expected: np.ndarray) -> bool:
    if got.shape != expected.shape or expected.dtype.kind in "iubOU":
        return np.array_equal(got, expected)
    tolerance = 1e-3 if expected.dtype.itemsize > 2 else 2e-2
    got, expected = (
        array.astype(np.complex128 if array.dtype.kind == "c" else np.float64) for array in (got, expected)
    )
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1e-3)
    return np.allclose(got, expected, rtol=tolerance, atol=tolerance * scale, equal_nan=True)
