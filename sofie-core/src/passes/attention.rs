//! Recognises `softmax(scale · Q Kᵀ + mask) V` among products, maps and copies, and makes it one `Attention`.

use sofie_base::ElementType::F32;

use super::term::{Term, reframed};
use crate::ir::builder::Builder;
use crate::ir::expr::{Binary, Expr, Unary};
use crate::ir::{Attention, Epilogue, Node, Primitive, Program, Tensor};
use crate::{Dim, Result};

/// The most scales and masks between the product and the softmax.
const MOST_STEPS: usize = 4;
/// Added to a score, a number below this leaves nothing of it.
const OVERWHELMING: f64 = -1e30;

pub fn recognise_attention(program: &mut Program) -> Result<()> {
    program.rewrite(|b, node| {
        if let Some(found) = spelled_out(b, &node) {
            return found.build(b, &node);
        }
        match with_copy(b, &node) {
            Some(merged) => {
                b.take_producer(&node.inputs[0]);
                b.push_merged(merged);
            }
            None => b.push(node),
        }
        Ok(())
    })
}

/// Something that is done to the scores. A map stands for the mask, because that may be only a part of one.
enum Masking {
    /// The map's result times the number is added.
    Add((Expr, Vec<Tensor>), f64),
    /// Where the map's result is `when`, the score becomes `fill`.
    Fill { condition: (Expr, Vec<Tensor>), when: bool, fill: f64 },
}

struct Found {
    /// Queries, keys and values.
    operands: Vec<Tensor>,
    scale: f64,
    masks: Vec<Masking>,
    nan_to_zero: bool,
    /// The first product and the softmax.
    replaced: Vec<Node>,
}

fn is_plain_product(node: &Node) -> bool {
    node.primitive == Primitive::MatMul(Epilogue::default()) && node.outputs[0].ty == F32
}

/// The attention whose last product `node` is.
fn spelled_out(b: &Builder, node: &Node) -> Option<Found> {
    let [weights, v] = &Some(node).filter(|node| is_plain_product(node))?.inputs[..] else { return None };
    let guarded = unguarded(&Term::of(b, weights));
    let nan_to_zero = guarded.is_some();
    let (softmax, seen) = guarded.unwrap_or_else(|| Term::of(b, weights)).producer()?;
    // If the weights are needed anyway, two products are as good.
    let is_private = b.reads(weights) == 0 && b.reads(&seen) <= 1 + usize::from(nan_to_zero);
    if softmax.primitive != (Primitive::Softmax { log: false }) || !is_private || b.values.is_constant(v) {
        return None;
    }
    let (written, last) = (&softmax.outputs[0], seen.rank() - 1);
    if !seen.permuted(&[last]).is_laid_out_like(&written.permuted(&[written.rank() - 1])) {
        return None;
    }
    // Heads may be one axis here and two where the mask is added.
    let earlier = std::iter::successors(Some(softmax), |node| b.producer(node.inputs.first()?)).take(MOST_STEPS);
    let shapes = [&seen.shape].into_iter().chain(earlier.map(|node| &node.outputs[0].shape));
    shapes.filter(|shape| shape.ends_with(&seen.shape[last - 1..])).find_map(|shape| {
        let [seen, v] = [&seen, v].map(|x| in_batch(x, &shape[..shape.len() - 2]));
        let scores = Term::of(b, &reframed(&softmax.inputs[0], written, &seen?)?);
        let mut found = scores_of(b, &scores, MOST_STEPS).filter(Found::has_one_mask)?;
        found.operands.push(v?);
        found.replaced.push(softmax.clone());
        Some(Found { nan_to_zero, ..found })
    })
}

/// The `x` of `if x is NaN { 0 } else { x }`.
fn unguarded<'b>(y: &Term<'b>) -> Option<Term<'b>> {
    let [condition, zero, x] = y.select()?;
    let compared = condition.unary(Unary::Not)?.binary(Binary::Equal)?;
    (zero.constant() == Some(0.0) && compared.iter().all(|side| side.is(&x))).then_some(x)
}

