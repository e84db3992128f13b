"""Runs ONNX models as compiled Rust. `InferenceSession` takes the place of ONNX Runtime's."""

from ._compile import CompileError
from ._session import InferenceSession, Port

__all__ = ["CompileError", "InferenceSession", "Port"]
