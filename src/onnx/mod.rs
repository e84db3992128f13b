//! The ONNX file format: protobuf to and from [`RModel`].

mod external;
mod graph;
mod impostor;
mod packing;
mod sparse;
mod tensor;
mod types;
#[cfg(feature = "cli")]
pub mod values;
mod write;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use external::ExternalData;
use prost::Message;
use sofie_core::{Error, RModel, Result};

pub use write::save;

use crate::io_error;

/// Protobuf's limit on a message.
const MOST_FILE_BYTES: u64 = i32::MAX as u64;

#[allow(clippy::enum_variant_names)]
mod proto {
    include!("../../proto/onnx.rs");
}

/// Reads a model, and returns it with the files that it came from: its own, then those of its external data.
pub fn load(path: &Path) -> Result<(RModel, Vec<PathBuf>)> {
    let (bytes, is_whole) = read_within_limit(path).map_err(|error| io_error("read", path, &error))?;
    let mut external = ExternalData::beside(path);
    let model = match is_whole {
        true => parse(bytes.into(), &mut external),
        false => Err(impostor::identify(&bytes).unwrap_or_else(too_long)),
    };
    let model = model.map_err(|error| error.within(path.display()))?;
    Ok((model, [path.to_owned()].into_iter().chain(external.into_files()).collect()))
}

/// The content of a file and whether that is all. Of a file that is too long, the start tells what it is.
fn read_within_limit(path: &Path) -> io::Result<(Vec<u8>, bool)> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    let len = file.metadata()?.len();
    // A pipe has no length, so the limit bounds the reading too.
    let most = if len > MOST_FILE_BYTES { impostor::HEAD_BYTES as u64 } else { MOST_FILE_BYTES + 1 };
    bytes.try_reserve_exact(len.min(most) as usize)?;
    let read = file.take(most).read_to_end(&mut bytes)?;
    Ok((bytes, len.max(read as u64) <= MOST_FILE_BYTES))
}

fn too_long() -> Error {
    Error::limit(format!("the file is too large for an ONNX model, which has at most {MOST_FILE_BYTES} bytes"))
        .with_help("a larger model keeps its weights as external data: pass the small .onnx file that refers to them")
}

/// Reads a model that has no external data.
pub fn decode(bytes: Bytes) -> Result<RModel> {
    parse(bytes, &mut ExternalData::default())
}

fn parse(bytes: Bytes, external: &mut ExternalData) -> Result<RModel> {
    match proto::ModelProto::decode(bytes.clone()) {
        Ok(model) if model.graph.is_some() => graph::read_model(model, external),
        Ok(_) => {
            Err(impostor::identify(&bytes).unwrap_or_else(|| Error::invalid("not an ONNX model: it has no graph")))
        }
        Err(error) => Err(impostor::identify(&bytes).unwrap_or_else(|| impostor::explain(&error, bytes.len()))),
    }
}
