//! Prefetching between the GEMMs, so that the transforms, which have little else to do, do not wait for memory.

use core::ops::Range;

use sofie_base::packing::cache::LINE;

use super::Batch;
use crate::kernels::gemm::tile::prefetch;

/// Floats of input and output that stay in the second-level cache anyway.
const CACHED: usize = 128 * 1024;

/// What is left to fetch of the next batch's input, and of this batch's output and residual.
pub(super) struct Ahead([Stream; 3]);

struct Stream {
    first: *const f32,
    lines: Range<usize>,
    /// Cache lines in each call of [`Ahead::fetch`].
    pace: usize,
}

impl Ahead {
    /// Tiles pass through a tensor at an even pace, so the share of them that is done says roughly where they are.
    pub fn new(batch: &Batch, calls: usize) -> Self {
        let (conv, scheme, tiles) = (batch.conv, &batch.plan.scheme, &batch.tiles);
        let (all, [_, height, width]) = (scheme.tiles(conv), conv.axes);
        // Tiles that lie side by side, or interleave, reach their part of the tensor all at once.
        let lead = if scheme.inputs[0] > 1 { scheme.grid(conv)[1] * height.dilation } else { width.dilation };
        let pays = conv.axes[0].output == 1 && conv.input_len() + conv.result_len() > CACHED;
        let stream = |first: *const f32, len: usize, lead: usize| {
            let line = |tile: usize| ((tile + lead).min(all) as u64 * (len / LINE) as u64 / all as u64) as usize;
            let lines = if pays && !first.is_null() { line(tiles.start)..line(tiles.end) } else { 0..0 };
            Stream { first, pace: lines.len().div_ceil(calls), lines }
        };
        Self([
            stream(batch.operands.input, conv.input_len(), tiles.len() + lead),
            stream(batch.operands.output, conv.result_len(), lead),
            stream(batch.operands.finish.residual, conv.result_len(), lead),
        ])
    }

    /// Prefetches the next share.
    #[inline]
    pub fn fetch(&mut self) {
        for Stream { first, lines, pace } in &mut self.0 {
            lines.take(*pace).for_each(|line| prefetch(first.wrapping_add(line * LINE)));
        }
    }
}
