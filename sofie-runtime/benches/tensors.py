"""Times in NumPy what tensors.rs times in Rust."""

import timeit
from collections.abc import Callable
from functools import partial

import numpy as np

LEN = 10_000_000


def time(name: str, runs: int, work: Callable[[], object]) -> None:
    print(f"{name:32} {min(timeit.repeat(work, number=1, repeat=runs)) * 1e3:7.1f} ms")


def split(whole: np.ndarray, axis: int) -> list[np.ndarray]:
    """NumPy's own split gives views."""
    return [part.copy("K") for part in np.split(whole, [whole.shape[axis] // 4], axis)]


def main() -> None:
    square = np.random.default_rng(0).random((LEN // 2500, 2500), np.float32)
    for shape in ([LEN // 2500, 2500], [LEN // 8, 8]):
        for letter, whole in (("C", square.reshape(shape)), ("F", square.reshape(shape[::-1]).T)):
            for axis in (0, 1):
                case = f"{shape} {letter} axis {axis}"
                time(f"concat {case}", 7, partial(np.concatenate, split(whole, axis), axis))
                time(f"split {case}", 7, partial(split, whole, axis))
    time("sort whole", 2, partial(np.sort, square, None))
    time("sort axis 0", 2, partial(np.sort, square, 0))
    time("sort axis 1", 2, partial(np.sort, square, 1))


if __name__ == "__main__":
    main()
