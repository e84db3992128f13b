"""sofie as it reaches its users: from the packages that cargo makes, and from a git URL.

Both are made from the last commit, and the clone is gone before the installed command runs.
"""

import json

import numpy as np
import pytest
from user import MODELS, REPOSITORY, assert_close

PACKAGES = ["sofie-base", "sofie-codegen", "sofie-onnx", "sofie-onnx-core", "sofie-runtime"]


@pytest.fixture
def clone(user):
    user.variables["CARGO_TARGET_DIR"] = str(user.folder / "target")
    user.shell(f"rm -rf clone && git clone --quiet {REPOSITORY} clone")
    return user.folder / "clone"


def assert_runs_a_model(user, root):
    user.shell(f"{root}/bin/sofie run models/iris.onnx --input models/iris.npy --output {root}.npz")
    assert_close(np.load(user.folder / f"{root}.npz")["species"], np.load(MODELS / "iris.expected.npz")["species"])


def test_the_packages_are_complete_and_install(user, clone):
    packages = json.loads(user.shell("cd clone && cargo metadata --no-deps --format-version 1"))["packages"]
    assert sorted(package["name"] for package in packages) == PACKAGES
    user.shell("cd clone && cargo package --workspace --locked && cd .. && rm -rf clone && mkdir unpacked")
    for package in packages:
        for key in ("description", "license", "readme", "keywords", "categories", "rust_version"):
            assert package[key], f"{package['name']} has no {key}"
        folder = f"{package['name']}-{package['version']}"
        user.shell(
            f"tar xf target/package/{folder}.crate -C unpacked && mv unpacked/{folder} unpacked/{package['name']}"
        )
        assert len(list((user.folder / "unpacked" / package["name"]).glob("LICENSE-*"))) == 2

    libraries = (name for name in PACKAGES if name != "sofie-onnx")
    patches = " ".join(f"""--config 'patch.crates-io.{name}.path="unpacked/{name}"'""" for name in libraries)
    user.shell(f"cargo install --debug --path unpacked/sofie-onnx --root from_packages {patches} && rm -rf unpacked")
    assert_runs_a_model(user, "from_packages")
    user.shell("from_packages/bin/sofie generate models/iris.onnx --crate iris && cd iris && cargo check")


def test_a_git_url_serves_the_command_and_build_scripts(user, clone):
    example = user.folder / "examples/build-script"
    manifest = (example / "Cargo.toml").read_text()
    for path in ("../../sofie-runtime", "../.."):
        manifest = manifest.replace(f'path = "{path}"', f'git = "{clone.as_uri()}"')
    assert "path" not in manifest
    (example / "Cargo.toml").write_text(manifest)
    assert user.shell(f"cd {example} && cargo run").startswith("[0.99, 0.01, 0.00]")

    user.shell(f"cargo install --debug --locked --git {clone.as_uri()} sofie-onnx --root from_git && rm -rf clone")
    assert_runs_a_model(user, "from_git")
