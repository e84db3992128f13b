//! Compares regions with loops over single elements.

use std::vec::Vec;

use sofie_base::element::Integer;

use super::*;
use crate::kernels::layouts::{Random, cpus};
use crate::simd::Simd;

/// `(a - b) * c`, in which no two operands can be swapped.
struct Scaled;

impl Lanes<3> for Scaled {
    #[inline(always)]
    fn apply<S: Simd>(s: S, [a, b, c]: [S::F32; 3]) -> S::F32 {
        s.mul(s.sub(a, b), c)
    }
}

const SCALED: &[Stage] = &[Stage::lanes::<Scaled, 3>(&[0, 1, 2])];

fn check_floats(random: &mut Random, shape: &[usize]) {
    let layouts = [(); 3].map(|()| random.layout(shape, true));
    let data = layouts.each_ref().map(|layout| random.floats(layout.len));
    let before = random.floats(shape.iter().product());
    let in_place = random.below(6);
    let operand = |i: usize, at| if i == in_place { before[at] } else { data[i][layouts[i].position(shape, at)] };
    let expected: Vec<f32> = (0..before.len()).map(|at| (operand(0, at) - operand(1, at)) * operand(2, at)).collect();
    for cpu in cpus() {
        let mut got = before.clone();
        let inputs = [0, 1, 2].map(|i| (i != in_place).then(|| Operand::new(layouts[i].over(&data[i]))));
        run(cpu, SCALED, shape, &inputs, &mut got).unwrap();
        assert!(got == expected, "{cpu:?}, {shape:?}, {layouts:?}");
    }
}

/// Declares a formula of single elements.
macro_rules! scalars {
    ($name:ident($($operand:ident: $type:ty),*) -> $result:ty = $body:expr) => {
        struct $name;

        impl Scalars for $name {
            type Operands = scalars!(@types $($type),*);
            type Result = $result;

            #[inline(always)]
            fn apply(scalars!(@names $($operand),*): Self::Operands) -> Result<$result, Fault> {
                Ok($body)
            }
        }
    };
    (@types $($first:ty $(, $rest:ty)*)?) => { ($($first, scalars!(@types $($rest),*))?) };
    (@names $($first:ident $(, $rest:ident)*)?) => { ($($first, scalars!(@names $($rest),*))?) };
}

scalars!(Mixed(byte: u8, short: i16, pair: [i64; 2]) -> f32 = f32::from(byte) * 3.0 + f32::from(short) + pair[1] as f32);
scalars!(Widened(x: f32, long: i64, own: i64) -> i64 = x as i64 * 7 + long - own);
scalars!(Quotient(a: i32, b: i32) -> i32 = a.quotient(b)?);

/// Three stages of both kinds, with operands of every size, of which one is read by two stages and one is the output.
fn check_mixed(random: &mut Random, shape: &[usize]) {
    const STAGES: &[Stage] = &[
        Stage::scalars::<Mixed>(&[0, 1, 2]),
        Stage::lanes::<Scaled, 3>(&[6, 3, 3]),
        Stage::few_scalars::<Widened>(&[7, 4, 5]),
    ];
    let layouts = [(); 5].map(|()| random.layout(shape, true));
    let mut numbers = |len: usize| (0..len).map(|_| random.below(200) as i64).collect::<Vec<_>>();
    let [bytes, shorts, pairs, floats, longs] = layouts.each_ref().map(|layout| numbers(layout.len));
    let before = numbers(shape.iter().product());
    let expected = |at: usize| {
        let [byte, short, pair, float, long] = [&bytes, &shorts, &pairs, &floats, &longs]
            .into_iter()
            .zip(&layouts)
            .map(|(data, layout)| data[layout.position(shape, at)])
            .collect::<Vec<_>>()[..]
        else {
            unreachable!()
        };
        (byte * 3 + short + pair - float) * float * 7 + long - before[at]
    };
    let expected: Vec<i64> = (0..before.len()).map(expected).collect();
    let (bytes, shorts): (Vec<u8>, Vec<i16>) =
        (bytes.iter().map(|&x| x as u8).collect(), shorts.iter().map(|&x| x as i16).collect());
    let (pairs, floats): (Vec<[i64; 2]>, Vec<f32>) =
        (pairs.iter().map(|&x| [-1, x]).collect(), floats.iter().map(|&x| x as f32).collect());
    let inputs = [
        Some(Operand::new(layouts[0].over(&bytes))),
        Some(Operand::new(layouts[1].over(&shorts))),
        Some(Operand::new(layouts[2].over(&pairs))),
        Some(Operand::new(layouts[3].over(&floats))),
        Some(Operand::new(layouts[4].over(&longs))),
        None,
    ];
    for cpu in cpus() {
        let mut got = before.clone();
        run(cpu, STAGES, shape, &inputs, &mut got).unwrap();
        assert!(got == expected, "{cpu:?}, {shape:?}, {layouts:?}");
    }
}

