//! Primitives that read an image between its pixels.

pub use sofie_base::reference::sampling::{Coordinates, Filter, Padding, Rounding};

use crate::ir::Tensor;
use crate::{attributes, records};

records! {
    /// `x` with other sizes along some axes. It is of `f32` or `f64`, unless the nearest element is taken.
    pub struct Resize {
        x: Tensor,
        axes: Vec<ResizedAxis>,
        interpolation: Interpolation,
        /// How a position in the output maps to one in `x`. For a crop, each axis has the bounds.
        coordinates: Coordinates,
        /// The value of what a crop finds outside `x`.
        outside: f64,
    }

    /// An axis whose new size is that in the output.
    pub struct ResizedAxis {
        axis: usize,
        /// One `f32`. Without it, the scale is the ratio of the sizes.
        scale: Option<Tensor>,
        /// Two `f64`: where a crop starts and ends, as fractions of the axis.
        crop: Option<[Tensor; 2]>,
    }

    /// Samples `[batch, spatial…, channels]` at the points of a grid, which gives `[batch, points…, channels]`.
    pub struct GridSample {
        image: Tensor,
        /// `[batch, points…, axes]`. A point has its last axis first, and the image spans -1 to 1.
        grid: Tensor,
        /// The pixels that count along each axis: 1 for the nearest, 2 for linear and 4 for cubic interpolation.
        taps: usize,
        padding: Padding,
        align_corners: bool,
    }
}

/// How an output is made from the elements around its position.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Interpolation {
    Nearest(Rounding),
    Filter(Filter),
}

attributes!(Interpolation, Coordinates, Padding);
