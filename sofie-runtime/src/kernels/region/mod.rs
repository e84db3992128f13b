//! Runs a *region*: an element-wise formula over strided operands of any types.
//!
//! The formula is cut into [`Stage`]s, each a loop over elements that lie side by side. This driver cuts the shape into
//! tiles, gathers the operands that a stage cannot read where they lie, and passes each tile through all the stages
//! while it is in the first-level cache. Only the stages are compiled with a model.

mod activation;
#[cfg(feature = "half")]
mod halves;
mod lanes;
mod scalars;
mod stage;
#[cfg(test)]
mod tests;

use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicBool, Ordering};

pub use activation::Activation;
use bytemuck::Pod;
pub use lanes::{Lanes, Stored};
pub use scalars::{Elements, Scalars};
use sofie_base::packing::MOST_REGION_VALUES;
use sofie_base::{Fault, MAX_RANK, Strided};
pub use stage::Stage;
use stage::{Pass, Rows};

use super::copy::Plane;
use super::walk::{self, Shared, Tile, last_two};
use crate::simd::{Aligned, Cpu, Isa};

/// Bytes of stack for the gathered operands and the results of the stages of one tile.
const WORKSPACE: usize = 16 * 1024;
/// Elements in a tile that needs no workspace.
const LARGE_TILE: usize = 16 * 1024;
/// Rows shorter than this many bytes are gathered end to end, so that they fill whole vectors.
const SHORT_ROW: usize = 32;
/// A region of one row, up to this long and with so few inputs, skips the planning.
const SHORT: usize = 1024;
const FEW_INPUTS: usize = 6;
/// What an element costs in each stage, in the units of [`Cpu::for_work`].
const WORK: usize = 8;

/// An operand of a region, of any element type.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    data: *const u8,
    len: usize,
    /// The bytes of an element.
    size: usize,
    offset: usize,
    strides: &'a [isize],
    elements: PhantomData<&'a [u8]>,
}

// SAFETY: it stands for a shared slice of plain elements.
unsafe impl Sync for Operand<'_> {}

impl<'a> Operand<'a> {
    #[inline]
    pub fn new<T: Pod>(Strided { data, offset, strides }: Strided<'a, T>) -> Self {
        Self {
            data: data.as_ptr().cast(),
            len: data.len(),
            size: size_of::<T>(),
            offset,
            strides,
            elements: PhantomData,
        }
    }

    /// Its rows from the element at `offset` on, if they have a step of 0 or 1.
    #[inline]
    fn rows(&self, offset: isize) -> Rows {
        let ([row_stride, step], size) = (last_two(self.strides, 0), self.size as isize);
        let first =
            self.data.cast_mut().wrapping_offset((self.offset as isize).wrapping_add(offset).wrapping_mul(size));
        Rows { first, row_stride: row_stride.wrapping_mul(size), is_repeated: step == 0 }
    }
}

/// Sets `out`, which is dense and of `shape`, to the result of the last stage. The stages number `inputs` from 0, and
/// then their own results. `None` stands for the element of `out` itself.
///
/// # Panics
/// If an operand does not cover the shape, or a stage names a value that is not there yet or has another size.
#[inline]
pub fn run<T: Pod>(
    cpu: Cpu,
    stages: &[Stage],
    shape: &[usize],
    inputs: &[Option<Operand>],
    out: &mut [T],
) -> Result<(), Fault> {
    run_along(cpu, stages, (shape, shape.len().saturating_sub(2)), inputs, out)
}

/// [`run`] for an output in which the last axis but one of `shape` has changed places with `row_axis`. The rows of a
/// tile then lie along that axis, which is of use where the last two are short.
#[inline]
pub fn run_along<T: Pod>(
    cpu: Cpu,
    stages: &[Stage],
    (shape, row_axis): (&[usize], usize),
    inputs: &[Option<Operand>],
    out: &mut [T],
) -> Result<(), Fault> {
    let out = bytemuck::cast_slice_mut(out);
    match (stages, shape) {
        ([stage], &[count @ 1..=SHORT]) if is_one_pass(stage, count, inputs, size_of::<T>()) => {
            run_short(cpu.isa, stage, inputs, &mut out[..count * size_of::<T>()])
        }
        _ => run_erased(cpu, stages, (shape, row_axis), inputs, out, size_of::<T>()),
    }
}

