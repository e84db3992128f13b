//! Primitives that combine the elements along an axis.

use crate::ir::expr::Binary;
use crate::ir::{Reduction, Tensor};
use crate::{Dim, attributes, records};

records! {
    /// Reduces each axis whose size in the output, which has the rank of `x`, is 1.
    pub struct Reduce {
        x: Tensor,
        reduction: Reduction,
    }

    /// Where along `axis`, which stays with size 1, the largest or the smallest element is. An empty axis gives 0.
    pub struct ArgReduce {
        x: Tensor,
        axis: usize,
        largest: bool,
        /// Whether the last of equal elements counts, and not the first.
        last: bool,
    }

    /// The running sum or product along `axis`.
    pub struct Cumulative {
        x: Tensor,
        axis: usize,
        reduction: Reduction,
        /// Whether a result leaves out the element at its own position.
        exclusive: bool,
        reverse: bool,
    }

    /// The largest or smallest elements along the last axis, in order, and their indices. The outputs say how many.
    pub struct TopK {
        x: Tensor,
        largest: bool,
    }

    /// Softmax over the last axis, or its logarithm.
    pub struct Softmax {
        x: Tensor,
        log: bool,
    }

    /// Layer norm over the last axis: `(x - mean) / √(variance + epsilon) * scale + bias`. Without `centred` the mean
    /// counts as 0, which is RMS norm.
    pub struct Norm {
        x: Tensor,
        /// It has that one axis, and so has `bias`. There is no bias without a scale.
        scale: Option<Tensor>,
        bias: Option<Tensor>,
        epsilon: f32,
        centred: bool,
    }

    /// The discrete Fourier transform along `axis`, which is cut or padded with zeros to `length`. The last axis of `x`
    /// and of the output holds the parts of a number: one if it is real, and two if it is complex.
    pub struct Dft {
        x: Tensor,
        axis: usize,
        length: Dim,
        inverse: bool,
        /// Whether the spectrum has only the frequencies up to half the length, as suffices for a real signal.
        onesided: bool,
    }
}

attributes!(Reduction);

impl Reduce {
    /// The axis and its size, if just one is reduced and its size is fixed.
    pub fn single_axis(&self, output: &Tensor) -> Option<(usize, usize)> {
        let mut reduced = (0..self.x.rank()).filter(|&axis| self.x.shape[axis] != output.shape[axis]);
        let axis = reduced.next().filter(|&axis| output.shape[axis].is(1) && reduced.next().is_none())?;
        Some((axis, self.x.shape[axis].to_usize()?))
    }
}

impl From<Reduction> for Binary {
    fn from(reduction: Reduction) -> Self {
        match reduction {
            Reduction::Sum => Self::Add,
            Reduction::Product => Self::Mul,
            Reduction::Min => Self::Min,
            Reduction::Max => Self::Max,
        }
    }
}
