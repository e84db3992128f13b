//! Weight-only quantised matmul: the weights stay in 16, 8 or 4 bits, and are widened to floats as they are read.

mod decode;
mod int8;
#[cfg(test)]
mod tests;

use core::ops::Range;

use sofie_base::Fault;
use sofie_base::packing::gemm::{PANEL, STRIP, TILE_ROWS, even_share};
use sofie_base::packing::weight_only::{DEPTH, scratch};

use self::decode::{Sink, WeightStrip};
use super::gemm::block::{Finish, GemmBlock, LeftOperand, Panels};
use super::gemm::blocking::share_out;
use super::gemm::{Epilogue, misfit};
use super::walk::Shared;
use crate::simd::{Context, Isa};

pub use int8::int8_gemm;
pub use sofie_base::packing::weight_only::Format;

/// Floats of A in a block: it stays in the second-level cache while the strips of B pass through.
const ROWS_BUDGET: usize = 96 * 1024;
/// So many rows repay the widening of a strip, however long they are.
const LEAST_HEIGHT: usize = 48;

/// `y = epilogue(a × b)`, where `a` is `m × k` and row-major, and `b` is `k × n` and packed in `format`.
pub fn gemm(
    cx: &mut Context,
    sizes @ [m, k, n]: [usize; 3],
    a: &[f32],
    (format, packed): (Format, &[i32]),
    epilogue: Epilogue,
    y: &mut [f32],
) -> Result<(), Fault> {
    let len = m.checked_mul(n).ok_or(Fault::OVERFLOW)?;
    let fits = a.len() >= m.saturating_mul(k) && packed.len() >= format.packed_len(k, n) && y.len() >= len;
    if !(fits && epilogue.fits(n, len)) {
        return Err(misfit(sizes));
    }
    if len == 0 {
        return Ok(());
    }
    let (cpu, room) = (cx.cpu, scratch(k));
    let scratch = Shared(cx.scratch::<f32>(room.saturating_mul(cpu.threads()))?.as_mut_ptr());
    let gemm = WeightOnlyGemm { isa: cpu.isa, k, n, a, format, packed, epilogue, y: Shared(y.as_mut_ptr()) };
    share_out(cpu, sizes, &|worker, rows, columns| {
        // SAFETY: the operands are checked above, each worker has its own room, and the parts of `y` are disjoint.
        unsafe {
            let room = core::slice::from_raw_parts_mut(scratch.get().add(worker * room), room);
            if m == 1 { gemm.one_row(columns, room) } else { gemm.part(rows, columns, room) }
        }
    });
    Ok(())
}

struct WeightOnlyGemm<'a> {
    isa: Isa,
    k: usize,
    n: usize,
    a: &'a [f32],
    format: Format,
    packed: &'a [i32],
    epilogue: Epilogue<'a>,
    y: Shared<f32>,
}

/// Each method needs ranges that lie inside the result and that no other thread touches, and [`scratch`] floats.
impl WeightOnlyGemm<'_> {
    fn strip(&self, columns: Range<usize>, steps: Range<usize>, sink: Sink) -> WeightStrip {
        let (panel, per_line) = (self.format.lines(self.k) * PANEL, self.format.steps());
        let first = self.packed.as_ptr().wrapping_add(columns.start / PANEL * panel);
        let lines = steps.start / per_line..steps.end.div_ceil(per_line);
        WeightStrip { format: self.format, first, panel, columns: columns.len(), lines, sink }
    }

    /// A single row uses each weight once, so the weights go from memory straight into the sums.
    unsafe fn one_row(&self, columns: Range<usize>, room: &mut [f32]) {
        room[..self.k].copy_from_slice(&self.a[..self.k]);
        room[self.k..self.k.next_multiple_of(self.format.steps())].fill(0.0);
        let finish = Finish::new(&self.epilogue, columns.start, columns.start);
        let (y, width) = (self.y.get().wrapping_add(columns.start), columns.len());
        // SAFETY: the row is padded to whole lines, and the columns lie inside the result.
        unsafe {
            self.strip(columns, 0..self.k, Sink::Row { x: room.as_ptr(), finish, y }).run(self.isa);
            if let Some(activation) = finish.activation {
                activation.apply_to_rows(self.isa, y, [1, width], width);
            }
        }
    }

    unsafe fn part(&self, rows: Range<usize>, columns: Range<usize>, room: &mut [f32]) {
        let (k, room) = (self.k, room.as_mut_ptr());
        let height = even_share(rows.len(), (ROWS_BUDGET / k.max(1)).max(LEAST_HEIGHT), TILE_ROWS);
        for row in rows.clone().step_by(height) {
            for column in columns.clone().step_by(STRIP) {
                let (columns, offset) = (column..columns.end.min(column + STRIP), row * self.n + column);
                for start in (0..k.max(1)).step_by(DEPTH) {
                    let end = k.min(start + DEPTH);
                    let block = GemmBlock {
                        rows: height.min(rows.end - row),
                        columns: columns.len(),
                        taps: 1,
                        depth: end - start,
                        a: LeftOperand::Strided { first: self.a[row * k + start..].as_ptr(), stride: k as isize },
                        b: Panels::new(room, PANEL, DEPTH * PANEL),
                        y: self.y.get().wrapping_add(offset),
                        y_stride: self.n,
                        accumulate: start > 0,
                        finish: if end == k { Finish::new(&self.epilogue, column, offset) } else { Finish::NONE },
                        next: core::ptr::null(),
                    };
                    // SAFETY: the room holds a strip of `DEPTH` steps, and the block lies inside the GEMM.
                    unsafe {
                        let sink = Sink::Panels { first: room, panel: DEPTH * PANEL };
                        self.strip(columns.clone(), start..end, sink).run(self.isa);
                        block.run(self.isa);
                    }
                }
            }
        }
    }
}