/// Whether `stage` can read `count` elements of each of its inputs where they lie. Most of this is known when compiling.
#[inline(always)]
fn is_one_pass(stage: &Stage, count: usize, inputs: &[Option<Operand>], size: usize) -> bool {
    let is_direct = |(&value, &wanted): (&u8, &u8)| match inputs.get(usize::from(value)) {
        Some(Some(x)) => {
            x.size == usize::from(wanted) && x.strides == [1] && x.offset <= x.len && count <= x.len - x.offset
        }
        Some(None) => size == usize::from(wanted),
        None => false,
    };
    let fits = inputs.len() <= FEW_INPUTS && stage.size == size && stage.operands.len() == stage.operand_sizes.len();
    fits && stage.operands.iter().zip(stage.operand_sizes).all(is_direct)
}

/// Runs a region for which [`is_one_pass`] holds, without the planning that would take longer than its work.
#[inline]
fn run_short(isa: Isa, stage: &Stage, inputs: &[Option<Operand>], out: &mut [u8]) -> Result<(), Fault> {
    let result = Rows { first: out.as_mut_ptr(), row_stride: 0, is_repeated: false };
    let mut values = [result; FEW_INPUTS];
    for (value, input) in values.iter_mut().zip(inputs) {
        value.first = input.map_or(result.first, |x| x.data.wrapping_add(x.offset.wrapping_mul(x.size)).cast_mut());
    }
    // SAFETY: `is_one_pass` has checked the size and the length of each operand, and `out` is borrowed exclusively.
    let is_done = unsafe { (stage.run)(isa, &Pass::new(stage, &values, result, [1, out.len() / stage.size])) };
    if is_done { Ok(()) } else { Err(Fault::DIVISION_BY_ZERO) }
}

fn run_erased(
    cpu: Cpu,
    stages: &[Stage],
    (shape, row_axis): (&[usize], usize),
    inputs: &[Option<Operand>],
    out: &mut [u8],
    size: usize,
) -> Result<(), Fault> {
    let count = walk::volume(shape);
    assert!(count <= out.len() / size, "the output is too short for the shape");
    if count == 0 {
        return Ok(());
    }
    let cpu = cpu.for_work(count.saturating_mul(WORK * stages.len()));
    let plan = Plan::new(stages, shape, inputs, size);
    let whole @ [_, width] = last_two(shape, 1);
    let is_done = if plan.bytes_per_element == 0 && shape.len() <= 2 && cpu.threads() == 1 {
        let out = Rows { first: out.as_mut_ptr(), row_stride: (width * size) as isize, is_repeated: false };
        // SAFETY: `Plan::new` has checked that the operands cover the shape, which is one tile that needs no workspace.
        unsafe { plan.run_tile(cpu.isa, whole, &|_| 0, out, core::ptr::null_mut()) }
    } else {
        plan.run_tiles(cpu, shape, row_axis, Shared(out.as_mut_ptr()))
    };
    if is_done { Ok(()) } else { Err(Fault::DIVISION_BY_ZERO) }
}

/// A region whose stages have been checked against its operands.
struct Plan<'a> {
    stages: &'a [Stage],
    inputs: &'a [Option<Operand<'a>>],
    /// The bytes of an element of the output.
    size: usize,
    /// A bit for each input that is gathered into the workspace.
    gathered: u128,
    /// Whether the rows of a tile are put end to end.
    joins_rows: bool,
    /// Whether an operand has its rows and not its columns adjacent.
    is_transposed: bool,
    /// How much workspace a tile needs for each of its elements.
    bytes_per_element: usize,
}

