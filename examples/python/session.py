"""Classifies flowers with a session that compiles its model on first use, from an array and from a table."""

import numpy as np
import pandas as pd

import sofie

session = sofie.InferenceSession("models/iris.onnx")  # in place of onnxruntime.InferenceSession
(species,) = session.run(None, {"flowers": np.load("models/iris.npy")})
print(species.argmax(axis=1))

table = pd.read_csv("models/iris.csv", index_col="plant")
print(session.infer(table).argmax(axis=1))
