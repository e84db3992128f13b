//! Exact sums of bytes over any axes, as the pools of a quantised network need them.

use sofie_base::reference::reduction::Groups;

use crate::simd::Cpu;

/// So many bytes cannot overflow a sum of `i32`, which takes half the lanes of an `i64`.
const RUN: usize = 1 << 16;
/// Columns that are summed side by side.
const BAND: usize = 256;

/// Sums `x`, which is dense and has `shape`, to `y`, whose shape `kept` has 1 on the reduced axes.
///
/// # Panics
/// If the shapes do not match in this way, or a slice is too short for its shape.
pub fn sum_bytes<T: Copy + Into<i32>>(cpu: Cpu, x: &[T], shape: &[usize], kept: &[usize], y: &mut [i64]) {
    let groups = Groups::new(shape, kept);
    let (x, y) = (&x[..groups.input], &mut y[..groups.output]);
    y.fill(0);
    groups.each_block(&mut |from, to| {
        let [rows, length, width] = groups.block;
        let matrices = x[from..].chunks_exact(length * width).zip(y[to..].chunks_exact_mut(width)).take(rows);
        cpu.isa.vectorize(
            #[inline(always)]
            move || {
                for (x, y) in matrices {
                    for x in x.chunks(RUN.saturating_mul(width)) {
                        add_rows(x, y);
                    }
                }
            },
        );
    });
}

/// Adds up to [`RUN`] rows to `y`, which is as long as one of them.
#[inline(always)]
fn add_rows<T: Copy + Into<i32>>(x: &[T], y: &mut [i64]) {
    if let [y] = y {
        *y += i64::from(x.iter().fold(0, |sum: i32, &x| sum + x.into()));
        return;
    }
    let width = y.len();
    for (start, y) in (0..).step_by(BAND).zip(y.chunks_mut(BAND)) {
        let sums = &mut [0; BAND][..y.len()];
        for row in x.chunks_exact(width) {
            sums.iter_mut().zip(&row[start..]).for_each(|(sum, &x)| *sum += x.into());
        }
        y.iter_mut().zip(sums).for_each(|(y, sum)| *y += i64::from(*sum));
    }
}
