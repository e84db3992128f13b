# The model @NAME@, compiled by sofie @VERSION@.
#
@PORTS@

from collections.abc import Mapping, Sequence
from typing import Any, final

import numpy as np
from numpy.typing import ArrayLike, NDArray

__all__ = ["Port", "Session", "infer"]

@final
class Port:
    """An input or output, as ONNX Runtime describes it."""

    @property
    def name(self) -> str: ...
    @property
    def type(self) -> str: ...
    @property
    def shape(self) -> list[int | str]: ...

@final
class Session:
    """Runs the model. Any number of threads may call it at once, and it can be pickled."""

    def __new__(cls, threads: int = 1) -> Session:
        """`threads` is how many threads the large steps of one call may use."""

    def infer(self, @ARGUMENTS@) -> @RESULT@:
        """Runs the model on its inputs in order. Several outputs come as a tuple."""

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: None = None
    ) -> list[Any]:
        """ONNX Runtime's call: the named outputs, or all of them, for inputs by name."""

    def get_inputs(self) -> list[Port]: ...
    def get_outputs(self) -> list[Port]: ...

def infer(@ARGUMENTS@) -> @RESULT@:
    """`Session.infer` on the one session of this process."""
