//! Scaled dot-product attention: `softmax(scale · Q Kᵀ + mask) V`.

use core::ops::Range;

use crate::element::product;
use crate::{Fault, Strided};

/// The sizes and the settings of a stack of attention heads.
#[derive(Clone, Copy, Debug)]
pub struct Attention<'a> {
    /// Heads that share keys and values have stride 0 in them.
    pub batch: &'a [usize],
    pub queries: usize,
    pub keys: usize,
    /// The length of a query and of a key.
    pub depth: usize,
    /// The length of a value.
    pub width: usize,
    pub scale: f32,
    /// The keys that each query sees, whatever the mask says.
    pub band: Band,
    /// Whether the mask takes the place of the score wherever it is not 0, and is not added.
    pub mask_replaces: bool,
    /// Whether a query whose weights are NaN, as when it sees no key, gives zeros.
    pub nan_to_zero: bool,
    /// How many of the last axes of `batch` come after the queries in the result.
    pub interleaved: usize,
}

/// The diagonals of the matrix of scores that count, as in causal and in sliding-window attention.
///
/// Query `i` sees the keys from `first + i - before` to `first + i + after`, both included. The others have no weight,
/// as if their scores were `-∞`. `None` is no limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Band {
    /// The position of the first query among the keys.
    pub first: isize,
    pub before: Option<usize>,
    pub after: Option<usize>,
}

impl Band {
    /// Every query sees every key.
    pub const ALL: Self = Self { first: 0, before: None, after: None };

    /// Whether there is no limit on either side.
    #[inline]
    pub fn is_all(&self) -> bool {
        self.before.is_none() && self.after.is_none()
    }

    /// Those of `keys` keys that `query` sees. Neither end falls as `query` rises.
    #[inline]
    pub fn keys_of(&self, query: usize, keys: usize) -> Range<usize> {
        around(query as i128 + self.first as i128, self.before, self.after, keys)
    }

    /// Those of `queries` queries that see `key`.
    #[inline]
    pub fn queries_of(&self, key: usize, queries: usize) -> Range<usize> {
        around(key as i128 - self.first as i128, self.after, self.before, queries)
    }
}

/// The part of `0..len` that is at most `below` under `centre` and at most `above` over it.
#[inline]
fn around(centre: i128, below: Option<usize>, above: Option<usize>, len: usize) -> Range<usize> {
    let within = |position: i128| position.clamp(0, len as i128) as usize;
    below.map_or(0, |below| within(centre - below as i128))
        ..above.map_or(len, |above| within(centre + above as i128 + 1))
}

impl Attention<'_> {
    /// Checks that the operands of [`attention`] cover their shapes and that `room` elements hold the result. Gives the
    /// number of heads.
    pub fn check<T>(
        &self,
        [q, k, v]: [&Strided<T>; 3],
        mask: Option<&Strided<T>>,
        room: usize,
    ) -> Result<usize, Fault> {
        let &Self { batch, queries, keys, depth, width, .. } = self;
        let heads = batch.iter().fold(1usize, |count, &size| count.saturating_mul(size));
        let fits = q.covers_stack(batch, [queries, depth])
            && k.covers_stack(batch, [keys, depth])
            && v.covers_stack(batch, [keys, width])
            && mask.is_none_or(|mask| mask.covers_stack(batch, [queries, keys]))
            && product([heads, queries, width]) <= room
            && self.interleaved <= batch.len();
        if !fits {
            let sizes = [queries, depth, keys, width].map(|size| size as i64);
            return Err(Fault::new("an operand does not fit attention of {} × {} queries to {} × {} values", &sizes));
        }
        Ok(heads)
    }
}

/// `q` is `[batch…, queries, depth]`, `k` is `[batch…, keys, depth]`, `v` is `[batch…, keys, width]` and `mask` is
/// `[batch…, queries, keys]`. `y` is dense, with `width` last. Without any keys the result is 0.
#[cfg(feature = "alloc")]
pub fn attention<T: crate::element::Real>(
    how: &Attention,
    [q, k, v]: [Strided<T>; 3],
    mask: Option<Strided<T>>,
    y: &mut [T],
) -> Result<(), Fault> {
    let &Attention { batch, queries, keys, depth, width, .. } = how;
    let heads = how.check([&q, &k, &v], mask.as_ref(), y.len())?;
    let y = &mut y[..product([heads, queries, width])];
    y.fill(T::ZERO);
    if y.is_empty() || keys == 0 {
        return Ok(());
    }
    let inner: usize = batch[batch.len() - how.interleaved..].iter().product();
    let mut weights = crate::element::zeros::<f64>(keys)?;
    for (row, y) in y.chunks_exact_mut(width).enumerate() {
        let (outer, [query, within]) = crate::element::unravel(row, [queries, inner]);
        let at = |x: &Strided<T>, row: usize, column: usize| {
            let first = crate::element::locate(outer * inner + within, x.offset, batch, &x.strides[..batch.len()]);
            let step = row as isize * x.strides[batch.len()] + column as isize * x.strides[batch.len() + 1];
            x.data[first.wrapping_add_signed(step)].to_f64()
        };
        let seen = how.band.keys_of(query, keys);
        for key in seen.clone() {
            let score = f64::from(how.scale) * (0..depth).map(|i| at(&q, query, i) * at(&k, key, i)).sum::<f64>();
            let mask = mask.as_ref().map_or(0.0, |mask| at(mask, query, key));
            weights[key] = if how.mask_replaces && mask != 0.0 { mask } else { score + mask };
        }
        let peak = weights[seen.clone()].iter().copied().fold(f64::NEG_INFINITY, f64::max);
        weights[seen.clone()].iter_mut().for_each(|score| *score = libm::exp(*score - peak));
        let total: f64 = weights[seen.clone()].iter().sum();
        if total > 0.0 || !how.nan_to_zero {
            for (column, y) in y.iter_mut().enumerate() {
                *y = T::from_f64(seen.clone().map(|key| weights[key] * at(&v, key, column)).sum::<f64>() / total);
            }
        }
    }
    Ok(())
}
