//! Turns an ONNX model into Rust source ahead of time.
