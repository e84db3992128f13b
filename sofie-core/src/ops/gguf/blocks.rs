//! Reads bit fields out of quantised blocks. Every tensor here has a row for each block.

use sofie_base::ElementType::{F16, U4, U16, U32};

use crate::fallible::room_for;
use crate::ops::prelude::*;

const CODEBOOKS: &str = include_str!("codebooks.txt");

pub(super) struct Blocks<'a, 'w, 'm> {
    pub op: &'a mut Lowering<'w, 'm>,
    /// `[blocks, bytes]`
    pub bytes: Tensor,
    /// How many values a block holds.
    pub values: usize,
}

/// Fields of 1, 2, 4 or 8 bits, given as the first byte, the bits and the length of a run of bytes. Successive fields
/// fill the lowest bits of each byte of a run, then the next higher bits, and then go on to the next run.
#[derive(Clone, Copy)]
pub(super) struct Plane(pub usize, pub usize, pub usize);

impl Plane {
    /// Where the field `at` starts, in bits.
    fn position(self, at: usize) -> usize {
        let Self(start, bits, run) = self;
        let per_run = run * 8 / bits;
        8 * (start + at / per_run * run + at % run) + at % per_run / run * bits
    }
}

impl Blocks<'_, '_, '_> {
    /// `count` unsigned integers of `width` bits. `position(field, bit)` is where in the block that bit lies.
    pub fn fields(&mut self, count: usize, width: usize, position: impl Fn(usize, usize) -> usize) -> Result<Tensor> {
        let ty = match width {
            4 => U4,
            ..=8 => U8,
            9..=16 => U16,
            _ => U32,
        };
        let positions: Vec<usize> = (0..count * width).map(|at| position(at / width, at % width)).collect();
        // Constant values stay small constants, so that a matmul can keep them quantised.
        if let (Some(data), Some(size)) = (self.op.values.bytes(&self.bytes), self.bytes.shape[1].to_usize()) {
            let mut fields = room_for(data.len() / size * count * ty.size())?;
            for block in data.chunks_exact(size) {
                for bits in positions.chunks_exact(width) {
                    let field =
                        bits.iter().rev().fold(0, |field, at| field << 1 | u32::from(block[at / 8] >> (at % 8) & 1));
                    fields.extend_from_slice(&field.to_le_bytes()[..ty.size()]);
                }
            }
            return Ok(self.op.values.add(ty, &[self.bytes.shape[0].clone(), count.into()], Some(fields.into())));
        }
        let shape = [count.into(), width.into()];
        let sources = self.op.vector(positions.iter().map(|at| (at / 8) as i64).collect()).unflattened(0, &shape);
        let shifts = self.op.vector(positions.iter().map(|at| (at % 8) as u8).collect()).unflattened(0, &shape);
        let (bytes, targets) = (self.op.gather(&self.bytes, 1, &sources)?, self.op.iota(width)?);
        let bits = self
            .op
            .map([&bytes, &shifts, &targets], |[byte, shift, target]| ((byte >> shift) & 1).cast(I64) << target)?;
        let fields = self.op.reduce(&bits, Reduction::Sum, &[2])?;
        self.op.cast(&fields.indexed(2, 0), ty)
    }

    /// Fields that start at bit `first`, and lie `step` bits apart.
    pub fn every(&mut self, count: usize, width: usize, first: usize, step: usize) -> Result<Tensor> {
        self.fields(count, width, |at, bit| first + at * step + bit)
    }

    /// Integers whose lowest bits are in the first plane, and whose higher ones are in the next.
    pub fn planes(&mut self, count: usize, planes: &[Plane]) -> Result<Tensor> {
        let bits: Vec<(Plane, usize)> =
            planes.iter().flat_map(|&plane| (0..plane.1).map(move |bit| (plane, bit))).collect();
        self.fields(count, bits.len(), |at, bit| bits[bit].0.position(at) + bits[bit].1)
    }

    /// The `i8` from byte `start` on.
    pub fn signed(&mut self, count: usize, start: usize) -> Result<Tensor> {
        Ok(self.every(count, 8, 8 * start, 8)?.reinterpreted(I8))
    }

    /// One float of the type `ty`, as `f32`.
    pub fn float(&mut self, ty: ElementType, position: impl Fn(usize) -> usize) -> Result<Tensor> {
        let bits = self.fields(1, ty.bits() as usize, |_, bit| position(bit))?;
        let float = self.op.cast(&bits.reinterpreted(ty), F32)?;
        self.op.make_constant(&float);
        Ok(float)
    }

    /// The `f16` at byte `at`, as `f32`.
    pub fn half(&mut self, at: usize) -> Result<Tensor> {
        self.float(F16, |bit| 8 * at + bit)
    }

    /// The element of `table` at each index, as `f32`.
    pub fn lookup<T: Into<Scalar>>(&mut self, table: impl IntoIterator<Item = T>, indices: &Tensor) -> Result<Tensor> {
        self.lookup_runs(table, 1, indices)
    }

    /// The same for a table in which an index names `run` successive elements.
    pub fn lookup_runs<T: Into<Scalar>>(
        &mut self,
        table: impl IntoIterator<Item = T>,
        run: usize,
        indices: &Tensor,
    ) -> Result<Tensor> {
        let table = self.op.numbers(F32, table);
        let table = self.op.literal(table.unflattened(0, &[table.count().div_floor(run), run.into()]));
        self.op.gather(&table, 0, indices).and_then(|runs| self.op.flatten(&runs, 1..3))
    }

    /// The values of the entries that `indices` name in a codebook.
    pub fn codebook(&mut self, name: &str, indices: &Tensor) -> Result<Tensor> {
        let lines = CODEBOOKS.lines().skip_while(|line| line.split(':').next() != Some(name));
        let mut lines = lines.take_while(|line| !line.is_empty()).map(str::split_whitespace);
        let levels: Vec<i64> = lines.next().into_iter().flatten().filter_map(|word| word.parse().ok()).collect();
        let entries: Vec<&str> = lines.flatten().collect();
        let table = entries.iter().flat_map(|entry| entry.bytes()).map(|digit| levels[usize::from(digit - b'0')]);
        self.lookup_runs(table, entries[0].len(), indices)
    }

    /// Combines each of `values` with the parameter of its group. The groups are equally long.
    pub fn by_group(
        &mut self,
        values: &Tensor,
        parameters: &Tensor,
        combine: impl for<'e> FnOnce(Elem<'e>, Elem<'e>) -> Elem<'e>,
    ) -> Result<Tensor> {
        let groups = &parameters.shape[1];
        let grouped = values.unflattened(1, &[groups.clone(), values.shape[1].div_floor(groups)]);
        let y = self.op.map([&grouped, &parameters.unsqueezed(2)], |[value, parameter]| combine(value, parameter))?;
        self.op.flatten(&y, 1..3)
    }

    /// `(values - zero) · scales`, with a scale for each group.
    pub fn scaled(&mut self, values: &Tensor, zero: i64, scales: &Tensor) -> Result<Tensor> {
        self.op.make_constant(scales);
        self.by_group(values, scales, |value, scale| (value.cast(F32) - zero) * scale)
    }

    /// `values - zero` as multiples of the `f16` at byte `at`.
    pub fn multiples(&mut self, values: &Tensor, zero: i64, at: usize) -> Result<Tensor> {
        self.half(at).and_then(|unit| self.scaled(values, zero, &unit))
    }

    /// A whole block whose values in `planes` share `zero`, and the scale at byte `at`.
    pub fn symmetric(&mut self, at: usize, zero: i64, planes: &[Plane]) -> Result<Tensor> {
        self.planes(self.values, planes).and_then(|values| self.multiples(&values, zero, at))
    }

    /// A whole block whose values in `plane` name `levels`, which share the scale at byte `at`.
    pub fn through_table(&mut self, levels: &[i64], at: usize, plane: Plane) -> Result<Tensor> {
        let indices = self.planes(self.values, &[plane])?;
        self.lookup(levels.iter().copied(), &indices).and_then(|values| self.multiples(&values, 0, at))
    }
}
