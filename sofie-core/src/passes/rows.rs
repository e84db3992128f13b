//! Recognises layer norm, RMS norm and softmax where they are spelled out, and gives a norm its scale and its bias.

use sofie_base::ElementType::F32;

use super::term::Term;
use crate::Result;
use crate::ir::builder::Builder;
use crate::ir::expr::{Binary, Unary};
use crate::ir::{Node, Primitive, Reduction, Tensor};

pub fn recognise_rows(program: &mut crate::ir::Program) -> Result<()> {
    program.rewrite(|b, node| {
        if node.expr().is_none_or(|expr| expr.ty() != F32) {
            b.push(node);
            return Ok(());
        }
        let output = &node.outputs[0];
        // Every pattern ends in a map of a statistic that repeats along the axis.
        let repeats = |&axis: &usize| !output.shape[axis].is(1) && node.inputs.iter().any(|x| x.strides[axis].is(0));
        let found = Term::of_node(b, &node).and_then(|y| {
            (0..output.rank()).filter(repeats).find_map(|axis| {
                let found = norm(&y, axis, output.shape[axis].fixed()).or_else(|| softmax(&y, axis))?;
                Some((axis, found.0, found.1.original().filter(|x| x.ty == F32)?))
            })
        });
        if let Some((axis, primitive, x)) = found {
            credit_back_to(b, &node, &x);
            let last = output.rank() - 1;
            b.add_into(primitive, vec![x.moved(axis, last)], vec![output.moved(axis, last)]);
        } else if let Some((input, merged)) = with_affine(b, &node) {
            b.take_producer(&input);
            b.push_merged(merged);
        } else {
            b.push(node);
        }
        Ok(())
    })
}

/// Makes new nodes stand for those between `x` and `last` too.
fn credit_back_to(b: &mut Builder, last: &Node, x: &Tensor) {
    const LONGEST_PATTERN: usize = 12;
    let mut node = last.clone();
    for _ in 0..LONGEST_PATTERN {
        let latest = node.inputs.iter().filter(|input| input.value != x.value).filter_map(|input| b.producer(input));
        let Some(earlier) = latest.max_by_key(|node| node.outputs[0].value).cloned() else { return };
        b.credit(&earlier);
        node = earlier;
    }
}

/// `d / √(mean(d²) + epsilon)`, where `d` is `x` or `x - mean(x)`.
fn norm<'b>(y: &Term<'b>, axis: usize, length: Option<i64>) -> Option<(Primitive, Term<'b>)> {
    let length = length? as f64;
    let mean_of = |mean: &Term<'b>| {
        let (sum, factor) = mean.scaled()?;
        sum.reduced(Reduction::Sum, axis).filter(|_| (factor * length - 1.0).abs() < 1e-7)
    };
    let quotient = y.binary(Binary::Div).and_then(|[d, root]| Some((d, root.unary(Unary::Sqrt)?)));
    let (d, square) =
        quotient.or_else(|| y.either(Binary::Mul, |d, factor| Some((d.clone(), under_inverse_root(factor)?))))?;
    let (squares, epsilon) = square.either(Binary::Add, |mean, epsilon| Some((mean_of(mean)?, epsilon.constant()?)))?;
    if !squares.binary(Binary::Mul)?.iter().all(|factor| factor.is(&d)) {
        return None;
    }
    let centred = d.binary(Binary::Sub).filter(|[x, mean]| mean_of(mean).is_some_and(|of| of.is(x)));
    Some((Primitive::Norm { epsilon: epsilon as f32, centred: centred.is_some() }, centred.map_or(d, |[x, _]| x)))
}

/// The `x` of `1 / √x`.
fn under_inverse_root<'b>(y: &Term<'b>) -> Option<Term<'b>> {
    let quotient = y.binary(Binary::Div).filter(|[one, _]| one.constant() == Some(1.0));
    let power = || y.binary(Binary::Pow).filter(|[_, exponent]| exponent.constant() == Some(-0.5)).map(|[x, _]| x);
    quotient.and_then(|[_, root]| root.unary(Unary::Sqrt)).or_else(power)
}

/// `e / Σe` or `d - ln Σe`, where `e = exp(d)` and `d = x - max(x)`.
fn softmax<'b>(y: &Term<'b>, axis: usize) -> Option<(Primitive, Term<'b>)> {
    let (d, sum, log) = match y.binary(Binary::Div) {
        Some([powers, sum]) => (powers.unary(Unary::Exp)?, sum, false),
        None => y.binary(Binary::Sub).and_then(|[d, logarithm]| Some((d, logarithm.unary(Unary::Ln)?, true)))?,
    };
    let [x, peak] = d.binary(Binary::Sub)?;
    let is_whole = sum.reduced(Reduction::Sum, axis)?.unary(Unary::Exp)?.is(&d);
    (is_whole && peak.reduced(Reduction::Max, axis)?.is(&x)).then_some((Primitive::Softmax { log }, x))
}

/// The input of `map` that a norm writes, and that norm with the map's scale, its bias, or both.
fn with_affine(b: &mut Builder, map: &Node) -> Option<(Tensor, Node)> {
    let is_norm = |x: &&Tensor| b.sole_producer(x).is_some_and(|node| matches!(node.primitive, Primitive::Norm { .. }));
    let seen = map.inputs.iter().find(is_norm).filter(|x| x.ty == F32 && b.values.is_whole(x))?;
    let mut norm = b.producer(seen)?.clone();
    let (written, last) = (&norm.outputs[0], norm.outputs[0].rank() - 1);
    let along_rows = |term: &Term| {
        let x = term.tensor().filter(|x| x.value != seen.value)?.seen_as(seen, written)?;
        x.permuted(&(0..last).collect::<Vec<_>>()).is_uniform().then(|| x.permuted(&[last]))
    };
    let is_input = |term: &Term| term.tensor() == Some(seen);
    let scale_of = |term: &Term| match term.tensor() {
        Some(_) => is_input(term).then_some(None),
        None => term.either(Binary::Mul, |x, scale| along_rows(scale).filter(|_| is_input(x))).map(Some),
    };
    let y = Term::of_node(b, map)?;
    let shifted = y.either(Binary::Add, |x, bias| Some((scale_of(x)?, Some(along_rows(bias)?))));
    let (scale, bias) = shifted.or_else(|| Some((Some(scale_of(&y)??), None)))?;
    let (output, width) = (map.outputs[0].seen_as(seen, written)?, written.shape[last..].to_vec());
    match (norm.inputs.len(), scale) {
        (1, scale) => norm.inputs.push(scale.unwrap_or_else(|| b.filled(F32, &width, 1))),
        (2, None) => {}
        _ => return None,
    }
    norm.inputs.extend(bias);
    norm.outputs[0] = output;
    Some((seen.clone(), norm))
}
