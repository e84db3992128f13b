//! Tall blocks on a CPU with 16 vector registers, where a tile has none to spare for widening its weights.
//!
//! Each panel is widened once, on the stack, and the tiles for floats then run over it.

use core::mem::MaybeUninit;

use sofie_base::packing::gemm::{DEPTH, PANEL, even_share};

use crate::kernels::gemm::block::{Finish, GemmBlock, Panels};
use crate::kernels::gemm::tile::{BlockLoop, Floats};
use crate::simd::{Aligned, Isa, Kernel, Simd};

/// Whether a block of so many rows is better off here. A microcontroller's stack has no room for a panel.
pub(super) fn suits(isa: Isa, rows: usize) -> bool {
    cfg!(any(target_arch = "x86_64", target_arch = "wasm32")) && rows > 4 && matches!(isa.name(), "avx2" | "portable")
}

/// Runs the block, but for its activation.
///
/// # Safety
/// As for [`GemmBlock::run`]. The block has terms.
#[inline(never)]
pub(super) unsafe fn multiply(block: &GemmBlock, isa: Isa) {
    let mut room = MaybeUninit::<Aligned<[f32; DEPTH * PANEL]>>::uninit();
    let floats = room.as_mut_ptr().cast::<f32>();
    // A part is some whole taps, or a piece of one. A residual that lies in the result comes with at most `DEPTH`
    // terms, so it is read before it is overwritten.
    let (taps, depth) = ((DEPTH / block.depth).max(1), even_share(block.depth, DEPTH, 2 * PANEL));
    let terms = block.taps * block.depth;
    for column in (0..block.columns).step_by(PANEL) {
        let next_panel = if column + PANEL < block.columns { block.b.at(0, column + PANEL).first } else { block.next };
        let mut start = 0;
        while start < terms {
            let (tap, skipped) = (start / block.depth, start % block.depth);
            let (taps, depth) = (taps.min(block.taps - tap), depth.min(block.depth - skipped));
            let end = start + taps * depth;
            let part = GemmBlock {
                columns: PANEL.min(block.columns - column),
                taps,
                depth,
                a: block.a.at(tap, skipped),
                b: Panels::new(floats, PANEL, 0),
                y: block.y.wrapping_add(column),
                accumulate: block.accumulate || start > 0,
                finish: if end == terms { block.finish.at(column, column) } else { Finish::NONE },
                next: if end == terms { next_panel } else { block.b.at(end, column).first },
                ..*block
            };
            isa.run(Widen { words: block.b.at(start, column).first, pairs: (end - start) / 2, floats });
            isa.run(BlockLoop::<Floats>::new(&part));
            start = end;
        }
    }
}

/// Writes two rows of floats for each row of words in a panel. Its maker checks that both are there.
struct Widen {
    words: *const f32,
    pairs: usize,
    floats: *mut f32,
}

impl Kernel for Widen {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        for pair in 0..self.pairs {
            for column in (0..PANEL).step_by(S::LANES) {
                // SAFETY: the row of words and its two rows of floats are each a whole panel wide.
                unsafe {
                    let [first, second] = s.widen_bf16(s.read(self.words.add(pair * PANEL + column)));
                    s.write(self.floats.add(2 * pair * PANEL + column), first);
                    s.write(self.floats.add((2 * pair + 1) * PANEL + column), second);
                }
            }
        }
    }
}