impl<'a> Plan<'a> {
    fn new(stages: &'a [Stage], shape: &[usize], inputs: &'a [Option<Operand<'a>>], size: usize) -> Self {
        assert!(shape.len() <= MAX_RANK, "the shape has too many axes");
        assert!(inputs.len() + stages.len() <= MOST_REGION_VALUES, "the region has too many values");
        assert!(stages.last().is_some_and(|last| last.size == size), "the last stage does not give the output's type");
        let [rows, width] = last_two(shape, 1);
        let joins_rows = width.saturating_mul(size.min(4)) < SHORT_ROW && rows >= 16;
        let mut plan =
            Self { stages, inputs, size, gathered: 0, joins_rows, is_transposed: false, bytes_per_element: 0 };

        // A bit for each value that is read by a stage which cannot repeat an element.
        let mut needs_columns = 0u128;
        for (position, stage) in stages.iter().enumerate() {
            assert!(stage.operands.len() == stage.operand_sizes.len(), "a stage has the wrong number of operands");
            for (&value, &wanted) in stage.operands.iter().zip(stage.operand_sizes) {
                let found = match inputs.get(usize::from(value)) {
                    Some(input) => input.map_or(size, |input| input.size),
                    None => stages[..position][usize::from(value) - inputs.len()].size,
                };
                assert!(found == usize::from(wanted), "a stage reads a value of another type");
                needs_columns |= u128::from(!stage.repeats) << value;
            }
        }
        for (position, input) in inputs.iter().enumerate() {
            let Some(input) = input else { continue };
            assert!(
                Strided::<u8>::fits(input.len, input.offset, input.strides, shape),
                "an operand does not cover the shape"
            );
            let [row_stride, step] = last_two(input.strides, 0);
            let may_repeat = step == 0 && (needs_columns >> position & 1 == 0 || width == 1 && !joins_rows);
            let is_direct = match joins_rows {
                true => step == 1 && row_stride == width as isize || may_repeat && row_stride == 0,
                false => step == 1 || may_repeat,
            };
            if !is_direct {
                plan.gathered |= 1 << position;
                plan.bytes_per_element += input.size;
                plan.is_transposed |= row_stride == 1 && step != 0 && !joins_rows;
            }
        }
        plan.bytes_per_element += stages[..stages.len() - 1].iter().map(|stage| stage.size).sum::<usize>();
        plan
    }

    /// The most elements of a tile. Where it can be, it is a multiple of a cache line, so that each buffer starts on one.
    fn capacity(&self) -> usize {
        match WORKSPACE.checked_div(self.bytes_per_element) {
            None => LARGE_TILE,
            Some(elements @ ..64) => elements,
            Some(elements) => elements / 64 * 64,
        }
    }

    /// Whether no stage has failed.
    fn run_tiles(&self, cpu: Cpu, shape: &[usize], row_axis: usize, out: Shared<u8>) -> bool {
        let ([rows, width], capacity) = (last_two(shape, 1), self.capacity());
        // A transposed operand is gathered best in tiles of many rows.
        let columns = width.min(if self.is_transposed { capacity / rows.min(32) } else { capacity }).max(1);
        let mut dense = [0; MAX_RANK];
        let mut stride = self.size as isize;
        let rows_at = shape.len().saturating_sub(2);
        assert!(row_axis <= rows_at, "the rows lie along no outer axis");
        for at in (0..shape.len()).rev() {
            let axis = if at == rows_at {
                row_axis
            } else if at == row_axis {
                rows_at
            } else {
                at
            };
            (dense[axis], stride) = (stride, stride * shape[axis] as isize);
        }
        let has_failed = AtomicBool::new(false);
        walk::tiles(cpu, shape, [capacity / columns, columns], &|tile: &Tile| {
            let first = out.get().wrapping_offset(tile.offset(&dense));
            let out = Rows { first, row_stride: dense[rows_at], is_repeated: false };
            let mut workspace = MaybeUninit::<Aligned<[u8; WORKSPACE]>>::uninit();
            // SAFETY: tiles are disjoint parts of the shape, which `run_erased` has checked the output against and
            // `Plan::new` the operands. None has more than `capacity` elements.
            if !unsafe {
                self.run_tile(cpu.isa, tile.size, &|strides| tile.offset(strides), out, workspace.as_mut_ptr().cast())
            } {
                has_failed.store(true, Ordering::Relaxed);
            }
        });
        !has_failed.into_inner()
    }

    /// Runs every stage on one tile, and says whether none has failed. `offset` gives the position of the tile's first
    /// element in an operand with these strides.
    ///
    /// # Safety
    /// The tile is not empty and lies within the shape. `out` is writable over it, and no other thread uses that part.
    /// `workspace` has room for [`Plan::capacity`] elements of every buffer, and the tile has no more unless no buffer
    /// is needed.
    unsafe fn run_tile(
        &self,
        isa: Isa,
        size: [usize; 2],
        offset: &dyn Fn(&[isize]) -> isize,
        out: Rows,
        workspace: *mut u8,
    ) -> bool {
        let (mut free, capacity) = (workspace, self.capacity());
        let mut buffer = |element: usize| {
            let first = free;
            free = free.wrapping_add(capacity * element);
            Rows { first, row_stride: (size[1] * element) as isize, is_repeated: false }
        };
        let mut values = [const { MaybeUninit::<Rows>::uninit() }; MOST_REGION_VALUES];
        for (position, input) in self.inputs.iter().enumerate() {
            values[position].write(match input {
                None => out,
                Some(input) if self.gathered >> position & 1 == 0 => input.rows(offset(input.strides)),
                Some(input) => {
                    let (from, strides) = (input.rows(offset(input.strides)).first, last_two(input.strides, 0));
                    let mut rows = buffer(input.size);
                    // One row stands for all that are the same.
                    let is_shared = strides[0] == 0 && !self.joins_rows;
                    if is_shared {
                        rows.row_stride = 0;
                    }
                    // SAFETY: the operand covers the tile, and the buffer has room for it.
                    unsafe {
                        gather(
                            isa,
                            input.size,
                            [if is_shared { 1 } else { size[0] }, size[1]],
                            from,
                            strides,
                            rows.first,
                        )
                    };
                    rows
                }
            });
        }
        for (position, stage) in self.stages.iter().enumerate() {
            let known = self.inputs.len() + position;
            let result = if position + 1 == self.stages.len() { out } else { buffer(stage.size) };
            // SAFETY: the inputs and the results of the earlier stages have been written.
            let earlier = unsafe { values[..known].assume_init_ref() };
            // SAFETY: `Plan::new` has checked the stage's operands and their sizes, and has had those gathered that the
            // stage cannot read as they lie. Each covers the tile, and the result is the output or a buffer of its own.
            if !unsafe { (stage.run)(isa, &Pass::new(stage, earlier, result, size)) } {
                return false;
            }
            values[known].write(result);
        }
        true
    }
}

/// Copies rows and columns of elements of `element` bytes to the start of `to`, in row-major order.
///
/// # Safety
/// They are readable at `from` through `strides`, and `to` is other memory with room for them.
unsafe fn gather(isa: Isa, element: usize, size: [usize; 2], from: *const u8, strides: [isize; 2], to: *mut u8) {
    // Copies of one row are made by doubling what is there, which moves whole vectors however short the row is.
    if strides[0] == 0 && size[0] > 1 {
        let (mut filled, all) = (size[1] * element, size[0] * size[1] * element);
        // SAFETY: the first row is among those given, and each later copy stays within `all` bytes of `to`.
        unsafe {
            gather(isa, element, [1, size[1]], from, strides, to);
            while filled < all {
                to.add(filled).copy_from_nonoverlapping(to, filled.min(all - filled));
                filled *= 2;
            }
        }
        return;
    }
    macro_rules! copy {
        ($word:ty) => {
            Plane::<$word> {
                size,
                from: from.cast(),
                from_strides: strides,
                to: to.cast(),
                to_strides: [size[1] as isize, 1],
            }
            .copy(isa)
        };
    }
    // SAFETY: each word has the size of an element, so the plane is the memory that this function is given.
    unsafe {
        match element {
            1 => copy!(u8),
            2 => copy!(u16),
            4 => copy!(u32),
            8 => copy!(u64),
            _ => {
                for at in 0..size[0] * size[1] {
                    let position = (at / size[1]) as isize * strides[0] + (at % size[1]) as isize * strides[1];
                    to.add(at * element).copy_from_nonoverlapping(from.offset(position * element as isize), element);
                }
            }
        }
    }
}
