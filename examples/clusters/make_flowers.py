"""Writes a Parquet data set of made-up flowers, in eight files."""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

COLUMNS = ["sepal_length", "sepal_width", "petal_length", "petal_width"]
ROWS = 5000

random = np.random.default_rng(0)
for part in range(8):
    sizes = random.uniform([4, 2, 1, 0], [8, 4.5, 7, 2.5], (ROWS, 4)).astype(np.float32)
    table = pa.table({"id": np.arange(ROWS) + part * ROWS} | dict(zip(COLUMNS, sizes.T, strict=True)))
    pq.write_to_dataset(table, sys.argv[1], basename_template=f"part-{part}-{{i}}.parquet")
