//! The derivative of a max pool. Tensors lie channels-last.

use core::array::from_fn;
use core::hint::select_unpredictable;

use crate::Fault;
use crate::element::{Number, product};
use crate::reference::window::{Axis, Position, slide};

/// Windows that are done together.
const NEIGHBOURS: usize = 16;

/// Adds each of `amounts`, which is like the pool's result, to the first maximum of its window in a tensor like `x`.
/// `amounts` and `y` may be stacks of several such tensors.
pub fn spread_to_maxima<T: Number>(
    axes: &[Axis],
    channels: usize,
    x: &[T],
    amounts: &[T],
    y: &mut [T],
) -> Result<(), Fault> {
    y.fill(T::ZERO);
    let (last, others) = axes.split_last().unwrap_or((&Axis::UNIT, &[]));
    last.check()?;
    let (line, width) = (product([last.input, channels]), product([last.output, channels]));
    let Some(each) = y.len().checked_div(x.len()).and_then(|count| amounts.len().checked_div(count)) else {
        return Ok(());
    };
    for (amounts, y) in amounts.chunks_exact(each.max(1)).zip(y.chunks_exact_mut(x.len())) {
        slide(others, (x.len(), line), (amounts.chunks_exact(width.max(1)), width), |lines, amounts| {
            for (block, amounts) in amounts.chunks(channels.saturating_mul(NEIGHBOURS)).enumerate() {
                let windows = Windows { lines, last, first: block * NEIGHBOURS, channels, x, amounts };
                let done = windows.spread::<8>(0, y);
                windows.spread::<1>(done, y);
            }
        })?;
    }
    Ok(())
}

/// Neighbours along the last axis.
struct Windows<'a, T> {
    /// The position along all other axes.
    lines: &'a Position<'a>,
    last: &'a Axis,
    first: usize,
    channels: usize,
    x: &'a [T],
    /// One for each channel of each window.
    amounts: &'a [T],
}

impl<T: Number> Windows<'_, T> {
    /// Does the channels from `channel` on in runs of `N`, and gives the first that is left.
    #[inline(always)]
    fn spread<const N: usize>(&self, mut channel: usize, y: &mut [T]) -> usize {
        let Self { lines, last, first, channels, x, amounts } = *self;
        let (count, step) = (amounts.len() / channels, last.dilation.wrapping_mul(channels));
        // For each window, where in a line its first tap is, and how many it has there.
        let (mut spans, mut peaks, mut left) =
            ([(0, 0); NEIGHBOURS], [[T::ZERO; N]; NEIGHBOURS], [[T::ZERO; N]; NEIGHBOURS]);
        for (output, span) in (first..).zip(&mut spans[..count]) {
            let taps = last.taps(output);
            *span = (if taps.is_empty() { 0 } else { last.at(output, taps.start) * channels }, taps.len());
        }
        while channels - channel >= N {
            for window in 0..count {
                (peaks[window], left[window]) = ([T::LOWEST; N], run(amounts, window * channels + channel));
            }
            // Copies of whole runs, and selections without branches, let the compiler use vectors.
            lines.taps(|_, line| {
                let x = &x[line * last.input * channels + channel..];
                for (&(start, taps), peak) in spans[..count].iter().zip(&mut peaks) {
                    *peak = (0..taps).fold(*peak, |peak, tap| {
                        let x = run::<T, N>(x, start + tap * step);
                        from_fn(|i| select_unpredictable(x[i] > peak[i], x[i], peak[i]))
                    });
                }
            });
            lines.taps(|_, line| {
                let offset = line * last.input * channels + channel;
                let (x, y) = (&x[offset..], &mut y[offset..]);
                for ((&(start, taps), &peak), left) in spans[..count].iter().zip(&peaks).zip(&mut left) {
                    *left = (0..taps).map(|tap| start + tap * step).fold(*left, |left, at| {
                        let (x, sums) = (run::<T, N>(x, at), run::<T, N>(y, at));
                        let sums: [T; N] =
                            from_fn(|i| sums[i].plus(select_unpredictable(x[i] < peak[i], T::ZERO, left[i])));
                        y[at..][..N].copy_from_slice(&sums);
                        from_fn(|i| select_unpredictable(x[i] < peak[i], left[i], T::ZERO))
                    });
                }
            });
            channel += N;
        }
        channel
    }
}

#[inline(always)]
fn run<T: Copy, const N: usize>(all: &[T], start: usize) -> [T; N] {
    let run = &all[start..][..N];
    from_fn(|i| run[i])
}
