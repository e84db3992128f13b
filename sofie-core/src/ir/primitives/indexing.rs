//! Primitives that move elements. Indices are `i64`, and a negative one counts from the end of its axis.

pub use sofie_base::reference::pad::Border;

use crate::ir::{Reduction, Tensor};
use crate::{Dim, attributes, records};

records! {
    /// The parts end to end along `axis`.
    pub struct Concat {
        parts: Vec<Tensor>,
        axis: usize,
    }

    /// `0, 1, 2, …` as `i64`.
    pub struct Iota {}

    /// The slices of `x` along `axis` that `indices` name. The axes of `indices` take the place of `axis`.
    pub struct Gather {
        x: Tensor,
        axis: usize,
        indices: Tensor,
    }

    /// The elements of `x` that `index` names.
    pub struct GatherIndexed {
        x: Tensor,
        index: Index,
    }

    /// `x`, with `updates` at the elements that `index` names, in row-major order of the updates.
    pub struct Scatter {
        x: Tensor,
        index: Index,
        updates: Tensor,
        /// How an update is combined with what is there. Without it, the update replaces that.
        reduction: Option<Reduction>,
    }

    /// Names elements of a tensor.
    pub struct Index {
        indices: Tensor,
        mode: IndexMode,
    }

    /// `x` with copies of its own elements before and after each axis. Padding with a constant is a [`Concat`].
    pub struct Pad {
        x: Tensor,
        pads: Vec<[Dim; 2]>,
        border: Border,
    }
}

/// What one index stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IndexMode {
    /// The indices have the rank of the data. Each names the element at its own position, but at that index of `axis`.
    Elements { axis: usize },
    /// The last axis of the indices holds coordinates of a slice, along the axes of the data after the first `batch`.
    /// The data and the indices share those first axes.
    Slices { batch: usize },
}

attributes!(IndexMode, Border);
