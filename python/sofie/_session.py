"""A session that compiles its model when it is first made."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Protocol, Union

from numpy.typing import NDArray

from ._compile import compiled

FileName = Union[str, "os.PathLike[str]"]


class Port(Protocol):
    """An input or output, as ONNX Runtime describes it."""

    @property
    def name(self) -> str: ...
    @property
    def type(self) -> str: ...
    @property
    def shape(self) -> list[int | str]: ...


class Table(Protocol):
    """A table of pandas, Polars or Arrow."""

    @property
    def columns(self) -> object: ...


class InferenceSession:
    """Runs a model. Any number of threads may call it at once, and it can be pickled."""

    def __init__(
        self,
        path_or_bytes: FileName | bytes,
        sess_options: object = None,
        providers: Sequence[Any] | None = None,
        provider_options: object = None,
        *,
        threads: int | None = None,
        dim: Mapping[str, int] | None = None,
        shape: Mapping[str, Sequence[int | str]] | None = None,
        feed: Sequence[str] | str = (),
        state: Mapping[str, str] | None = None,
        stream: str | None = None,
        precision: Literal["f32", "bf16", "int8"] = "f32",
        calibrate: Sequence[FileName] | FileName = (),
        gradient: tuple[str, str] | Sequence[tuple[str, str]] = (),
        vjp: tuple[str, str] | Sequence[tuple[str, str]] = (),
        jacobian: tuple[str, str] | Sequence[tuple[str, str]] = (),
        keep: Sequence[str] | str = (),
        only: Sequence[str] | str = (),
        custom_op: Sequence[str] | str = (),
        custom_source: FileName | None = None,
        optimize: bool = True,
        winograd: bool = True,
        compact: bool = False,
    ) -> None:
        """The keywords are the command's options for compiling. Gradients are added first, and Jacobians last.

        Of ONNX Runtime's `sess_options` only `intra_op_num_threads` counts. The model runs on the CPU, which the
        `providers` must allow.
        """
        names = [provider if isinstance(provider, str) else provider[0] for provider in providers or ()]
        if names and "CPUExecutionProvider" not in names:
            raise ValueError(f"sofie runs on the CPU, but the providers are {names}")
        self._threads = threads or getattr(sess_options, "intra_op_num_threads", 0) or 1
        pairs = {
            "dim": dim,
            "state": state,
            "shape": {name: ",".join(map(str, sizes)) for name, sizes in (shape or {}).items()},
        }
        lists = {
            "feed": feed,
            "keep": keep,
            "only": only,
            "custom-op": custom_op,
            "stream": stream or (),
            "precision": precision,
        }
        files = {"calibrate": calibrate, "custom-source": custom_source or ()}
        flags = {
            "no-optimize": not optimize,
            "no-winograd": not winograd,
            "compact": compact,
            "threads": self._threads > 1,
        }
        self._options = [
            f"--{name}={key}={value}" for name, given in pairs.items() for key, value in (given or {}).items()
        ]
        self._options += [f"--{name}={value}" for name, given in lists.items() for value in listed(given)]
        self._options += [
            f"--{name}={Path(file).absolute()}" for name, given in files.items() for file in listed(given)
        ]
        self._options += [f"--{name}" for name, is_set in flags.items() if is_set]
        for name, derivatives in (("gradient", gradient), ("vjp", vjp), ("jacobian", jacobian)):
            for output, by in listed(derivatives, is_one=bool(derivatives) and isinstance(derivatives[0], str)):
                self._options += [f"--{name}", output, by]
        self._model = path_or_bytes if isinstance(path_or_bytes, bytes) else Path(path_or_bytes).absolute()
        self._session = self._load()

    def _load(self) -> Any:
        if isinstance(self._model, Path):
            return compiled(self._model, self._options).Session(self._threads)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.onnx")
            path.write_bytes(self._model)
            return compiled(path, self._options).Session(self._threads)

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any] | Table, run_options: None = None
    ) -> list[Any]:
        """The named outputs, or all of them, for inputs by name or a table."""
        outputs: list[Any] = self._session.run(output_names, input_feed, run_options)
        return outputs

    def infer(self, *inputs: Any) -> Any:
        """Runs the model on its inputs in order, or on a table. Several outputs come as a tuple."""
        return self._session.infer(*inputs)

    def get_inputs(self) -> list[Port]:
        return list(self._session.get_inputs())

    def get_outputs(self) -> list[Port]:
        return list(self._session.get_outputs())

    def get_providers(self) -> list[str]:
        return ["CPUExecutionProvider"]

    def reset(self) -> None:
        """Forgets all earlier calls of a model with a state or a stream."""
        self._session.reset()

    def finish(self) -> Any:
        """Ends a stream, and gives the frames that were still missing."""
        return self._session.finish()

    def get_state(self) -> dict[str, NDArray[Any]]:
        """A copy of each state, by its name."""
        return dict(self._session.get_state())

    def set_state(self, states: Mapping[str, Any]) -> None:
        """Replaces the states that are named."""
        self._session.set_state(dict(states))

    def truncate(self, length: int) -> None:
        """Cuts each state that grows back to its first steps."""
        self._session.truncate(length)

    def reserve(self, length: int) -> None:
        """Sets memory aside for a cache of this length, or for a stream's block of this length."""
        self._session.reserve(length)

    def clone(self) -> InferenceSession:
        """Another session that has the same state."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), _session=self._session.clone())
        return other

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_session": self.get_state()}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        vars(self).update(saved)
        self._session = self._load()
        self.set_state(saved["_session"])


def listed(given: Any, is_one: bool = False) -> list[Any]:
    """The values of an option that takes one or several."""
    return [given] if is_one or isinstance(given, (str, os.PathLike)) else list(given)
