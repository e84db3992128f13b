//! Compares the kernels with their references in f64.

use std::vec::Vec;

use sofie_base::reference::reduction as plain;
use sofie_base::reference::reduction::{Norm, Reduction};

use super::*;
use crate::kernels::layouts::{Random, assert_alike};
use crate::simd::{Cpu, Isa};

type AlongAxis<'a> = &'a dyn Fn(Cpu, [usize; 3], Option<&[f32]>, &mut [f32]);
type Reference<'a> = &'a dyn Fn([usize; 3], &[f64], &mut [f64]);

fn widened(x: &[f32]) -> Vec<f64> {
    x.iter().map(|&x| x.into()).collect()
}

fn check(shape: [usize; 3], x: &[f32], kernel: AlongAxis, exact: Reference) {
    let mut expected = std::vec![0.0; x.len()];
    exact(shape, &widened(x), &mut expected);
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

#[test]
fn softmax_of_any_shape() {
    let mut random = Random(1);
    for shape in shapes() {
        let x: Vec<f32> = random.floats(shape.iter().product()).iter().map(|x| 9.0 * x - 200.0).collect();
        check(shape, &x, &softmax, &plain::softmax);
        check(shape, &x, &log_softmax, &plain::log_softmax);
    }
}

#[test]
fn softmax_of_special_values() {
    const INFINITY: f32 = f32::INFINITY;
    let x = [[-INFINITY, 1.0, 2.0], [-INFINITY; 3], [f32::MIN; 3], [f32::NAN, 0.0, 1.0], [0.0, INFINITY, 1.0]];
    for copies in [1, 8] {
        let x = x.as_flattened().repeat(copies);
        check([5 * copies, 3, 1], &x, &softmax, &plain::softmax);
        check([5 * copies, 3, 1], &x, &log_softmax, &plain::log_softmax);
    }
}

#[test]
fn norm_of_any_shape() {
    let mut random = Random(2);
    for shape in shapes() {
        let [x, scale, bias] = [shape.iter().product(), shape[1], shape[1]].map(|len| random.floats(len));
        let [centred, scaled, biased] = [(); 3].map(|()| random.below(3) > 0);
        let how = Norm { centred, epsilon: 1e-3, scale: scaled.then_some(&scale), bias: biased.then_some(&bias) };
        let (scale, bias) = (how.scale.map(widened), how.bias.map(widened));
        let exact = Norm { centred, epsilon: how.epsilon, scale: scale.as_deref(), bias: bias.as_deref() };
        check(shape, &x, &|cpu, shape, x, y| norm(cpu, shape, how, x, y), &|shape, x, y| {
            plain::norm(shape, exact, x, y)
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
    plain::reduce(op, &widened(x), shape, kept, &mut generic);
    let is_close = |(a, b): (&f64, &f64)| a == b || (a - b).abs() <= 1e-12 * b.abs() || a.is_nan() && b.is_nan();
    assert!(generic.iter().zip(&expected).all(is_close), "{shape:?} to {kept:?}");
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
    let how = Norm { centred: true, epsilon: 1e-12, scale: None, bias: None };
    for (isa, shape) in
        Isa::available().flat_map(|isa| [[5, 306, 1], [2, 17, 19], [40, 3, 1]].map(|shape| (isa, shape)))
    {
        let mut y = std::vec![-1.006_307_7; shape.iter().product()];
        super::norm(Cpu::new(isa, 1), shape, how, None, &mut y);
        assert!(y.iter().all(|&y| y == 0.0), "{isa:?} {shape:?}");
    }
}

#[test]
fn sums_of_bytes_are_exact() {
    let mut random = Random(5);
    for shape in shapes().chain([[1, 70_000, 1], [1, 70_000, 2], [2, 3, 600]]) {
        let x: Vec<i8> = (0..shape.iter().product()).map(|_| (random.below(200) as i32 - 128) as i8).collect();
        let wide: Vec<i64> = x.iter().map(|&x| x.into()).collect();
        for kept in [[shape[0], 1, shape[2]], [1, shape[1], 1], shape] {
            let mut expected = std::vec![7; kept.iter().product()];
            plain::reduce(Reduction::Sum, &wide, &shape, &kept, &mut expected);
            for isa in Isa::available() {
                let mut got = std::vec![7; expected.len()];
                sum_bytes(Cpu::new(isa, 1), &x, &shape, &kept, &mut got);
                assert!(got == expected, "{shape:?} to {kept:?} on {}", isa.name());
            }
        }
    }
}
