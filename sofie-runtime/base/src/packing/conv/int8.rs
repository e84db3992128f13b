//! Convolution of 8-bit integers, from a padded copy of the whole input, or in bands of floats if it is depthwise.

use crate::element::product;
use crate::packing::cache::whole_lines;
use crate::packing::conv::{Conv, depthwise, separable};
use crate::packing::gemm::TILE_ROWS;
use crate::packing::int8::{self, GROUP};
#[cfg(feature = "alloc")]
use crate::{Fault, element::holds};

/// The most rows in a block.
const HEIGHT: usize = 240;
/// The most pointers in a table, unless one tile needs more.
const POINTERS: usize = 2048;
pub const WORDS_PER_POINTER: usize = size_of::<*const u8>().div_ceil(GROUP);

/// How a window of one group lies in the copy.
#[derive(Clone, Copy)]
pub struct WindowLayout {
    /// The runs along each axis.
    pub counts: [usize; 3],
    /// The bytes in each.
    pub len: usize,
}

impl WindowLayout {
    #[inline]
    pub fn of(conv: &Conv) -> Self {
        let [depth, height, width] = conv.axes.map(|axis| axis.kernel);
        match conv.groups == 1 && conv.axes[2].dilation == 1 {
            true => Self { counts: [depth, height, 1], len: product([width, conv.channels]) },
            false => Self { counts: [depth, height, width], len: conv.channels },
        }
    }

    #[inline]
    pub fn count(&self) -> usize {
        product(self.counts)
    }

    #[inline]
    pub fn words(&self) -> usize {
        self.len.div_ceil(GROUP)
    }

    /// The rows of the packed matrix.
    #[inline]
    pub fn terms(&self) -> usize {
        product([self.count(), self.words(), GROUP])
    }
}

/// Up to this many terms, a sum of products of two differences of bytes is below 2^24, and so exact in `f32`.
pub const EXACT_TERMS: usize = (1 << 24) / (255 * 255);

/// Whether the layer goes through the depthwise method. Its packed words then are that method's floats.
#[inline]
pub fn is_depthwise(conv: &Conv) -> bool {
    separable::suits(conv) && conv.terms() <= EXACT_TERMS
}

/// Words in the packed weights.
#[inline]
pub fn packed_len(conv: &Conv) -> usize {
    if is_depthwise(conv) {
        return depthwise::packed_len(conv);
    }
    int8::packed_len(WindowLayout::of(conv).terms(), conv.filters).saturating_mul(conv.groups)
}

/// Packs `weights`, whose shape is `[groups × filters, taps, channels]`, with a zero point for each filter.
#[cfg(feature = "alloc")]
pub fn pack<T: int8::Byte>(conv: &Conv, weights: &[T], zeros: &[T], packed: &mut [i32]) -> Result<(), Fault> {
    let (runs, filters) = (WindowLayout::of(conv), conv.filters);
    let (terms, all_filters) = (runs.terms(), product([filters, conv.groups]));
    holds(weights.len(), product([conv.terms(), all_filters]))?;
    holds(zeros.len(), all_filters)?;
    holds(packed.len(), packed_len(conv))?;
    if is_depthwise(conv) {
        let mut floats = crate::element::zeros::<f32>(weights.len())?;
        for (at, float) in floats.iter_mut().enumerate().take(depthwise::packed_len(conv)) {
            *float = (weights[at].into() - zeros[at / conv.terms()].into()) as f32;
        }
        return depthwise::pack(conv, &floats, bytemuck::cast_slice_mut(packed));
    }
    let len = product([terms, filters]);
    let mut padded = crate::element::zeros::<T>(len)?;
    let mut from = weights.chunks_exact(runs.len.max(1));
    for (group, matrix) in packed.chunks_exact_mut(int8::packed_len(terms, filters)).take(conv.groups).enumerate() {
        let (zeros, strides) = (&zeros[group * filters..][..filters], [1, terms as isize]);
        for (column, &zero) in padded.chunks_exact_mut(terms.max(1)).zip(zeros) {
            for (to, run) in column.chunks_exact_mut(runs.words() * GROUP).zip(&mut from) {
                to[..run.len()].copy_from_slice(run);
                to[run.len()..].fill(zero);
            }
        }
        int8::pack(terms, filters, crate::Strided::new(&padded, 0, &strides), zeros, matrix);
    }
    Ok(())
}

/// Floats of scratch memory on one thread.
#[inline]
pub fn scratch_len(conv: &Conv) -> usize {
    if is_depthwise(conv) { separable::scratch_len(conv) } else { copy_len(conv).saturating_add(table_len(conv)) }
}

/// The places of the copy along each axis.
#[inline]
pub fn extent(conv: &Conv) -> [usize; 3] {
    conv.axes.map(|axis| axis.span(axis.output))
}

/// Words in the copy, with one more for the last run to read into.
#[inline]
pub fn copy_len(conv: &Conv) -> usize {
    whole_lines(product([conv.batch, product(extent(conv)), conv.channels, conv.groups]).div_ceil(GROUP) + 1)
}

/// Words in the pointers and the sums of one block of rows.
#[inline]
pub fn table_len(conv: &Conv) -> usize {
    whole_lines(product([
        most_rows(conv),
        product([WindowLayout::of(conv).count(), WORDS_PER_POINTER]).saturating_add(1),
    ]))
}

#[inline]
pub fn most_rows(conv: &Conv) -> usize {
    (POINTERS / WindowLayout::of(conv).count().max(1)).min(conv.pixels()).clamp(1, HEIGHT).next_multiple_of(TILE_ROWS)
}
