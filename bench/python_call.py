"""Times calls from Python of an installed wheel and of ONNX Runtime: python bench/python_call.py MODEL.onnx MODULE

The model has one input of floats. A size that is left open becomes 1.
"""

import importlib
import statistics
import sys
import timeit

import numpy as np
import onnxruntime

ROUNDS, BATCHES, CALLS = 7, 21, 1000

model, module = sys.argv[1:]
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
peer = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
session = importlib.import_module(module).Session()

(port,) = session.get_inputs()
x = (
    np.random.default_rng(0)
    .normal(size=[size if isinstance(size, int) else 1 for size in port.shape])
    .astype("float32")
)
feed = {port.name: x}
for ours, theirs in zip(session.run(None, feed), peer.run(None, feed), strict=True):
    np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-5)

# The calls take turns, and each is credited with the median of its best round.
best = dict.fromkeys(["peer.run(None, feed)", "session.run(None, feed)", "session.infer(x)"], float("inf"))
for _ in range(ROUNDS):
    for call in best:
        seconds = timeit.repeat(call, globals=globals(), number=CALLS, repeat=BATCHES)
        best[call] = min(best[call], statistics.median(seconds) / CALLS)
for call, time in best.items():
    print(f"{call}: {time * 1e6:.2f} µs, {best['peer.run(None, feed)'] / time:.1f} times the speed of ONNX Runtime")
