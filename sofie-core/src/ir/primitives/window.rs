//! Windows that slide over `[batch, channels, spatial…]`, and pooling.

use crate::ir::fields::Fields;
use crate::ir::{Printer, Tensor};
use crate::{Dim, attributes, records};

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
    /// A window that visits every element, without padding.
    pub fn new(kernel: impl Into<Dim>) -> Self {
        Self { kernel: kernel.into(), stride: 1, dilation: 1, pads: [Dim::ZERO, Dim::ZERO] }
    }

    /// The elements from the first tap to the last.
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

/// Only what differs from [`Window::new`] is printed.
impl Fields for Window {
    fn visit_sizes(&self, visit: &mut dyn FnMut(&Dim)) {
        visit(&self.kernel);
        self.pads.visit_sizes(visit);
    }

    fn visit_sizes_mut(&mut self, visit: &mut dyn FnMut(&mut Dim)) {
        visit(&mut self.kernel);
        self.pads.visit_sizes_mut(visit);
    }

    fn print(&self, printer: &mut Printer) {
        let [stride, dilation] = [self.stride, self.dilation].map(|step| (step != 1).then_some(step));
        let pads = self.pads.iter().any(|pad| !pad.is(0)).then(|| self.pads.clone());
        printer.record(&[("kernel", &self.kernel), ("stride", &stride), ("dilation", &dilation), ("pads", &pads)]);
    }
}

records! {
    /// How the weights of a convolution meet its input.
    pub struct ConvGeometry {
        /// One for each spatial axis.
        windows: Vec<Window>,
        groups: usize,
        /// Whether the windows slide over the output, and not over the input.
        transposed: bool,
    }

    /// Reduces the elements in each window, channel by channel.
    pub struct Pool {
        x: Tensor,
        windows: Vec<Window>,
        pooling: Pooling,
    }
}

impl ConvGeometry {
    pub fn new(windows: Vec<Window>, groups: usize) -> Self {
        Self { windows, groups, transposed: false }
    }

    /// Whether the convolution is one matmul over the channels of each pixel.
    pub fn is_pointwise(&self) -> bool {
        self.groups == 1 && self.windows.iter().all(|window| *window == Window::new(1))
    }
}

/// What becomes of the elements in a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    Max,
    Sum,
    Mean,
    /// A mean in which the padding counts as zeros. What overhangs the padding does not count.
    PaddedMean,
}

attributes!(Pooling);
