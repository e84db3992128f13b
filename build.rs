//! With the feature `compile-proto`, compiles `proto/onnx.proto` into `proto/onnx.rs`, with no need for `protoc`.
//!
//! The result is committed, because the protobuf compiler would add much to the first build of every user.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    #[cfg(feature = "compile-proto")]
    {
        let mut config = prost_build::Config::new();
        // Weights then share the file's buffer instead of being copied out of it.
        config.bytes(["."]).out_dir("proto");
        for rare in ["t", "g", "tp", "sparse_tensor"] {
            config.boxed(format!(".onnx.AttributeProto.{rare}"));
        }
        config.compile_fds(protox::compile(["onnx.proto"], ["proto"])?)?;
    }
    Ok(())
}
