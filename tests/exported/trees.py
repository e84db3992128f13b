"""Stumps whose votes take each way through ONNX Runtime's aggregation."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from nodes import Case, node

STUMP: dict[str, Any] = {
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_featureids": [0, 0, 0],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_values": [0.5, 0.0, 0.0],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
}


def stump(name: str, votes: list[tuple[int, int, float]], base: list[float], **attributes: Any) -> Case:
    """A vote is a leaf, a class or target, and a weight."""
    prefix, outputs = ("class", "label scores") if "Classifier" in name else ("target", "y")
    leaves, targets, weights = map(list, zip(*votes, strict=True))
    lists = {"treeids": [0] * len(votes), "nodeids": leaves, "ids": targets, "weights": weights}
    attributes |= {f"{prefix}_{key}": value for key, value in lists.items()} | ({"base_values": base} if base else {})
    return node(name, [np.float32([[0], [1]])], outputs, "ai.onnx.ml", **STUMP, **attributes)


def cases() -> Iterator[Case]:
    repeated = [(1, 0, 0.3), (1, 0, 0.1), (2, 0, 0.8), (2, 0, 0.9)]
    for aggregate in ("SUM", "AVERAGE", "MIN", "MAX"):
        for targets in (1, 2):
            name, base = f"TreeEnsembleRegressor_{aggregate}_{targets}", [0.5] if targets == 1 else []
            yield stump(name, repeated, base, n_targets=targets, aggregate_function=aggregate)

    for voted, first, bases, transform in product((0, 1), (0.3, -0.3), (0, 1, 2), ("NONE", "LOGISTIC", "SOFTMAX")):
        # There ONNX Runtime drops the votes.
        if (voted, bases) != (1, 2):
            name = f"TreeEnsembleClassifier_{voted}_{first}_{bases}_{transform}"
            votes = [(1, voted, first), (2, voted, 0.5), (2, voted, 0.3)]
            yield stump(name, votes, [0.15, 0.25][:bases], classlabels_int64s=[5, 7], post_transform=transform)

    sparse = [(1, 1, -0.3), (2, 0, -0.2), (2, 2, -0.1)]
    yield stump("TreeEnsembleClassifier_unvoted", sparse, [], classlabels_strings=["ash", "elm", "oak"])
    yield stump("TreeEnsembleClassifier_unvoted_base", sparse, [0.1, 0.2, 0.3], classlabels_int64s=[5, 7, 9])
    yield stump("TreeEnsembleClassifier_one_class", repeated, [0.15], classlabels_int64s=[1])
