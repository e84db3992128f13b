"""Fits the three parameters of a surrogate model to a spectrum, with the Jacobian that sofie compiles."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

import sofie

# Made-up data: a peak at 0.2 of width 0.25 and height 1.1, which the parameters 0.5, -0.5 and 0.2 stand for.
energies = np.linspace(-1, 1, 200, dtype=np.float32)
measured = 1.1 * np.exp(-(((energies - 0.2) / 0.25) ** 2)) + 0.3 * np.exp(-energies)
measured += np.random.default_rng(0).normal(0, 0.02, energies.shape)

session = sofie.InferenceSession("models/surrogate.onnx", jacobian=("rates", "parameters"))


def evaluate(parameters: NDArray[np.float64]) -> list[NDArray[np.float32]]:
    """The rates, and their derivatives as `[bins, parameters]`."""
    return session.run(None, {"parameters": parameters.astype(np.float32), "energies": energies})


fit = least_squares(lambda p: evaluate(p)[0] - measured, np.zeros(3), lambda p: evaluate(p)[1], bounds=(-1, 1))
print("parameters:", fit.x.round(1))
