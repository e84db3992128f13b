"""`sofie build --python`: the wheels are installed, and imported here."""

import importlib
import pickle
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
import specimens
from user import MODELS, RELEASED_EXAMPLES, assert_close, build_with_states, reference

FLOWERS = np.random.default_rng(0).uniform(0, 7, (37, 4)).astype(np.float32)
(SPECIES,) = reference(MODELS / "iris.onnx", {"flowers": FLOWERS})


def imported(user, name):
    sys.path.insert(0, user.variables["PYTHONPATH"])
    importlib.invalidate_caches()
    return importlib.import_module(name)


def installed(user, make):
    name = make.__name__
    make(user.folder / f"{name}.onnx")
    user.shell(
        f"sofie build {name}.onnx --python --wheel-version 1.2 -o dist && pip install dist/{name}-1.2-*-abi3-*.whl"
    )
    return imported(user, name)


@pytest.fixture(scope="module")
def iris(user):
    user.follow("python.md")
    return imported(user, "iris")


@pytest.fixture(scope="module")
def ports(user):
    return installed(user, specimens.ports)


def test_the_example_of_the_release_runs(user, iris):
    (species,) = reference(MODELS / "iris.onnx", {"flowers": np.load(MODELS / "iris.npy")})
    assert user.shell(f"python {RELEASED_EXAMPLES}/python/classify.py").startswith(2 * f"{species.argmax(axis=1)}\n")


def test_any_layout_gives_the_same_answer(iris):
    unaligned = np.frombuffer(b"\0" + FLOWERS.tobytes(), np.float32, offset=1).reshape(-1, 4)
    spaced = np.repeat(FLOWERS, 2, axis=0)[::2]
    for flowers in (FLOWERS, np.asfortranarray(FLOWERS), FLOWERS.astype(">f4"), unaligned, spaced, FLOWERS.tolist()):
        assert_close(iris.infer(flowers), SPECIES)
    assert_close(iris.infer(FLOWERS[::-1]), SPECIES[::-1])
    assert iris.infer(FLOWERS[:0]).shape == (0, 3)


def test_an_output_is_the_callers_to_keep(iris):
    first = iris.infer(FLOWERS)
    iris.infer(FLOWERS + 1)[:] = 0
    assert_close(first, SPECIES)


def test_an_input_is_not_copied(iris):
    flowers = np.ones((100_000, 4), np.float32)
    tracemalloc.start()
    species = iris.infer(flowers)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert species.nbytes <= peak < species.nbytes + 10_000


def test_other_threads_run_during_a_call(iris):
    """With switches between threads all but off, the main thread can wake only if the call gives up the GIL."""
    flowers, woke, was_in_time, interval = np.ones((100_000, 4), np.float32), [], [], sys.getswitchinterval()

    def call():
        was_in_time.append(any(iris.infer(flowers) is not None and woke for _ in range(200)))

    sys.setswitchinterval(1000)
    try:
        thread = threading.Thread(target=call)
        thread.start()
        woke.append(True)
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert was_in_time == [True]


def test_threads_share_a_session(iris):
    session = iris.Session()
    with ThreadPoolExecutor(4) as pool:
        for count, species in enumerate(pool.map(lambda n: session.infer(np.tile(FLOWERS, (n, 1))), range(200))):
            assert_close(species, np.tile(SPECIES, (count, 1)))


def test_a_pickle_works_in_another_process(user, iris):
    (user.folder / "job.pickle").write_bytes(pickle.dumps((iris.Session(threads=2), iris.infer, FLOWERS)))
    script = (
        "import pickle, numpy; s, f, x = pickle.load(open('job.pickle', 'rb')); numpy.save('y', [s.infer(x), f(x)])"
    )
    user.shell(f'python -c "{script}"')
    assert_close(np.load(user.folder / "y.npy"), [SPECIES, SPECIES])


