//! Linear attention on vectors, which run along the width of the state.

use sofie_base::Fault;
use sofie_base::reference::linear_attention::Steps;

use super::sampling::Sample;
use crate::simd::words::{take, total, words};
use crate::simd::{Context, Kernel, Simd};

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
        isa.run(LinearHead { how, first: head * how.steps, state, rows, written, y });
    }
    Ok(())
}

struct LinearHead<'a> {
    how: &'a Steps<'a>,
    first: usize,
    state: &'a mut [f32],
    /// Where each row of the state starts.
    rows: &'a [usize],
    written: &'a mut [f32],
    y: &'a mut [f32],
}

impl Kernel for LinearHead<'_> {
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

#[cfg(test)]
mod tests {
    use std::vec;
    use std::vec::Vec;

    use sofie_base::element::Buffer;

    use super::*;
    use crate::kernels::layouts::{Random, assert_alike};

    #[test]
    fn every_form_matches_the_reference() {
        let mut random = Random(1);
        for _ in 0..60 {
            let [heads, steps, group, depth, width] = [3, 5, 3, 7, 40].map(|bound| random.below(bound));
            let [queries, keys, values, decays, rates] =
                [group * depth, depth, width, depth, 1].map(|len| random.floats(heads * steps * len));
            let [decays, rates] = [&decays, &rates].map(|factors| (random.below(2) == 0).then_some(&factors[..]));
            let how =
                Steps { steps, group, depth, width, queries: &queries, keys: &keys, values: &values, decays, rates };
            let start = [random.floats(heads * depth * width), vec![7.0; heads * steps * group * width]];
            let [mut states, mut y] = start.clone();
            sofie_base::reference::linear_attention::recur(&how, &mut states, &mut y);
            let expected: Vec<f64> = states.into_iter().chain(y).map(f64::from).collect();
            assert_alike(&expected, 1e-4, &[heads, steps, group, depth, width], &|cpu| {
                let [mut states, mut y] = start.clone();
                recur(&mut Context::new(cpu, &mut Buffer::default()), &how, &mut states, &mut y).unwrap();
                [states, y].concat()
            });
        }
    }
}
