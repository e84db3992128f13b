//! Loading and saving a model, as methods of [`RModel`].

use std::path::Path;

use crate::{RModel, Result, onnx};

/// Reads and writes an [`RModel`] as standard ONNX.
pub trait OnnxFile: sealed::Sealed + Sized {
    /// Reads a model with its external data, which must lie inside the model's folder.
    fn load(path: impl AsRef<Path>) -> Result<Self>;

    /// Writes the model, whole or not at all. Past the format's limit of 2 GB the weights go to a second file, whose
    /// name is this one's with `.data` added.
    ///
    /// The format wants the operators in order and a type for each output. So the operators are sorted, and a type
    /// that is not declared is inferred, which fails if the model is not sound. Otherwise it loads back equal.
    fn save(&self, path: impl AsRef<Path>) -> Result<()>;
}

impl OnnxFile for RModel {
    fn load(path: impl AsRef<Path>) -> Result<Self> {
        onnx::load(path.as_ref()).map(|(model, _)| model)
    }

    fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        onnx::save(self, path.as_ref())
    }
}

mod sealed {
    pub trait Sealed {}

    impl Sealed for crate::RModel {}
}
