"""What a model adds to a Rust program. The CPU time is printed and not judged, since it depends on the machine."""

import resource
import shutil

import pytest
import specimens
from user import REPOSITORY


@pytest.fixture(scope="module")
def package(user):
    """The example with a build script, built from cold."""
    folder = user.folder / "examples/build-script"
    manifest = (folder / "Cargo.toml").read_text()
    (folder / "Cargo.toml").write_text(manifest.replace('path = "../..', f'path = "{REPOSITORY}'))
    shutil.copy(REPOSITORY / "Cargo.lock", folder)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    user.shell(f"cd {folder} && cargo build --release")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"a cold release build: {after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime:.0f} CPU seconds"
    )
    return folder


def test_the_runtime_brings_at_most_8_crates(user, package):
    crates = set(user.shell(f"cd {package} && cargo tree -e normal --prefix none --no-dedupe").splitlines()[1:])
    print(sorted(crate.split()[0] for crate in crates))
    assert len(crates) <= 8


def test_a_small_model_adds_at_most_150_kb(user, package):
    def stripped_size(main):
        (package / "src/main.rs").write_text(main)
        user.shell(f"cd {package} && cargo run --release && strip -o stripped target/release/build-script-example")
        return (package / "stripped").stat().st_size

    specimens.tagger(user.folder / "models/iris.onnx")
    call = 'println!("{:?}", tagger::infer(&[0.5; 16]).unwrap().as_slice());'
    with_model = stripped_size(f'mod tagger {{ sofie_runtime::include_model!("iris"); }} fn main() {{ {call} }}')
    added = with_model - stripped_size("fn main() {}")
    print(f"the model adds {added} bytes")
    assert added <= 150_000
