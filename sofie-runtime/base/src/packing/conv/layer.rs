//! The shape of a convolution.

use crate::Fault;
use crate::element::{holds, product};
use crate::reference::window::Axis;

/// The shape of a convolution. Packing reads only the channels, the groups and the windows, never sizes or padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Conv {
    pub batch: usize,
    /// Depth, height and width.
    pub axes: [Axis; 3],
    /// Input channels in each group.
    pub channels: usize,
    /// Output channels in each group.
    pub filters: usize,
    pub groups: usize,
    /// Keeps only the maximum of each 2 × 2 square of height and width, before the epilogue. Odd edges are dropped.
    pub pooled: bool,
}

impl Conv {
    /// A layer of one group over the last `N` of the three axes.
    #[inline]
    pub const fn new<const N: usize>(batch: usize, axes: [Axis; N], channels: usize, filters: usize) -> Self {
        Self { batch, axes: Axis::three(axes), channels, filters, groups: 1, pooled: false }
    }

    #[inline]
    pub const fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    #[inline]
    pub const fn pooled(self) -> Self {
        Self { pooled: true, ..self }
    }

    /// Weights that join one input channel to one output channel.
    #[inline]
    pub fn taps(&self) -> usize {
        product([self.axes[0].kernel, self.axes[1].kernel, self.axes[2].kernel])
    }

    /// Terms in the sum of one output.
    #[inline]
    pub fn terms(&self) -> usize {
        self.taps().saturating_mul(self.channels)
    }

    /// Output positions in the whole batch, before pooling.
    #[inline]
    pub fn pixels(&self) -> usize {
        product([self.batch, self.axes[0].output, self.axes[1].output, self.axes[2].output])
    }

    /// Multiply-adds in the plain sum.
    #[inline]
    pub fn work(&self) -> usize {
        product([self.pixels(), self.terms(), self.filters, self.groups])
    }

    /// The depth, height and width of the result.
    #[inline(always)]
    pub fn result_shape(&self) -> [usize; 3] {
        let shift = u32::from(self.pooled);
        [self.axes[0].output, self.axes[1].output >> shift, self.axes[2].output >> shift]
    }

    /// The index of a position of the result, among those of the whole batch.
    #[inline(always)]
    pub fn result_pixel(&self, image: usize, [z, y, x]: [usize; 3]) -> usize {
        let [depth, height, width] = self.result_shape();
        ((image * depth + z) * height + y) * width + x
    }

    /// The index of the first position in a line of the input, unless the line is padding.
    #[inline(always)]
    pub fn input_line(&self, image: usize, z: usize, y: usize) -> Option<usize> {
        let [depth, height, width] = &self.axes;
        (z < depth.input && y < height.input).then(|| ((image * depth.input + z) * height.input + y) * width.input)
    }

    #[inline]
    pub fn input_len(&self) -> usize {
        let [depth, height, width] = &self.axes;
        product([self.batch, depth.input, height.input, width.input, self.channels, self.groups])
    }

    #[inline]
    pub fn result_len(&self) -> usize {
        let [depth, height, width] = self.result_shape();
        product([self.batch, depth, height, width, self.filters, self.groups])
    }

    /// Proves that ONNX's `weights` fit this layer, and that `packed` has room for `packed_len` floats.
    pub fn check_packing(&self, weights: &[f32], packed: &[f32], packed_len: usize) -> Result<(), Fault> {
        self.axes.iter().try_for_each(Axis::check)?;
        holds(weights.len(), product([self.terms(), self.filters, self.groups]))?;
        holds(packed.len(), packed_len)
    }

    /// The fault of a method that cannot compute this layer.
    #[cold]
    pub fn unsuited(&self) -> Fault {
        let facts = [self.groups, self.channels, self.filters, self.taps()].map(|fact| fact as i64);
        Fault::new("this kernel cannot convolve {} groups of {} channels into {} with {} taps", &facts)
    }
}
