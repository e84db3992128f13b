//! Int8 GEMM against a naive sum, by every way of multiplying that the CPU has.

use std::vec;
use std::vec::Vec;

use proptest::prelude::*;
use sofie_base::Strided;
use sofie_base::element::Buffer;
use sofie_base::packing::int8::{pack, packed_len};

use super::*;
use crate::kernels::gemm::Epilogue;
use crate::kernels::gemm::tests::seeded;
use crate::kernels::layouts::{Random, cpus, hide_amx};
use crate::simd::low_precision::WITHOUT_VNNI;
use crate::simd::{Context, Cpu};

fn on_every_cpu(mut check: impl FnMut(&mut Context)) {
    for cpu in cpus() {
        let ways = if cpu.isa.name() == "avx512" { 3 } else { 2 };
        for way in 0..ways {
            WITHOUT_VNNI.set(way == 0);
            hide_amx(way + 1 < ways);
            check(&mut Context::new(cpu, &mut Buffer::default()));
        }
    }
}

fn bytes<T: Byte>(random: &mut Random, len: usize) -> Vec<T> {
    (0..len).map(|_| bytemuck::cast(random.below(256) as u8)).collect()
}

/// The packed `b`, and the product.
fn naive<A: Byte, B: Byte>([m, k, n]: [usize; 3], a: &[A], zero: A, b: &[B], zeros: &[B]) -> (Vec<i32>, Vec<i32>) {
    let mut packed = vec![-1; packed_len(k, n)];
    pack(k, n, Strided::new(b, 0, &[n as isize, 1]), zeros, &mut packed);
    let term = |row: usize, i: usize, column: usize| {
        let point = if zeros.is_empty() { 0 } else { zeros[column % zeros.len()].into() };
        (a[row * k + i].into() - zero.into()) * (b[i * n + column].into() - point)
    };
    (packed, (0..m * n).map(|at| (0..k).map(|i| term(at / n, i, at % n)).sum()).collect())
}

fn check_sums<A: Byte, B: Byte>(sizes: [usize; 3], a: &[A], zero: A, b: &[B], zeros: &[B]) {
    let (packed, expected) = naive(sizes, a, zero, b, zeros);
    on_every_cpu(|cx| {
        let mut y = vec![-1; expected.len()];
        sums(cx, sizes, Quantized::new(a, zero), &packed, &mut y).unwrap();
        assert_eq!(y, expected, "{:?} {sizes:?}", cx.cpu);
    });
}

