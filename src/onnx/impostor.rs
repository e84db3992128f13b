//! Says what a file is when it is not a model, since that tells the user what to do.

use sofie_core::Error;

use super::graph::too_deep;

/// This much of its start tells what a file is.
pub const HEAD_BYTES: usize = 512;

const EXPORT: &str = "export the model to ONNX first";
const EXPORT_TORCH: &str = "load it in PyTorch and export the model with torch.onnx.export";
const UNPACK: &str = "unpack it, and pass the .onnx file inside";
const DOWNLOAD: &str = "download the file itself: the address may lead to a page about it, or need a login";

/// What a file has at an offset, what that makes it, and the way out.
const SIGNATURES: &[(usize, &[u8], &str, &str)] = &[
    (0, b"version https://git-lfs", "a Git LFS pointer", "fetch the real file with `git lfs pull`"),
    (0, b"PK\x03\x04", "a zip archive, such as a PyTorch checkpoint, a Keras file or an npz", EXPORT),
    (0, b"\x80\x02", "a Python pickle, such as a PyTorch checkpoint", EXPORT_TORCH),
    (0, b"\x80\x03", "a Python pickle", EXPORT),
    (0, b"\x80\x04", "a Python pickle", EXPORT),
    (0, b"\x80\x05", "a Python pickle", EXPORT),
    (0, b"\x89HDF", "an HDF5 file, such as a Keras model", EXPORT),
    (0, b"GGUF", "a GGUF file", EXPORT),
    (0, b"\x93NUMPY", "a NumPy array", "pass the model first, and the array with --input"),
    (0, b"\x1f\x8b", "a gzip archive", UNPACK),
    (257, b"ustar", "a tar archive", UNPACK),
    (4, b"TFL3", "a TensorFlow Lite model", EXPORT),
    (4, b"ORTM", "a model in ONNX Runtime's own format", "pass the .onnx file that it was converted from"),
    (8, b"{\"", "a safetensors file, which has weights but no graph", EXPORT),
];

/// The error for a file of another well-known kind.
pub fn identify(bytes: &[u8]) -> Option<Error> {
    let refuse = |what: &str, help: &str| Error::invalid(format!("not an ONNX model: it is {what}")).with_help(help);
    if bytes.is_empty() {
        return Some(refuse("empty", "download or export it again"));
    }
    let head = &bytes[..bytes.len().min(HEAD_BYTES)];
    let is_text = head.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace());
    match head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head).trim_ascii_start() {
        [b'<', ..] if is_text => return Some(refuse("an HTML or XML page", DOWNLOAD)),
        [b'{', ..] if is_text => return Some(refuse("JSON", EXPORT)),
        _ => {}
    }
    match SIGNATURES.iter().find(|(at, signature, ..)| head.get(*at..).is_some_and(|rest| rest.starts_with(signature)))
    {
        Some((_, _, what, help)) => Some(refuse(what, help)),
        None => is_text.then(|| refuse("text", "sofie reads the binary form, which onnx.save writes to a .onnx file")),
    }
}

/// The error for a file of `len` bytes that the decoder gave up on. Its errors can be told apart by their text only.
pub fn explain(error: &prost::DecodeError, len: usize) -> Error {
    let text = error.to_string();
    if text.ends_with("recursion limit reached") {
        too_deep()
    } else if text.ends_with("buffer underflow") {
        Error::invalid(format!("the file is cut short, or is no ONNX model: it ends within a field, after {len} bytes"))
            .with_help("download or copy it again, and compare the sizes")
    } else {
        Error::invalid(format!("not an ONNX model, or a damaged or incomplete one: {text}"))
    }
}
