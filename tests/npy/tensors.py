"""Has NumPy evaluate the expressions that tests/usage/tensors.rs compares with, and writes them to tensors.npz."""

import re
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

x = (np.arange(120, dtype="f4") * 37 % 101).reshape(2, 3, 4, 5)
odd = np.array([2, np.nan, -np.inf, 0.5, np.nan, np.inf, -1, 2], "f4").reshape(2, 4)


def im2col(image, block, strides, dilations, pads):
    axes = tuple(range(2, image.ndim))
    spans = [(size - 1) * step + 1 for size, step in zip(block, dilations, strict=True)]
    windows = sliding_window_view(np.pad(image, [(0, 0), (0, 0), *pads]), spans, axes)
    windows = windows[:, :, *(slice(None, None, step) for step in [*strides, *dilations])]
    blocks_first = np.moveaxis(windows, axes, range(-len(axes), 0))
    return blocks_first.reshape(len(image), image.shape[1] * np.prod(block), -1)


def there_and_back(image, *window):
    """Each pixel is summed once for each block that has it."""
    places = im2col(np.arange(1, image.size + 1).reshape(image.shape), *window)
    return image * np.bincount(places.ravel(), minlength=image.size + 1)[1:].reshape(image.shape)


source = (Path(__file__).parents[1] / "usage" / "tensors.rs").read_text()
arrays = {text: np.asarray(eval(text), "f4") for text in re.findall(r'like_numpy(?:::<\d>)?\(\s*"([^"]+)"', source)}
np.savez_compressed(Path(__file__).with_name("tensors.npz"), **arrays)
