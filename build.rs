//! Compiles `proto/onnx.proto` into Rust, with no need for `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto/onnx.proto");
    let descriptors = protox::compile(["onnx.proto"], ["proto"])?;
    let mut config = prost_build::Config::new();
    // Weights then share the file's buffer instead of being copied out of it.
    config.bytes(["."]);
    for rare in ["t", "g", "tp", "sparse_tensor"] {
        config.boxed(format!(".onnx.AttributeProto.{rare}"));
    }
    Ok(config.compile_fds(descriptors)?)
}