#[test]
fn sums_are_exact_for_every_sign_and_zero_point() {
    let random = &mut Random(1);
    for sizes @ [m, k, n] in [[0, 3, 2], [2, 0, 3], [1, 1, 1], [13, 23, 115], [11, 8, 64], [5, 12, 40], [140, 5, 7]] {
        let (a, b, zeros) = (bytes::<u8>(random, m * k), bytes::<i8>(random, k * n), bytes::<u8>(random, n));
        let halved: Vec<i8> = b.iter().map(|b| b / 2).collect();
        check_sums(sizes, &a, 77, &b, &[]);
        check_sums(sizes, &a, 0, &halved, &[3]);
        check_sums::<i8, u8>(sizes, bytemuck::cast_slice(&a), -5, bytemuck::cast_slice(&b), &zeros);
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn any_sums_are_exact(sizes in [0..20usize, 0..40usize, 0..100usize], zero: u8, seed in 1..1000u64) {
        let (random, [m, k, n]) = (&mut Random(seed), sizes);
        let (a, b, zeros) = (bytes::<u8>(random, m * k), bytes::<i8>(random, k * n), bytes::<i8>(random, n));
        check_sums(sizes, &a, zero, &b, &zeros[..[0, n.min(1), n][random.below(3)]]);
    }
}

#[test]
fn pairs_on_either_side_of_saturation_are_exact() {
    for [first, second] in [[64, 64], [64, 65], [-64, -64], [-64, -65], [127, -128], [-128, -128], [127, 127]] {
        check_sums::<u8, i8>([1, 4, 1], &[255; 4], 0, &[first, second, 0, 0], &[]);
        check_sums::<u8, i8>([1, 4, 1], &[255; 4], 0, &[0, 0, first, second], &[]);
    }
}

#[test]
fn sums_are_scaled_finished_and_requantized() {
    let (random, sizes @ [m, k, n]) = (&mut Random(2), [9, 12, 75]);
    let (a, b) = (bytes::<u8>(random, m * k), bytes::<i8>(random, k * n));
    let (scales, bias, residual) = (random.floats(n), random.floats(n), random.floats(m * n));
    let (packed, totals) = naive(sizes, &a, 100, &b, &[]);
    let value = |i: usize| (totals[i] as f32 * (0.01 * scales[i % n]) + bias[i % n] + residual[i]).max(-90.0);
    let floats: Vec<f32> = (0..m * n).map(value).collect();
    let rounded: Vec<i8> = floats.iter().map(|x| (x.round_ties_even() + 7.0) as i8).collect();
    on_every_cpu(|cx| {
        let (a, scales) = (Quantized::new(&a, 100), Scales(0.01, &scales));
        let epilogue = Epilogue::NONE.bias(&bias).residual(&residual).clamp(-90.0, f32::INFINITY);
        let (mut y, mut z) = (vec![0.0; m * n], vec![0; m * n]);
        scaled(cx, sizes, a, &packed, scales, epilogue, &mut y).unwrap();
        requantized(cx, sizes, a, &packed, scales, epilogue, Requantized::new(&mut z, 7i8)).unwrap();
        assert_eq!((&y, &z), (&floats, &rounded), "{:?}", cx.cpu);
        assert!(scaled(cx, sizes, a, &packed[1..], scales, epilogue, &mut y).is_err());
        assert!(scaled(cx, sizes, a, &packed, Scales(1.0, &bias[1..]), epilogue, &mut y).is_err());
        assert!(scaled(cx, sizes, a, &packed, scales, epilogue, &mut y[1..]).is_err());
    });
}

fn dynamically(cpu: Cpu, x: &[f32]) -> (Vec<u8>, f32, u8) {
    let (mut y, mut scale, mut zero) = (vec![9; x.len()], [0.0], [9]);
    quantize_dynamically(cpu, x, &mut y, &mut scale, &mut zero);
    (y, scale[0], zero[0])
}

#[test]
fn dynamic_parameters_span_the_values_and_zero() {
    for cpu in cpus() {
        // The span is 255 steps of a half, and ties go to the even step.
        let expected = (vec![0, 255, 55, 57, 57, 53], 0.5, 55);
        assert_eq!(dynamically(cpu, &[-27.5, 100.0, 0.0, 0.75, 1.25, -0.9]), expected);
        assert_eq!(dynamically(cpu, &[0.0; 3]), (vec![0; 3], 1.0, 0));
        for extreme in [0, 70, 149] {
            let mut x = [-1.0; 150];
            x[extreme] = -510.0;
            let y = (0..150).map(|i| if i == extreme { 0 } else { 255 }).collect();
            assert_eq!(dynamically(cpu, &x), (y, 2.0, 255));
        }
    }
}

#[test]
fn dynamic_quantisation_matches_the_reference() {
    let random = &mut Random(3);
    for len in [0, 1, 15, 64, 333, 40_000] {
        let mut x: Vec<f32> = random.floats(len).iter().map(|x| 7.0 * x + 2.0).collect();
        x.iter_mut().skip(9).step_by(100).for_each(|x| *x = f32::NAN);
        let (mut y, mut scale, mut zero) = (vec![9; len], [0.0], [9]);
        sofie_base::reference::quantize::quantize_dynamically(&x, &mut y, &mut scale, &mut zero);
        for cpu in cpus() {
            assert!(dynamically(cpu, &x) == (y.clone(), scale[0], zero[0]), "{cpu:?}, {len} elements");
        }
    }
}

#[test]
fn a_stack_that_is_packed_at_run_time_matches_the_naive_sum() {
    let random = &mut crate::kernels::layouts::Random(1);
    for sizes @ [m, k, n] in [[5, 7, 3], [9, 64, 37], [1, 1, 16], [4, 0, 5], [13, 130, 70]] {
        let a: Vec<i8> = (0..3 * m * k).map(|_| random.below(256) as i8).collect();
        let (b, zero) = (Vec::from_iter((0..3 * k * n).map(|_| random.below(256) as u8)), [128, 7][m % 2]);
        let term = |at: usize, i: usize| {
            (i32::from(a[at / n * k + i]) + 3) * (i32::from(b[(at / n / m * k + i) * n + at % n]) - i32::from(zero))
        };
        let expected: Vec<i32> = (0..3 * m * n).map(|at| (0..k).map(|i| term(at, i)).sum()).collect();
        for cpu in crate::kernels::layouts::cpus() {
            let (mut packed, mut y) = (vec![-1; 3 * sofie_base::packing::int8::packed_len(k, n)], vec![-1; 3 * m * n]);
            super::pack(cpu, [k, n], Quantized::new(&b, zero), &mut packed);
            sums(
                &mut Context::new(cpu, &mut Buffer::default()),
                sizes,
                Quantized::new(&a, -3).stacked(3),
                &packed,
                &mut y,
            )
            .unwrap();
            assert_eq!(y, expected, "{cpu:?} {sizes:?}");
        }
    }
}

#[test]
fn every_byte_is_translated_at_every_place_of_a_vector() {
    let table: Vec<i8> = (0..256).map(|at| (at * 77 + 5) as i8).collect();
    let x: Vec<u8> = (0..257 * 64 + 9).map(|at| (at % 257) as u8).collect();
    for cpu in crate::kernels::layouts::cpus() {
        let mut y = vec![0; x.len()];
        translate(cpu, &x, &table, &mut y);
        assert!(x.iter().zip(y).all(|(&x, y)| table[usize::from(x)] == y), "{cpu:?}");
    }
}

#[test]
fn a_residual_of_floats_or_bytes_is_added_before_rounding() {
    let (random, sizes @ [m, k, n]) = (&mut Random(3), [7, 8, 70]);
    let (a, b, residual) = (bytes::<u8>(random, m * k), bytes::<i8>(random, k * n), bytes::<u8>(random, m * n));
    let ((packed, totals), floats) =
        (naive(sizes, &a, 9, &b, &[]), Vec::from_iter(residual.iter().map(|&x| f32::from(x))));
    let expected = Vec::from_iter(
        (0..m * n).map(|i| ((totals[i] as f32 / 512.0 + floats[i] / 4.0).round_ties_even() + 60.0) as u8),
    );
    on_every_cpu(|cx| {
        let mut run = |residual| {
            let (mut y, scales) = (vec![0u8; m * n], Scales(1.0 / 512.0, &[1.0; 70]));
            let target = Requantized::new(&mut y, 60).adding(residual);
            requantized(cx, sizes, Quantized::new(&a, 9), &packed, scales, Epilogue::NONE, target).ok().map(|()| y)
        };
        assert_eq!(run(Residual::Bytes(&residual, 0.25)).as_ref(), Some(&expected));
        assert_eq!(run(Residual::Floats(&floats, 0.25)).as_ref(), Some(&expected));
        assert_eq!(run(Residual::Bytes(&residual[1..], 0.25)), None);
    });
}

/// The reference rounds both operands to what their bytes stand for, and multiplies floats.
#[test]
fn floats_are_quantised_block_by_block_and_a_bad_value_spoils_only_its_row() {
    use sofie_base::packing::dynamic_int8;
    use sofie_base::reference::quantize::{round_activations, round_weights};

    let random = &mut Random(4);
    for sizes @ [m, k, n] in [[1, 500, 200], [9, 37, 21], [140, 64, 33], [6, 801, 70], [0, 4, 4]] {
        let (mut a, mut columns, bias, block) =
            (random.floats(m * k), random.floats(k * n), random.floats(n), dynamic_int8::block_len(k));
        for (row, special) in a.chunks_mut(k).skip(1).zip([0.0, f32::NAN, f32::INFINITY, 1e-42]) {
            if special.is_finite() { row.fill(special) } else { row[k / 2] = special }
        }
        let (mut packed, mut rounded) = (vec![0; dynamic_int8::packed_len(k, n)], a.clone());
        dynamic_int8::pack(k, n, &columns, &mut packed).unwrap();
        rounded.chunks_mut(k).flat_map(|row| row.chunks_mut(block)).for_each(round_activations);
        columns
            .chunks_mut(k)
            .flat_map(|column| column.chunks_mut(block))
            .for_each(|part| round_weights(part, &mut vec![0; block]));
        let sum =
            |at: usize| (0..k).map(|i| rounded[at / n * k + i] * columns[at % n * k + i]).sum::<f32>() + bias[at % n];
        let expected = Vec::from_iter((0..m * n).map(sum));
        on_every_cpu(|cx| {
            let (mut bytes, mut zeros, mut scales) =
                (vec![9; m * k.next_multiple_of(4)], vec![0; m * k], vec![0.0; m * k]);
            quantize_rows(cx.cpu, [m, k, block], &a, &mut bytes, &mut zeros, &mut scales).unwrap();
            let (rows, mut y) =
                (QuantizedRows { bytes: &bytes, zeros: &zeros, scales: &scales, refined: false }, vec![7.0; m * n]);
            dynamic_gemm(cx, sizes, rows, &packed, Epilogue::NONE.bias(&bias), &mut y).unwrap();
            for (at, (y, expected)) in y.iter().zip(&expected).enumerate() {
                assert!(
                    if [2, 3].contains(&(at / n)) { y.is_nan() } else { (y - expected).abs() < 1e-3 },
                    "{sizes:?} {at}: {y} {expected}"
                );
            }
            assert!(dynamic_gemm(cx, sizes, rows, &packed[1..], Epilogue::NONE, &mut y).is_err());
        });
    }
}

#[test]
fn a_lone_row_keeps_its_small_values_beside_a_huge_one() {
    use sofie_base::packing::dynamic_int8;
    use sofie_base::reference::quantize::round_weights;

    let random = &mut Random(5);
    for sizes @ [_, k, n] in [[1, 500, 200], [1, 37, 21], [1, 801, 999]] {
        let (mut a, mut columns, bias) = (random.floats(k), random.floats(k * n), random.floats(n));
        let (block, mut packed) = (dynamic_int8::block_len(k), vec![0; dynamic_int8::packed_len(k, n)]);
        a[5] = 200.0;
        dynamic_int8::pack(k, n, &columns, &mut packed).unwrap();
        for part in columns.chunks_mut(k).flat_map(|column| column.chunks_mut(block)) {
            round_weights(part, &mut vec![0; block]);
        }
        on_every_cpu(|cx| {
            let mut run = |a: &[f32]| {
                let (mut bytes, mut zeros, mut scales) = (vec![9; 2 * k.next_multiple_of(4)], [0; 8], [0.0; 8]);
                quantize_refined(cx.cpu, [1, k, block], a, &mut bytes, &mut zeros, &mut scales).unwrap();
                let (row, mut y) =
                    (QuantizedRows { bytes: &bytes, zeros: &zeros, scales: &scales, refined: true }, vec![7.0; n]);
                dynamic_gemm(cx, sizes, row, &packed, Epilogue::NONE.bias(&bias), &mut y).unwrap();
                y
            };
            for ((y, column), bias) in run(&a).iter().zip(columns.chunks(k)).zip(&bias) {
                let expected = a.iter().zip(column).map(|(a, b)| a * b).sum::<f32>() + bias;
                // With 8 bits the error is about 2.
                assert!((y - expected).abs() < 0.04, "{sizes:?}: {y} {expected}");
            }
            assert!(run(&[&a[1..], &[f32::INFINITY]].concat()).iter().all(|y| y.is_nan()));
            assert_eq!(run(&vec![0.0; k]), bias);
        });
    }
}
