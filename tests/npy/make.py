"""Has NumPy write the files that tests/usage/numpy.rs reads, or checks the ones that it writes: make.py [FOLDER]."""

import sys
import zipfile
from pathlib import Path

import numpy as np

TYPES = ["bool", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16", "U2"]
COUNTING = np.arange(24).reshape(2, 3, 4)


def write(folder):
    plain = {name: COUNTING.astype(name) for name in TYPES}
    np.savez_compressed(folder / "plain.npz", **plain)
    np.savez_compressed(folder / "fortran.npz", **{name: np.asfortranarray(x) for name, x in plain.items()})
    np.savez_compressed(folder / "big.npz", **{name: x.astype(x.dtype.newbyteorder(">")) for name, x in plain.items()})
    np.savez(folder / "edges.npz", scalar=np.float32(2.5), empty=np.zeros((3, 0), "i2"), text=np.array(["größe", ""]))
    with zipfile.ZipFile(folder / "versions.npz", "w") as archive:
        for major in (1, 2, 3):
            with archive.open(f"{major}.npy", "w") as member:
                np.lib.format.write_array(member, plain["i2"], version=(major, 0))
    np.save(folder / "pickled.npy", np.array([{"a": 1}], object))
    np.save(folder / "structured.npy", np.zeros(2, [("x", "f4"), ("y", "i4")]))


def check(folder):
    for name in ("plain.npz", "edges.npz"):
        expected = np.load(Path(__file__).with_name(name))
        for prefix in ("stored-", "compressed-"):
            actual = np.load(folder / (prefix + name))
            assert list(actual) == list(expected)
            for key in expected:
                np.testing.assert_array_equal(actual[key], expected[key], strict=True)
    np.testing.assert_array_equal(np.load(folder / "strided.npy"), COUNTING[::-1, :, 1].T, strict=True)


if __name__ == "__main__":
    check(Path(sys.argv[1])) if sys.argv[1:] else write(Path(__file__).parent)
