"""`sofie generate --crate`."""

from user import RELEASED_EXAMPLES, REPOSITORY


def test_two_crates_serve_one_program(user):
    printed = user.follow("crate.md")
    released = user.shell(f"cd examples/crate && cp {RELEASED_EXAMPLES}/crate/src/main.rs src && cargo run")
    assert released and released in printed
    user.shell(f"cp {REPOSITORY}/examples/crate/src/main.rs examples/crate/src")
    # This generates the same crates again, over the old ones.
    stale = user.folder / "examples/crate/iris/runtime/src/stale.rs"
    stale.touch()
    user.follow("from-ort.md")
    assert not stale.exists()


def test_a_crate_stands_alone(user):
    user.shell("sofie generate models/digits.onnx --crate made --name Reader && mv made moved")
    user.shell(f"! grep -r --fixed-strings {REPOSITORY} moved")
    assert len(list((user.folder / "moved/runtime").glob("LICENSE-*"))) == 2
    assert user.shell("cd moved && cargo check --features threads && cargo tree --depth 0").startswith("reader v0.1.0")


def test_another_package_is_left_alone(user):
    before = (user.folder / "examples/crate/Cargo.toml").read_text()
    assert "did not write" in user.shell("sofie generate models/iris.onnx --crate examples/crate", status=1)
    assert (user.folder / "examples/crate/Cargo.toml").read_text() == before
