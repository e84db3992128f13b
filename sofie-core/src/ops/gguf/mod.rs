//! `DequantizePacked`: the block formats of GGUF, each described by where its fields lie.

mod blocks;

use blocks::{Blocks, Plane};
use sofie_base::ElementType::{Bf16, F16};

use super::prelude::*;

operators! {
    "DequantizePacked" => dequantize_packed,
}

/// The values of a block, its bytes, and how it is decoded to `[blocks, values]` of `f32`.
type Format = (usize, usize, fn(&mut Blocks) -> Result<Tensor>);

const FORMATS: [(&str, Format); 27] = [
    ("gguf:q1_0", (128, 18, |b| b.through_table(&[-1, 1], 0, Plane(2, 1, 1)))),
    ("gguf:q2_0", (64, 18, |b| b.symmetric(0, 1, &[Plane(2, 2, 1)]))),
    ("gguf:q4_0", (32, 18, |b| b.symmetric(0, 8, &[Plane(2, 4, 16)]))),
    ("gguf:q4_1", (32, 20, |b| with_minimum(b, &[Plane(4, 4, 16)]))),
    ("gguf:q5_0", (32, 22, |b| b.symmetric(0, 16, &[Plane(6, 4, 16), Plane(2, 1, 1)]))),
    ("gguf:q5_1", (32, 24, |b| with_minimum(b, &[Plane(8, 4, 16), Plane(4, 1, 1)]))),
    ("gguf:q8_0", (32, 34, |b| signed_bytes(b, F16, 2))),
    ("gguf:q8_1", (32, 36, |b| signed_bytes(b, F16, 4))),
    ("gguf:q2_k", (256, 84, q2_k)),
    ("gguf:q3_k", (256, 110, q3_k)),
    ("gguf:q4_k", (256, 144, |b| with_six_bit_scales(b, &[Plane(16, 4, 32)]))),
    ("gguf:q5_k", (256, 176, |b| with_six_bit_scales(b, &[Plane(48, 4, 32), Plane(16, 1, 32)]))),
    ("gguf:q6_k", (256, 210, q6_k)),
    ("gguf:q8_k", (256, 292, |b| signed_bytes(b, F32, 4))),
    ("gguf:iq1_s", (256, 50, iq1_s)),
    ("gguf:iq1_m", (256, 56, iq1_m)),
    ("gguf:iq2_xxs", (256, 66, iq2_xxs)),
    ("gguf:iq2_xs", (256, 74, iq2_xs)),
    ("gguf:iq2_s", (256, 82, iq2_s)),
    ("gguf:iq3_xxs", (256, 98, iq3_xxs)),
    ("gguf:iq3_s", (256, 110, iq3_s)),
    ("gguf:iq4_nl", (32, 18, |b| b.through_table(&IQ4_LEVELS, 0, Plane(2, 4, 16)))),
    ("gguf:iq4_xs", (256, 136, iq4_xs)),
    ("gguf:tq1_0", (256, 54, tq1_0)),
    ("gguf:tq2_0", (256, 66, |b| b.symmetric(64, 1, &[Plane(0, 2, 32)]))),
    ("gguf:mxfp4", (32, 17, |b| fp4(b, 1, |byte| 2f64.powi(i32::from(byte) - 128)))),
    ("gguf:nvfp4", (64, 36, |b| fp4(b, 4, nvfp4_scale))),
];

