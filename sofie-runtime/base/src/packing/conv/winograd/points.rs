//! The interpolation points of Winograd's algorithm, and the transform of weights that follows from them.
//!
//! A transform of size `N` evaluates at 0, at `(N - 2) / 2` pairs `±p`, and at infinity, in that order. Size 1 is the
//! identity, for an axis that is not transformed.

/// The largest transform.
pub const MOST: usize = 8;

/// The positive point of each pair. Points near 1 and each other's reciprocal round least, and with few bits each,
/// every coefficient of the input and output transforms is exact.
pub const fn pairs(size: usize) -> &'static [f32] {
    match size {
        4 => &[1.0],
        6 => &[0.625, 1.5],
        8 => &[0.5, 1.0, 2.0],
        _ => &[],
    }
}

/// The coefficients of the product of `y - p²` over all pairs but `skipped`, the constant one first.
pub const fn polynomial(size: usize, skipped: usize) -> [f32; MOST / 2] {
    let (mut product, mut pair) = ([1.0, 0.0, 0.0, 0.0], 0);
    while pair < pairs(size).len() {
        if pair != skipped {
            let (root, [a, b, c, d]) = (pairs(size)[pair] * pairs(size)[pair], product);
            product = [-root * a, a - root * b, b - root * c, c - root * d];
        }
        pair += 1;
    }
    product
}

/// The matrix that transforms `taps` weights: a row for each point, scaled to undo the input transform's gain there.
pub fn weights(size: usize, taps: usize) -> [[f64; MOST]; MOST] {
    let mut matrix = [[0.0; MOST]; MOST];
    matrix[0][0] = 1.0 / f64::from(polynomial(size, usize::MAX)[0]);
    matrix[size - 1][taps - 1] = 1.0;
    for (pair, &point) in pairs(size).iter().enumerate() {
        let (point, square) = (f64::from(point), f64::from(point * point));
        let others = polynomial(size, pair).iter().rev().fold(0.0, |sum, &term| sum * square + f64::from(term));
        for (row, point) in [(1 + 2 * pair, point), (2 + 2 * pair, -point)] {
            let mut entry = 1.0 / (2.0 * square * others);
            for to in &mut matrix[row][..taps] {
                (*to, entry) = (entry, entry * point);
            }
        }
    }
    matrix
}
