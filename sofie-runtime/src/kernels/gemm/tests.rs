//! GEMM against a naive sum. The operands are small integers, so every order of summing is exact.

use std::vec;
use std::vec::Vec;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use sofie_base::element::Buffer;
use sofie_base::packing::gemm::packed_len;
use sofie_base::{Fault, Strided};

use super::block::{Finish, GemmBlock, LeftOperand, Panels};
use super::*;
use crate::simd::{Context, Cpu, Isa};

/// Runs a property on the same `cases` every time.
pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub(crate) fn integers(len: usize, seed: usize) -> Vec<f32> {
    (0..len).map(|i| (((i + seed * 7919).wrapping_mul(2_654_435_761) >> 13) % 9) as f32 - 4.0).collect()
}

pub(crate) fn naive([m, k, n]: [usize; 3], a: &[f32], b: &[f32]) -> Vec<f32> {
    (0..m * n).map(|at| (0..k).map(|i| a[at / n * k + i] * b[i * n + at % n]).sum()).collect()
}

pub(crate) fn packed(k: usize, n: usize, b: &[f32]) -> Vec<f32> {
    let mut out = vec![f32::NAN; packed_len(k, n)];
    sofie_base::packing::gemm::pack(k, n, Strided::new(b, 0, &[n as isize, 1]), &mut out);
    out
}

fn transposed(rows: usize, columns: usize, x: &[f32]) -> Vec<f32> {
    (0..x.len()).map(|at| x[at % rows * columns + at / rows]).collect()
}

fn multiplied(cpu: Cpu, sizes: [usize; 3], a: Strided<f32>, b: &[f32], epilogue: Epilogue) -> Result<Vec<f32>, Fault> {
    let mut y = vec![f32::NAN; sizes[0] * sizes[2]];
    gemm(&mut Context::new(cpu, &mut Buffer::default()), sizes, a, b, epilogue, &mut y).map(|()| y)
}

#[test]
fn every_tile_and_block_matches_the_naive_matmul() {
    let ragged = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 17]
        .into_iter()
        .flat_map(|m| [0, 1, 2, 3, 8, 13, 16, 24, 35, 50, 64, 147].map(|n| [m, (m + n) % 11, n]));
    for [m, k, n] in
        ragged.chain([[7, 1100, 19], [250, 5, 17], [1, 700, 200], [130, 90, 70], [20, 300, 150], [9, 77, 1]])
    {
        let (a, b, bias, residual) = (integers(m * k, 1), integers(k * n, 2), integers(n, 3), integers(m * n, 4));
        let plain = naive([m, k, n], &a, &b);
        let finished: Vec<_> = (0..m * n).map(|i| (plain[i] + bias[i % n] + residual[i]).clamp(-9.0, 20.0)).collect();
        let (strides, b) = ([k as isize, 1], packed(k, n, &b));
        for isa in Isa::available() {
            let run = |epilogue| multiplied(Cpu::new(isa, 3), [m, k, n], Strided::new(&a, 0, &strides), &b, epilogue);
            assert_eq!(run(Epilogue::NONE).unwrap(), plain, "{isa:?} {m} {k} {n}");
            let epilogue = Epilogue::NONE.bias(&bias).residual(&residual).clamp(-9.0, 20.0);
            assert_eq!(run(epilogue).unwrap(), finished, "{isa:?} {m} {k} {n}");
            let (mut y, mut buffer) = (residual.clone(), Buffer::default());
            let (cx, a) = (&mut Context::new(Cpu::new(isa, 3), &mut buffer), Strided::new(&a, 0, &strides));
            gemm_onto(cx, [m, k, n], a, &b, (epilogue, None), &mut y).unwrap();
            assert_eq!(y, finished, "{isa:?} {m} {k} {n} in place");
        }
    }
}