@pytest.mark.parametrize(
    ("names", "feed", "message"),
    [
        (None, {}, 'input "flowers" is missing'),
        (None, {"flowers": FLOWERS, "leaves": FLOWERS}, 'no input "leaves"'),
        (["genus"], {"flowers": FLOWERS}, 'no output "genus"'),
        (None, {"flowers": FLOWERS.astype(float)}, r'elements are float64: convert them with \.astype\("float32"\)'),
        (None, {"flowers": FLOWERS[0]}, r"must be f32\[batch, 4\], but it has 1 axis"),
        (None, {"flowers": [["a"] * 4]}, "must be f32"),
        (None, {"flowers": None}, "must be f32"),
    ],
)
def test_bad_calls_are_refused(iris, names, feed, message):
    session = iris.Session()
    with pytest.raises(ValueError, match=message):
        session.run(names, feed)
    assert_close(session.run(["species"], {"flowers": FLOWERS})[0], SPECIES)


def test_every_kind_of_value_crosses_as_with_onnx_runtime(user, ports):
    ours, theirs = ports.Session(), onnxruntime.InferenceSession(user.folder / "ports.onnx")
    for side in ("get_inputs", "get_outputs"):
        described = [[(port.name, port.type) for port in getattr(session, side)()] for session in (ours, theirs)]
        assert described[0] == described[1]
    assert ours.get_outputs()[0].shape == ["n", 3]

    feed = {specimens.AWKWARD: [3, -4], "words": np.array(["naïve", ""]), "list": [np.int32([7, 8]), np.int32([9])]}
    for optional in ({}, {"maybe": np.ones(2)}):
        for names in (None, ["present", "rows"]):
            np.testing.assert_equal(ours.run(names, feed | optional), theirs.run(names, feed | optional))
    np.testing.assert_equal(ports.infer(*feed.values(), None), tuple(theirs.run(None, feed)))
    with pytest.raises(RuntimeError, match=r"lookup.*index 4 is out of range"):
        ours.run(None, feed | {specimens.AWKWARD: [4]})
    with pytest.raises(ValueError, match=r'"zero" has a default.*--feed'):
        ours.run(None, feed | {"zero": 1})
    with pytest.raises(TypeError, match=r'"zero" has a default.*--feed'):
        ports.infer(*feed.values(), None, 1)
    with pytest.raises(ValueError, match="not all its values fit"):
        ours.run(None, feed | {specimens.AWKWARD: [1.5]})


def test_types_that_numpy_lacks_come_from_ml_dtypes(user):
    nibbles, brains = np.array([-8, -1, 7], ml_dtypes.int4), np.array([2, -3, -1], ml_dtypes.bfloat16)
    for total, given in zip(installed(user, specimens.narrow).infer(nibbles, brains), (nibbles, brains), strict=True):
        assert (total.dtype, total.astype(int).tolist()) == (given.dtype, [-6, -4, 6])


def test_sessions_with_states(user):
    build_with_states(user, "--python -o dist")
    user.shell("pip install dist/decoder-*.whl dist/denoiser-*.whl")
    session, copy = (imported(user, "decoder").Session() for _ in range(2))
    tokens, expected = np.load(MODELS / "decoder.npz")["tokens"], np.load(MODELS / "decoder.expected.npz")
    session.reserve(12)
    session.infer(tokens[:, ::-1])
    session.reset()
    session.infer(tokens)
    assert_close(session.get_state()["past_key_values.1.value"], expected["present.1.value"])
    session.truncate(5)
    with pytest.raises(RuntimeError, match="977"):
        session.infer([[977]])
    copy.set_state(session.get_state())
    for each in [session.clone(), pickle.loads(pickle.dumps(session)), copy, session]:
        assert_close(each.infer(tokens[:, 5:]), expected["logits"][:, 5:])

    stream, blocks = imported(user, "denoiser").Session(), np.split(np.load(MODELS / "denoiser.npy"), [0, 1, 70], 2)
    clean = np.concatenate([*map(stream.infer, blocks), stream.finish()], 2)
    assert_close(clean, np.load(MODELS / "denoiser.expected.npz")["clean"])


def test_the_stubs_are_true(user, iris, ports):
    user.shell("mypy --strict examples/python/classify.py && python -m mypy.stubtest --concise iris ports")
    (user.folder / "wrong.py").write_text("import iris\nname: str = iris.infer([1.0])\n")
    assert "floating[_32Bit]" in user.shell("! mypy wrong.py")


def test_a_missing_maturin_is_named(user):
    assert "pip install maturin" in user.shell("PATH=bin sofie build models/iris.onnx --python -o dist", status=1)
