//! Lays out the weights file, in the order in which the weights are used.

use std::collections::HashMap;

use bytes::Bytes;
use sofie_base::packing::HEADER_BYTES;

use crate::{Options, Storage};

/// Constants up to this length stand once if they are equal. Longer ones do if they are the same memory.
const MOST_COMPARED: usize = 4096;
/// A cache line.
const ALIGNMENT: usize = 64;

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
        let end = self.bytes().next_multiple_of(if options.compact || data.len() < ALIGNMENT { 8 } else { ALIGNMENT });
        // Weights that happen to be equal need not be so in a retrained model.
        let offset = *match data.len() <= MOST_COMPARED && options.weights != Storage::File {
            true => self.by_content.entry(data.clone()).or_insert(end),
            false => self.by_address.entry((data.as_ptr().addr(), data.len())).or_insert(end),
        };
        if offset == end {
            self.parts.push((offset, data.clone()));
        }
        offset
    }

    /// The contents of the file, in pieces, so that large weights need no second copy.
    pub fn pieces<'a>(&'a self, header: &'a [u8; HEADER_BYTES]) -> Vec<&'a [u8]> {
        let (mut pieces, mut end) = (vec![&header[..]], HEADER_BYTES);
        for (offset, data) in &self.parts {
            pieces.extend([&[0; ALIGNMENT][..offset - end], data]);
            end = offset + data.len();
        }
        pieces
    }
}
