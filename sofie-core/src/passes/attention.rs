//! Recognises `softmax(scale · Q Kᵀ + mask) V` among matmuls, maps and copies, and makes it one [`Attention`].

use sofie_base::ElementType::F32;

use super::band;
use super::term::{Term, viewed_as};
use crate::ir::builder::Builder;
use crate::ir::expr::{Binary, Expr, Unary};
use crate::ir::fields::Operation;
use crate::ir::{Attention, Band, MatMul, Node, Precision, Program, Softmax, Tensor};
use crate::{Dim, Result};

/// The most scales and masks between the first matmul and the softmax, and the most terms of one mask.
const MOST_STEPS: usize = 4;
/// Added to a score, a number below this leaves nothing of it.
const OVERWHELMING: f64 = -1e30;

pub fn recognize_attention(program: &mut Program) -> Result<()> {
    program.rewrite(|b, node| {
        if let Some(found) = spelled_out(b, &node) {
            return found.build(b, &node.outputs[0]);
        }
        match node.copied().and_then(|x| Some((x, writing_copy(b, x, &node.outputs[0])?))) {
            Some((x, (attention, output))) => b.absorb_producer(x, attention, output),
            None => b.push(node),
        }
        Ok(())
    })
}

/// Something that is done to the scores. `M` is the mask: a [`Term`], or the [`MaskMap`] that computes it.
enum Masking<M> {
    /// The mask times the number is added.
    Add(M, f64),
    /// Where the mask is `when`, the score becomes `fill`.
    Fill { mask: M, when: bool, fill: f64 },
}

/// An expression and its inputs. A mask may be only a part of a map of the model's, and then is no tensor yet.
type MaskMap = (Expr, Vec<Tensor>);

/// The scores, taken apart.
struct Scores<'b> {
    queries: Tensor,
    keys: Tensor,
    scale: f64,
    masks: Vec<Masking<Term<'b>>>,
    matmul: &'b Node,
}

/// An attention that still lacks its mask.
struct Found {
    attention: Attention,
    masks: Vec<Masking<MaskMap>>,
    /// The first matmul and the softmax.
    replaced: [Node; 2],
}

/// The operands of a matmul of `f32` without a bias.
fn factors(node: &Node) -> Option<[&Tensor; 2]> {
    node.get::<MatMul>().filter(|matmul| matmul.bias.is_none())?.floats()
}

/// The attention whose second matmul `node` is.
fn spelled_out(b: &Builder, node: &Node) -> Option<Found> {
    let [weights, values] = factors(node)?;
    let guarded = without_nan_guard(&Term::of(b, weights));
    let nan_to_zero = guarded.is_some();
    let (softmax, seen) = guarded.unwrap_or_else(|| Term::of(b, weights)).producer()?;
    let logits = &softmax.get::<Softmax>().filter(|softmax| !softmax.log)?.x;
    // If the weights are needed anyway, two matmuls are as good.
    let is_private = b.reads(weights) == 0 && b.reads(&seen) <= 1 + usize::from(nan_to_zero);
    let (written, last) = (&softmax.outputs[0], seen.rank() - 1);
    let is_over_keys = seen.permuted(&[last]).is_laid_out_like(&written.permuted(&[written.rank() - 1]));
    if !is_private || !is_over_keys || b.values.is_constant(values) {
        return None;
    }
    // Heads may be one axis here and two where the mask is added.
    let earlier = std::iter::successors(Some(softmax), |node| b.producer(node.operands().first()?)).take(MOST_STEPS);
    let shapes = [&seen.shape].into_iter().chain(earlier.map(|node| &node.outputs[0].shape));
    shapes.filter(|shape| shape.ends_with(&seen.shape[last - 1..])).find_map(|shape| {
        let [seen, values] = [&seen, values].map(|x| in_batch(x, &shape[..shape.len() - 2]));
        let scores = Scores::of(b, &Term::of(b, &viewed_as(logits, written, &seen?)?), MOST_STEPS)?;
        scores.into_attention(b, values?, nan_to_zero, softmax)
    })
}

/// The `x` of `if x is NaN { 0 } else { x }`.
fn without_nan_guard<'b>(y: &Term<'b>) -> Option<Term<'b>> {
    let [condition, zero, x] = y.select()?;
    let compared = condition.unary(Unary::Not)?.binary(Binary::Equal)?;
    (zero.constant() == Some(0.0) && compared.iter().all(|side| side.is(&x))).then_some(x)
}

