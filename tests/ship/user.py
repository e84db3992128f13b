"""A user at a shell, in a folder outside the checkout, who follows the manual."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

HERE = Path(__file__).parent
REPOSITORY = HERE.parents[1]
MODELS = REPOSITORY / "models"
RELEASED_EXAMPLES = REPOSITORY / "tests/release-0.1.0/examples"
TOOLS = Path(os.environ["SOFIE_TOOLS"])


class User:
    def __init__(self, folder):
        self.folder = folder
        for name in ("models", "examples"):
            shutil.copytree(REPOSITORY / name, folder / name, ignore=shutil.ignore_patterns("target"))
        (folder / "bin").mkdir()
        (folder / "bin/sofie").symlink_to(Path(os.environ["SOFIE"]).resolve())
        self.variables = {name: value for name, value in os.environ.items() if name != "CARGO_TARGET_DIR"}
        # What pip installs stays in this folder.
        packages = str(folder / "packages")
        self.variables |= {"PIP_TARGET": packages, "PIP_NO_DEPS": "1", "PIP_NO_INDEX": "1", "PYTHONPATH": packages}
        self.prefer(folder / "bin")

    def prefer(self, programs):
        self.variables["PATH"] = f"{programs}{os.pathsep}{self.variables['PATH']}"

    def use_rust_for(self, architecture):
        """Switches to the second toolchain, if `run` had to install one."""
        if programs := os.environ.get(f"SOFIE_RUST_{architecture}"):
            self.prefer(programs)

    def shell(self, script, status=0):
        """What the script prints on stdout, or on stderr if it is meant to fail."""
        command = ["bash", "-euo", "pipefail", "-c", script]
        done = subprocess.run(
            command, cwd=self.folder, env=self.variables, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        if done.returncode != status:
            pytest.fail(f"status {done.returncode} from\n{script}\n{done.stdout}\n{done.stderr}")
        return done.stderr if status else done.stdout

    def follow(self, page):
        """Runs a page's commands. Its `text` blocks must be what they print, and its code must be from an example."""
        blocks = re.findall(
            r"^```(\w+)\n(.*?)^```$", (REPOSITORY / "docs" / page).read_text(), re.DOTALL | re.MULTILINE
        )
        printed = self.shell("".join(text for language, text in blocks if language == "sh"))
        files = [file for file in (REPOSITORY / "examples").rglob("*") if file.is_file() and "target" not in file.parts]
        examples = [squeezed(file.read_text(errors="replace")) for file in files]
        for language, text in blocks:
            if language == "text":
                assert text.removesuffix("…\n") in printed
            elif language != "sh":
                assert any(squeezed(text) in example for example in examples), f"no example has\n{text}"
        return printed


def squeezed(text):
    return " ".join(text.split())


def reference(model, feed):
    """ONNX Runtime's outputs."""
    options = onnxruntime.SessionOptions()
    # Without this, its sums of bytes saturate on some CPUs.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"]).run(None, feed)


def assert_close(got, expected):
    np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5)


def build_with_states(user, target):
    user.shell(f"""
        sofie build models/decoder.onnx --state 'past_key_values.*=present.*' {target}
        sofie build models/denoiser.onnx --stream time {target}
    """)


def assert_follow_two_tokens(lines):
    """Each of four lines must have the logits of `decoder` after the tokens 2 and 3."""
    feed = dict(np.load(MODELS / "decoder.npz")) | {"tokens": np.array([[2, 3]])}
    assert_close(np.loadtxt(lines), np.tile(reference(MODELS / "decoder.onnx", feed)[0][0, -1], (4, 1)))
