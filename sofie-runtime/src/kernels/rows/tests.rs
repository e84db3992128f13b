//! Compares the kernels with loops over single elements in f64.

use std::vec::Vec;

use super::*;
use crate::engine::Cpu;
use crate::kernels::layouts::{Random, assert_alike};
use crate::ops::reduce::{self as plain, Reduction};
use crate::simd::Isa;

type AlongAxis<'a> = &'a dyn Fn(Cpu, [usize; 3], Option<&[f32]>, &mut [f32]);

fn check(shape @ [outer, length, inner]: [usize; 3], x: &[f32], kernel: AlongAxis, exact: &dyn Fn(&[f64]) -> Vec<f64>) {
    let mut expected = std::vec![0.0; x.len()];
    for first in (0..outer * inner).map(|line| line / inner * length * inner + line % inner) {
        let line: Vec<f64> = (0..length).map(|i| x[first + i * inner].into()).collect();
        exact(&line).into_iter().enumerate().for_each(|(i, y)| expected[first + i * inner] = y);
    }
    assert_alike(&expected, 2e-5, &shape, &|cpu| {
        let (mut apart, mut in_place) = (std::vec![7.0; x.len()], x.to_vec());
        kernel(cpu, shape, Some(x), &mut apart);
        kernel(cpu, shape, None, &mut in_place);
        assert!(apart.iter().zip(in_place).all(|(a, b)| a.to_bits() == b.to_bits()));
        apart
    });
}

/// Ragged shapes of every route, and two that are large enough for threads.
fn shapes() -> impl Iterator<Item = [usize; 3]> {
    let lengths = [0, 1, 2, 3, 5, 7, 8, 16, 17, 50];
    let small = lengths.into_iter().flat_map(|n| [[0, n, 1], [1, n, 1], [6, n, 1], [70, n, 1], [2, n, 3], [2, n, 85]]);
    small.chain([[5, 4200, 1], [1, 300, 17], [701, 100, 1], [2, 200, 171]])
}

fn exact_log_softmax(x: &[f64]) -> Vec<f64> {
    let peak = x.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let total = libm::log(x.iter().map(|x| libm::exp(x - peak)).sum());
    x.iter().map(|x| x - peak - total).collect()
}

fn exact_softmax(x: &[f64]) -> Vec<f64> {
    exact_log_softmax(x).into_iter().map(libm::exp).collect()
}

#[test]
fn softmax_of_any_shape() {
    let mut random = Random(1);
    for shape in shapes() {
        let x: Vec<f32> = random.floats(shape.iter().product()).iter().map(|x| 9.0 * x - 200.0).collect();
        check(shape, &x, &softmax, &exact_softmax);
        check(shape, &x, &log_softmax, &exact_log_softmax);
    }
}

#[test]
fn softmax_of_special_values() {
    const INFINITY: f32 = f32::INFINITY;
    let x = [[-INFINITY, 1.0, 2.0], [-INFINITY; 3], [f32::MIN; 3], [f32::NAN, 0.0, 1.0], [0.0, INFINITY, 1.0]];
    for copies in [1, 8] {
        let x = x.as_flattened().repeat(copies);
        check([5 * copies, 3, 1], &x, &softmax, &exact_softmax);
        check([5 * copies, 3, 1], &x, &log_softmax, &exact_log_softmax);
    }
}

#[test]
fn norm_of_any_shape() {
    let mut random = Random(2);
    for shape in shapes() {
        let [x, scale, bias] = [shape.iter().product(), shape[1], shape[1]].map(|len| random.floats(len));
        let [centred, scaled, biased] = [(); 3].map(|()| random.below(3) > 0);
        let how = Norm { centred, epsilon: 1e-3, scale: scaled.then_some(&scale), bias: biased.then_some(&bias) };
        check(shape, &x, &|cpu, shape, x, y| norm(cpu, shape, how, x, y), &|x| {
            let mean = if centred { x.iter().sum::<f64>() / x.len() as f64 } else { 0.0 };
            let spread = libm::sqrt(x.iter().map(|x| (x - mean) * (x - mean)).sum::<f64>() / x.len() as f64 + 1e-3);
            let at = |values: Option<&[f32]>, i: usize, missing| values.map_or(missing, |all| f64::from(all[i]));
            (0..x.len()).map(|i| (x[i] - mean) / spread * at(how.scale, i, 1.0) + at(how.bias, i, 0.0)).collect()
        });
    }
}

fn check_reduce(op: Reduction, x: &[f32], shape: &[usize], kept: &[usize], tolerance: f64) {
    let mut expected = std::vec![op.identity::<f64>(); kept.iter().product()];
    let mut generic = expected.clone();
    for (mut index, &x) in x.iter().enumerate() {
        let (mut to, mut stride) = (0, 1);
        for (size, kept) in shape.iter().zip(kept).rev() {
            (to, stride, index) = (to + index % size % kept * stride, stride * kept, index / size);
        }
        expected[to] = op.combine(expected[to], x.into());
    }
    plain::reduce(op, &x.iter().map(|&x| x.into()).collect::<Vec<f64>>(), shape, kept, &mut generic);
    assert!(generic.iter().zip(&expected).all(|(a, b)| a == b || (a.is_nan() && b.is_nan())), "{shape:?} to {kept:?}");
    assert_alike(&expected, tolerance, &(op, shape, kept), &|cpu| {
        let mut y = std::vec![7.0; expected.len()];
        reduce(cpu, op, x, shape, kept, &mut y);
        y
    });
}

#[test]
fn reductions_over_any_axes() {
    let mut random = Random(3);
    for _ in 0..400 {
        let shape = random.shape();
        let kept: Vec<usize> = shape.iter().map(|&size| if random.below(2) == 0 { 1 } else { size }).collect();
        let mut x: Vec<f32> = random.floats(shape.iter().product()).iter().map(|x| 1.0 + x / 8.0).collect();
        if !x.is_empty() && random.below(4) == 0 {
            let at = random.below(x.len());
            x[at] = f32::NAN;
        }
        let op = [Reduction::Sum, Reduction::Product, Reduction::Min, Reduction::Max][random.below(4)];
        check_reduce(op, &x, &shape, &kept, 2e-5);
    }
}

#[test]
fn long_sums_keep_their_precision() {
    let x: Vec<f32> = Random(4).floats(240_030).iter().map(|x| x + 1.1).collect();
    for (shape, kept) in
        [([1, 240_030], [1, 1]), ([80_010, 3], [1, 3]), ([80_010, 3], [80_010, 1]), ([630, 381], [1, 381])]
    {
        check_reduce(Reduction::Sum, &x, &shape, &kept, 1e-6);
    }
}

#[test]
fn the_norm_of_a_constant_line_is_exactly_zero() {
    let how = super::Norm { centred: true, epsilon: 1e-12, scale: None, bias: None };
    for (isa, shape) in
        Isa::available().flat_map(|isa| [[5, 306, 1], [2, 17, 19], [40, 3, 1]].map(|shape| (isa, shape)))
    {
        let mut y = std::vec![-1.006_307_7; shape.iter().product()];
        super::norm(Cpu::new(isa, 1), shape, how, None, &mut y);
        assert!(y.iter().all(|&y| y == 0.0), "{isa:?} {shape:?}");
    }
}
