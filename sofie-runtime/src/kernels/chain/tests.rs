//! Chains against naive layers. Clamps keep the values small integers, so every order of summing is exact.

use std::vec;
use std::vec::Vec;

use proptest::prelude::*;
use sofie_base::element::Buffer;
use sofie_base::{Fault, Strided};

use super::*;
use crate::kernels::gemm::tests::{integers, naive, seeded};
use crate::simd::{Context, Cpu};

struct Negate;

impl Lanes<1> for Negate {
    #[inline(always)]
    fn apply<S: Simd>(s: S, [x]: [S::F32; 1]) -> S::F32 {
        s.neg(x)
    }
}

/// The layers of these widths, their packed weights, and what they make of `x`.
fn network(widths: &[usize], rows: usize, mut x: Vec<f32>) -> (Vec<Layer>, Vec<f32>, Vec<f32>) {
    let (mut layers, mut packed) = (Vec::new(), Vec::new());
    for (index, &[k, n]) in widths.array_windows().enumerate() {
        let (weights, bias, negated) = (integers(k * n, index), integers(n, index + 50), index % 2 == 1);
        let layer = Layer::new(k, n).clamp(0.0, 40.0);
        let layer = if negated { layer.then::<Negate>().skipping_zeros() } else { layer };
        let mut out = vec![0.0; LayerShape::new(k, n).packed_len()];
        LayerShape::new(k, n).pack(Strided::new(&weights, 0, &[n as isize, 1]), &bias, &mut out);
        packed.extend(out);
        layers.push(layer);
        let sign = if negated { -1.0 } else { 1.0 };
        let sums = naive([rows, k, n], &x, &weights).into_iter().zip(bias.iter().cycle());
        x = sums.map(|(sum, bias)| sign * (sum + bias).clamp(0.0, 40.0)).collect();
    }
    (layers, packed, x)
}

#[test]
fn a_tiny_chain_matches_naive_layers_and_their_softmax() {
    struct Three<const SOFTMAX: bool>;

    impl<const SOFTMAX: bool> tiny::Tiny for Three<SOFTMAX> {
        const CHAIN: Chain<'static> = Chain::new(&[
            Layer::new(7, 128).clamp(0.0, 40.0),
            Layer::new(128, 9).clamp(0.0, 40.0).then::<Negate>(),
            Layer::new(9, 37).clamp(0.0, 40.0),
        ]);
        const SOFTMAX: bool = SOFTMAX;
    }

    for (isa, rows) in Isa::available().flat_map(|isa| [0, 1, 5].map(|rows| (isa, rows))) {
        let x = integers(rows * 7, 9);
        let (_, weights, logits) = network(&[7, 128, 9, 37], rows, x.clone());
        let (mut buffer, mut y) = (Buffer::default(), vec![f32::NAN; logits.len()]);
        let (cx, x) = (&mut Context::new(Cpu::new(isa, 1), &mut buffer), Strided::new(&x, 0, &[7, 1]));
        tiny::run::<Three<false>>(cx, rows, x, &weights, &mut y).unwrap();
        assert_eq!(y, logits, "{isa:?} {rows}");
        tiny::run::<Three<true>>(cx, rows, x, &weights, &mut y).unwrap();
        for (got, logits) in y.chunks(37).zip(logits.chunks(37)) {
            let total: f64 = logits.iter().map(|&logit| f64::from(logit).exp()).sum();
            let is_close =
                |(&got, &logit): (&f32, &f32)| (f64::from(got) * total / f64::from(logit).exp() - 1.0).abs() < 1e-5;
            assert!(got.iter().zip(logits).all(is_close), "{isa:?} {got:?}");
        }
    }
}

