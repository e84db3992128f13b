"""Scores a Parquet data set with the model iris on two Dask workers. The arguments are the source and the result."""

import sys

import dask.dataframe as dd
import iris
import pandas as pd
from distributed import Client

COLUMNS = ["sepal_length", "sepal_width", "petal_length", "petal_width"]


def score(flowers: pd.DataFrame) -> pd.DataFrame:
    return flowers[["id"]].assign(versicolor=iris.infer(flowers[COLUMNS].to_numpy())[:, 1])


if __name__ == "__main__":
    source, result = sys.argv[1:]
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        dd.read_parquet(source).map_partitions(score).to_parquet(result)
