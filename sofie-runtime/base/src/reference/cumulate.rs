//! Running totals along an axis.

/// The running totals of `x`, which is `[outer, size, inner]`, along the middle axis. With a `start`, a total begins
/// with that number and leaves its own element out.
#[inline]
pub fn cumulate<T: Copy>(
    x: &[T],
    [_, size, inner]: [usize; 3],
    start: Option<T>,
    reverse: bool,
    combine: impl Fn(T, T) -> T,
    out: &mut [T],
) {
    if out.is_empty() {
        return;
    }
    let place = |step: usize| inner * if reverse { size - 1 - step } else { step };
    let lag = usize::from(start.is_some());
    for (x, out) in x.chunks_exact(size * inner).zip(out.chunks_exact_mut(size * inner)) {
        match start {
            Some(start) => out[place(0)..][..inner].fill(start),
            None => out[place(0)..][..inner].copy_from_slice(&x[place(0)..][..inner]),
        }
        if inner == 1 {
            let mut total = out[place(0)];
            for step in 1..size {
                total = combine(total, x[place(step - lag)]);
                out[place(step)] = total;
            }
            continue;
        }
        for step in 1..size {
            let (low, high) = out[place(step).min(place(step - 1))..][..2 * inner].split_at_mut(inner);
            let (before, totals) = if reverse { (high, low) } else { (low, high) };
            for ((total, before), &x) in totals.iter_mut().zip(before).zip(&x[place(step - lag)..]) {
                *total = combine(*before, x);
            }
        }
    }
}
