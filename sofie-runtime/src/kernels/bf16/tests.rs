//! GEMM in `bf16` against a naive sum. The widest portable vectors stand in for a CPU that has the instruction.

use std::vec;
use std::vec::Vec;

use proptest::prelude::*;
use sofie_base::Strided;
use sofie_base::element::Buffer;
use sofie_base::packing::bf16::{narrow, rounded};

use crate::kernels::gemm::tests::{HalfPlusOne, integers, naive, packed, seeded};
use crate::kernels::gemm::{Epilogue, Packed, gemm, gemm_onto};
use crate::kernels::layouts::{Random, cpus, hide_amx};
use crate::simd::{Context, Cpu};

pub(crate) fn narrowed(panels: &[f32]) -> Vec<i32> {
    let mut words = vec![0; panels.len() / 2];
    narrow(panels, &mut words);
    words
}

fn multiplied(cpu: Cpu, sizes @ [m, k, n]: [usize; 3], a: &[f32], b: Packed, epilogue: Epilogue) -> Option<Vec<f32>> {
    let (mut y, mut buffer) = (vec![7.0; m * n], Buffer::default());
    gemm(&mut Context::new(cpu, &mut buffer), sizes, Strided::new(a, 0, &[k as isize, 1]), b, epilogue, &mut y).ok()?;
    Some(y)
}

proptest! {
    #![proptest_config(seeded(40))]

    /// Small integers are exact in `bf16`. NaN and infinities must reach just what the naive sum takes them to.
    #[test]
    fn any_matmul_matches_the_naive_one(
        m in prop::sample::select(&[0, 1, 2, 5, 13, 50, 101][..]),
        k in prop::sample::select(&[0usize, 2, 30, 64, 70, 530][..]),
        n in prop::sample::select(&[9, 16, 40, 75, 200][..]),
        special in prop::sample::select(&[0.0, f32::NAN, f32::INFINITY][..]),
    ) {
        let (mut a, b, bias, residual) = (integers(m * k, 1), integers(k * n, 2), integers(n, 3), integers(m * n, 4));
        a.iter_mut().skip(k).take(k).for_each(|x| *x = 0.0);
        a.iter_mut().skip(3 * k + 1).step_by(997).for_each(|x| *x = special);
        let numbers = |y: &[f32]| Vec::from_iter(y.iter().map(|&y| (!y.is_nan()).then_some(y)));
        let sums = naive([m, k, n], &a, &b);
        let expected = numbers(&Vec::from_iter((0..m * n).map(|i| (sums[i] + bias[i % n] + residual[i]) / 2.0 + 1.0)));
        let (words, epilogue) = (narrowed(&packed(k, n, &b)), Epilogue::NONE.bias(&bias).residual(&residual).then::<HalfPlusOne>());
        let on_vectors = cpus().filter(|cpu| cpu.isa.name() == "avx512").map(|cpu| (cpu, true));
        for (cpu, without_amx) in on_vectors.chain(cpus().map(|cpu| (cpu, false))) {
            hide_amx(without_amx);
            let y = multiplied(cpu, [m, k, n], &a, super::packed(&words), epilogue).unwrap();
            prop_assert_eq!(&numbers(&y), &expected, "{:?}", cpu);
            if k <= sofie_base::packing::gemm::DEPTH {
                let (mut y, mut buffer, strides) = (residual.clone(), Buffer::default(), [k as isize, 1]);
                let (cx, a) = (&mut Context::new(cpu, &mut buffer), Strided::new(&a, 0, &strides));
                gemm_onto(cx, [m, k, n], a, super::packed(&words), (epilogue, None), &mut y).unwrap();
                prop_assert_eq!(&numbers(&y), &expected, "{:?} in place", cpu);
            }
        }
    }
}

#[test]
fn rows_give_the_same_bits_in_a_larger_batch_and_on_any_threads() {
    let ([m, k, n], mut random) = ([39, 1100, 20], Random(5));
    let (a, words) = (random.floats(m * k), narrowed(&packed(k, n, &random.floats(k * n))));
    for cpu in cpus() {
        let all = multiplied(cpu, [m, k, n], &a, super::packed(&words), Epilogue::NONE).unwrap();
        for (rows, expected) in a.chunks(3 * k).zip(all.chunks(3 * n)) {
            let alone = multiplied(Cpu::new(cpu.isa, 1), [3, k, n], rows, super::packed(&words), Epilogue::NONE);
            assert_eq!(alone.unwrap(), expected, "{cpu:?}");
        }
    }
}

#[test]
fn the_left_operand_is_rounded_only_where_that_is_allowed_and_faster() {
    let (x, words) = (1.0 + 3.0 / 512.0, narrowed(&packed(2, 16, &[1.0; 32])));
    for cpu in cpus() {
        let first = |rows, b| multiplied(cpu, [rows, 2, 16], &[x, 0.0].repeat(rows), b, Epilogue::NONE).unwrap()[0];
        assert_eq!(first(3, super::packed(&words)), if cpu.isa.gains_by_bf16() { 1.0 + 1.0 / 128.0 } else { x });
        assert_eq!([first(2, super::packed(&words)), first(3, super::weights_only(&words))], [x; 2]);
        for sizes in [[1, 1, 16], [1, 2, 8], [1, 2, 17]] {
            assert_eq!(multiplied(cpu, sizes, &[x, 0.0], super::packed(&words), Epilogue::NONE), None);
        }
    }
}

#[test]
fn rounding_takes_ties_to_even_and_keeps_nan() {
    assert_eq!([1.0 + 1.0 / 256.0, 1.0 + 3.0 / 256.0, f32::MAX].map(rounded), [1.0, 1.0 + 1.0 / 64.0, f32::INFINITY]);
    assert!([0x7F80_0001, u32::MAX].into_iter().all(|bits| rounded(f32::from_bits(bits)).is_nan()));
}
