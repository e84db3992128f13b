"""Has the command `sofie` compile a model, and loads the result."""

from __future__ import annotations

import os
import subprocess
import sys
from functools import cache
from importlib import machinery, metadata, util
from pathlib import Path
from types import ModuleType
from typing import IO

from ._progress import Progress


class CompileError(RuntimeError):
    """The model is refused, or cargo is missing. The message says which."""


def command() -> Path:
    """The command that was installed with this package."""
    name = "sofie.exe" if sys.platform == "win32" else "sofie"
    recorded = [Path(file.locate()) for file in metadata.files("sofie-onnx") or [] if file.name == name]
    # `pip install --target` moves the command after it has recorded its place.
    for path in [Path(__file__).parents[1] / "bin" / name, *recorded]:
        if path.is_file():
            return path
    raise CompileError("the command sofie is missing: install the package sofie-onnx again")


def compiled(model: Path, options: list[str]) -> ModuleType:
    """The module of a model. It is compiled unless that was done before."""
    arguments = [str(command()), "python-module", *options, "--", str(model)]
    environment = os.environ | {"PYO3_PYTHON": sys.executable}
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment) as process:
        assert process.stdout is not None and process.stderr is not None
        with Progress() as progress:
            error = relay(process.stderr, progress)
        path = process.stdout.read()
    if process.returncode != 0:
        raise CompileError(error or f"sofie has stopped with status {process.returncode}")
    return load(os.fsdecode(path))


def relay(messages: IO[bytes], progress: Progress) -> str:
    """Shows the command's notes, and returns the error if there is one."""
    for line in messages:
        text = line.decode(errors="replace")
        if text.startswith("error: "):
            return (text.removeprefix("error: ") + messages.read().decode(errors="replace")).strip()
        progress.show(text.removeprefix("note: ").rstrip())
    return ""


@cache
def load(path: str) -> ModuleType:
    name = f"sofie._model_{Path(path).parent.name}._native"
    loader = machinery.ExtensionFileLoader(name, path)
    module = util.module_from_spec(machinery.ModuleSpec(name, loader, origin=path))
    loader.exec_module(module)
    return module
