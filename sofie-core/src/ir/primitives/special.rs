//! The long tail: what few models need, and no pass looks into. Outputs are in row-major order.

use super::*;
use crate::ir::Tensor;
use crate::{Attribute, Dim, attributes, operations, records};

/// Declares [`Special`], and lets each of its variants stand where a [`Primitive`] is wanted.
macro_rules! special {
    ($($variant:ident,)*) => {
        operations! {
            /// An operation of the long tail.
            pub enum Special { $($variant,)* }
        }

        $(impl From<$variant> for Primitive {
            fn from(operation: $variant) -> Self {
                Special::from(operation).into()
            }
        })*
    };
}

special! {
    // Searching.
    IsNonZero, CountTrue, TrueIndices, Unique, CheckRange, Lookup,
    // Images and boxes.
    MaxPoolIndices, MaxUnpool, Col2Im, DeformedTaps, RoiAlign, MaxRoiPool, NonMaxSuppression,
    // Language models.
    WriteCache, LinearAttention, QuantizeDynamically,
    // Derivatives.
    SpreadToMaxima, RecurrentGradient,
    // Classical models.
    OneHot, BestScore, Probit, SquaredDistances, PairwiseWins, PairwiseCoupling, CountNgrams,
    // Strings.
    JoinStrings, ChangeCase, KeepStrings, ParseNumbers, PrintNumbers, FullMatch, CountTokens, Tokenize,
    Determinant, Inverse, MurmurHash, Random, Multinomial, Custom,
}

impl Special {
    /// Whether equal operands may give different outputs.
    pub fn is_random(&self) -> bool {
        matches!(self, Self::Random(_) | Self::Multinomial(_))
    }
}

// Searching.
records! {
    /// Whether each complex number is other than 0.
    pub struct IsNonZero {
        x: Tensor,
    }

    /// How many of the flags are set.
    pub struct CountTrue {
        flags: Tensor,
    }

    /// The indices of the flags that are set, with a row for each axis.
    pub struct TrueIndices {
        flags: Tensor,
    }

    /// Finds the distinct slices along the first axis. The outputs are where each first stands, which of them each slice
    /// is, how often each stands, and how many there are. The first and the third are valid only that far.
    pub struct Unique {
        x: Tensor,
        /// Whether they are in ascending order, and not in that of their first appearance.
        sorted: bool,
    }

    /// A copy of `x`, which is of `i64`. It fails if an element is negative or above `most`.
    pub struct CheckRange {
        x: Tensor,
        most: Dim,
        /// It has a `{}` for the element and one for `most`.
        message: &'static str,
    }

    /// The value of the key that equals each element of `x`.
    pub struct Lookup {
        x: Tensor,
        /// A constant, in ascending order with NaN last.
        keys: Tensor,
        /// A constant with one more element than there are keys. The last is for all that equals no key.
        values: Tensor,
    }
}

// Derivatives.
records! {
    /// The cotangent of the input of a max pool: each amount is added at the first maximum of its window.
    pub struct SpreadToMaxima {
        /// `[batch, spatial…, channels]`. The output has one more axis before these, for the directions.
        x: Tensor,
        /// `[directions, batch, positions…, channels]`
        amounts: Tensor,
        windows: Vec<Window>,
    }

    /// Backpropagation through a recurrent layer, with the fields of `GradientOperands` in the reference. The outputs are
    /// the cotangents of the gates' inputs and of both initial states, and memory to work in.
    pub struct RecurrentGradient {
        inputs: Tensor,
        earlier: Tensor,
        weights: Tensor,
        seeds: Tensor,
        last_hidden: Tensor,
        last_cell: Tensor,
        recurrence: Recurrence,
    }
}

