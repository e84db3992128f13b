//! Batched matmuls whose operands both arrive at run time, with any strides.

use core::ops::Range;

use sofie_base::packing::gemm::{PANEL, TILE_ROWS, matmul_scratch, packed_len};
use sofie_base::{Fault, Strided};

use super::block::{Finish, Panels};
use super::blocking::{Gemm, copy_rows};
use super::dots::Dots;
use super::pack::pack_from;
use super::tile::Sums;
use super::{Epilogue, misfit};
use crate::kernels::walk::{Shared, last_two};
use crate::simd::{Context, Cpu, Kernel, Simd};

/// The most multiply-adds of vectors in a matmul that takes [`Route::Tiny`].
const TINY: usize = 32;

/// `y = epilogue(a × b)` at each index of `batch`. `a` is `[batch…, m, k]`, `b` is `[batch…, k, n]`, `y` is row-major.
pub fn matmul(
    cx: &mut Context,
    batch: &[usize],
    sizes @ [m, k, n]: [usize; 3],
    a: Strided<f32>,
    b: Strided<f32>,
    epilogue: Epilogue,
    y: &mut [f32],
) -> Result<(), Fault> {
    let Some(count) = count(batch, sizes, &a, &b, y.len())? else { return Ok(()) };
    if !epilogue.fits(n, count * m * n) {
        return Err(misfit(sizes));
    }
    let route = match last_two(b.strides, 0) {
        [_, 1] if m.saturating_mul(k).saturating_mul(n.div_ceil(PANEL)) <= TINY && epilogue.activation.is_none() => {
            Route::Tiny
        }
        [1, _] if k >= Dots::SHORTEST && (m <= 2 || n == 1) => Route::Dots,
        [step @ (0..), 1] if n.is_multiple_of(PANEL) && (m <= TILE_ROWS || n <= 4 * PANEL) => {
            Route::InPlace(step as usize)
        }
        _ => Route::Packed,
    };
    let (packed, copied) = (matches!(route, Route::Packed), k > 1 && last_two(a.strides, 0)[1] != 1);
    let room = matmul_scratch([if copied { m } else { 0 }, k, if packed { n } else { 0 }]);
    let stack = Stack { batch, sizes, a, b, epilogue, route, copied, y: Shared(y.as_mut_ptr()) };

    // Threads share out whole matmuls if there are enough of them, and otherwise the parts of each.
    let cpu = cx.cpu.for_work((count * m * n).saturating_mul(k));
    let alone = Cpu::new(cpu.isa, 1);
    let (outer, inner) = if count >= 2 * cpu.threads() { (cpu, alone) } else { (alone, cx.cpu) };
    let scratch = Shared(cx.scratch::<f32>(room.saturating_mul(outer.threads()))?.as_mut_ptr());
    let share = count.div_ceil(outer.threads());
    outer.parallel(count.div_ceil(share), &|worker, task| {
        // SAFETY: the operands are checked, each worker has its own room, and each task its own matmuls.
        unsafe {
            let room = core::slice::from_raw_parts_mut(scratch.get().add(worker * room), room);
            stack.run(inner, task * share..count.min((task + 1) * share), room);
        }
    });
    Ok(())
}

/// How B is read.
#[derive(Clone, Copy)]
enum Route {
    /// Row-major, and so small that cutting it into tiles would take longer than the arithmetic.
    Tiny,
    Dots,
    /// Row-major, with rows this far apart.
    InPlace(usize),
    Packed,
}

struct Stack<'a> {
    batch: &'a [usize],
    sizes: [usize; 3],
    a: Strided<'a, f32>,
    b: Strided<'a, f32>,
    epilogue: Epilogue<'a>,
    route: Route,
    /// Whether A is first copied to make its rows contiguous.
    copied: bool,
    y: Shared<f32>,
}

