//! Weight-only quantised GEMM against a naive sum. All values are small dyadic numbers, so every order is exact.

use std::vec;
use std::vec::Vec;

use proptest::prelude::*;
use sofie_base::element::Buffer;

use super::*;
use crate::kernels::gemm::tests::{integers, naive, seeded};
use crate::simd::{Context, Cpu};

/// The bits of the `f16` of a small whole number.
fn half(x: f32) -> u32 {
    let bits = x.to_bits();
    if x == 0.0 { 0 } else { (bits >> 16 & 0x8000) | ((bits & 0x7FFF_FFFF) - (112 << 23)) >> 13 }
}

/// A matrix in the format number `which`, and its weights in row-major order.
fn matrix(which: usize, block: usize, k: usize, n: usize) -> (Format, Vec<i32>, Vec<f32>) {
    let (bytes, nibbles) = (Format::bytes(block), Format::nibbles(block));
    let format = [Format::F16, bytes, nibbles, bytes.with_zeros(), nibbles.with_zeros()][which];
    let (mut packed, mut weights) = (vec![0; format.packed_len(k, n)], vec![0.0; k * n]);
    let levels = if which.is_multiple_of(2) { 16 } else { 256 };
    for column in 0..n {
        let (numbers, scales) = (integers(k, column), integers(k, column + 1));
        let zeros: Vec<f32> =
            (0..k).map(|i| (if which < 3 { levels / 2 } else { i + column } % levels) as f32).collect();
        let weight = |i: usize| match which {
            0 => (half(numbers[i]), numbers[i]),
            _ => {
                let weight = (i * 37 + column * 11) % levels;
                (weight as u32, (weight as f32 - zeros[i / block]) * scales[i / block])
            }
        };
        (0..k).for_each(|i| weights[i * n + column] = weight(i).1);
        let stored: Vec<u32> = (0..k).map(|i| weight(i).0).collect();
        format.pack_column(column, &stored, [&scales, &zeros], &mut packed);
    }
    (format, packed, weights)
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn every_format_matches_the_naive_matmul(
        which in 0..5usize,
        block in prop::sample::select(&[8, 16, 24, 128, 1000][..]),
        m in prop_oneof![Just(1), 0..9usize],
        k in prop_oneof![0..20usize, 120..300usize],
        n in 0..90usize,
    ) {
        let ((format, packed, weights), a, bias) = (matrix(which, block, k, n), integers(m * k, 1), integers(n, 2));
        let (plain, residual) = (naive([m, k, n], &a, &weights), integers(m * n, 3));
        let expected: Vec<f32> = (0..m * n).map(|i| (plain[i] + bias[i % n] + residual[i]).max(-50.0)).collect();
        for isa in Isa::available() {
            let (mut buffer, mut y) = (Buffer::default(), vec![f32::NAN; m * n]);
            let cx = &mut Context::new(Cpu::new(isa, 2), &mut buffer);
            let epilogue = Epilogue::NONE.bias(&bias).residual(&residual).clamp(-50.0, f32::INFINITY);
            gemm(cx, [m, k, n], &a, (format, &packed), epilogue, &mut y).unwrap();
            prop_assert_eq!(&y, &expected, "{:?}", isa);
        }
    }
}

#[test]
fn short_weights_are_refused() {
    let (mut buffer, format) = (Buffer::default(), Format::nibbles(16));
    let cx = &mut Context::new(Cpu::new(Isa::Portable, 1), &mut buffer);
    let packed = vec![0; format.packed_len(20, 3)];
    assert!(gemm(cx, [1, 20, 3], &[0.0; 20], (format, &packed), Epilogue::NONE, &mut [0.0; 3]).is_ok());
    assert!(gemm(cx, [1, 20, 3], &[0.0; 20], (format, &packed[1..]), Epilogue::NONE, &mut [0.0; 3]).is_err());
}

proptest! {
    #![proptest_config(seeded(64))]

    /// Each block of a row has 127 as its largest activation, so that quantising it loses nothing.
    #[test]
    fn int8_activations_match_the_naive_matmul(
        which in prop::sample::select(&[2, 4][..]),
        block in prop::sample::select(&[8, 32, 128, 1000][..]),
        m in 0..11usize,
        k in prop_oneof![0..20usize, 120..300usize],
        n in 0..90usize,
    ) {
        let ((format, packed, weights), mut a, bias) = (matrix(which, block, k, n), integers(m * k, 1), integers(n, 2));
        a.chunks_mut(k.max(1)).for_each(|row| row.iter_mut().step_by(block).for_each(|x| *x = -127.0));
        let expected: Vec<f32> = naive([m, k, n], &a, &weights).iter().zip(bias.iter().cycle()).map(|(x, b)| x + b).collect();
        for (isa, without_vnni) in Isa::available().flat_map(|isa| [(isa, false), (isa, true)]) {
            crate::simd::low_precision::WITHOUT_VNNI.set(without_vnni);
            let (mut buffer, mut y) = (Buffer::default(), vec![f32::NAN; m * n]);
            let cx = &mut Context::new(Cpu::new(isa, 1), &mut buffer);
            int8_gemm(cx, [m, k, n], &a, (format, &packed), Epilogue::NONE.bias(&bias), &mut y).unwrap();
            prop_assert_eq!(&y, &expected, "{:?}", isa);
        }
    }
}

#[test]
fn the_largest_nibbles_and_activations_overflow_no_sum() {
    let (format, k) = (Format::nibbles(128), 256);
    let mut packed = vec![0; format.packed_len(k, 1)];
    format.pack_column(0, &vec![15u8; k], [&vec![1.0; k], &vec![8.0; k]], &mut packed);
    for (isa, x) in Isa::available().flat_map(|isa| [(isa, 127.0), (isa, -127.0)]) {
        crate::simd::low_precision::WITHOUT_VNNI.set(true);
        let (mut buffer, mut y) = (Buffer::default(), [0.0]);
        let cx = &mut Context::new(Cpu::new(isa, 1), &mut buffer);
        int8_gemm(cx, [1, k, 1], &vec![x; k], (format, &packed), Epilogue::NONE, &mut y).unwrap();
        assert_eq!(y, [256.0 * 7.0 * x], "{isa:?}");
    }
}

#[test]
fn int8_activations_keep_nan_and_rows_of_zeros() {
    let (format, packed, _) = matrix(4, 8, 16, 2);
    let mut a = [0.0; 3 * 16];
    (a[16 + 9], a[32]) = (f32::NAN, f32::INFINITY);
    for isa in Isa::available() {
        let (mut buffer, mut y) = (Buffer::default(), [1.0; 6]);
        let cx = &mut Context::new(Cpu::new(isa, 1), &mut buffer);
        int8_gemm(cx, [3, 16, 2], &a, (format, &packed), Epilogue::NONE, &mut y).unwrap();
        assert!(y[..2] == [0.0; 2] && y[2..].iter().all(|y| y.is_nan()), "{isa:?} {y:?}");
    }
}
