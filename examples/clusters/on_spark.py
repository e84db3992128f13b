"""Scores a Parquet data set with the model iris on Spark. The arguments are the master, the source and the result."""

import sys
from collections.abc import Iterable, Iterator

import iris
import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

COLUMNS = ["sepal_length", "sepal_width", "petal_length", "petal_width"]


def score(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        species = iris.infer(np.column_stack([batch[name] for name in COLUMNS]))
        yield pa.record_batch({"id": batch["id"], "versicolor": species[:, 1]})


master, source, result = sys.argv[1:]
with SparkSession.builder.master(master).config("spark.ui.enabled", False).getOrCreate() as spark:
    spark.read.parquet(source).mapInArrow(score, "id long, versicolor float").write.parquet(result)
