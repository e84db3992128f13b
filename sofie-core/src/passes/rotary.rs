//! Makes a rotary embedding one map, where an exporter has cut each head in two and joined the halves again.

use super::term::{Term, viewed_as};
use crate::ir::builder::Builder;
use crate::ir::expr::{Binary, Unary};
use crate::ir::{Concat, Map, Node, Program, Tensor};
use crate::{Dim, Result};

/// `own · cos + partner · sin`, where the first of each pair takes the sine negated. The tensors have one shape.
struct Rotation {
    own: Tensor,
    partner: Tensor,
    cos: Tensor,
    sin: Tensor,
    /// The axis of size 2 along which the two of a pair lie.
    axis: usize,
    /// The node's output in that shape.
    output: Tensor,
}

pub fn recognize_rotary(program: &mut Program) -> Result<()> {
    program.rewrite(|b, node| {
        let Some(found) = of_rotated_half(b, &node).or_else(|| of_halves(b, &node)) else {
            b.push(node);
            return Ok(());
        };
        let Rotation { own, partner, cos, sin, axis, output } = found;
        let signs = b.numbers(own.ty, [-1, 1]);
        let signs = b.literal(signs).along(axis, own.rank()).broadcast(&own.shape);
        let expr = crate::ir::expr::Expr::build(&[own.ty; 5], |x| x[0] * x[1] + x[2] * x[3] * x[4])?;
        b.add_into(Map { expr, inputs: vec![own, cos, partner, signs, sin] }, vec![output]);
        Ok(())
    })
}

/// `a` and `b` along a new axis, if they are views of one value that differ only in their offsets.
fn paired(a: &Tensor, b: &Tensor, axis: usize) -> Option<Tensor> {
    let mut both = a.repeated(axis, 2);
    both.strides[axis] = &b.offset - &a.offset;
    (a.value == b.value && a.ty == b.ty && a.is_laid_out_like(b)).then_some(both)
}

/// `x` with `axis` cut into two halves.
fn halved(x: &Tensor, axis: usize) -> Tensor {
    x.unflattened(axis, &[Dim::from(2), x.shape[axis].div_floor(2)])
}

/// The two parts and the axis of a concatenation of equal halves.
fn halves(node: &Node) -> Option<([&Tensor; 2], usize)> {
    let Concat { parts, axis } = node.get()?;
    let [first, second] = &parts[..] else { return None };
    (first.shape == second.shape && first.ty == crate::ir::Category::widened(first.ty))
        .then_some(([first, second], *axis))
}

/// Both factors of a product, as tensors.
fn factors(product: &Term) -> Option<[Tensor; 2]> {
    let [a, b] = product.binary(Binary::Mul)?;
    Some([a.original()?, b.original()?])
}

/// `x · cos + concat(-second, first) · sin`
fn of_rotated_half(b: &Builder, node: &Node) -> Option<Rotation> {
    Term::of_map(b, node.get()?).either(Binary::Add, |straight, crossed| {
        let [own, cos] = factors(straight)?;
        crossed.either(Binary::Mul, |rotated, sin| {
            let (concat, seen) = rotated.producer()?;
            let ([negated, first], axis) = halves(concat)?;
            let partner = paired(&Term::of(b, negated).unary(Unary::Neg)?.original()?, first, axis)?;
            // The concatenation's own shape has the pairs apart even where they are neighbours.
            let written = &concat.outputs[0];
            let apart = |x: &Tensor| Some(halved(&viewed_as(x, &seen, written)?, axis));
            let output = apart(&node.outputs[0]).filter(|y| y.count() == node.outputs[0].count())?;
            Some(Rotation {
                own: apart(&own)?,
                partner,
                cos: apart(&cos)?,
                sin: apart(&sin.original()?)?,
                axis,
                output,
            })
        })
    })
}

/// `concat(first · cos - second · sin, second · cos + first · sin)`
fn of_halves(b: &Builder, node: &Node) -> Option<Rotation> {
    let ([left, right], axis) = halves(node)?;
    let [straight, crossed] = Term::of(b, left).binary(Binary::Sub)?.map(|product| factors(&product));
    let (straight, crossed) = (straight?, crossed?);
    // Each pair of products has a factor of the same tensor, which is the cosine, the sine or the two halves.
    let matched = |[a, b]: &[Tensor; 2], [c, d]: [Tensor; 2]| {
        let pairs = |c: &Tensor, d: &Tensor| Some([paired(a, c, axis)?, paired(b, d, axis)?]);
        pairs(&c, &d).or_else(|| pairs(&d, &c))
    };
    Term::of(b, right).either(Binary::Add, |one, other| {
        let ([own, cos], [partner, sin]) = (matched(&straight, factors(one)?)?, matched(&crossed, factors(other)?)?);
        Some(Rotation { own, partner, cos, sin, axis, output: halved(&node.outputs[0], axis) })
    })
}