#[test]
fn every_width_and_height_matches_naive_layers() {
    let networks: [&[usize]; 6] =
        [&[7, 100, 50, 1], &[16, 64, 32, 5], &[1, 2, 24, 40, 16], &[3, 131, 12], &[9, 48, 80, 96, 20, 28], &[5, 8]];
    for (widths, rows) in networks.into_iter().flat_map(|widths| [0, 1, 3, 4, 18, 57].map(|rows| (widths, rows))) {
        let (x, strides) = (integers(rows * widths[0], 9), [widths[0] as isize, 1]);
        let (layers, weights, expected) = network(widths, rows, x.clone());
        for isa in Isa::available() {
            let (mut buffer, mut y) = (Buffer::default(), vec![f32::NAN; expected.len()]);
            let cx = &mut Context::new(Cpu::new(isa, 2), &mut buffer);
            Chain::new(&layers).run(cx, rows, Strided::new(&x, 0, &strides), &weights, &mut y).unwrap();
            assert_eq!(y, expected, "{isa:?} {widths:?} {rows}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn any_chain_matches_naive_layers(widths in prop::collection::vec(1..70usize, 2..5), rows in 0..90usize) {
        let (x, gap) = (integers(rows * widths[0], 9), widths[0] + 3);
        let spread: Vec<f32> = x.chunks(widths[0]).flat_map(|row| [row, &[f32::NAN; 3]].concat()).collect();
        let (layers, weights, expected) = network(&widths, rows, x);
        for isa in Isa::available() {
            let (mut buffer, mut y) = (Buffer::default(), vec![f32::NAN; expected.len()]);
            let cx = &mut Context::new(Cpu::new(isa, 2), &mut buffer);
            Chain::new(&layers).run(cx, rows, Strided::new(&spread, 0, &[gap as isize, 1]), &weights, &mut y).unwrap();
            prop_assert_eq!(&y, &expected, "{:?}", isa);
        }
    }

    /// A part is its width and, if it is gathered, the rows that it has.
    #[test]
    fn parts_match_the_joined_rows(
        parts in prop::collection::vec((1..20usize, prop::option::of(1..40usize)), 1..4),
        n in 1..70usize,
        rows in 0..60usize,
    ) {
        let table = |(seed, &(width, own)): (usize, &(usize, Option<usize>))| {
            let index = |row: usize, own: usize| ((row * 7 + seed) % (2 * own)) as i64 - own as i64;
            let indices: Vec<i64> = (0..rows).map(|row| own.map_or(row as i64, |own| index(row, own))).collect();
            (integers(own.unwrap_or(rows) * width, seed), indices, [width as isize, 1])
        };
        let tables: Vec<_> = parts.iter().enumerate().map(table).collect();
        let (mut joined, mut columns) = (vec![Vec::new(); rows], Vec::new());
        for (&(width, own), (data, indices, strides)) in parts.iter().zip(&tables) {
            for (row, index) in joined.iter_mut().zip(indices) {
                row.extend(&data[index.rem_euclid(own.unwrap_or(rows) as i64) as usize * width..][..width]);
            }
            let part = Columns::new(width, Strided::new(data, 0, strides));
            columns.push(own.map_or(part, |own| part.gathered(own, indices)));
        }
        let (layers, weights, expected) = network(&[parts.iter().map(|part| part.0).sum(), n, 9], rows, joined.concat());
        for isa in Isa::available() {
            let (mut buffer, mut y) = (Buffer::default(), vec![f32::NAN; expected.len()]);
            let cx = &mut Context::new(Cpu::new(isa, 2), &mut buffer);
            Chain::new(&layers).run_joined(cx, rows, &columns, &weights, &mut y).unwrap();
            prop_assert_eq!(&y, &expected, "{:?}", isa);
        }
    }
}

#[test]
fn an_index_out_of_range_is_refused() {
    let ((layers, weights, _), mut buffer) = (network(&[2, 3], 0, Vec::new()), Buffer::default());
    let cx = &mut Context::new(Cpu::new(Isa::Portable, 1), &mut buffer);
    for (own, bad) in [(6, 6), (6, -7), (6, i64::MIN), (0, 0)] {
        let indices = [bad, 0];
        let part = Columns::new(2, Strided::new(&[0.0; 12], 0, &[2, 1])).gathered(own, &indices);
        assert_eq!(
            Chain::new(&layers).run_joined(cx, 2, &[part], &weights, &mut [0.0; 6]),
            Err(Fault::index(bad, own))
        );
    }
}

#[test]
fn nan_is_not_skipped_as_a_zero() {
    let (layers, weights, _) = network(&[2, 20, 20], 0, Vec::new());
    for isa in Isa::available() {
        let (mut buffer, mut y) = (Buffer::default(), [0.0; 20]);
        let cx = &mut Context::new(Cpu::new(isa, 1), &mut buffer);
        Chain::new(&layers).run(cx, 1, Strided::new(&[f32::NAN, 1.0], 0, &[2, 1]), &weights, &mut y).unwrap();
        assert!(y.iter().all(|y| y.is_nan()), "{isa:?}");
    }
}
