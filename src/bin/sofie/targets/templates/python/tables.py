"""Turns a table of pandas, Polars or Arrow into a model's inputs. It imports none of those."""

from __future__ import annotations

import math
from typing import Any

import numpy as np


def to_feed(table: Any, ports: list[Any], dtypes: list[Any]) -> dict[str, Any] | None:
    """The inputs by name, or None if `table` is no table. `ports` describe the inputs, and `dtypes` are their types."""
    libraries = {cls.__module__.partition(".")[0] for cls in type(table).__mro__}
    if not libraries & {"pandas", "polars", "pyarrow"} or not hasattr(table, "columns"):
        return None
    if "pyarrow" in libraries:
        columns = list(zip(table.column_names, table.columns))
    elif "polars" in libraries:
        columns = [(column.name, column) for column in table.get_columns()]
    else:
        columns = [(str(name), column) for name, column in table.items()]
    names = [name for name, _ in columns]
    required = [port for port in ports if not port.type.startswith("optional")]

    feed = {}
    for port, dtype in zip(ports, dtypes):
        position = find(port.name, names) if all(size == 1 for size in port.shape[1:]) else None
        if position is not None:
            feed[port.name] = converted(*columns[position], dtype).reshape(-1, *port.shape[1:])
        elif required == [port]:
            feed[port.name] = matrix(columns, port, dtype)
        elif port in required:
            raise ValueError(f"no column is called {port.name!r}: the table has {names}")
    return feed


def find(name: str, names: list[str]) -> int | None:
    """The position of the column of this name, whatever its case."""
    found = [at for at, own in enumerate(names) if own == name]
    found = found or [at for at, own in enumerate(names) if own.casefold() == name.casefold()]
    if len(found) > 1:
        raise ValueError(f"{len(found)} columns are called {name!r}")
    return found[0] if found else None


def matrix(columns: list[tuple[str, Any]], port: Any, dtype: Any) -> Any:
    """All columns side by side, for a model's one input."""
    row = port.shape[1:] if all(isinstance(size, int) for size in port.shape[1:]) else [len(columns)]
    if math.prod(row) != len(columns):
        names = [name for name, _ in columns]
        raise ValueError(f"input {port.name!r} takes {math.prod(row)} columns, but the table has {len(names)}: {names}")
    return np.stack([converted(name, column, dtype) for name, column in columns], axis=1).reshape(-1, *row)


def converted(name: str, column: Any, dtype: Any) -> Any:
    """A column as an array of this type. Floats are rounded and may be missing, and nothing else changes a value."""
    values = np.asarray(column)
    if values.dtype.kind in "mM":
        raise ValueError(f"column {name!r} has times, but the model takes {np.dtype(dtype)}")
    if np.dtype(dtype).kind == "O":
        values = values.astype(object)
        wrong = [at for at, value in enumerate(values) if not isinstance(value, str)]
    else:
        if values.dtype.kind not in "biuf":
            values = np.array([number(name, at, value) for at, value in enumerate(values)])
        with np.errstate(invalid="ignore"):
            exact, values = values, values.astype(dtype)
        wrong = np.flatnonzero(values != exact).tolist() if values.dtype.kind in "biu" else []
    if wrong:
        cell = np.asarray(column).tolist()[wrong[0]]
        kind = "str" if values.dtype.kind == "O" else values.dtype
        raise ValueError(f"row {wrong[0]} of column {name!r} is {cell!r}, but the model takes {kind}")
    return values


def number(name: str, row: int, value: Any) -> Any:
    """A cell of a column of objects, or NaN if it is missing."""
    if value is None or type(value).__name__ == "NAType":
        return math.nan
    if isinstance(value, (str, bytes)) or not hasattr(value, "__float__"):
        raise ValueError(f"row {row} of column {name!r} is {value!r}, which is no number")
    return value if isinstance(value, int) else float(value)