/// The queries, the keys, the scale and the masks that make `scores`.
fn scores_of(b: &Builder, scores: &Term, steps: usize) -> Option<Found> {
    if let Some((product, seen)) = scores.producer().filter(|(node, _)| is_plain_product(node)) {
        let operands = factors(product, &seen).filter(|[_, k]| b.reads(&seen) == 1 && !b.values.is_constant(k))?;
        let replaced = vec![product.clone()];
        return Some(Found { operands: operands.into(), scale: 1.0, masks: vec![], nan_to_zero: false, replaced });
    }
    let inner = |term: &Term| scores_of(b, term, steps.checked_sub(1)?);
    let masked = |term: &Term, mask| inner(term).map(|mut found| (found.masks.push(mask), found).1);
    if let Some((term, factor)) = scores.scaled().filter(|(_, factor)| is_modest(*factor)) {
        let mut found = inner(&term)?;
        found.scale *= factor;
        for mask in &mut found.masks {
            let (Masking::Add(_, number) | Masking::Fill { fill: number, .. }) = mask;
            *number *= factor;
        }
        return Some(found);
    }
    if let Some([condition, yes, no]) = scores.select() {
        let (term, when, fill) =
            yes.constant().map(|fill| (&no, true, fill)).or(no.constant().map(|fill| (&yes, false, fill)))?;
        return masked(term, Masking::Fill { condition: condition.to_map(), when, fill });
    }
    let difference = || scores.binary(Binary::Sub).and_then(|[x, mask]| masked(&x, Masking::Add(mask.to_map(), -1.0)));
    scores.either(Binary::Add, |x, mask| masked(x, Masking::Add(mask.to_map(), 1.0))).or_else(difference)
}

/// Whether a factor can be applied earlier or later without a risk of overflow.
fn is_modest(factor: f64) -> bool {
    (1e-4..1e4).contains(&factor.abs())
}

/// The queries and the keys of which `seen`, a view of the output of `product`, has the dot products.
fn factors(product: &Node, seen: &Tensor) -> Option<[Tensor; 2]> {
    let (written, last) = (&product.outputs[0], seen.rank() - 1);
    let own = written.rank() - 1;
    // Without its inner axis, each operand can be seen in the shape of the scores.
    let operand = |x: &Tensor, inner: usize, constant_along: usize| {
        let firsts = reframed(&x.sliced(inner, 0, 1).broadcast(&written.shape), written, seen)?;
        let is_constant = firsts.strides[constant_along].is(0) || firsts.shape[constant_along].is(1);
        let mut rows = is_constant.then(|| firsts.indexed(constant_along, 0).repeated(last, &x.shape[inner]))?;
        rows.strides[last] = x.strides[inner].clone();
        Some(rows)
    };
    Some([operand(&product.inputs[0], own, last)?, operand(&product.inputs[1], own - 1, last - 1)?])
}

/// A stack of matrices with other leading axes.
fn in_batch(x: &Tensor, batch: &[Dim]) -> Option<Tensor> {
    let (own, matrix) = x.shape.split_at(x.rank() - 2);
    let is_as_many = own.iter().product::<Dim>() == batch.iter().product();
    is_as_many.then(|| if own == batch { Some(x.clone()) } else { x.reshaped(&[batch, matrix].concat()) })?
}

impl Found {
    /// Whether the masks can be joined into one that is added, or are one that replaces scores.
    fn has_one_mask(&self) -> bool {
        let can_add =
            |mask: &Masking| !matches!(mask, Masking::Fill { fill, .. } if *fill > OVERWHELMING || fill.is_nan());
        self.mask_replaces() || self.masks.iter().all(can_add)
    }

    fn mask_replaces(&self) -> bool {
        matches!(self.masks[..], [Masking::Fill { fill, .. }] if fill as f32 != 0.0)
    }