impl<'b> Scores<'b> {
    /// Follows `scores` back through at most `steps` scales and masks to a matmul.
    fn of(b: &'b Builder, scores: &Term<'b>, steps: usize) -> Option<Self> {
        if let Some((matmul, seen)) = scores.producer().filter(|(node, _)| factors(node).is_some()) {
            let [queries, keys] = queries_and_keys(matmul, &seen)?;
            let is_private = b.reads(&seen) == 1 && !b.values.is_constant(&keys);
            return is_private.then(|| Self { queries, keys, scale: 1.0, masks: vec![], matmul });
        }
        let inner = |term: &Term<'b>| Self::of(b, term, steps.checked_sub(1)?);
        let masked = |term: &Term<'b>, mask: Masking<Term<'b>>| {
            let mut found = inner(term)?;
            found.masks.push(mask);
            Some(found)
        };
        if let Some((term, factor)) = scores.scaled().filter(|(_, factor)| is_modest(*factor)) {
            let mut found = inner(&term)?;
            found.scale *= factor;
            for mask in &mut found.masks {
                let (Masking::Add(_, number) | Masking::Fill { fill: number, .. }) = mask;
                *number *= factor;
            }
            return Some(found);
        }
        if let Some([mask, yes, no]) = scores.select() {
            return match (yes.constant(), no.constant()) {
                (Some(fill), _) => masked(&no, Masking::Fill { mask, when: true, fill }),
                (_, Some(fill)) => masked(&yes, Masking::Fill { mask, when: false, fill }),
                _ => None,
            };
        }
        if let Some([x, mask]) = scores.binary(Binary::Sub) {
            return masked(&x, Masking::Add(mask, -1.0));
        }
        scores.either(Binary::Add, |x, mask| masked(x, Masking::Add(mask.clone(), 1.0)))
    }

    /// `None` unless the masks can be joined into one that is added, or are one that replaces scores.
    fn into_attention(mut self, b: &Builder, values: Tensor, nan_to_zero: bool, softmax: &Node) -> Option<Found> {
        let can_add = |mask: &Masking<Term>| match *mask {
            Masking::Add(..) => true,
            Masking::Fill { fill, .. } => fill <= OVERWHELMING,
        };
        let can_replace = matches!(self.masks[..], [Masking::Fill { fill, .. }] if fill as f32 != 0.0);
        if !can_replace && !self.masks.iter().all(can_add) {
            return None;
        }
        let band = self.take_band(b);
        let mask_replaces = can_replace && !self.masks.is_empty();
        let Self { queries, keys, scale, masks, matmul } = self;
        let (scale, mask, group) = (scale as f32, None, None);
        let precision = matmul.get::<MatMul>().map_or(Precision::Full, |matmul| matmul.precision);
        let attention =
            Attention { queries, keys, values, mask, scale, band, group, mask_replaces, nan_to_zero, precision };
        let masks = masks.into_iter().map(|mask| match mask {
            Masking::Add(mask, factor) => Masking::Add(mask.to_map(), factor),
            Masking::Fill { mask, when, fill } => Masking::Fill { mask: mask.to_map(), when, fill },
        });
        Some(Found { attention, masks: masks.collect(), replaced: [matmul.clone(), softmax.clone()] })
    }

    /// Removes the masks that only hide the keys outside a band, and gives that band.
    fn take_band(&mut self, b: &Builder) -> Band {
        let (is_alone, last) = (self.masks.len() == 1, self.queries.rank() - 2);
        let (queries, keys) = (&self.queries.shape[last], &self.keys.shape[last]);
        let mut band = Band::default();
        // A finite penalty hides a key only as long as a key without one is left.
        let mut narrow_to = |found: Option<(Band, f64)>, is_alone: bool| {
            let Some((found, penalty)) = found else { return false };
            let hides = penalty == f64::NEG_INFINITY
                || penalty <= OVERWHELMING && is_alone && band::leaves_a_key(&found, queries, keys);
            let Some(narrower) = band::intersection(&band, &found).filter(|_| hides) else { return false };
            band = narrower;
            true
        };
        let mut kept = Vec::new();
        for masking in std::mem::take(&mut self.masks) {
            match masking {
                Masking::Fill { ref mask, when, fill } => {
                    if !(is_alone && narrow_to(band::where_equal(b, mask, !when).map(|found| (found, fill)), true)) {
                        kept.push(masking);
                    }
                }
                Masking::Add(mask, factor) => {
                    let mut terms = summands(&mask);
                    let count = terms.len();
                    terms.retain(|term| {
                        let found = band::where_zero(b, term).map(|(found, penalty)| (found, penalty * factor));
                        !narrow_to(found, is_alone && count == 1)
                    });
                    // A sum that is left whole may be shared with other layers.
                    let terms = if terms.len() == count { vec![mask] } else { terms };
                    kept.extend(terms.into_iter().map(|term| Masking::Add(term, factor)));
                }
            }
        }
        self.masks = kept;
        band
    }
}

/// The terms that `mask` is the sum of.
fn summands<'b>(mask: &Term<'b>) -> Vec<Term<'b>> {
    let mut terms = vec![mask.clone()];
    while let Some([rest, last]) = terms[0].binary(Binary::Add).filter(|_| terms.len() < MOST_STEPS) {
        terms.splice(..1, [rest, last]);
    }
    terms
}

/// Whether a factor can be applied earlier or later without a risk of overflow.
fn is_modest(factor: f64) -> bool {
    (1e-4..1e4).contains(&factor.abs())
}

