//! Attention whose two matmuls are in `bf16`, on a CPU that multiplies it. The softmax stays in `f32`.

use core::ops::Range;

use sofie_base::packing::attention::MOST_UNROUNDED;
use sofie_base::reference::attention::Attention;
use sofie_base::{Fault, Strided};

use super::tiles::OnVectors;
use super::{Head, Matrix, RoundingRunner, attend, many};
use crate::kernels::bf16::narrow_run;
use crate::simd::{Context, Isa, Kernel, Simd};

/// [`attention`](super::attention), which may round its operands and its weights to `bf16`.
#[inline]
pub fn attention_bf16(
    cx: &mut Context,
    how: &Attention,
    operands: [Strided<f32>; 3],
    mask: Option<Strided<f32>>,
    y: &mut [f32],
) -> Result<(), Fault> {
    let has_kernel = cx.cpu.isa.gains_by_bf16();
    #[cfg(target_arch = "x86_64")]
    let has_kernel = has_kernel || super::amx::granted(cx.cpu.isa, how).is_some();
    let gains = has_kernel && how.queries > MOST_UNROUNDED;
    attend(cx, how, operands, mask, gains.then_some(rounding as RoundingRunner), y)
}

/// # Safety
/// As for [`many::run`]. The CPU multiplies `bf16`, and `copies` has room for the head's keys and values.
#[inline]
unsafe fn rounding(isa: Isa, mut head: Head, queries: Range<usize>, [room, copies]: [*mut f32; 2]) {
    let &Attention { keys, depth, width, .. } = head.how;
    // SAFETY: each copy has its own part of the room, which also holds its words.
    unsafe {
        let rooms = [copies, copies.add(keys * depth)];
        for (matrix, columns, room) in [(&mut head.k, depth, rooms[0]), (&mut head.v, width, rooms[1])] {
            if matrix.strides[1] != 1 {
                *matrix = matrix.compact(isa, [keys, columns], room);
            }
        }
        #[cfg(target_arch = "x86_64")]
        if let Some(amx) = super::amx::granted(isa, head.how) {
            let pairs = copies.add(sofie_base::packing::cache::whole_lines(keys * (depth + width)));
            return super::amx::run(amx, head, queries, [room, pairs]);
        }
        isa.run_bf16(Round { head: &head, rooms });
        head.k = Matrix { first: rooms[0], strides: [depth.div_ceil(2) as isize, 1] };
        head.v = Matrix { first: rooms[1], strides: [width as isize, 1] };
        many::run(OnVectors::<true>, isa, &head, queries, room);
    }
}

/// Writes the keys with neighbours in depth as pairs, and the values with those of neighbouring keys as pairs. Either
/// may already lie in its room, for no word is written after the floats that it is made of.
struct Round<'a> {
    head: &'a Head<'a>,
    rooms: [*mut f32; 2],
}

impl Kernel for Round<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let (Head { how, k, v, .. }, rooms) = (self.head, self.rooms);
        // SAFETY: only `rounding` makes this kernel, with rows of adjacent floats and room for them.
        unsafe {
            for key in 0..how.keys {
                narrow_run(s, k.at(key, 0), how.depth, rooms[0].add(key * how.depth.div_ceil(2)));
            }
            zip_rows(s, v, [how.keys, how.width], rooms[1]);
        }
    }
}

/// Writes each two rows of a matrix as one dense row of pairs. A last row is paired with zeros.
///
/// # Safety
/// The CPU multiplies `bf16`. The matrix has this size and adjacent columns, and `to` has room for the words.
#[inline(always)]
pub(super) unsafe fn zip_rows<S: Simd>(s: S, matrix: &Matrix, [rows, columns]: [usize; 2], to: *mut f32) {
    for row in (0..rows).step_by(2) {
        for column in (0..columns).step_by(S::LANES) {
            let count = S::LANES.min(columns - column);
            // SAFETY: only `count` lanes are touched, and none of a row that the matrix lacks.
            unsafe {
                let second = s.read_part(matrix.at(row + 1, column), if row + 1 < rows { count } else { 0 });
                let pairs = s.zip_bf16([s.read_part(matrix.at(row, column), count), second]);
                s.write_part(to.add(row / 2 * columns + column), count, pairs);
            }
        }
    }
}