proptest! {
    #![proptest_config(seeded(48))]

    /// Infinities and NaN must reach just the elements that the naive sum takes them to.
    #[test]
    fn any_matmul_matches_the_naive_one(
        sizes in [0..30usize, 0..70usize, 0..150usize],
        specials in prop::collection::vec((any::<usize>(), any::<bool>(), 0..3usize), 0..3),
    ) {
        let [m, k, n] = sizes;
        let (mut a, mut b) = (integers(m * k, 1), integers(k * n, 2));
        for (at, is_left, which) in specials {
            let operand = if is_left { &mut a } else { &mut b };
            if let Some(at) = at.checked_rem(operand.len()) {
                operand[at] = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY][which];
            }
        }
        let numbers = |y: &[f32]| y.iter().map(|&y| (!y.is_nan()).then_some(y)).collect::<Vec<_>>();
        let (expected, panels, strides) = (numbers(&naive(sizes, &a, &b)), packed(k, n, &b), [k as isize, 1]);
        for isa in Isa::available() {
            let (cpu, a, mut y) = (Cpu::new(isa, 2), Strided::new(&a, 0, &strides), vec![0.5; m * n]);
            prop_assert_eq!(&numbers(&multiplied(cpu, sizes, a, &panels, Epilogue::NONE).unwrap()), &expected, "{:?}", isa);
            let (mut buffer, strides) = (Buffer::default(), [n as isize, 1]);
            let cx = &mut Context::new(cpu, &mut buffer);
            matmul(cx, &[], sizes, a, Strided::new(&b, 0, &strides), Epilogue::NONE, &mut y).unwrap();
            prop_assert_eq!(&numbers(&y), &expected, "{:?}", isa);
        }
        let mut y = vec![0.5; m * n];
        sofie_base::reference::matmul::matmul(sizes, &a, &transposed(k, n, &b), &mut y);
        prop_assert_eq!(numbers(&y), expected);
    }
}

#[test]
fn transposed_operands_give_the_same_result() {
    let [m, k, n] = [7, 21, 19];
    let (a, b) = (integers(m * k, 1), integers(k * n, 2));
    let mut panels = vec![f32::NAN; packed_len(k, n)];
    pack(k, n, Strided::new(&transposed(k, n, &b), 0, &[1, k as isize]), &mut panels);
    let (columns, strides) = (transposed(m, k, &a), [1, m as isize]);
    let cpu = Cpu::new(Isa::Portable, 1);
    let y = multiplied(cpu, [m, k, n], Strided::new(&columns, 0, &strides), &panels, Epilogue::NONE);
    assert_eq!(y.unwrap(), naive([m, k, n], &a, &b));
}

#[test]
fn nan_survives_the_clamp() {
    for isa in Isa::available() {
        let a = Strided::new(&[f32::NAN, -1.0], 0, &[1, 1]);
        let y = multiplied(Cpu::new(isa, 1), [2, 1, 1], a, &packed(1, 1, &[1.0]), Epilogue::NONE.relu()).unwrap();
        assert!(y[0].is_nan() && y[1] == 0.0, "{isa:?} {y:?}");
    }
}

#[test]
fn short_operands_are_refused() {
    let (cpu, data) = (Cpu::new(Isa::Portable, 1), [0.0; 64]);
    let a = Strided::new(&data, 0, &[4, 1]);
    assert!(multiplied(cpu, [2, 4, 16], a, &data, Epilogue::NONE).is_ok());
    assert!(multiplied(cpu, [17, 4, 16], a, &data, Epilogue::NONE).is_err());
    assert!(multiplied(cpu, [2, 4, 17], a, &data, Epilogue::NONE).is_err());
    assert!(multiplied(cpu, [2, 4, 16], a, &data, Epilogue::NONE.bias(&data[..15])).is_err());
    assert!(multiplied(cpu, [2, 4, 16], a, &data, Epilogue::NONE.residual(&data[..31])).is_err());
}

