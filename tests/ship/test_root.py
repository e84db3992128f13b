"""The C++ header in ROOT's interpreter, with one session for each slot of an RDataFrame."""

import os
import re

import numpy as np
import pytest
from user import MODELS, reference


def test_a_data_frame_is_scored(user):
    if prefix := os.environ.get("SOFIE_ROOT"):
        launcher = user.folder / "bin/root"
        launcher.write_text(f'#!/bin/sh\nexec micromamba run --prefix "{prefix}" "{prefix}/bin/root" "$@"\n')
        launcher.chmod(0o755)
    (mean,) = re.findall(r"2 sessions, mean score ([\d.]+)", user.follow("root.md"))

    flowers = np.tile(np.float32([5.9, 2.8, 0, 1.3]), (10000, 1))
    flowers[:, 2] = 1 + np.arange(10000) * 5e-4
    assert float(mean) == pytest.approx(reference(MODELS / "iris.onnx", {"flowers": flowers})[0][:, 1].mean(), abs=1e-4)
