//! Applies an element-wise expression to strided operands.
//!
//! Generated code compiles [`MapLoop`] once for each expression. All the rest is shared.

#[cfg(test)]
mod tests;

use core::marker::PhantomData;
use core::mem::MaybeUninit;

use sofie_base::reference::map as plain;
use sofie_base::{Fault, MAX_RANK, Strided};

use super::copy::Plane;
use super::walk::{self, Shared, Tile, last_two};
use crate::simd::{Cpu, Isa, Kernel, Simd};

/// An expression of `N` operands.
pub trait Lanes<const N: usize> {
    /// Implementations are `#[inline(always)]`.
    fn apply<S: Simd>(s: S, x: [S::F32; N]) -> S::F32;
}

/// Floats of stack into which awkward operands are gathered.
const STAGE: usize = 4096;
/// Rows shorter than this are gathered end to end, so that they fill whole vectors.
const SHORT_ROW: usize = 8;
/// What an element costs, in the units of [`Cpu::for_work`].
const WORK: usize = 8;

/// Sets `out`, which is dense and of `shape`, to the expression of `inputs`. `None` stands for `out`'s own element.
///
/// # Panics
/// If an operand does not cover the shape.
#[inline]
pub fn map<E: Lanes<N>, const N: usize>(
    cpu: Cpu,
    shape: &[usize],
    inputs: [Option<Strided<'_, f32>>; N],
    out: &mut [f32],
) {
    const { assert!(N <= STAGE) };
    drive(cpu, shape, &inputs, out, evaluate::<E, N>);
}

/// [`plain::rows`] for any element types, compiled for each instruction set so that it may use the widest vectors.
#[inline(always)]
pub fn map_rows<T>(
    cpu: Cpu,
    shape: &[usize],
    out: &mut [T],
    fill: impl FnMut(plain::Row<'_>, &mut [T]) -> Result<(), Fault>,
) -> Result<(), Fault> {
    cpu.isa.vectorize(
        #[inline(always)]
        move || plain::rows(shape, out, fill),
    )
}

/// Rows of the result. Each is contiguous.
#[derive(Clone, Copy)]
struct OutputRows {
    first: *mut f32,
    row_stride: isize,
    size: [usize; 2],
}

/// The rows of an operand. Each is contiguous, or one element that is repeated.
#[derive(Clone, Copy)]
struct Source {
    first: *const f32,
    row_stride: isize,
    repeated: bool,
}

impl OutputRows {
    fn as_source(&self) -> Source {
        Source { first: self.first, row_stride: self.row_stride, repeated: false }
    }
}

type Evaluate = unsafe fn(Isa, &OutputRows, &mut dyn FnMut(usize) -> Source);

/// # Safety
/// The block is writable and not empty, and `source(i)` is readable over the block's size.
unsafe fn evaluate<E: Lanes<N>, const N: usize>(isa: Isa, block: &OutputRows, source: &mut dyn FnMut(usize) -> Source) {
    let mut sources = [block.as_source(); N];
    for (i, slot) in sources.iter_mut().enumerate() {
        *slot = source(i);
    }
    isa.run(MapLoop::<E, N> { block, sources: &sources, expression: PhantomData });
}

/// The one loop that holds the expression. Only [`evaluate`] makes one.
struct MapLoop<'a, E, const N: usize> {
    block: &'a OutputRows,
    sources: &'a [Source; N],
    expression: PhantomData<E>,
}

impl<E: Lanes<N>, const N: usize> Kernel for MapLoop<'_, E, N> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let OutputRows { first: mut row, row_stride, size: [rows, width] } = *self.block;
        let mut sources = *self.sources;
        // A repeated element is read from a vector of copies, with a column that is masked to zero: no branch.
        let mut copies = [s.zero(); N];
        let copies: *mut S::F32 = copies.as_mut_ptr();
        let mut from = [core::ptr::null::<f32>(); N];
        let mut masks = [0; N];
        let mut x = [s.zero(); N];
        // SAFETY: `drive` has checked that each source has `width` floats in each row, or one that is repeated, and
        // that the output has them. `copies` holds `N` vectors.
        unsafe {
            for _ in 0..rows {
                for i in 0..N {
                    (from[i], masks[i]) = (sources[i].first, usize::MAX);
                    if sources[i].repeated {
                        *copies.add(i) = s.splat(*sources[i].first);
                        (from[i], masks[i]) = (copies.add(i).cast(), 0);
                    }
                    sources[i].first = sources[i].first.wrapping_offset(sources[i].row_stride);
                }
                let mut column = 0;
                while column < width {
                    let left = width - column;
                    if left >= S::LANES {
                        for i in 0..N {
                            x[i] = s.read(from[i].add(column & masks[i]));
                        }
                    } else {
                        for i in 0..N {
                            x[i] = s.read_part(from[i].add(column & masks[i]), left);
                        }
                    }
                    let y = E::apply(s, x);
                    if left < S::LANES {
                        s.write_part(row.add(column), left, y);
                        break;
                    }
                    s.write(row.add(column), y);
                    column += S::LANES;
                }
                row = row.wrapping_offset(row_stride);
            }
        }
    }
}

