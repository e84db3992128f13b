"""Turns one test case into models with open sizes or changed constants, and into inputs that nobody meant them for."""

import random
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

Feed = dict[str, np.ndarray]

MOST_FED = 200_000
INTEGERS = [0, 1, 2, 3, 5, -1, -2, -3, -7, 100, 2**31 - 1, -(2**31), 2**40, 2**62, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, -1.0, 0.5, 2.5, 300.0, -300.0, 1e30, -1e30, np.inf, -np.inf, np.nan]


@dataclass
class Variant:
    name: str
    model: onnx.ModelProto
    feeds: list[Feed]


def variants(case: Path, seed: int) -> list[Variant]:
    """There are none for a case with sequences or optionals at its ends."""
    model, draw = onnx.load(case / "model.onnx"), random.Random(f"{case.name} {seed}")
    if not all(port.type.HasField("tensor_type") for port in [*model.graph.input, *model.graph.output]):
        return []
    weights = {weight.name for weight in model.graph.initializer}
    names = [port.name for port in model.graph.input if port.name not in weights]
    files = (case / f"test_data_set_0/input_{at}.pb" for at in range(len(names)))
    feed = {name: numpy_helper.to_array(onnx.load_tensor(file)) for name, file in zip(names, files, strict=True)}
    if not feed:
        return []
    found = [variant(f"{case.name}.open", model, feed, {}, draw, runs=12)]
    first, constants = dict(list(feed.items())[:1]), dict(list(feed.items())[1:])
    if constants:
        changed = with_odd_element(constants, draw) if draw.random() < 0.7 else constants
        found.append(variant(f"{case.name}.baked", model, first, changed, draw, runs=5))
    tweaked = onnx.ModelProto.FromString(model.SerializeToString())
    if len(model.graph.node) == 1 and tweak(tweaked.graph.node[0], draw):
        found.append(variant(f"{case.name}.tweaked", tweaked, first, constants, draw, runs=4))
    return found


def is_open(array: np.ndarray) -> bool:
    """The length of a list of integers often settles a rank."""
    return array.ndim > 1 or array.dtype != np.int64


def variant(name: str, original: onnx.ModelProto, feed: Feed, constants: Feed, draw: random.Random, runs: int):
    model = onnx.ModelProto.FromString(original.SerializeToString())
    model.ir_version = max(model.ir_version, 4)
    graph = model.graph
    graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in constants.items())
    inputs = [port for port in graph.input if port.name in feed]
    for at, port in enumerate(inputs):
        for axis, size in enumerate(port.type.tensor_type.shape.dim if is_open(feed[port.name]) else []):
            size.dim_param = f"size_{at}_{axis}"
    del graph.input[:], graph.value_info[:]
    graph.input.extend(inputs)
    for port in graph.output:
        port.type.tensor_type.ClearField("shape")
    changes = [with_other_size, with_other_size, with_one_misfit, with_odd_element, with_odd_element]
    # The untouched inputs come last, to a session that may have refused others.
    feeds = (draw.choice(changes)(feed, draw) for _ in range(runs - 1))
    return Variant(name, model, [*filter(is_modest, feeds), feed])


def is_modest(feed: Feed) -> bool:
    return all(array.size <= MOST_FED for array in feed.values())


def resized(array: np.ndarray, shape: list[int], draw: random.Random) -> np.ndarray:
    if shape == list(array.shape) or not array.size:
        return array
    return array.ravel()[np.random.default_rng(draw.getrandbits(32)).integers(array.size, size=shape)]


def other_size(size: int, draw: random.Random) -> int:
    return draw.choice([0, 1, 2, size + 1, max(size - 1, 0), 2 * size, 17])


def with_other_size(feed: Feed, draw: random.Random) -> Feed:
    """All the axes of one size get another."""
    old = draw.choice([size for array in feed.values() if is_open(array) for size in array.shape] or [0])
    new = other_size(old, draw)
    return {
        name: resized(array, [new if size == old and is_open(array) else size for size in array.shape], draw)
        for name, array in feed.items()
    }


def with_one_misfit(feed: Feed, draw: random.Random) -> Feed:
    axes = [(name, axis) for name, array in feed.items() if is_open(array) for axis in range(array.ndim)]
    if not axes:
        return with_odd_element(feed, draw)
    name, axis = draw.choice(axes)
    shape = list(feed[name].shape)
    shape[axis] = other_size(shape[axis], draw)
    return feed | {name: resized(feed[name], shape, draw)}


def with_odd_element(feed: Feed, draw: random.Random) -> Feed:
    """Integers are likelier to be picked, as they are indices and sizes."""
    names = [name for name, array in feed.items() if array.size and array.dtype.kind in "iuf"]
    if not names:
        return feed
    name = draw.choices(names, [1 if feed[name].dtype.kind == "f" else 4 for name in names])[0]
    array = feed[name].copy()
    with np.errstate(all="ignore"):
        odd = np.array(draw.choice(FLOATS if array.dtype.kind == "f" else INTEGERS)).astype(array.dtype)
    array.flat[draw.randrange(array.size)] = odd
    return feed | {name: array}


def tweak(node: onnx.NodeProto, draw: random.Random) -> bool:
    """Changes or removes one attribute that holds numbers, if there is one."""
    kinds = (onnx.AttributeProto.INT, onnx.AttributeProto.INTS, onnx.AttributeProto.FLOAT)
    attributes = [attribute for attribute in node.attribute if attribute.type in kinds and attribute.name != "to"]
    if not attributes:
        return False
    attribute = draw.choice(attributes)
    if draw.random() < 0.15:
        node.attribute.remove(attribute)
    elif attribute.type == onnx.AttributeProto.FLOAT:
        attribute.f = draw.choice(FLOATS[:7])
    elif attribute.type == onnx.AttributeProto.INT:
        attribute.i = draw.choice([attribute.i + 1, attribute.i - 1, -attribute.i, draw.choice(INTEGERS)])
    elif attribute.ints:
        at = draw.randrange(len(attribute.ints))
        attribute.ints[at] = draw.choice([attribute.ints[at] + 1, attribute.ints[at] - 1, draw.choice(INTEGERS)])
    return True
