//! Lays out the weights file, in the order in which the weights are used.

use std::collections::HashMap;

use bytes::Bytes;
use sofie_core::{Error, Result};
use sofie_runtime::engine::{HEADER_BYTES, header};

use crate::Options;

/// Constants up to this length stand once if they are equal. Longer ones do if they are the same memory.
const MOST_COMPARED: usize = 4096;

#[derive(Debug, Default)]
pub struct WeightsFile {
    parts: Vec<(usize, Bytes)>,
    by_content: HashMap<Bytes, usize>,
    by_address: HashMap<(usize, usize), usize>,
}

impl WeightsFile {
    /// The length of the file.
    pub fn bytes(&self) -> usize {
        self.parts.last().map_or(HEADER_BYTES, |(offset, data)| offset + data.len())
    }

    /// The offset of a constant.
    pub fn add(&mut self, data: &Bytes, options: &Options) -> usize {
        let end = self.bytes().next_multiple_of(if options.compact || data.len() < 64 { 8 } else { 64 });
        // Weights that happen to be equal need not be so in a retrained model.
        let offset = *match data.len() <= MOST_COMPARED && !options.external_weights {
            true => self.by_content.entry(data.clone()).or_insert(end),
            false => self.by_address.entry((data.as_ptr().addr(), data.len())).or_insert(end),
        };
        if offset == end {
            self.parts.push((offset, data.clone()));
        }
        offset
    }

    /// The contents of the file. `layout` is a hash of the code that reads it.
    pub fn write(&self, layout: u64) -> Result<Vec<u8>> {
        let (mut file, len) = (Vec::new(), self.bytes());
        file.try_reserve_exact(len)
            .map_err(|_| Error::limit(format!("the weights are too large: there is no memory for {len} bytes")))?;
        file.extend_from_slice(&header(layout, len));
        for (offset, data) in &self.parts {
            file.resize(*offset, 0);
            file.extend_from_slice(data);
        }
        Ok(file)
    }
}
