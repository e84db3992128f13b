"""Build scikit-learn, XGBoost and LightGBM models as their converters save them: python classical.py FOLDER [NAME...]

The forests have 300 trees of depth 6. Each is timed on one row, and as NAME_1000 on 1,000 rows.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import onnx
import onnxmltools
import skl2onnx
import xgboost
import zoo
from cases import Tensors
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.datasets import make_regression
from sklearn.ensemble import RandomForestRegressor

FEATURES = 28
TYPES = [("X", FloatTensorType([None, FEATURES]))]
FORESTS: dict[str, tuple[Any, Callable[[Any], onnx.ModelProto]]] = {
    "random_forest": (
        RandomForestRegressor(300, max_depth=6, max_features=0.2, random_state=0),
        partial(skl2onnx.to_onnx, X=np.zeros((1, FEATURES), np.float32)),
    ),
    "xgboost": (
        xgboost.XGBRegressor(n_estimators=300, max_depth=6, n_jobs=1),
        partial(onnxmltools.convert_xgboost, initial_types=TYPES),
    ),
    "lightgbm": (
        lightgbm.LGBMRegressor(n_estimators=300, max_depth=6, num_leaves=64, n_jobs=1, verbose=-1),
        partial(onnxmltools.convert_lightgbm, initial_types=TYPES),
    ),
}


def forest(name: str, rows: int, path: Path) -> list[Tensors]:
    x, y = make_regression(3000, FEATURES, n_informative=20, noise=5, random_state=0)
    learner, convert = FORESTS[name]
    onnx.save(convert(learner.fit(x[1000:].astype(np.float32), y[1000:])), path)
    return [{"X": x[:count].astype(np.float32)} for count in (rows, 37)]


if __name__ == "__main__":
    sizes = {"": 1, "_1000": 1000}
    zoo.main({name + suffix: partial(forest, name, rows) for name in FORESTS for suffix, rows in sizes.items()})
