//! The attributes that say how a window moves, which convolutions and poolings share.

use super::prelude::*;
use crate::ir::Window;

/// The meanings of `auto_pad`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Padding {
    Given,
    None,
    /// As much as keeps the size, with the odd element after the axis or before it.
    Upper,
    Lower,
}

impl Padding {
    fn of(op: &mut Lowering) -> Result<Self> {
        let choices = [
            ("NOTSET", Self::Given),
            ("VALID", Self::None),
            ("SAME_UPPER", Self::Upper),
            ("SAME_LOWER", Self::Lower),
            ("", Self::Given),
        ];
        op.choice("auto_pad", &choices)
    }

    fn split(self, total: &Dim) -> [Dim; 2] {
        let (total, half) = (total.max(0), total.max(0).div_floor(2));
        if self == Self::Upper { [half.clone(), total - half] } else { [total - &half, half] }
    }
}

/// The attribute `kernel_shape` of an operator that pools `x`.
pub(super) fn kernel_shape(op: &mut Lowering, x: &Tensor) -> Result<Vec<Dim>> {
    let kernel: Vec<usize> = op.need("kernel_shape")?;
    ensure!(kernel.len() + 2 == x.rank(), "kernel_shape is {kernel:?}, but the input is {x}");
    Ok(kernel.into_iter().map(Dim::from).collect())
}

/// The weights of a convolution of `x`, which agree with `kernel_shape` if that is given.
pub(super) fn weights(op: &mut Lowering, at: usize, x: &Tensor) -> Result<Tensor> {
    let weights = op.input(at)?;
    ensure!(weights.rank() == x.rank(), "the input is {x}, but the weights have another rank: {weights}");
    if op.attribute("kernel_shape").is_none() {
        return Ok(weights);
    }
    let shape = [&weights.shape[..2], &kernel_shape(op, x)?].concat();
    op.expect_shape(&weights, &shape, "by kernel_shape, the weights' tensor")
}

/// The windows that slide over the spatial axes of `x`.
pub(super) fn over(op: &mut Lowering, x: &Tensor, kernel: &[Dim]) -> Result<Vec<Window>> {
    let (padding, mut windows) = as_given(op, kernel)?;
    if matches!(padding, Padding::Upper | Padding::Lower) {
        for (window, size) in windows.iter_mut().zip(&x.shape[2..]) {
            window.pads = padding.split(&(window.covered(&size.div_ceil(window.stride)) - size));
        }
    }
    Ok(windows)
}

/// The windows of which each element of `x` is one position, over a larger output.
pub(super) fn under(op: &mut Lowering, x: &Tensor, kernel: &[Dim]) -> Result<Vec<Window>> {
    let ((padding, mut windows), rank) = (as_given(op, kernel)?, kernel.len());
    let extra = listed(op, "output_padding", rank, 0)?;
    let wanted: Option<Vec<usize>> = op.get("output_shape")?.filter(|shape: &Vec<usize>| !shape.is_empty());
    if let Some(wanted) = &wanted {
        ensure!([rank, rank + 2].contains(&wanted.len()), "output_shape is {wanted:?}, but the input is {x}");
    }
    for (axis, (window, size)) in windows.iter_mut().zip(&x.shape[2..]).enumerate() {
        let wanted = match (&wanted, padding) {
            (Some(wanted), _) => wanted[wanted.len() - rank + axis].into(),
            (None, Padding::Upper | Padding::Lower) => size * window.stride,
            (None, Padding::Given | Padding::None) => {
                window.pads[1] = &window.pads[1] - extra[axis];
                continue;
            }
        };
        let excess = window.covered(size) + &window.pads[0] + &window.pads[1] - wanted;
        let [before, _] = padding.split(&(&excess + extra[axis]));
        window.pads = [before.clone(), excess - before];
    }
    Ok(windows)
}

/// The windows, which have padding only if the attribute `pads` counts.
fn as_given(op: &mut Lowering, kernel: &[Dim]) -> Result<(Padding, Vec<Window>)> {
    let (padding, rank) = (Padding::of(op)?, kernel.len());
    let (strides, dilations) = (listed(op, "strides", rank, 1)?, listed(op, "dilations", rank, 1)?);
    let pads = listed(op, "pads", 2 * rank, 0)?;
    ensure!(!strides.contains(&0), "strides are {strides:?}, but a stride of 0 is not positive");
    ensure!(!dilations.contains(&0), "dilations are {dilations:?}, but a dilation of 0 is not positive");
    let window = |axis: usize| {
        op.require(Dim::ZERO.less(&kernel[axis]), "the kernel has size {}, but must not be empty", &[&kernel[axis]])?;
        let pads = [axis, rank + axis].map(|at| if padding == Padding::Given { pads[at].into() } else { Dim::ZERO });
        Ok(Window { kernel: kernel[axis].clone(), stride: strides[axis], dilation: dilations[axis], pads })
    };
    Ok((padding, (0..rank).map(window).collect::<Result<_>>()?))
}

/// An attribute of `len` numbers.
fn listed(op: &mut Lowering, name: &str, len: usize, default: usize) -> Result<Vec<usize>> {
    let list = op.get(name)?.filter(|list: &Vec<usize>| !list.is_empty()).unwrap_or_else(|| vec![default; len]);
    ensure!(list.len() == len, "attribute {name:?} is {list:?}, but must have {len} numbers");
    Ok(list)
}
