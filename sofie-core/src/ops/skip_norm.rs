//! The layer normalisations of `com.microsoft` that first add up their input.

use super::normalization::statistics;
use super::prelude::*;
use super::quantized_layers::dequantize;

operators! {
    "EmbedLayerNormalization" in "com.microsoft" => embed,
    "QEmbedLayerNormalization" in "com.microsoft" => quantized_embed,
    "SkipLayerNormalization" in "com.microsoft" => |op| skip(op, true),
    "SkipSimplifiedLayerNormalization" in "com.microsoft" => |op| skip(op, false),
}

const EPSILON: f32 = 1e-12;

/// The norm of `input + bias + skip`, its statistics, and that sum.
fn skip(op: &mut Lowering, centred: bool) -> Result<Vec<Tensor>> {
    let (ty, x) = (op.input_of(0, Class::Float)?.ty, op.ranked(0, 2..=3)?);
    let (scale, shift) = (op.input(2)?, if centred { op.optional(3)? } else { None });
    let mut sum = op.widen(&x)?;
    // The bias comes first, so that the matmul before it can take in both terms.
    for term in [op.optional(if centred { 4 } else { 3 })?, Some(op.input(1)?)].into_iter().flatten() {
        let term = op.widen(&term)?;
        let term = op.broadcast_to(&term, &x.shape)?;
        sum = op.map([&sum, &term], |[sum, term]| sum + term)?;
    }
    let epsilon = op.get_or("epsilon", EPSILON)?;
    let y = op.norm(&sum, epsilon, centred, Some(&scale), shift.as_ref())?;
    let mut outputs = vec![op.cast(&y, ty)?];
    if op.output_count() > 1 {
        let statistics = statistics(op, &sum, &[x.rank() - 1], epsilon, centred, F32)?;
        outputs.extend((!centred).then(|| op.filled(F32, &statistics[0].shape, 0)));
        outputs.extend(statistics);
        outputs.push(op.cast(&sum, ty)?);
    }
    Ok(outputs)
}

fn embed(op: &mut Lowering) -> Result<[Tensor; 3]> {
    op.ignore(&["mask_index_type"]);
    let (ty, positions) = (op.input_of(2, Class::Float)?.ty, op.optional(8)?);
    let [y, lengths, sum] = embedded(op, positions, |op, x, _| op.widen(x))?;
    Ok([op.cast(&y, ty)?, lengths, op.cast(&sum, ty)?])
}

/// The scales of the inputs 2 to 6 are the inputs from 8 on, and their zero points those from 13 on.
fn quantized_embed(op: &mut Lowering) -> Result<[Tensor; 2]> {
    let [y, lengths, _] = embedded(op, None, |op, x, at| dequantize(op, x, at + 6, at + 11))?;
    Ok([y, lengths])
}

/// The norm of the embeddings of words, positions and segments, the length of each sequence, and the embeddings' sum.
/// `floats` converts values that come from the input with the given number.
fn embedded(
    op: &mut Lowering,
    positions: Option<Tensor>,
    floats: fn(&mut Lowering, &Tensor, usize) -> Result<Tensor>,
) -> Result<[Tensor; 3]> {
    let words = op.ranked(0, 2..=2)?;
    let positions = match positions {
        Some(positions) => positions,
        None => op.iota(&words.shape[1])?,
    };
    let mut lookups = vec![(2, words.clone()), (3, positions)];
    lookups.extend(op.optional(1)?.map(|segments| (4, segments)));
    // Without segments their table is not used.
    op.optional(4)?;
    let shape = [&words.shape[..], &op.ranked(2, 2..=2)?.shape[1..]].concat();
    let mut terms = Vec::new();
    for (at, indices) in lookups {
        let table = op.ranked(at, 2..=2)?;
        let embeddings = op.gather(&table, 0, &indices).and_then(|embeddings| floats(op, &embeddings, at))?;
        terms.push(op.broadcast_to(&embeddings, &shape)?);
    }
    let sum = op.map_all(&terms, |all| all[1..].iter().fold(all[0], |sum, &term| sum + term))?;
    let mut parameter = |at| op.input(at).and_then(|x| floats(op, &x, at));
    let (scale, shift, epsilon) = (parameter(5)?, parameter(6)?, op.get_or("epsilon", EPSILON)?);
    let y = op.norm(&sum, epsilon, true, Some(&scale), Some(&shift))?;
    let lengths = match op.optional(7)? {
        Some(mask) => {
            let mask = op.expect_shape(&mask, &words.shape, "the mask")?;
            let ones = op.map([&mask], |[mask]| mask.equals(1).cast(I32))?;
            op.reduce(&ones, Reduction::Sum, &[1])?.indexed(1, 0)
        }
        None => op.filled(I32, &words.shape[..1], 0),
    };
    Ok([y, lengths, sum])
}