#[test]
fn taps_read_rows_through_pointers() {
    let [rows, taps, depth, columns, y_stride] = [8, 3, 5, 20, 23];
    let (x, b) = (integers((rows + 2 * taps) * depth, 1), integers(taps * depth * columns, 2));
    let start = |row: usize, tap: usize| (row + 2 * tap) * depth;
    let unfolded: Vec<_> = (0..rows * taps).flat_map(|i| &x[start(i / taps, i % taps)..][..depth]).copied().collect();
    let expected = naive([rows, taps * depth, columns], &unfolded, &b);

    let table: Vec<_> = (0..rows * taps).map(|i| x[start(i / taps, i % taps)..].as_ptr()).collect();
    let shifts: Vec<_> = (0..taps).map(|tap| start(0, tap) as u32).collect();
    let panels = packed(taps * depth, columns, &b);
    for isa in Isa::available() {
        for a in [
            LeftOperand::Table { pointers: table.as_ptr(), stride: taps, offset: 0 },
            LeftOperand::Shifted { first: x.as_ptr(), stride: depth, shifts: shifts.as_ptr(), apart: 1 },
        ] {
            let mut result = vec![1.0; rows * y_stride];
            let (b, y) = (Panels::packed(panels.as_ptr(), taps * depth, columns), result.as_mut_ptr());
            let (finish, next) = (Finish::NONE, core::ptr::null());
            // SAFETY: the operands were made to these sizes.
            unsafe {
                GemmBlock { rows, columns, taps, depth, a, b, y, y_stride, accumulate: true, finish, next }.run(isa)
            };
            for (at, &value) in result.iter().enumerate() {
                let (row, column) = (at / y_stride, at % y_stride);
                assert_eq!(value - 1.0, if column < columns { expected[row * columns + column] } else { 0.0 });
            }
        }
    }
}

#[test]
fn stacks_match_the_naive_product_in_every_layout() {
    let cases = [[1, 40, 7], [5, 70, 1], [3, 9, 32], [14, 17, 21], [2, 0, 3], [0, 2, 3], [70, 64, 80], [1, 1, 1]];
    for ([m, k, n], layout) in cases.into_iter().flat_map(|sizes| (0..4).map(move |layout| (sizes, layout))) {
        // The batch is 2 × 3. A is the same along the first axis, and B along the second.
        let (a, b, residual) = (integers(3 * m * k, 1), integers(2 * k * n, 2), integers(6 * m * n, 3));
        let one = |i: usize| naive([m, k, n], &a[i % 3 * m * k..], &b[i / 3 * k * n..]);
        let plain: Vec<_> = (0..6).flat_map(one).collect();
        let stored = |x: &[f32], rows: usize, columns: usize, flip: bool| match flip && !x.is_empty() {
            true => (x.chunks(rows * columns).flat_map(|x| transposed(rows, columns, x)).collect(), [1, rows as isize]),
            false => (x.to_vec(), [columns as isize, 1]),
        };
        let ((a, [a0, a1]), (b, [b0, b1])) = (stored(&a, m, k, layout & 1 != 0), stored(&b, k, n, layout & 2 != 0));
        let (a_strides, b_strides) = ([0, (m * k) as isize, a0, a1], [(k * n) as isize, 0, b0, b1]);

        let expected: Vec<_> = plain.iter().zip(&residual).map(|(x, r)| (x + r).max(0.0)).collect();
        for isa in Isa::available() {
            let (mut buffer, mut y) = (Buffer::default(), vec![f32::NAN; 6 * m * n]);
            let cx = &mut Context::new(Cpu::new(isa, 2), &mut buffer);
            let (a, b) = (Strided::new(&a, 0, &a_strides), Strided::new(&b, 0, &b_strides));
            matmul(cx, &[2, 3], [m, k, n], a, b, Epilogue::NONE.residual(&residual).relu(), &mut y).unwrap();
            assert_eq!(y, expected, "{isa:?} {m} {k} {n} {layout}");
        }

        let wide = |x: &[f32]| x.iter().copied().map(f64::from).collect::<Vec<_>>();
        let whole = |x: &[f32]| x.iter().map(|&x| x as i32).collect::<Vec<_>>();
        for cpu in Isa::available().map(|isa| Cpu::new(isa, 2)) {
            let (left, right, mut y) = (wide(&a), wide(&b), vec![f64::NAN; 6 * m * n]);
            matmul_f64(
                cpu,
                &[2, 3],
                [m, k, n],
                Strided::new(&left, 0, &a_strides),
                Strided::new(&right, 0, &b_strides),
                &mut y,
            )
            .unwrap();
            assert_eq!(y, wide(&plain), "{cpu:?} {m} {k} {n} {layout}");
            let (left, right, mut y) = (whole(&a), whole(&b), vec![-1; 6 * m * n]);
            matmul_i32(
                cpu,
                &[2, 3],
                [m, k, n],
                Strided::new(&left, 0, &a_strides),
                Strided::new(&right, 0, &b_strides),
                &mut y,
            )
            .unwrap();
            assert_eq!(y, whole(&plain), "{cpu:?} {m} {k} {n} {layout}");
        }
    }
}

