//! Products whose constant right operand is narrower than `f32`.

use super::Epilogue;

/// `(a - a_zero) × (b - b_zeros)` for matrices of bytes. The inputs are `a`, its one zero point, and the constants `b`
/// and `b_zeros`, which has a value for each column. The type of the output says what follows:
///
/// | Output | Next inputs | Result |
/// |---|---|---|
/// | `i32` | | the sums |
/// | `f32` | a scale for each column | `epilogue(sums × scales)` |
/// | a byte | those scales, and a zero point | that, rounded, plus the zero point, and saturated |
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ByteProduct {
    pub epilogue: Epilogue,
}

/// `epilogue(a × b)` for a matrix `a` of `f32` and a constant `b` that stays narrow. Either `b` is of `f16` or `bf16`,
/// or it holds codes of at most 8 bits, and the weights are `(b - zeros) × scales`. These two are the next inputs:
/// constants of `f32` with a row for each `block` rows of `b`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct NarrowProduct {
    /// A multiple of 8, or else all the rows.
    pub block: usize,
    pub epilogue: Epilogue,
}