// Images and boxes.
records! {
    /// Where in `x`, taken as flat, the maximum of each window is.
    pub struct MaxPoolIndices {
        x: Tensor,
        windows: Vec<Window>,
        column_major: bool,
    }

    /// Zeros, with the elements of `x` where the indices of a max pool put them.
    pub struct MaxUnpool {
        x: Tensor,
        indices: Tensor,
        windows: Vec<Window>,
        /// The spatial sizes that the indices count in, which the output's may exceed.
        covered: Vec<Dim>,
    }

    /// Sums `[batch, channels × taps, positions]` into the image that the windows slide over.
    pub struct Col2Im {
        x: Tensor,
        windows: Vec<Window>,
        /// How many positions the window of each axis has.
        positions: Vec<Dim>,
    }

    /// The taps of a deformable convolution, each sampled at its displaced position. All tensors have their channels
    /// as the last axis, and the output has `channels × taps` of them.
    pub struct DeformedTaps {
        image: Tensor,
        offsets: Tensor,
        mask: Option<Tensor>,
        windows: Vec<Window>,
        /// How many sets of channels have offsets of their own.
        offset_groups: usize,
    }

    /// Interpolates a grid of bins in each box of `[batch, height, width, channels]`. The output is
    /// `[boxes, rows of bins, columns of bins, channels]`.
    pub struct RoiAlign {
        image: Tensor,
        /// `[boxes, 4]`
        boxes: Tensor,
        /// The image of each box.
        batch_indices: Tensor,
        scale: f32,
        /// The samples along each axis of a bin, or 0 for about one a pixel.
        samples: usize,
        half_pixel: bool,
        /// Whether a bin is the maximum of its samples, and not their mean.
        max: bool,
    }

    /// The maximum of each bin, with the shapes of [`RoiAlign`].
    pub struct MaxRoiPool {
        image: Tensor,
        /// `[boxes, 5]`: the image, and then the corners.
        boxes: Tensor,
        scale: f32,
    }

    /// Drops the boxes that overlap a better one. The outputs are rows of batch, class and box, and how many are valid.
    pub struct NonMaxSuppression {
        /// `[batch, boxes, 4]`
        boxes: Tensor,
        /// `[batch, classes, boxes]`
        scores: Tensor,
        /// The most intersection over union that is allowed. Without it, 0.
        overlap: Option<Tensor>,
        least_score: Option<Tensor>,
        most_per_class: Dim,
        /// Whether a box is its centre and its size, and not two corners.
        centred: bool,
    }
}

// Language models.
records! {
    /// `cache`, which is `[batch, heads, room, width]`, with the steps of `new` from each row's start on. The
    /// output's last axis is its innermost, and the others have any order.
    pub struct WriteCache {
        cache: Tensor,
        new: Tensor,
        starts: Tensor,
        /// Whether positions count modulo the room.
        wraps: bool,
    }

    /// Attention through a state of fixed size. The outputs are the last state, and `[batch, heads, steps, group, width]`.
    pub struct LinearAttention {
        /// `[batch, heads, depth, width]`
        state: Tensor,
        /// `[batch, heads, steps, group, depth]`
        queries: Tensor,
        /// `[batch, heads, steps, depth]`
        keys: Tensor,
        /// `[batch, heads, steps, width]`
        values: Tensor,
        /// The factors by which each step shrinks the state, in the shape of the keys.
        decays: Option<Tensor>,
        /// `[batch, heads, steps]`, for the delta rule.
        rates: Option<Tensor>,
    }

    /// `x` as `u8`, with the scale and the zero point that span its values and 0. Those two are outputs as well.
    pub struct QuantizeDynamically {
        x: Tensor,
    }
}

// Classical models.
records! {
    /// A row of `f32` for each position, with a 1 there. A position of -1 gives zeros, or with `strict` an error.
    pub struct OneHot {
        positions: Tensor,
        strict: bool,
    }

    /// The position of the first largest score in each row. A NaN wins only in the first column.
    pub struct BestScore {
        scores: Tensor,
    }

    /// The quantile of the standard normal distribution at each `f64`.
    pub struct Probit {
        x: Tensor,
    }

    /// The squared distance of each row of `x` from each row of the constant `vectors`.
    pub struct SquaredDistances {
        x: Tensor,
        vectors: Tensor,
    }

    /// How many pairs each class wins, given a column for each pair of classes.
    pub struct PairwiseWins {
        decisions: Tensor,
    }

    /// The probability of each class, given that of the first of each pair of classes.
    pub struct PairwiseCoupling {
        chances: Tensor,
    }

    /// The weighted counts of n-grams in each row of tokens.
    pub struct CountNgrams {
        tokens: Tensor,
        trie: Trie,
        most_skipped: usize,
        /// Whether an n-gram counts once, however often it stands.
        once: bool,
    }

    /// The n-grams, as constants with an element for each edge of their trie.
    pub struct Trie {
        /// The state in the upper 32 bits and the token in the lower, in ascending order.
        edges: Tensor,
        states: Tensor,
        /// The column of the n-gram that ends there, or -1.
        columns: Tensor,
        weights: Tensor,
    }
}

records! {
    /// The determinant of each matrix.
    pub struct Determinant {
        x: Tensor,
    }

    /// The inverse of each matrix.
    pub struct Inverse {
        x: Tensor,
    }

    /// The MurmurHash3, as `u32`, of the bytes of each number or string.
    pub struct MurmurHash {
        x: Tensor,
        seed: u32,
    }

    /// Floats from the standard normal distribution, or uniform ones in `[0, 1)`.
    pub struct Random {
        normal: bool,
        /// With a seed every run draws the same numbers.
        seed: Option<u64>,
    }

    /// Draws classes for each row of `logits`, which is of `f64`.
    pub struct Multinomial {
        logits: Tensor,
        seed: Option<u64>,
    }

    /// An operator that the user supplies.
    pub struct Custom {
        /// The user's name for its function.
        function: String,
        inputs: Vec<Option<Tensor>>,
        /// Only numbers, texts and lists of those.
        attributes: Vec<(String, Attribute)>,
    }
}

attributes!((String, Attribute));