#[test]
fn columns_are_gathered_from_panels() {
    for n in [3, 40] {
        let b = integers(5 * n, 1);
        let (panels, columns, mut out) = (packed(5, n, &b), transposed(5, n, &b), [0.0; 10]);
        gather_columns([5, n], &panels, &[-1, 1], &mut out).unwrap();
        assert_eq!(out[..], [&columns[5 * (n - 1)..], &columns[5..10]].concat());
        assert_eq!(gather_columns([5, n], &panels, &[n as i64], &mut out), Err(Fault::index(n as i64, n)));
    }
}

#[test]
fn packing_at_run_time_gives_the_generators_panels() {
    let mut random = crate::kernels::layouts::Random(1);
    for [k, n] in [0, 1, 9, 70].into_iter().flat_map(|k| [0, 1, 3, 8, 13, 16, 35, 80].map(|n| [k, n])) {
        let layout = random.layout(&[k, n], true);
        let (b, mut expected, mut got) =
            (random.floats(layout.len), vec![7.0; packed_len(k, n)], vec![8.0; packed_len(k, n)]);
        sofie_base::packing::gemm::pack(k, n, layout.over(&b), &mut expected);
        pack(k, n, layout.over(&b), &mut got);
        assert_eq!(got, expected, "{k} × {n}, {layout:?}");
    }
}

/// `x / 2 + 1`, which shows whether it is applied twice, or not at all.
pub(crate) struct HalfPlusOne;

impl crate::kernels::Lanes<1> for HalfPlusOne {
    #[inline(always)]
    fn apply<S: crate::simd::Simd>(s: S, [x]: [S::F32; 1]) -> S::F32 {
        s.mul_add(x, s.splat(0.5), s.splat(1.0))
    }
}

#[test]
fn each_result_is_activated_once() {
    for sizes @ [m, k, n] in [[1, 9, 200], [20, 600, 131], [7, 40, 1], [230, 3, 70]] {
        let (a, b, bias, residual) = (integers(m * k, 1), integers(k * n, 2), integers(n, 3), integers(m * n, 4));
        let finished = |(at, sum): (usize, f32)| (sum + bias[at % n] + residual[at]) / 2.0 + 1.0;
        let expected: Vec<f32> = naive(sizes, &a, &b).into_iter().enumerate().map(finished).collect();
        for cpu in crate::kernels::layouts::cpus() {
            let (buffer, mut y, strides) = (&mut Buffer::default(), vec![f32::NAN; m * n], [k as isize, 1]);
            let epilogue = Epilogue::NONE.bias(&bias).residual(&residual).then::<HalfPlusOne>();
            gemm(
                &mut Context::new(cpu, buffer),
                sizes,
                Strided::new(&a, 0, &strides),
                &packed(k, n, &b),
                epilogue,
                &mut y,
            )
            .unwrap();
            assert_eq!(y, expected, "{cpu:?} {sizes:?}");
        }
    }
}

#[test]
fn deep_and_tall_matmuls_of_f64_match_the_naive_sum() {
    for sizes @ [m, k, n] in [[200, 70, 37], [13, 130, 64], [300, 50, 1], [1, 65, 33]] {
        let (a, b) = (integers(m * k, 1), integers(k * n, 2));
        let [expected, a, b] = [naive(sizes, &a, &b), a, b].map(|x| Vec::from_iter(x.into_iter().map(f64::from)));
        for cpu in crate::kernels::layouts::cpus() {
            let (mut y, strides) = (vec![f64::NAN; m * n], [[k as isize, 1], [n as isize, 1]]);
            matmul_f64(cpu, &[], sizes, Strided::new(&a, 0, &strides[0]), Strided::new(&b, 0, &strides[1]), &mut y)
                .unwrap();
            assert_eq!(y, expected, "{cpu:?} {sizes:?}");
        }
    }
}
