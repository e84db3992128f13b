"""A model that sofie has compiled. `Session().get_inputs()` and the type stub describe its inputs."""

from typing import Any

from ._native import Port, Session

__all__ = ["Port", "Session", "infer"]

_session = Session()


def infer(*inputs: Any) -> Any:
    """`Session.infer` on the one session of this process."""
    return _session.infer(*inputs)
