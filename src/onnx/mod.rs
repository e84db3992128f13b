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

use std::fs;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use external::ExternalData;
use prost::Message;
use sofie_core::{Error, RModel, Result};

pub use write::save;

use crate::io_error;

#[allow(clippy::enum_variant_names)]
mod proto {
    include!("../../proto/onnx.rs");
}

/// Reads a model, and returns it with the files that it came from: its own, then those of its external data.
pub fn load(path: &Path) -> Result<(RModel, Vec<PathBuf>)> {
    let bytes = fs::read(path).map_err(|error| io_error("read", path, &error))?;
    let mut external = ExternalData::beside(path);
    let model = parse(bytes.into(), &mut external).map_err(|error| error.within(path.display()))?;
    Ok((model, [path.to_owned()].into_iter().chain(external.into_files()).collect()))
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
