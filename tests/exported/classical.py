"""Models of scikit-learn, XGBoost and LightGBM, as their converters save them by default."""

import lightgbm
import numpy as np
import onnxmltools
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import cluster, decomposition, ensemble, impute, linear_model, naive_bayes, neighbors, svm, tree
from sklearn import preprocessing as pre
from sklearn.feature_extraction import FeatureHasher
from sklearn.pipeline import make_pipeline

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((240, 6), np.float32)
AMOUNT = X[:, 0] * X[:, 1] + X[:, 2]
BINARY, CLASS = np.int64(AMOUNT > 0), np.digitize(AMOUNT, [-0.5, 0.5])
WORD = np.array(["ash", "elm", "oak"])[CLASS]
GAPS = np.where(RANDOM.random(X.shape) < 0.1, np.nan, X)
CATEGORIES = RANDOM.integers(0, 4, (240, 3))
FEW = {"n_estimators": 8, "max_depth": 4, "random_state": 0}

SCIKIT = {
    "tree": (tree.DecisionTreeClassifier(random_state=0), X, WORD),
    "forest": (ensemble.RandomForestClassifier(**FEW), X, CLASS),
    "forest_binary": (ensemble.RandomForestClassifier(**FEW), X, BINARY),
    "extra_trees": (ensemble.ExtraTreesRegressor(**FEW), X, np.c_[AMOUNT, CLASS]),
    "boosting": (ensemble.GradientBoostingClassifier(**FEW), X, CLASS),
    "boosting_binary": (ensemble.GradientBoostingClassifier(**FEW), X, BINARY),
    "logistic": (make_pipeline(pre.StandardScaler(), linear_model.LogisticRegression()), X, WORD),
    "logistic_binary": (linear_model.LogisticRegression(), X, BINARY),
    "ridge": (make_pipeline(impute.SimpleImputer(), pre.MinMaxScaler(), linear_model.Ridge()), GAPS, AMOUNT),
    "linear_svm": (svm.LinearSVC(), X, CLASS),
    "svm": (svm.SVC(), X, CLASS),
    "svm_binary": (svm.SVC(kernel="poly"), X, BINARY),
    "svm_probabilities": (svm.SVC(probability=True, random_state=0), X, CLASS),
    "svm_regression": (svm.SVR(), X, AMOUNT),
    "one_class_svm": (svm.OneClassSVM(), X, None),
    "one_hot": (make_pipeline(pre.OneHotEncoder(), linear_model.LogisticRegression()), CATEGORIES, CLASS),
    "ordinal": (pre.OrdinalEncoder(), WORD[:, None].astype(object), None),
    "normalised": (make_pipeline(pre.Normalizer(), decomposition.PCA(3), pre.Binarizer()), X, None),
    "bayes": (naive_bayes.GaussianNB(), X, CLASS),
    "means": (cluster.KMeans(3, random_state=0), X, None),
    "neighbours": (neighbors.KNeighborsRegressor(), X, AMOUNT),
}
BOOSTERS = {
    "xgboost": (onnxmltools.convert_xgboost, xgboost.XGBClassifier, xgboost.XGBRegressor, {}),
    "lightgbm": (onnxmltools.convert_lightgbm, lightgbm.LGBMClassifier, lightgbm.LGBMRegressor, {"verbose": -1}),
}


def feeds(x):
    """Rows that were not trained on."""
    return [{"X": x[200:]}, {"X": x[-1:]}]


def with_options():
    """What the converter writes only when it is asked to."""
    for name, learner, options in (
        ("leaves", tree.DecisionTreeClassifier(max_depth=4, random_state=0), {"decision_leaf": True, "zipmap": False}),
        ("forest_leaves", ensemble.RandomForestClassifier(**FEW), {"decision_leaf": True, "zipmap": False}),
        ("distances", neighbors.KNeighborsRegressor(), {"optim": "cdist"}),
    ):
        yield f"scikit_{name}", skl2onnx.to_onnx(learner.fit(X[:200], CLASS[:200]), X[:1], options=options), feeds(X)
    words = WORD.astype(object).reshape(-1, 2)
    hasher = FeatureHasher(16, input_type="string", dtype=np.float32).fit(words)
    yield "scikit_hasher", skl2onnx.to_onnx(hasher, words[:1]), [{"X": words[:9]}]


def cases():
    yield from with_options()
    for name, (learner, x, y) in SCIKIT.items():
        learner.fit(x[:200], None if y is None else y[:200])
        yield f"scikit_{name}", skl2onnx.to_onnx(learner, x[:1]), feeds(x)
    for name, (convert, classifier, regressor, options) in BOOSTERS.items():
        tasks = {"binary": (classifier, BINARY), "classes": (classifier, CLASS), "amount": (regressor, AMOUNT)}
        for task, (learner, y) in tasks.items():
            trained = learner(n_jobs=1, **FEW, **options).fit(GAPS[:200], y[:200])
            yield f"{name}_{task}", convert(trained, initial_types=[("X", FloatTensorType([None, 6]))]), feeds(GAPS)