#[test]
fn any_layout() {
    let mut random = Random(1);
    for round in 0..800 {
        let shape = random.shape();
        check_floats(&mut random, &shape);
        if round % 2 == 0 {
            check_mixed(&mut random, &shape);
        }
    }
    check_floats(&mut random, &[&[2, 3][..], &[1; 28], &[2, 5]].concat());
}

#[test]
fn many_tiles() {
    let mut random = Random(2);
    for shape in [&[40_001][..], &[3, 17_001], &[17_001, 3], &[131, 367], &[5, 50, 161]] {
        check_floats(&mut random, shape);
        check_mixed(&mut random, shape);
    }
}

#[test]
fn a_division_by_zero_is_a_fault_in_any_tile() {
    const STAGES: &[Stage] = &[Stage::scalars::<Quotient>(&[0, 1])];
    let (dividend, mut divisors) = (Operand::new(Strided::new(&[12], 0, &[0])), std::vec![4; 50_000]);
    for cpu in cpus() {
        let mut got = std::vec![0; divisors.len()];
        for (last, expected) in [(4, Ok(())), (0, Err(Fault::DIVISION_BY_ZERO))] {
            divisors[49_999] = last;
            let inputs = [Some(dividend), Some(Operand::new(Strided::new(&divisors, 0, &[1])))];
            assert_eq!(run(cpu, STAGES, &[50_000], &inputs, &mut got), expected);
        }
        assert!(got.iter().all(|&quotient| quotient == 3));
    }
}

#[cfg(feature = "half")]
#[test]
fn every_f16_is_converted_both_ways() {
    use sofie_base::f16;
    let halves: Vec<f16> = (3..=u16::MAX).map(f16::from_bits).collect();
    let between: Vec<f32> =
        halves.iter().flat_map(|x| [1.0, 1.000_244, 1.000_488_3, 1.000_6].map(|by| x.to_f32() * by)).collect();
    for cpu in cpus() {
        let (mut floats, mut rounded) = (std::vec![0f32; halves.len()], std::vec![f16::ZERO; between.len()]);
        let [halves_in, floats_in] =
            [Operand::new(Strided::new(&halves, 0, &[1])), Operand::new(Strided::new(&between, 0, &[1]))];
        run(cpu, &[Stage::f16_to_f32(&[0])], &[halves.len()], &[Some(halves_in)], &mut floats).unwrap();
        run(cpu, &[Stage::f32_to_f16(&[0])], &[between.len()], &[Some(floats_in)], &mut rounded).unwrap();
        assert!(floats.iter().zip(&halves).all(|(y, x)| y.to_bits() == x.to_f32_const().to_bits()), "{cpu:?}");
        assert!(rounded.iter().zip(&between).all(|(y, &x)| y.to_bits() == f16::from_f32_const(x).to_bits()), "{cpu:?}");
    }
}

#[test]
#[should_panic = "does not cover"]
fn a_short_operand_is_refused() {
    let short = Some(Operand::new(Strided::new(&[0.0f32; 8], 0, &[1])));
    let _ = run(Cpu::new(Isa::Portable, 1), SCALED, &[9], &[None, short, None], &mut [0.0f32; 9]);
}

#[test]
#[should_panic = "another type"]
fn an_operand_of_another_size_is_refused() {
    let bytes = Some(Operand::new(Strided::new(&[0u8; 9], 0, &[1])));
    let _ = run(Cpu::new(Isa::Portable, 1), SCALED, &[9], &[None, bytes, None], &mut [0.0f32; 9]);
}

#[test]
fn vectors_are_read_from_bytes_and_written_to_them() {
    struct Difference;

    impl Lanes<2> for Difference {
        const OPERANDS: [Stored; 2] = [Stored::U8, Stored::I8];
        const RESULT: Stored = Stored::I8;

        #[inline(always)]
        fn apply<S: Simd>(s: S, [a, b]: [S::F32; 2]) -> S::F32 {
            crate::kernels::math::to_signed(s, s.sub(s.mul(s.add(a, b), s.splat(0.25)), s.splat(30.0)))
        }
    }

    let random = &mut Random(9);
    for _ in 0..100 {
        let shape = random.shape();
        let [left, right] = [(); 2].map(|()| random.layout(&shape, true));
        let a: Vec<u8> = (0..left.len).map(|_| random.below(256) as u8).collect();
        let b: Vec<i8> = (0..right.len).map(|_| random.below(256) as i8).collect();
        let result = |at| {
            ((f32::from(a[left.position(&shape, at)]) + f32::from(b[right.position(&shape, at)])) / 4.0 - 30.0) as i8
        };
        let expected: Vec<i8> = (0..shape.iter().product()).map(result).collect();
        for cpu in cpus() {
            let (inputs, mut y) =
                ([Operand::new(left.over(&a)), Operand::new(right.over(&b))].map(Some), std::vec![7i8; expected.len()]);
            run(cpu, &[Stage::lanes::<Difference, 2>(&[0, 1])], &shape, &inputs, &mut y).unwrap();
            assert_eq!(y, expected, "{cpu:?} {shape:?}");
        }
    }
}
