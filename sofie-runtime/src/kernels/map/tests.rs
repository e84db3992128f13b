//! Compares `map` with a loop over single elements.

use std::vec::Vec;

use sofie_base::Strided;

use super::*;
use crate::kernels::layouts::{Random, cpus};
use crate::simd::Cpu;

/// `(a - b) * c`, in which no two operands can be swapped.
struct Scaled;

impl Lanes<3> for Scaled {
    #[inline(always)]
    fn apply<S: Simd>(s: S, [a, b, c]: [S::F32; 3]) -> S::F32 {
        s.mul(s.sub(a, b), c)
    }
}

fn check(random: &mut Random, shape: &[usize]) {
    let layouts = [(); 3].map(|()| random.layout(shape, true));
    let data = layouts.each_ref().map(|layout| random.floats(layout.len));
    let before = random.floats(shape.iter().product());
    let in_place = random.below(6);
    let operand = |i: usize, at| if i == in_place { before[at] } else { data[i][layouts[i].position(shape, at)] };
    let expected: Vec<f32> = (0..before.len()).map(|at| (operand(0, at) - operand(1, at)) * operand(2, at)).collect();
    for cpu in cpus() {
        let mut got = before.clone();
        map::<Scaled, 3>(cpu, shape, [0, 1, 2].map(|i| (i != in_place).then(|| layouts[i].over(&data[i]))), &mut got);
        assert!(got == expected, "{cpu:?}, {shape:?}, {layouts:?}");
    }
}

#[test]
fn any_layout() {
    let mut random = Random(1);
    for _ in 0..800 {
        let shape = random.shape();
        check(&mut random, &shape);
    }
    check(&mut random, &[&[2, 3][..], &[1; 28], &[2, 5]].concat());
}

#[test]
fn large_enough_for_threads() {
    let mut random = Random(2);
    for shape in [&[120_001][..], &[3, 40_001], &[40_001, 3], &[331, 367], &[5, 150, 161]] {
        check(&mut random, shape);
    }
}

#[test]
#[should_panic = "does not cover"]
fn a_short_operand_is_refused() {
    let short = Some(Strided::new(&[0.0; 8], 0, &[1]));
    map::<Scaled, 3>(Cpu::new(Isa::Portable, 1), &[9], [None, short, None], &mut [0.0; 9]);
}
