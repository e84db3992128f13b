//! Small integers packed into the bits of larger words, the first in the lowest bits.

use sofie_base::ElementType::{U4, U32};

use super::axes::natural;
use super::prelude::*;

operators! {
    "Pack" => pack,
    "Unpack" => unpack,
}

/// Each group of `digits` values is one number in base `radix`, which takes `bits` bits.
struct Grouping {
    radix: i64,
    digits: usize,
    bits: usize,
}

impl Grouping {
    fn of(op: &mut Lowering) -> Result<Self> {
        let (radix, digits) = match (op.get::<usize>("bits")?, op.get::<i64>("radix")?, op.get::<usize>("group_size")?)
        {
            (Some(bits @ 1..=8), None, None) => (1 << bits, 1),
            (None, Some(radix @ 2..=256), Some(digits @ 1..)) => (radix, digits),
            _ => bail!("it needs either bits from 1 to 8, or a radix from 2 to 256 and a positive group_size"),
        };
        let Some(numbers) = u32::try_from(digits).ok().and_then(|digits| i64::checked_pow(radix, digits)) else {
            bail!("a group of {digits} values in radix {radix} does not fit in 63 bits")
        };
        Ok(Self { radix, digits, bits: (numbers - 1).ilog2() as usize + 1 })
    }

    /// What each digit of a group is worth.
    fn powers(&self, op: &mut Lowering) -> Tensor {
        let powers = op.vector((0..self.digits as u32).map(|digit| self.radix.pow(digit)).collect());
        op.literal(powers)
    }
}

fn pack(op: &mut Lowering) -> Result<Tensor> {
    let (x, grouping, ty) = (op.input_of(0, U8)?, Grouping::of(op)?, op.get_or("output_type", U8)?);
    ensure!(matches!(ty, U8 | U32), "attribute \"output_type\" must be u8 or u32, but is {ty}");
    let (axis, word_bits) = (op.axis(-1, x.rank())?, ty.bits() as usize);
    let (last, count) = (x.rank() - 1, x.shape[axis].div_ceil(grouping.digits));
    let x = x.moved(axis, last);
    let padding = op.filled(U8, &x.sliced(last, 0, (&count * grouping.digits - &x.shape[last]).max(0)).shape, 0);
    let digits = op.concat(&[x, padding], last)?.unflattened(last, &[count.clone(), grouping.digits.into()]);
    let powers = grouping.powers(op);
    let terms = op.map([&digits, &powers], |[digit, power]| digit.cast(I64) * power)?;
    let groups = op.reduce(&terms, Reduction::Sum, &[last + 1])?.indexed(last + 1, 0);
    let words = regroup_bits(op, &groups, grouping.bits, word_bits, (count * grouping.bits).div_ceil(word_bits))?;
    op.cast(&words.moved(last, axis), ty)
}

fn unpack(op: &mut Lowering) -> Result<Tensor> {
    let (x, grouping) = (op.input(0)?, Grouping::of(op)?);
    ensure!(matches!(x.ty, U8 | U32), "the input must be u8 or u32, but is {x}");
    let (axis, word_bits) = (op.axis(-1, x.rank())?, x.ty.bits() as usize);
    let count = op.input_of(1, I64).and_then(|count| op.int(&count)).and_then(|count| natural(op, &count))?;
    let (last, groups) = (x.rank() - 1, count.div_ceil(grouping.digits));
    let (needed, given) = ((&groups * grouping.bits).div_ceil(word_bits), &x.shape[axis]);
    op.require(needed.equals(given), "{} values take {} words, but the axis has {}", &[&count, &needed, given])?;

    let words = x.moved(axis, last);
    let values = if x.ty == U8 && grouping.digits == 1 && 8 % grouping.bits == 0 {
        split_bytes(op, &words, grouping.bits)?
    } else {
        let (groups, powers) = (regroup_bits(op, &words, word_bits, grouping.bits, groups)?, grouping.powers(op));
        let digits =
            op.map([&groups.unsqueezed(last + 1), &powers], |[group, power]| group / power % grouping.radix)?;
        op.flatten(&digits, last..last + 2)?
    };
    op.cast(&values.sliced(last, 0, count).moved(last, axis), U8)
}

/// Takes the last axis of `x` as a stream of fields of `from` bits, and cuts it into `count` fields of `to` bits, as
/// `i64`. Zeros follow the stream.
fn regroup_bits(op: &mut Lowering, x: &Tensor, from: usize, to: usize, count: Dim) -> Result<Tensor> {
    let last = x.rank() - 1;
    let most_overlapped =
        if from.is_multiple_of(to) || to.is_multiple_of(from) { to.div_ceil(from) } else { to / from + 2 };
    let (from, to, length) = (from as i64, to as i64, op.size(I64, &x.shape[last])?);
    let (fields, overlaps) = (op.iota(count)?.unsqueezed(1), op.iota(most_overlapped)?);
    let sources = op.map([&fields, &overlaps], |[field, overlap]| field * to / from + overlap)?;
    let clamped = op.map([&sources, &length], |[source, length]| source.min(length - 1))?;
    let pieces = op.gather(x, last, &clamped)?;
    let pieces = op.map([&pieces, &fields, &sources, &length], |[piece, field, source, length]| {
        let shift = source * from - field * to;
        let moved = (piece.cast(I64) >> (-shift).max(0)) << shift.clamp(0, 63);
        source.lt(length).select(moved & (i64::MAX >> (63 - to)), 0)
    })?;
    // The pieces have no bit in common, so their sum joins them.
    Ok(op.reduce(&pieces, Reduction::Sum, &[last + 1])?.indexed(last + 1, 0))
}

/// The values of 1, 2, 4 or 8 `bits` in the bytes along the last axis. Those of a constant are a constant, which is of
/// `u4` if they fit, so that a matmul can keep them packed.
pub(super) fn split_bytes(op: &mut Lowering, bytes: &Tensor, bits: usize) -> Result<Tensor> {
    if bits == 8 {
        return Ok(bytes.clone());
    }
    let (last, per_byte, mask) = (bytes.rank() - 1, 8 / bits, u8::MAX >> (8 - bits));
    let shape = bytes.sliced(last, 0, &bytes.shape[last] * per_byte).shape;
    let Some(data) = op.values.bytes(bytes) else {
        let shifts = op.numbers(U8, (0..8i64).step_by(bits));
        let values =
            op.map([&bytes.unsqueezed(last + 1), &shifts], |[byte, shift]| (byte >> shift) & i64::from(mask))?;
        return op.reshape(&values, &shape);
    };
    let mut values = crate::fallible::zeros(data.len() * per_byte)?;
    for at in 0..per_byte {
        for (value, byte) in values.iter_mut().skip(at).step_by(per_byte).zip(&data) {
            *value = byte >> (at * bits) & mask;
        }
    }
    Ok(op.values.add_vec(U4, values).unflattened(0, &shape))
}
