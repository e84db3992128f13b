"""A wheel on Spark and on Dask, each with two worker processes on loopback."""

import numpy as np
import pandas as pd
import pytest
from user import MODELS, assert_close, reference


@pytest.fixture(scope="module")
def flowers(user):
    user.follow("clusters.md")
    return pd.read_parquet(user.folder / "flowers").sort_values("id")


@pytest.mark.parametrize("result", ["scored_by_spark", "scored_by_dask"])
def test_the_scores_are_those_of_one_process(user, flowers, result):
    sizes = np.ascontiguousarray(flowers.drop(columns="id"))
    np.save(user.folder / "sizes.npy", sizes)
    user.shell("""python -c "import iris, numpy; numpy.save('alone', iris.infer(numpy.load('sizes.npy')))" """)

    assert len(list((user.folder / result).glob("*.parquet"))) >= 2
    scored = pd.read_parquet(user.folder / result).sort_values("id")
    np.testing.assert_array_equal(scored["id"], np.arange(40_000))
    assert_close(scored["versicolor"], np.load(user.folder / "alone.npy")[:, 1])
    assert_close(scored["versicolor"], reference(MODELS / "iris.onnx", {"flowers": sizes})[0][:, 1])