const IQ4_LEVELS: [i64; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
/// Twice the values of `f4e2m1`.
const FP4_LEVELS: [i64; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

fn dequantize_packed(op: &mut Lowering) -> Result<Tensor> {
    op.need::<&str>("format")?;
    let ((values, bytes, decode), ty) = (op.choice("format", &FORMATS)?, op.get_or("output_dtype", F32)?);
    ensure!(matches!(ty, F32 | F64 | F16 | Bf16), "attribute \"output_dtype\" cannot be {ty}");
    let shape: Vec<usize> = op.need("shape")?;
    let has_whole_blocks = shape.last().is_some_and(|size| size.is_multiple_of(values));
    ensure!(has_whole_blocks, "the shape is {shape:?}, but its last size must be a multiple of {values}");
    let shape: Vec<Dim> = shape.into_iter().map(Dim::from).collect();
    let blocks = [shape.iter().product::<Dim>().div_floor(values), bytes.into()];
    let x = op.input_of(0, U8).and_then(|x| op.expect_shape(&x, &[&blocks[0] * bytes], "the input"))?;
    let y = decode(&mut Blocks { op, bytes: x.unflattened(0, &blocks), values })?;
    op.cast(&y, ty).and_then(|y| op.reshape(&y, &shape))
}

fn with_minimum(b: &mut Blocks, planes: &[Plane]) -> Result<Tensor> {
    let (y, minimum) = (b.symmetric(0, 0, planes)?, b.half(2)?);
    b.op.map([&y, &minimum], |[y, minimum]| y + minimum)
}

/// A scale of the type `ty`, and from byte `start` on the values as `i8`.
fn signed_bytes(b: &mut Blocks, ty: ElementType, start: usize) -> Result<Tensor> {
    let (scale, values) = (b.float(ty, |bit| bit)?, b.signed(b.values, start)?);
    b.scaled(&values, 0, &scale)
}

/// `values · scales - minima`. The scales are multiples of the `f16` at byte `at`, and the minima of the next.
fn with_minima(b: &mut Blocks, values: &Tensor, at: usize, scales: &Tensor, minima: &Tensor) -> Result<Tensor> {
    let (scales, minima) = (b.multiples(scales, 0, at)?, b.multiples(minima, 0, at + 2)?);
    let y = b.scaled(values, 0, &scales)?;
    b.by_group(&y, &minima, |y, minimum| y - minimum)
}

fn q2_k(b: &mut Blocks) -> Result<Tensor> {
    let (values, scales, minima) = (b.planes(256, &[Plane(16, 2, 32)])?, b.every(16, 4, 0, 8)?, b.every(16, 4, 4, 8)?);
    with_minima(b, &values, 80, &scales, &minima)
}

fn q3_k(b: &mut Blocks) -> Result<Tensor> {
    let values = b.planes(256, &[Plane(32, 2, 32), Plane(0, 1, 32)])?;
    let scales = b.planes(16, &[Plane(96, 4, 8), Plane(104, 2, 4)]).and_then(|scales| b.multiples(&scales, 32, 108))?;
    b.scaled(&values, 4, &scales)
}

/// Of eight scales, the first four are the low 6 bits of bytes 4 to 7. The others have their low 4 bits in bytes 12 to
/// 15, and the rest at the top of bytes 4 to 7. The minima lie alike, in bytes 8 to 11 and the top of 12 to 15.
fn with_six_bit_scales(b: &mut Blocks, planes: &[Plane]) -> Result<Tensor> {
    let mut six_bits = |first_byte: usize, nibble: usize| {
        b.fields(8, 6, |at, bit| match (at, bit) {
            (..4, _) => 8 * (first_byte + at) + bit,
            (_, ..4) => 8 * (8 + at) + 4 * nibble + bit,
            _ => 8 * (first_byte + at - 4) + bit + 2,
        })
    };
    let (scales, minima, values) = (six_bits(4, 0)?, six_bits(8, 1)?, b.planes(256, planes)?);
    with_minima(b, &values, 0, &scales, &minima)
}

fn q6_k(b: &mut Blocks) -> Result<Tensor> {
    let values = b.planes(256, &[Plane(0, 4, 64), Plane(128, 2, 32)])?;
    let scales = b.signed(16, 192).and_then(|scales| b.multiples(&scales, 0, 208))?;
    b.scaled(&values, 32, &scales)
}

fn iq4_xs(b: &mut Blocks) -> Result<Tensor> {
    let values = b.planes(256, &[Plane(8, 4, 16)]).and_then(|indices| b.lookup(IQ4_LEVELS, &indices))?;
    let scales = b.planes(8, &[Plane(4, 4, 1), Plane(2, 2, 1)]).and_then(|scales| b.multiples(&scales, 32, 0))?;
    b.scaled(&values, 0, &scales)
}

/// A byte is a fraction of 256 whose leading digits in base 3 are values. There are three runs of such bytes.
fn tq1_0(b: &mut Blocks) -> Result<Tensor> {
    let mut sources = Vec::new();
    for (bytes, digits) in [(0..32, 5), (32..48, 5), (48..52, 4)] {
        sources.extend((0..digits).flat_map(|digit| bytes.clone().map(move |byte| (byte, 3i32.pow(digit)))));
    }
    let (bytes, scale) = (b.fields(256, 8, |at, bit| 8 * sources[at].0 + bit)?, b.half(52)?);
    let powers = b.op.vector(sources.iter().map(|&(_, power)| power).collect());
    let values = b.op.map([&bytes, &powers], |[byte, power]| (((byte.cast(I32) * power) & 255) * 3) >> 8)?;
    b.scaled(&values, 1, &scale)
}

/// A byte with the scale of each of the `groups`, and then the values.
fn fp4(b: &mut Blocks, groups: usize, scale_of: fn(u8) -> f64) -> Result<Tensor> {
    let scales = b.every(groups, 8, 0, 8).and_then(|bytes| b.lookup((0..=255).map(scale_of), &bytes))?;
    let indices = b.planes(b.values, &[Plane(groups, 4, b.values / groups / 2)])?;
    let values = b.lookup(FP4_LEVELS, &indices)?;
    b.scaled(&values, 0, &scales)
}

/// Half the magnitude of an `f8e4m3fn`. Its pattern of NaN is 0 without the sign bit, and a number with it.
fn nvfp4_scale(byte: u8) -> f64 {
    let (exponent, fraction) = (i32::from(byte >> 3 & 15), f64::from(byte & 7) / 8.0);
    match exponent {
        _ if byte == 127 => 0.0,
        0 => fraction / 128.0,
        _ => (1.0 + fraction) * 2f64.powi(exponent - 8),
    }
}

/// `values · (2 × odd + 1) · unit · factor`, with one of `odd` for each group.
fn by_odd_multiples(b: &mut Blocks, values: &Tensor, odd: &Tensor, unit: &Tensor, factor: f64) -> Result<Tensor> {
    let scales = b.op.map([odd, unit], |[odd, unit]| unit * (odd.cast(F32) * 2.0 + 1.0) * factor)?;
    b.scaled(values, 0, &scales)
}

/// The entries of a codebook, each moved up by an eighth, or down where its group's flag is set.
fn iq1(b: &mut Blocks, indices: &Tensor, flags: &Tensor, scales: &Tensor, unit: &Tensor) -> Result<Tensor> {
    let (entries, shifts) = (b.codebook("iq1", indices)?, b.lookup([0.125, -0.125], flags)?);
    let values = b.by_group(&entries, &shifts, |entry, shift| entry + shift)?;
    by_odd_multiples(b, &values, scales, unit, 1.0)
}

fn iq1_s(b: &mut Blocks) -> Result<Tensor> {
    // Each group of four entries has 16 bits: the top 3 of each index, 3 of the scale, and the flag.
    const WORDS: usize = 8 * 34;
    let indices = b.fields(32, 11, |at, bit| match bit {
        ..8 => 8 * (2 + at) + bit,
        _ => WORDS + 16 * (at / 4) + 3 * (at % 4) + bit - 8,
    })?;
    let (scales, flags, unit) = (b.every(8, 3, WORDS + 12, 16)?, b.every(8, 1, WORDS + 15, 16)?, b.half(0)?);
    iq1(b, &indices, &flags, &scales, &unit)
}

fn iq1_m(b: &mut Blocks) -> Result<Tensor> {
    // Each entry has 4 bits: the top 3 of its index, and its flag. Four words of 16 bits follow, each with four scales
    // and a quarter of the unit.
    const NIBBLES: usize = 8 * 32;
    const WORDS: usize = 8 * 48;
    let indices = b.fields(32, 11, |at, bit| if bit < 8 { 8 * at + bit } else { NIBBLES + 4 * at + bit - 8 })?;
    let scales = b.fields(16, 3, |at, bit| WORDS + 16 * (at / 4) + 3 * (at % 4) + bit)?;
    let (flags, unit) = (b.every(32, 1, NIBBLES + 3, 4)?, b.float(F16, |bit| WORDS + 16 * (bit / 4) + 12 + bit % 4)?);
    iq1(b, &indices, &flags, &scales, &unit)
}

/// The entries of a codebook with their signs. Each 8 values have a field of `signs`, whose set bits negate. If it has
/// only 7 bits, the eighth makes their count even.
fn signed_entries(b: &mut Blocks, codebook: &str, indices: &Tensor, signs: &Tensor, bits: u32) -> Result<Tensor> {
    let factors = (0..1u32 << bits).flat_map(|field| {
        let field = if bits == 7 { field | (field.count_ones() % 2) << 7 } else { field };
        (0..8).map(move |bit| if field >> bit & 1 == 1 { -1.0 } else { 1.0 })
    });
    let (entries, factors) = (b.codebook(codebook, indices)?, b.lookup_runs(factors, 8, signs)?);
    b.op.map([&entries, &factors], |[entry, factor]| entry * factor)
}

/// Each 32 values have a word of 32 bits, from byte `start` on and `step` bytes apart: 4 × 7 signs, and a scale.
fn xxs(b: &mut Blocks, codebook: &str, indices: &Tensor, [start, step]: [usize; 2], factor: f64) -> Result<Tensor> {
    let signs = b.fields(32, 7, |at, bit| 8 * (start + step * (at / 4)) + 7 * (at % 4) + bit)?;
    let (scales, unit) = (b.every(8, 4, 8 * start + 28, 8 * step)?, b.half(0)?);
    let values = signed_entries(b, codebook, indices, &signs, 7)?;
    by_odd_multiples(b, &values, &scales, &unit, factor)
}

fn iq2_xxs(b: &mut Blocks) -> Result<Tensor> {
    let indices = b.fields(32, 8, |at, bit| 8 * (2 + 8 * (at / 4) + at % 4) + bit)?;
    xxs(b, "iq2_xxs", &indices, [6, 8], 0.125)
}

fn iq3_xxs(b: &mut Blocks) -> Result<Tensor> {
    let indices = b.planes(64, &[Plane(2, 8, 1)])?;
    xxs(b, "iq3_xxs", &indices, [66, 4], 0.25)
}

fn iq2_xs(b: &mut Blocks) -> Result<Tensor> {
    let (indices, signs) = (b.every(32, 9, 16, 16)?, b.every(32, 7, 25, 16)?);
    let (scales, unit) = (b.planes(16, &[Plane(66, 4, 1)])?, b.half(0)?);
    let values = signed_entries(b, "iq2_xs", &indices, &signs, 7)?;
    by_odd_multiples(b, &values, &scales, &unit, 0.125)
}

fn iq2_s(b: &mut Blocks) -> Result<Tensor> {
    let (indices, signs) = (b.planes(32, &[Plane(2, 8, 1), Plane(66, 2, 1)])?, b.planes(32, &[Plane(34, 8, 1)])?);
    let (scales, unit) = (b.planes(16, &[Plane(74, 4, 1)])?, b.half(0)?);
    let values = signed_entries(b, "iq2_s", &indices, &signs, 8)?;
    by_odd_multiples(b, &values, &scales, &unit, 0.125)
}

fn iq3_s(b: &mut Blocks) -> Result<Tensor> {
    let (indices, signs) = (b.planes(64, &[Plane(2, 8, 1), Plane(66, 1, 1)])?, b.planes(32, &[Plane(74, 8, 1)])?);
    let (scales, unit) = (b.planes(8, &[Plane(106, 4, 1)])?, b.half(0)?);
    let values = signed_entries(b, "iq3_s", &indices, &signs, 8)?;
    by_odd_multiples(b, &values, &scales, &unit, 1.0)
}
