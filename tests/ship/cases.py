"""Cases in ONNX's test layout, on which the kernels of other machines are checked."""

import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import specimens
from onnx import numpy_helper
from user import MODELS, reference


def gather(folder):
    """Writes a CNN, a transformer and an integer network as cases. Those under $SOFIE_CASES come after them."""
    random = np.random.default_rng(0)
    feeds = {
        "digits": {"images": random.uniform(0, 16, (13, 1, 8, 8)).astype(np.float32)},
        "encoder": {"tokens": random.integers(0, 50, (3, 19)), "mask": np.float32(random.random((3, 19)) > 0.2)},
        "integers": {"bytes": random.integers(0, 256, (2, 5, 9, 37), np.uint8)},
    }
    for name, feed in feeds.items():
        data, model = folder / name / "test_data_set_0", folder / name / "model.onnx"
        data.mkdir(parents=True)
        specimens.integers(model) if name == "integers" else shutil.copy(MODELS / f"{name}.onnx", model)
        for role, arrays in [("input", feed.values()), ("output", reference(model, feed))]:
            for index, array in enumerate(arrays):
                onnx.save_tensor(numpy_helper.from_array(array), data / f"{role}_{index}.pb")
    more = Path(os.environ["SOFIE_CASES"]).glob("*/model.onnx") if "SOFIE_CASES" in os.environ else []
    return [folder / name for name in feeds] + sorted(model.parent for model in more)


def data_sets(case, role):
    """The inputs or the outputs of each data set, in the model's order."""

    def arrays(folder):
        files = (folder / f"{role}_{index}.pb" for index in range(len(list(folder.glob(f"{role}_*.pb")))))
        return [numpy_helper.to_array(onnx.load_tensor(file)) for file in files]

    return [arrays(folder) for folder in sorted(case.glob("test_data_set_*"))]


def assert_agree(got, expected, case):
    """Floats may differ by a thousandth of the largest finite one. All else must be equal."""
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype), case
    if expected.dtype.kind == "f":
        largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
        np.testing.assert_allclose(got, expected, rtol=0, atol=1e-3 * largest, err_msg=str(case))
    else:
        np.testing.assert_array_equal(got, expected, err_msg=str(case))
