//! Pooling against a naive walk over each window.

use std::vec;
use std::vec::Vec;

use sofie_base::element::{Buffer, unravel};
use sofie_base::reference::window::Axis;

use super::*;
use crate::kernels::conv::tests::Dice;
use crate::simd::{Context, Cpu, Isa};

/// The inputs in the window of one output, and how many of its places are within the padding `after` the input.
fn window(pool: &Pool, after: [isize; 3], input: &[f32], index: usize) -> (Vec<f32>, usize) {
    let [depth, height, width] = pool.axes;
    let (image, at) = unravel(index, [depth.output, height.output, width.output, pool.channels]);
    let (mut values, mut padded) = (Vec::new(), 0);
    for tap in 0..depth.kernel * height.kernel * width.kernel {
        let (_, taps) = unravel(tap, pool.axes.map(|axis| axis.kernel));
        let (mut source, mut real, mut within) = (image as isize, true, true);
        for (i, axis) in pool.axes.iter().enumerate() {
            let place = (at[i] * axis.stride + taps[i] * axis.dilation) as isize - axis.pad;
            source = source * axis.input as isize + place;
            real &= (0..axis.input as isize).contains(&place);
            within &= place < axis.input as isize + after[i];
        }
        values.extend(real.then(|| input[source as usize * pool.channels + at[3]]));
        padded += usize::from(within);
    }
    (values, padded)
}

#[test]
fn pooling_matches_the_naive_walk() {
    let dice = &mut Dice(1);
    for round in 0..160 {
        let axes = match round {
            0..6 => Axis::three([Axis::new(2, 1, 2, 0), Axis::new(4500, 4500 / (1 + round), 3, 1).stride(1 + round)]),
            6..12 => Axis::three([Axis::new(70, 35, 3, 1).stride(2); 2]),
            12..24 => {
                Axis::three([Axis::new(5, 5, 3, 1), Axis::new(30, 30 / (1 + round % 2), 5, 2).stride(1 + round % 2)])
            }
            _ => dice.axes(),
        };
        let pool = Pool::new(
            dice.pick(&[1, 1, 2, 0]),
            axes,
            if round < 12 { 1 + round % 4 } else { dice.pick(&[1, 1, 2, 3, 4, 8, 19, 35]) },
        );
        let len = |size: fn(&Axis) -> usize| pool.batch * pool.channels * axes.iter().map(size).product::<usize>();
        let (mut input, after) = (dice.integers(len(|axis| axis.input)), [0; 3].map(|_| dice.below(3) as isize));
        input.iter_mut().skip(5).step_by(41).for_each(|x| *x = f32::NAN);
        let results = |index| {
            let (values, padded) = window(&pool, after, &input, index);
            let sum: f32 = values.iter().sum();
            let peak = if sum.is_nan() { sum } else { values.iter().copied().fold(f32::NEG_INFINITY, f32::max) };
            [peak, sum / values.len().max(1) as f32, sum / padded.max(1) as f32]
        };
        let windows: Vec<_> = (0..len(|axis| axis.output)).map(results).collect();
        for isa in Isa::available() {
            let (buffer, mut outputs) = (&mut Buffer::default(), [(); 3].map(|()| vec![7.5; windows.len()]));
            let cx = &mut Context::new(Cpu::new(isa, 2), buffer);
            max(cx, &pool, &input, &mut outputs[0]).unwrap();
            mean(cx, &pool, None, &input, &mut outputs[1]).unwrap();
            mean(cx, &pool, Some(&after), &input, &mut outputs[2]).unwrap();
            for (index, &expected) in windows.iter().enumerate() {
                for (output, expected) in outputs.iter().zip(expected) {
                    assert!(
                        output[index] == expected || output[index].is_nan() && expected.is_nan(),
                        "{isa:?} {pool:?}"
                    );
                }
            }
        }
    }
}