impl Stack<'_> {
    /// # Safety
    /// The operands cover these matmuls, no other thread touches their results, and `room` is as `matmul` sizes it.
    unsafe fn run(&self, cpu: Cpu, matmuls: Range<usize>, room: &mut [f32]) {
        if matches!(self.route, Route::Tiny) {
            return cpu.isa.run(TinyLoop(self, matmuls));
        }
        let [m, k, n] = self.sizes;
        let (a_strides, b_strides) = (last_two(self.a.strides, 0), last_two(self.b.strides, 0));
        let (panels, rows) = room.split_at_mut(if matches!(self.route, Route::Packed) { packed_len(k, n) } else { 0 });
        // The matrices that the room holds, which a broadcast operand repeats.
        let (mut copied, mut packed) = (core::ptr::null(), core::ptr::null());
        for index in matmuls {
            let (a, b) = (matrix(self.batch, &self.a, index), matrix(self.batch, &self.b, index));
            let residual = self.epilogue.residual.map(|all| &all[index * m * n..]);
            // SAFETY: `count` has checked both operands at every index of the batch, `matmul` has sized the room for
            // the copy of A and the panels of B, and this result is written by this task alone.
            unsafe {
                let mut gemm = Gemm {
                    sizes: self.sizes,
                    first: a,
                    stride: a_strides[0],
                    b: Panels::new(b, 1, PANEL),
                    epilogue: Epilogue { residual, ..self.epilogue },
                    y: self.y.get().add(index * m * n),
                    y_stride: n,
                };
                if self.copied {
                    if copied != a {
                        copy_rows(cpu.isa, [m, k], a, a_strides, rows.as_mut_ptr());
                        copied = a;
                    }
                    (gemm.first, gemm.stride) = (rows.as_ptr(), k as isize);
                }
                match self.route {
                    Route::Dots => {
                        Dots { gemm: &gemm, column_stride: b_strides[1], rows: 0..m, columns: 0..n }.run(cpu.isa);
                        continue;
                    }
                    Route::InPlace(step) => gemm.b.step = step,
                    Route::Tiny => unreachable!("tiny matmuls have a loop of their own"),
                    Route::Packed => {
                        if packed != b {
                            pack_from(cpu.isa, [k, n], b, b_strides, panels);
                            packed = b;
                        }
                        gemm.b = Panels::packed(panels.as_ptr(), k, n);
                    }
                }
                gemm.run(cpu);
            }
        }
    }
}

/// Some matmuls of a stack. Only [`Stack::run`] makes one.
struct TinyLoop<'a>(&'a Stack<'a>, Range<usize>);

impl Kernel for TinyLoop<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let TinyLoop(Stack { batch, sizes, a, b, epilogue, y, .. }, matmuls) = self;
        let ([m, k, n], finish) = (*sizes, Finish::new(epilogue, 0, 0));
        let ([down, across], [step, _]) = (last_two(a.strides, 0), last_two(b.strides, 0));
        for index in matmuls {
            let (a, b) = (matrix(batch, a, index), matrix(batch, b, index));
            for column in (0..n).step_by(S::LANES) {
                for row in 0..m {
                    let (lanes, offset) = (S::LANES.min(n - column), (index * m + row) * n + column);
                    let mut sums = Sums::<S, 1, 1>([[s.zero()]]);
                    // SAFETY: by the contract of `Stack::run`, the operands cover this matmul and its result is this thread's.
                    unsafe {
                        for i in 0..k as isize {
                            let x = s.splat(*a.offset(row as isize * down + i * across));
                            sums.0[0][0] =
                                s.mul_add(x, s.read_part(b.offset(i * step).add(column), lanes), sums.0[0][0]);
                        }
                        sums.finish(s, &finish, [column, offset], 0, lanes);
                        sums.write(s, y.get().add(offset), 0, lanes);
                    }
                }
            }
        }
    }
}

/// Checks the operands, and counts the matmuls. `None` if the result is empty.
pub(super) fn count<T>(
    batch: &[usize],
    sizes @ [m, k, n]: [usize; 3],
    a: &Strided<T>,
    b: &Strided<T>,
    room: usize,
) -> Result<Option<usize>, Fault> {
    let count = batch.iter().fold(1usize, |count, &size| count.saturating_mul(size));
    let len = count.saturating_mul(m).saturating_mul(n);
    match len {
        0 => Ok(None),
        _ if len <= room && a.covers_stack(batch, [m, k]) && b.covers_stack(batch, [k, n]) => Ok(Some(count)),
        _ => Err(misfit(sizes)),
    }
}

/// Where matrix number `index` of a stack starts.
#[inline(always)]
pub(super) fn matrix<T>(batch: &[usize], operand: &Strided<T>, mut index: usize) -> *const T {
    let mut first = operand.data.as_ptr().wrapping_add(operand.offset);
    for (&size, &stride) in batch.iter().zip(operand.strides).rev() {
        // The outermost axis needs no division.
        let at;
        (index, at) = if index < size { (0, index) } else { (index / size, index % size) };
        first = first.wrapping_offset((at as isize).wrapping_mul(stride));
    }
    first
}