/// Whether [`MapLoop`] can read the operand where it lies.
#[inline]
fn is_direct(input: &Strided<f32>) -> bool {
    matches!(input.strides.last(), None | Some(0 | 1))
}

#[inline]
fn in_place(input: &Strided<f32>, offset: isize) -> Source {
    let [row_stride, step] = last_two(input.strides, 0);
    Source {
        first: input.data.as_ptr().wrapping_add(input.offset).wrapping_offset(offset),
        row_stride,
        repeated: step == 0,
    }
}

fn drive(cpu: Cpu, shape: &[usize], inputs: &[Option<Strided<f32>>], out: &mut [f32], evaluate: Evaluate) {
    let out = &mut out[..walk::volume(shape)];
    if out.is_empty() {
        return;
    }
    let mut direct = true;
    for input in inputs.iter().flatten() {
        assert!(input.covers(shape), "an operand does not cover the shape");
        direct &= is_direct(input);
    }
    let cpu = cpu.for_work(out.len().saturating_mul(WORK));
    let size @ [rows, width] = last_two(shape, 1);
    let short = width < SHORT_ROW && rows >= 2 * SHORT_ROW && width * inputs.len() <= STAGE;
    if shape.len() > 2 || !direct || short || cpu.threads() > 1 {
        return drive_tiles(cpu, shape, inputs, out, evaluate, short);
    }
    let block = OutputRows { first: out.as_mut_ptr(), row_stride: width as isize, size };
    // SAFETY: the block is all of `out`, and each operand covers it.
    unsafe { evaluate(cpu.isa, &block, &mut |i| inputs[i].as_ref().map_or(block.as_source(), |x| in_place(x, 0))) }
}

/// The general case of [`drive`], which has checked the operands. With `short`, each tile is run as one long row.
#[inline(never)]
fn drive_tiles(
    cpu: Cpu,
    shape: &[usize],
    inputs: &[Option<Strided<f32>>],
    out: &mut [f32],
    evaluate: Evaluate,
    short: bool,
) {
    assert!(shape.len() <= MAX_RANK, "the shape has too many axes");
    let [rows, width] = last_two(shape, 1);
    let is_staged = |input: &Strided<f32>| match last_two(input.strides, 0) {
        strides if short => strides != [width as isize, 1] && strides != [0, 0],
        _ => !is_direct(input),
    };
    let room = match inputs.iter().flatten().filter(|input| is_staged(input)).count() {
        0 if cpu.threads() == 1 => out.len(),
        0 => 4 * STAGE,
        staged => STAGE / staged,
    };
    // A transposed operand is read best in tiles of many rows.
    let transposed = !short && inputs.iter().flatten().any(|x| !is_direct(x) && last_two(x.strides, 0)[0] == 1);
    let columns = width.min(if transposed { room / rows.min(32) } else { room }).max(1);

    let mut dense = [0; MAX_RANK];
    let mut stride = 1;
    for (slot, &size) in dense.iter_mut().zip(shape).rev() {
        (*slot, stride) = (stride, stride * size as isize);
    }
    let out = Shared(out.as_mut_ptr());
    walk::tiles(cpu, shape, [room / columns, columns], &|tile: &Tile| {
        let len = tile.size[0] * tile.size[1];
        let first = out.get().wrapping_offset(tile.offset(&dense));
        let block = OutputRows { first, row_stride: width as isize, size: if short { [1, len] } else { tile.size } };
        let mut stage = MaybeUninit::<[f32; STAGE]>::uninit();
        let mut free = stage.as_mut_ptr().cast::<f32>();
        let mut source = |i: usize| {
            let Some(input) = &inputs[i] else { return block.as_source() };
            let source = in_place(input, tile.offset(input.strides));
            if !is_staged(input) {
                return source;
            }
            let (to, to_strides) = (free, [tile.size[1] as isize, 1]);
            let (from, from_strides) = (source.first, last_two(input.strides, 0));
            // SAFETY: the operand covers the tile, and the stage has `room >= len` floats for each staged operand.
            unsafe {
                Plane::<u32> { size: tile.size, from: from.cast(), from_strides, to: to.cast(), to_strides }
                    .copy(cpu.isa);
                free = free.add(len);
            }
            Source { first: to, row_stride: to_strides[0], repeated: false }
        };
        // SAFETY: tiles are disjoint parts of `out`. Each source covers the tile, end to end if `short`.
        unsafe { evaluate(cpu.isa, &block, &mut source) }
    });
}
