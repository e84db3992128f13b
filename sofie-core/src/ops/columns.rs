//! Sums the columns of sliding blocks back into an image.

use super::prelude::*;

operators! {
    "Col2Im" => col2im,
}

fn col2im(op: &mut Lowering) -> Result<Tensor> {
    let x = op.ranked(0, 3..=3).and_then(|_| op.input_of(0, Class::Number))?;
    let (image, block) = (op.ranked(1, 1..=1)?, op.ranked(2, 1..=1)?);
    let (image, block) = (op.ints(&image)?, op.ints(&block)?);
    ensure!(!image.is_empty() && image.len() == block.len(), "the image is {image:?}, but a block is {block:?}");
    let mut shape = vec![x.shape[0].clone(), Dim::ONE];
    for size in &image {
        op.require(Dim::ZERO.at_most(size), "the image has size {}, but must not have a negative one", &[size])?;
        shape.push(size.max(0));
    }
    let mut windows = super::windows::over(op, &x.permuted(&[]).broadcast(&shape), &block)?;
    let (mut taps, mut positions) = (Dim::ONE, Vec::new());
    for (window, size) in windows.iter_mut().zip(&shape[2..]) {
        let (kernel, padded) = (window.kernel.max(1), size + &window.pads[0] + &window.pads[1]);
        let span = (&kernel - 1) * window.dilation + 1;
        op.require(span.at_most(&padded), "a block spans {}, but the padded image only {}", &[&span, &padded])?;
        positions.push((padded - span).max(0).div_floor(window.stride) + 1);
        taps = taps * &kernel;
        window.kernel = kernel;
    }
    op.same(&x.shape[2], &positions.iter().product(), "the input has {} columns, but the image has {} blocks")?;
    op.require(x.shape[1].modulo(&taps).not(), "{} rows are not whole blocks of {}", &[&x.shape[1], &taps])?;
    shape[1] = x.shape[1].div_floor(taps);
    let wide = op.widen(&x)?;
    let y = op.add(ir::Col2Im { x: wide, windows, positions }, x.ty.widened(), &shape)?;
    op.cast(&y, x.ty)
}