    fn build(self, b: &mut Builder, last: &Node) -> Result<()> {
        self.replaced.iter().rev().for_each(|node| b.credit(node));
        let mut how =
            Attention { scale: self.scale as f32, mask_replaces: self.mask_replaces(), nan_to_zero: self.nan_to_zero };
        let (mut inputs, mut total) = (self.operands, None::<Tensor>);
        for mask in self.masks {
            let (Masking::Add((expr, sources), _) | Masking::Fill { condition: (expr, sources), .. }) = &mask;
            let x = b.map_expr(expr, sources)?;
            let before = total.unwrap_or_else(|| b.scalar(F32, -0.0));
            total = Some(match mask {
                Masking::Add(_, 1.0) if b.values.uniform(&before).is_some_and(|sum| sum.to_f64() == 0.0) => x,
                Masking::Add(_, factor) => b.map([&before, &x], |[sum, x]| sum + x * factor)?,
                Masking::Fill { when, fill, .. } => {
                    b.map(
                        [&before, &x],
                        |[sum, x]| {
                            if when { x.select(sum.like(fill), sum) } else { x.select(sum, fill) }
                        },
                    )?
                }
            });
        }
        inputs.extend(total.filter(|mask| b.values.uniform(mask).is_none_or(|value| value.to_f64() != 0.0)));
        let (output, batch) = (&last.outputs[0], &inputs[0].shape[..inputs[0].rank() - 2]);
        let output = Tensor::dense(output.value, F32, &[batch, &output.shape[output.rank() - 2..]].concat());
        let (inputs, output) = uncopied(b, &mut how, inputs, output);
        b.add_into(Primitive::Attention(how), inputs, vec![output]);
        Ok(())
    }
}

/// The inputs and the output, with the copies and the scales before queries, keys and values taken in.
fn uncopied(b: &Builder, how: &mut Attention, mut inputs: Vec<Tensor>, mut output: Tensor) -> (Vec<Tensor>, Tensor) {
    for _ in 0..2 {
        for (at, x) in inputs.iter_mut().enumerate().take(3) {
            let mut term = Term::of(b, x);
            if let Some((inner, factor)) =
                term.scaled().filter(|(inner, factor)| at < 2 && inner.tensor().is_some() && is_modest(*factor))
            {
                (term, how.scale) = (inner, (f64::from(how.scale) * factor) as f32);
            }
            *x = term.original().unwrap_or_else(|| x.clone());
        }
        // A copy that remains joins axes of heads, such as those that share their keys. Apart, strides can say them.
        let finer = inputs[..3].iter().find_map(|x| {
            let copy = b.producer(x).filter(|node| node.expr().is_some_and(Expr::is_identity))?;
            let batch = copy.outputs[0].shape.split_last_chunk::<2>()?.0;
            let all = inputs.iter().map(|x| in_batch(x, batch)).collect::<Option<_>>();
            all.zip(in_batch(&output, batch)).filter(|_| batch.len() > output.rank() - 2)
        });
        let Some(finer) = finer else { break };
        (inputs, output) = finer;
    }
    (inputs, output)
}

/// The attention whose output `copy` transposes, changed to write the copy itself.
fn with_copy(b: &Builder, copy: &Node) -> Option<Node> {
    let seen = copy.inputs.first().filter(|x| copy.expr().is_some_and(Expr::is_identity) && x.ty == F32)?;
    let node = b.sole_producer(seen)?;
    let (&Primitive::Attention(mut how), written) = (&node.primitive, &node.outputs[0]) else { return None };
    let finer = seen.permuted(&seen.memory_order()?).shape;
    let own = &written.shape[..written.rank() - 2];
    let (inputs, output) = [own, &finer[..finer.len().saturating_sub(2)]].into_iter().find_map(|batch| {
        let output = copy.outputs[0].seen_as(seen, &in_batch(written, batch)?)?;
        let has_whole_rows = output.strides[output.rank() - 1].is(1) && output.memory_order().is_some();
        node.inputs.iter().map(|x| in_batch(x, batch)).collect::<Option<_>>().zip(has_whole_rows.then_some(output))
    })?;
    let (inputs, output) = uncopied(b, &mut how, inputs, output);
    Some(Node { primitive: Primitive::Attention(how), inputs, outputs: vec![output], origins: vec![] })
}
