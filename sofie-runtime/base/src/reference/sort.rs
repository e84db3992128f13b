//! The largest elements of rows, and the different rows of a tensor.

use crate::Complex;

/// A number with a place in a total order, in which the two zeros are equal and NaN is above all else.
pub trait Key: Copy {
    fn key(self) -> u64;
}

const SIGN: u64 = 1 << 63;

macro_rules! keys {
    ($($($type:ty),*: |$x:ident| $key:expr;)*) => {$($(
        impl Key for $type {
            #[inline]
            fn key(self) -> u64 {
                let $x = self;
                $key
            }
        }
    )*)*};
}

keys! {
    u8, u16, u32: |x| u64::from(x);
    u64: |x| x;
    i8, i16, i32: |x| i64::from(x).key();
    i64: |x| x.cast_unsigned() ^ SIGN;
    f32: |x| f64::from(x).key();
    f64: |x| if x.is_nan() { u64::MAX } else if x < 0.0 { !x.to_bits() } else { x.to_bits() | SIGN };
}

/// Orders complex numbers by their real parts, and then by their imaginary ones.
pub fn complex_key<T: Key>(z: Complex<T>) -> [u64; 2] {
    [z.re.key(), z.im.key()]
}

/// An element's rank, the best lowest, and its index.
pub type Candidate = [u64; 2];

/// Elements that [`top_k`] passes over at once if none is among the best so far.
const RUN: usize = 32;

/// The candidates of scratch memory that [`top_k`] takes. They are never more than `size`.
#[inline]
pub fn top_k_scratch([size, k]: [usize; 2]) -> usize {
    size.min(k.saturating_mul(2).saturating_add(8))
}

/// The `k` largest or smallest of each row of `size`, the best first. Of equal elements the earlier is better.
pub fn top_k<T: Key + PartialOrd>(
    x: &[T],
    [size, k]: [usize; 2],
    largest: bool,
    values: &mut [T],
    indices: &mut [i64],
    scratch: &mut [Candidate],
) {
    if values.is_empty() {
        return;
    }
    let flip = if largest { u64::MAX } else { 0 };
    let room = &mut scratch[..top_k_scratch([size, k])];
    for ((row, values), indices) in
        x.chunks_exact(size).zip(values.chunks_exact_mut(k)).zip(indices.chunks_exact_mut(k))
    {
        // Whenever the room is full, only the best `k` stay. From then on, an element must beat the worst of those.
        let (mut held, mut bar): (usize, Option<T>) = (0, None);
        for (start, run) in (0..).step_by(RUN).zip(row.chunks(RUN)) {
            if bar.is_some_and(|bar| are_no_better(run, bar, largest)) {
                continue;
            }
            for (index, &element) in (start..).zip(run) {
                if bar.is_none_or(|bar| !are_no_better(&[element], bar, largest)) {
                    if held == room.len() {
                        (held, bar) = (k, Some(row[room.select_nth_unstable_by_key(k - 1, order).1[1] as usize]));
                    }
                    room[held] = [element.key() ^ flip, index];
                    held += 1;
                }
            }
        }
        room[..held].sort_unstable_by_key(order);
        for ((value, index), &[_, at]) in values.iter_mut().zip(indices).zip(&*room) {
            (*value, *index) = (row[at as usize], at as i64);
        }
    }
}

/// Whether it is certain that no element beats `bar`. It has no branch for each element, so that it runs on vectors.
#[inline(always)]
fn are_no_better<T: Copy + PartialOrd>(elements: &[T], bar: T, largest: bool) -> bool {
    match largest {
        true => elements.iter().fold(true, |all, &x| all & (x <= bar)),
        false => elements.iter().fold(true, |all, &x| all & (x >= bar)),
    }
}

#[inline]
fn order(&[rank, index]: &Candidate) -> u128 {
    u128::from(rank) << 64 | u128::from(index)
}

/// Groups the equal rows of `x`, which has one for each element of `order`. The groups are `sorted` by `key`, or else
/// by their first rows. It writes each group's first row, each row's group, each group's size and the number of groups.
pub fn unique<T: Copy, K: Ord>(
    x: &[T],
    key: impl Fn(T) -> K,
    sorted: bool,
    order: &mut [i64],
    [firsts, groups, counts, found]: [&mut [i64]; 4],
) {
    let width = x.len().checked_div(order.len()).unwrap_or(0);
    let keys = |row: i64| x[row as usize * width..][..width].iter().map(|&element| key(element));
    super::gather::iota(order);
    if width == 1 {
        order.sort_unstable_by(|&a, &b| key(x[a as usize]).cmp(&key(x[b as usize])).then(a.cmp(&b)));
    } else {
        order.sort_unstable_by(|&a, &b| keys(a).cmp(keys(b)).then(a.cmp(&b)));
    }
    firsts.fill(0);
    counts.fill(0);
    // At first a row's group is named by its first row.
    let mut total = 0;
    for rows in order.chunk_by(|&a, &b| keys(a).eq(keys(b))) {
        rows.iter().for_each(|&row| groups[row as usize] = rows[0]);
        firsts[total] = rows[0];
        total += 1;
    }
    if !sorted {
        firsts[..total].sort_unstable();
    }
    let numbers = order;
    (0..).zip(&firsts[..total]).for_each(|(number, &first)| numbers[first as usize] = number);
    for group in groups {
        *group = numbers[*group as usize];
        counts[*group as usize] += 1;
    }
    found.fill(total as i64);
}
