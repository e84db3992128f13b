"""`pip install`, and `sofie.InferenceSession`."""

import importlib
import os
import pickle
import sys
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from user import MODELS, REPOSITORY, assert_close, reference

FLOWERS = np.load(MODELS / "iris.npy")
(SPECIES,) = reference(MODELS / "iris.onnx", {"flowers": FLOWERS})
COLUMNS = """<ir_version: 9, opset_import: ["" : 17]>
columns (float[n, 1] Age, int64[n] count, string[n, 1] town) => (float[n, 1] age, int64[n] same, string[n, 1] where) {
    age = Identity(Age)
    same = Identity(count)
    where = Identity(town)
}"""


@pytest.fixture(scope="module")
def sofie(user):
    (user.folder / "sofie").symlink_to(REPOSITORY)
    # The debug build of the tests serves again. pip reads this first variable the other way round.
    user.variables |= {"PIP_NO_BUILD_ISOLATION": "0", "MATURIN_PEP517_ARGS": "--profile dev"}
    user.variables["CARGO_TARGET_DIR"] = str(Path(os.environ["SOFIE"]).parents[1] / "pip")
    assert user.follow("inference-session.md").count("[0 1 2]") == 2
    sys.path.insert(0, user.variables["PYTHONPATH"])
    return importlib.import_module("sofie")


def test_a_compiled_model_needs_no_cargo_and_another_says_how_to_get_it(sofie, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CARGO", raising=False)
    session = sofie.InferenceSession((MODELS / "iris.onnx").read_bytes(), providers=["CPUExecutionProvider"])
    assert [(port.name, port.shape) for port in session.get_inputs()] == [("flowers", ["batch", 4])]
    assert_close(pickle.loads(pickle.dumps(session)).run(["species"], {"flowers": FLOWERS})[0], SPECIES)
    with pytest.raises(sofie.CompileError, match="rustup.rs"):
        sofie.InferenceSession(MODELS / "iris.onnx", dim={"batch": 977})
    with pytest.raises(sofie.CompileError, match="missing.onnx"):
        sofie.InferenceSession("missing.onnx")


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_tables_feed_columns_by_name_or_a_matrix(sofie, table):
    iris = sofie.InferenceSession(MODELS / "iris.onnx")
    assert_close(iris.infer(table(dict(zip("abcd", FLOWERS.T.astype(float), strict=True)))), SPECIES)
    with pytest.raises(ValueError, match="takes 4 columns"):
        iris.infer(table({"a": [1.0]}))

    session = sofie.InferenceSession(onnx.parser.parse_model(COLUMNS).SerializeToString())
    data = {"TOWN": ["Bern", "Lyon"], "unused": [0, 0], "age": [30.5, None], "count": [2**60, 4]}
    np.testing.assert_equal(session.run(None, table(data)), [[[30.5], [np.nan]], [2**60, 4], [["Bern"], ["Lyon"]]])
    for change, message in [({"count": [1.0, 1.5]}, "row 1 of column 'count'"), ({"age": ["a", "b"]}, "no number")]:
        with pytest.raises(ValueError, match=message):
            session.infer(table(data | change))
    with pytest.raises(ValueError, match="no column is called 'Age'"):
        session.infer(table({"town": ["Bern"]}))


def test_the_package_has_the_command_and_types_and_imports_no_table(user, sofie):
    assert user.shell("packages/bin/sofie --version").startswith("sofie ")
    script = "import sofie, sys; sofie.InferenceSession('models/iris.onnx').infer(((1, 2, 3, 4),)); print(*sys.modules)"
    assert not {"pandas", "polars", "pyarrow"} & set(user.shell(f'python -c "{script}"').split())
    (user.folder / "wrong.py").write_text("import sofie\nsofie.InferenceSession('m.onnx', precision='int4')\n")
    assert "Literal['int4']" in user.shell("cd examples && ! mypy ../wrong.py")
