//! The primitives that slide a window over `[batch, channels, places…]`.

use super::code::signed;
use super::{Code, Epilogue, Tensor};
use crate::{Dim, code};

/// How a window moves along one axis. Tap `k` of position `p` is at `p * stride + k * dilation - pads[0]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    pub kernel: Dim,
    pub stride: usize,
    pub dilation: usize,
    /// The padding before and after the axis. A negative one crops it.
    pub pads: [Dim; 2],
}

impl Window {
    /// A window that visits every place, without padding.
    pub fn new(kernel: impl Into<Dim>) -> Self {
        Self { kernel: kernel.into(), stride: 1, dilation: 1, pads: [Dim::ZERO, Dim::ZERO] }
    }

    /// The places from the first tap to the last.
    pub fn span(&self) -> Dim {
        (&self.kernel - 1) * self.dilation + 1
    }

    /// How many positions fit on an axis of `size`. With `overhang` the last may reach past the padding, as long as it
    /// starts before that.
    pub fn positions(&self, size: &Dim, overhang: bool) -> Dim {
        let slack = &self.pads[1] - self.span() + self.stride;
        let slack = if overhang { slack.min(0) + self.stride - 1 } else { slack };
        (size + &self.pads[0] + slack).div_floor(self.stride)
    }

    /// The size of an axis with its padding.
    pub fn padded(&self, size: &Dim) -> Dim {
        size + &self.pads[0] + &self.pads[1]
    }

    /// The size of the axis that `positions` cover exactly.
    pub fn covered(&self, positions: &Dim) -> Dim {
        (positions - 1) * self.stride + self.span() - &self.pads[0] - &self.pads[1]
    }
}

/// The inputs are `x`, weights of the shape `[groups × filters, channels, kernel…]`, and the epilogue's.
#[derive(Clone, Debug, PartialEq)]
pub struct Conv {
    pub windows: Vec<Window>,
    pub groups: usize,
    /// The windows slide over the output, and the weights are `[groups × channels, filters, kernel…]`.
    pub transposed: bool,
    /// Before the epilogue, keeps only the maximum of each 2 × 2 square of the last two axes. Kernel selection sets it.
    pub pooled: bool,
    pub epilogue: Epilogue,
}

impl Conv {
    pub fn new(windows: Vec<Window>, groups: usize) -> Self {
        Self { windows, groups, transposed: false, pooled: false, epilogue: Epilogue::default() }
    }

    /// Whether it is one matrix product over the channels of each place.
    pub fn is_pointwise(&self) -> bool {
        self.groups == 1 && !self.pooled && self.windows.iter().all(|window| *window == Window::new(1))
    }
}

/// Reduces the inputs in each window, channel by channel.
#[derive(Clone, Debug, PartialEq)]
pub struct Pool {
    pub windows: Vec<Window>,
    pub pooling: Pooling,
}

/// What becomes of the inputs in a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    Max,
    Sum,
    Mean,
    /// A mean in which the padding counts as zeros. What overhangs the padding does not count.
    PaddedMean,
}

/// The order of the axes in which convolution and pooling keep their tensors.
pub fn channels_last(rank: usize) -> Vec<usize> {
    [0].into_iter().chain(2..rank).chain([1]).collect()
}

/// The runtime's `[Axis; N]` for windows that lead from the spatial axes of `x` to those of `y`.
pub fn axes_code(windows: &[Window], x: &Tensor, y: &Tensor) -> Code {
    let axis = |(window, (input, output)): (&Window, (&Dim, &Dim))| {
        let mut axis =
            code!("kernels::Axis::new({}, {}, {}, {})", input, output, &window.kernel, signed(&window.pads[0]));
        if window.stride != 1 {
            axis.append(code!(".stride({})", window.stride));
        }
        if window.dilation != 1 {
            axis.append(code!(".dilation({})", window.dilation));
        }
        axis
    };
    windows.iter().zip(x.shape[2..].iter().zip(&y.shape[2..])).map(axis).collect::<Vec<_>>().into()
}
