//! Attention as a recurrence: each head keeps a matrix that maps keys to values.

use crate::engine::{Context, Fault};
use crate::ops::sampling::Sample;
use crate::ops::words::{take, total, words};
use crate::simd::{Kernel, Simd};

/// Every operand is `[batch, heads, steps, …]`, with the rest of its shape as noted.
#[derive(Clone, Copy, Debug)]
pub struct Steps<'a> {
    pub steps: usize,
    /// The queries that read each head's state.
    pub group: usize,
    pub depth: usize,
    pub width: usize,
    /// `[group, depth]`, already scaled.
    pub queries: &'a [f32],
    /// `[depth]`
    pub keys: &'a [f32],
    /// `[width]`
    pub values: &'a [f32],
    /// `[depth]`: the factor of each row of the state.
    pub decays: Option<&'a [f32]>,
    /// `[]`: with a rate, a step writes only that share of what the state gets wrong for its key.
    pub rates: Option<&'a [f32]>,
}

/// Updates `states`, which is `[batch, heads, depth, width]`. `y` is `[batch, heads, steps, group, width]`.
pub fn recur(cx: &mut Context, how: &Steps, states: &mut [f32], y: &mut [f32]) -> Result<(), Fault> {
    if states.is_empty() || y.is_empty() {
        y.fill(0.0);
        return Ok(());
    }
    let isa = cx.cpu.isa;
    let mut scratch = cx.scratch::<u64>(total([words::<usize>(how.depth), words::<f32>(how.width)]))?;
    let (rows, written) = (take::<usize>(&mut scratch, how.depth), take(&mut scratch, how.width));
    rows.iter_mut().zip(0..).for_each(|(place, row)| *place = row * how.width);
    let outputs = y.chunks_exact_mut(how.steps * how.group * how.width);
    for (head, (state, y)) in states.chunks_exact_mut(how.depth * how.width).zip(outputs).enumerate() {
        isa.run(Head { how, first: head * how.steps, state, rows, written, y });
    }
    Ok(())
}

struct Head<'a> {
    how: &'a Steps<'a>,
    first: usize,
    state: &'a mut [f32],
    /// Where each row of the state starts.
    rows: &'a [usize],
    written: &'a mut [f32],
    y: &'a mut [f32],
}

impl Kernel for Head<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Self { how, first, state, rows, written, y } = self;
        let &Steps { group, depth, width, .. } = how;
        for (step, y) in (first..).zip(y.chunks_exact_mut(group * width)) {
            let (key, value) = (&how.keys[step * depth..][..depth], &how.values[step * width..][..width]);
            if let Some(decays) = how.decays {
                for (row, decay) in state.chunks_exact_mut(width).zip(&decays[step * depth..]) {
                    row.iter_mut().for_each(|element| *element *= decay);
                }
            }
            match how.rates {
                Some(rates) => {
                    f32::blend::<S, false>(s, written, state, rows, key);
                    written.iter_mut().zip(value).for_each(|(known, value)| *known = rates[step] * (value - *known));
                }
                None => written.copy_from_slice(value),
            }
            for (row, &weight) in state.chunks_exact_mut(width).zip(key) {
                f32::blend::<S, true>(s, row, written, &[0], &[weight]);
            }
            for (y, query) in y.chunks_exact_mut(width).zip(how.queries[step * group * depth..].chunks_exact(depth)) {
                f32::blend::<S, false>(s, y, state, rows, query);
            }
        }
    }
}
