//! Folds zeros that are joined to the input of a convolution into its padding.

use crate::ir::builder::Builder;
use crate::ir::{Concat, Conv, Program, Tensor};
use crate::{Dim, Result};

pub fn fold_conv_padding(program: &mut Program) -> Result<()> {
    program.rewrite(|b, mut node| {
        if let Some(conv) =
            node.get_mut::<Conv>().filter(|conv| !conv.geometry.transposed && conv.x.quantization.is_none())
        {
            while let Some((inner, axis, pads)) = unpadded(b, &conv.x.values) {
                let window = &mut conv.geometry.windows[axis - 2];
                window.pads = [0, 1].map(|side| &window.pads[side] + &pads[side]);
                conv.x.values = inner;
            }
        }
        b.push(node);
        Ok(())
    })
}

/// What `x` is without the zeros at the ends of one spatial axis, that axis, and how many zeros those are.
fn unpadded(b: &Builder, x: &Tensor) -> Option<(Tensor, usize, [Dim; 2])> {
    let node = b.producer(x)?;
    let &Concat { ref parts, axis: joined } = node.get()?;
    let order = permutation(&node.outputs[0], x)?;
    let axis = order.iter().position(|&axis| axis == joined).filter(|&axis| axis >= 2)?;
    let is_data = |part: &Tensor| b.values.uniform(part).is_none_or(|value| value.to_f64() != 0.0);
    let at = parts.iter().position(is_data)?;
    let (before, after) = (&parts[..at], &parts[at + 1..]);
    let pads = [before, after].map(|parts| parts.iter().map(|part| &part.shape[joined]).sum());
    (!after.iter().any(is_data)).then(|| (parts[at].permuted(&order), axis, pads))
}

/// The order of the axes of `written` that makes it `seen`.
fn permutation(written: &Tensor, seen: &Tensor) -> Option<Vec<usize>> {
    let mut left: Vec<usize> = (0..written.rank()).collect();
    let take = |(size, stride): (&Dim, &Dim)| {
        let is_same = |&axis: &usize| written.shape[axis] == *size && (size.is(1) || written.strides[axis] == *stride);
        left.iter().position(is_same).map(|at| left.remove(at))
    };
    let order: Vec<usize> = seen.shape.iter().zip(&seen.strides).map(take).collect::<Option<_>>()?;
    (left.is_empty() && written.offset == seen.offset).then_some(order)
}
