"""Classifies flowers with the wheel of the model iris, in each of the ways to call it."""

import iris
import numpy as np

flowers = np.load("models/iris.npy")
print(iris.infer(flowers).argmax(axis=1))

session = iris.Session()  # in place of onnxruntime.InferenceSession("iris.onnx")
(species,) = session.run(None, {"flowers": flowers})
print(species.argmax(axis=1))

try:
    session.infer(flowers[:, :3])
except ValueError as error:
    print(error)
