//! Compares `copy` with a loop over single elements.

use std::vec::Vec;

use sofie_base::Strided;

use super::*;
use crate::kernels::layouts::{Random, cpus};
use crate::simd::{Cpu, Isa};

fn check<const BYTES: usize>(random: &mut Random, shape: &[usize]) {
    let (from, to) = (random.layout(shape, true), random.layout(shape, false));
    let data: Vec<[u8; BYTES]> = (0..from.len).map(|_| core::array::from_fn(|_| random.below(255) as u8)).collect();
    let mut expected = std::vec![[255; BYTES]; to.len];
    for index in 0..shape.iter().product() {
        expected[to.position(shape, index)] = data[from.position(shape, index)];
    }
    let mut dense = std::vec![[255; BYTES]; shape.iter().product()];
    sofie_base::reference::copy::copy(shape, from.over(&data), &mut dense);
    let is_right = |(index, element): (usize, &[u8; BYTES])| *element == data[from.position(shape, index)];
    assert!(dense.iter().enumerate().all(is_right), "the reference, {shape:?}, {from:?}");
    for cpu in cpus() {
        let mut got = std::vec![[255; BYTES]; to.len];
        copy(cpu, shape, from.over(&data), &mut got, to.offset, &to.strides);
        assert!(got == expected, "{cpu:?}, {BYTES} bytes, {shape:?}, {from:?} to {to:?}");
    }
}

#[test]
fn any_layout_and_element_size() {
    let mut random = Random(1);
    for round in 0..1500 {
        let shape = random.shape();
        [check::<4>, check::<4>, check::<4>, check::<1>, check::<2>, check::<8>, check::<12>][round % 7](
            &mut random,
            &shape,
        );
    }
}

#[test]
fn large_enough_for_threads() {
    let mut random = Random(2);
    for shape in [&[120_001][..], &[3, 40_001], &[40_001, 3], &[331, 367], &[5, 150, 161]] {
        check::<4>(&mut random, shape);
    }
}

#[test]
#[should_panic = "does not cover"]
fn a_short_destination_is_refused() {
    copy(Cpu::new(Isa::Portable, 1), &[2, 3], Strided::new(&[0u8; 6], 0, &[3, 1]), &mut [0; 6], 1, &[3, 1]);
}

#[test]
fn transposes_of_whole_and_ragged_squares() {
    fn transpose<T: Pod + PartialEq>(element: fn(usize) -> T) {
        for [rows, columns] in [[16, 16], [17, 47], [70, 33], [100, 1400]] {
            let data: Vec<T> = (0..rows * columns).map(|at| element(at * 31 + at / 251)).collect();
            let expected: Vec<T> = (0..rows * columns).map(|at| data[at % columns * rows + at / columns]).collect();
            for cpu in cpus() {
                let (mut got, strides) = (std::vec![T::zeroed(); data.len()], [1, rows as isize]);
                copy(cpu, &[rows, columns], Strided::new(&data, 0, &strides), &mut got, 0, &[columns as isize, 1]);
                assert!(got == expected, "{cpu:?}, {} bytes, {rows} by {columns}", size_of::<T>());
            }
        }
    }
    transpose(|number| number as u8);
    transpose(|number| number as u16);
    transpose(|number| number as u32);
}
