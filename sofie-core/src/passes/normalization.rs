//! Recognises layer norm, RMS norm and softmax where they are spelled out, and gives a norm its scale and its bias.

use sofie_base::ElementType::F32;

use super::term::Term;
use crate::Result;
use crate::ir::builder::Builder;
use crate::ir::expr::{Binary, Unary};
use crate::ir::fields::Operation;
use crate::ir::{Map, Node, Norm, Primitive, Program, Reduction, Softmax, Tensor};

pub fn recognize_normalization(program: &mut Program) -> Result<()> {
    program.rewrite(|b, node| {
        let Some(map) = node.get::<Map>().filter(|map| map.expr.ty() == F32) else {
            b.push(node);
            return Ok(());
        };
        let output = &node.outputs[0];
        // Every pattern ends in a map of a statistic that is broadcast along the axis.
        let is_broadcast =
            |&axis: &usize| !output.shape[axis].is(1) && map.inputs.iter().any(|x| x.strides[axis].is(0));
        let y = Term::of_map(b, map);
        let found = (0..output.rank()).filter(is_broadcast).find_map(|axis| {
            let primitive: Option<Primitive> = norm(&y, axis, output.shape[axis].fixed()).map(Into::into);
            Some((axis, primitive.or_else(|| softmax(&y, axis).map(Into::into))?))
        });
        if let Some((axis, primitive)) = found {
            credit_back_to(b, &node, primitive.operands()[0]);
            b.add_into(primitive, vec![output.moved(axis, output.rank() - 1)]);
        } else if let Some((normalized, norm, y)) = with_affine(b, map, output) {
            b.absorb_producer(&normalized, norm, y);
        } else {
            b.push(node);
        }
        Ok(())
    })
}

/// The tensor of `f32` that `x` is, with `axis` as its last.
fn operand(x: &Term, axis: usize) -> Option<Tensor> {
    let x = x.original().filter(|x| x.ty == F32)?;
    Some(x.moved(axis, x.rank() - 1))
}

/// Makes new nodes stand for those between `x` and `last` too.
fn credit_back_to(b: &mut Builder, last: &Node, x: &Tensor) {
    const LONGEST_PATTERN: usize = 12;
    let mut node = last.clone();
    for _ in 0..LONGEST_PATTERN {
        let latest =
            node.operands().into_iter().filter(|input| input.value != x.value).filter_map(|input| b.producer(input));
        let Some(earlier) = latest.max_by_key(|node| node.outputs[0].value).cloned() else { return };
        b.credit(&earlier);
        node = earlier;
    }
}

/// `d / √(mean(d²) + epsilon)`, where `d` is `x` or `x - mean(x)`.
fn norm<'b>(y: &Term<'b>, axis: usize, length: Option<i64>) -> Option<Norm> {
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
    let x = operand(centred.as_ref().map_or(&d, |[x, _]| x), axis)?;
    Some(Norm { x, scale: None, bias: None, epsilon: epsilon as f32, centred: centred.is_some() })
}

/// The `x` of `1 / √x`.
fn under_inverse_root<'b>(y: &Term<'b>) -> Option<Term<'b>> {
    let quotient = y.binary(Binary::Div).filter(|[one, _]| one.constant() == Some(1.0));
    let power = || y.binary(Binary::Pow).filter(|[_, exponent]| exponent.constant() == Some(-0.5)).map(|[x, _]| x);
    quotient.and_then(|[_, root]| root.unary(Unary::Sqrt)).or_else(power)
}

/// `e / Σe` or `d - ln Σe`, where `e = exp(d)` and `d = x - max(x)`.
fn softmax(y: &Term, axis: usize) -> Option<Softmax> {
    let (d, sum, log) = match y.binary(Binary::Div) {
        Some([powers, sum]) => (powers.unary(Unary::Exp)?, sum, false),
        None => y.binary(Binary::Sub).and_then(|[d, logarithm]| Some((d, logarithm.unary(Unary::Ln)?, true)))?,
    };
    let [x, peak] = d.binary(Binary::Sub)?;
    let is_whole = sum.reduced(Reduction::Sum, axis)?.unary(Unary::Exp)?.is(&d);
    (is_whole && peak.reduced(Reduction::Max, axis)?.is(&x)).then_some(Softmax { x: operand(&x, axis)?, log })
}

/// The input of `map` that a norm writes, that norm with the map's scale, its bias or both, and its new output.
fn with_affine(b: &mut Builder, map: &Map, output: &Tensor) -> Option<(Tensor, Norm, Tensor)> {
    let is_norm = |x: &&Tensor| b.sole_producer(x).is_some_and(|node| node.get::<Norm>().is_some());
    let seen = map.inputs.iter().find(is_norm).filter(|x| x.ty == F32 && b.values.is_whole(x))?;
    let producer = b.producer(seen)?;
    let (mut norm, written) = (producer.get::<Norm>()?.clone(), &producer.outputs[0].clone());
    let last = written.rank() - 1;
    let along_last_axis = |term: &Term| {
        let x = term.tensor().filter(|x| x.value != seen.value)?.seen_as(seen, written)?;
        x.permuted(&(0..last).collect::<Vec<_>>()).is_uniform().then(|| x.permuted(&[last]))
    };
    let is_input = |term: &Term| term.tensor() == Some(seen);
    let scale_of = |term: &Term| match term.tensor() {
        Some(_) => is_input(term).then_some(None),
        None => term.either(Binary::Mul, |x, scale| along_last_axis(scale).filter(|_| is_input(x))).map(Some),
    };
    let y = Term::of_map(b, map);
    let shifted = y.either(Binary::Add, |x, bias| Some((scale_of(x)?, Some(along_last_axis(bias)?))));
    let (scale, bias) = shifted.or_else(|| Some((Some(scale_of(&y)??), None)))?;
    let (output, width) = (output.seen_as(seen, written)?, written.shape[last..].to_vec());
    match (&norm.scale, &norm.bias, scale) {
        (None, _, scale) => norm.scale = Some(scale.unwrap_or_else(|| b.filled(F32, &width, 1))),
        (Some(_), None, None) => {}
        _ => return None,
    }
    norm.bias = bias;
    Some((seen.clone(), norm, output))
}