/// The queries and the keys whose dot products are `seen`, a view of the output of `matmul`.
fn queries_and_keys(matmul: &Node, seen: &Tensor) -> Option<[Tensor; 2]> {
    let ([left, right], written, last) = (factors(matmul)?, &matmul.outputs[0], seen.rank() - 1);
    let own = written.rank() - 1;
    // Without its inner axis, each operand can be seen in the shape of the scores.
    let operand = |x: &Tensor, inner: usize, constant_along: usize| {
        let firsts = viewed_as(&x.sliced(inner, 0, 1).broadcast(&written.shape), written, seen)?;
        if !firsts.repeats_along(constant_along) {
            return None;
        }
        let mut rows = firsts.indexed(constant_along, 0).repeated(last, &x.shape[inner]);
        rows.strides[last] = x.strides[inner].clone();
        Some(rows)
    };
    Some([operand(left, own, last)?, operand(right, own - 1, last - 1)?])
}

/// A stack of matrices with other leading axes.
fn in_batch(x: &Tensor, batch: &[Dim]) -> Option<Tensor> {
    let (own, matrix) = x.shape.split_at(x.rank() - 2);
    if own == batch {
        return Some(x.clone());
    }
    x.reshaped(&[batch, matrix].concat()).filter(|_| own.iter().product::<Dim>() == batch.iter().product())
}

/// The attention with other leading axes for all its operands.
fn all_in_batch(attention: &Attention, batch: &[Dim]) -> Option<Attention> {
    let mut attention = attention.clone();
    for x in attention.operands_mut() {
        *x = in_batch(x, batch)?;
    }
    Some(attention)
}

impl Found {
    fn build(self, b: &mut Builder, output: &Tensor) -> Result<()> {
        self.replaced.iter().rev().for_each(|node| b.credit(node));
        let mut total: Option<Tensor> = None;
        for masking in self.masks {
            let (Masking::Add((expr, inputs), _) | Masking::Fill { mask: (expr, inputs), .. }) = &masking;
            let mask = b.map_expr(expr, inputs)?;
            let before = total.clone().unwrap_or_else(|| b.scalar(F32, -0.0));
            total = Some(match masking {
                Masking::Add(_, 1.0) if total.is_none() => mask,
                Masking::Add(_, factor) => b.map([&before, &mask], |[sum, mask]| sum + mask * factor)?,
                Masking::Fill { when: true, fill, .. } => {
                    b.map([&before, &mask], |[sum, mask]| mask.select(sum.like(fill), sum))?
                }
                Masking::Fill { when: false, fill, .. } => {
                    b.map([&before, &mask], |[sum, mask]| mask.select(sum, fill))?
                }
            });
        }
        let mask = total.filter(|mask| b.values.uniform(mask).is_none_or(|value| value.to_f64() != 0.0));
        let attention = Attention { mask, ..self.attention };
        let batch = &attention.queries.shape[..attention.queries.rank() - 2];
        let output = Tensor::dense(output.value, F32, &[batch, &output.shape[output.rank() - 2..]].concat());
        let (attention, output) = without_copies(b, attention, output);
        b.add_into(attention, vec![output]);
        Ok(())
    }
}

/// The attention and its output, with the copies and the scales before queries, keys and values absorbed.
fn without_copies(b: &Builder, mut attention: Attention, mut output: Tensor) -> (Attention, Tensor) {
    for _ in 0..2 {
        for (x, takes_scale) in
            [(&mut attention.queries, true), (&mut attention.keys, true), (&mut attention.values, false)]
        {
            let mut term = Term::of(b, x);
            let scaled = term.scaled().filter(|(inner, factor)| inner.tensor().is_some() && is_modest(*factor));
            if let Some((inner, factor)) = scaled.filter(|_| takes_scale) {
                (term, attention.scale) = (inner, (f64::from(attention.scale) * factor) as f32);
            }
            *x = term.original().unwrap_or_else(|| x.clone());
        }
        // A copy that remains merges axes of heads, such as those of a group. While they are apart, no copy is needed.
        let split = [&attention.queries, &attention.keys, &attention.values].into_iter().find_map(|x| {
            let copy = b.producer(x).filter(|node| node.copied().is_some())?;
            let batch = copy.outputs[0].shape.split_last_chunk::<2>()?.0;
            all_in_batch(&attention, batch).zip(in_batch(&output, batch)).filter(|_| batch.len() > output.rank() - 2)
        });
        let Some(split) = split else { break };
        (attention, output) = split;
    }
    attention.find_group();
    (attention, output)
}

/// The attention that writes `x`, changed to write `copy`, which is a transposed copy of `x`.
fn writing_copy(b: &Builder, x: &Tensor, copy: &Tensor) -> Option<(Attention, Tensor)> {
    let node = b.sole_producer(x).filter(|_| x.ty == F32)?;
    let (attention, written) = (node.get::<Attention>()?, &node.outputs[0]);
    let split = x.permuted(&x.memory_order()?).shape;
    let batches = [&written.shape[..written.rank() - 2], &split[..split.len().saturating_sub(2)]];
    let (attention, output) = batches.into_iter().find_map(|batch| {
        let output = copy.seen_as(x, &in_batch(written, batch)?)?;
        let has_whole_rows = output.strides[output.rank() - 1].is(1) && output.memory_order().is_some();
        all_in_batch(attention, batch).zip(has_whole_rows.then_some(output))
    })?;
    Some(without_copies(b, attention, output))
}
