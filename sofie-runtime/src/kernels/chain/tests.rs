//! Chains against naive layers. Clamps keep the values small integers, so every order of summing is exact.

use std::vec;
use std::vec::Vec;

use super::*;
use crate::engine::{Buffer, Cpu};
use crate::kernels::gemm::tests::{integers, naive};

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
        let mut out = vec![0.0; layer.packed_len()];
        layer.pack(Strided::new(&weights, 0, &[n as isize, 1]), &bias, &mut out);
        packed.extend(out);
        layers.push(layer);
        let sign = if negated { -1.0 } else { 1.0 };
        let sums = naive([rows, k, n], &x, &weights).into_iter().zip(bias.iter().cycle());
        x = sums.map(|(sum, bias)| sign * (sum + bias).clamp(0.0, 40.0)).collect();
    }
    (layers, packed, x)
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

#[test]
fn parts_are_picked_and_joined() {
    let (rows, nodes, edges, last) = (55, integers(6 * 19, 1), integers(55 * 3, 2), integers(2 * 55, 3));
    let mut indices: Vec<_> = (0..rows as i64).map(|i| i * 5 % 12 - 6).collect();
    let row = |i: usize| {
        let node = indices[i].rem_euclid(6) as usize;
        [&edges[i * 3..][..3], &nodes[node * 19..][..19], &[last[i], last[rows + i]]].concat()
    };
    let (layers, weights, expected) = network(&[24, 32, 20, 16], rows, (0..rows).flat_map(row).collect());
    let run = |isa, indices: &[i64]| {
        let parts = [
            Columns::new(3, Strided::new(&edges, 0, &[3, 1])),
            Columns::new(19, Strided::new(&nodes, 0, &[19, 1])).picked(6, indices),
            Columns::new(2, Strided::new(&last, 0, &[1, 55])),
        ];
        let (mut buffer, mut y) = (Buffer::default(), vec![f32::NAN; expected.len()]);
        let cx = &mut Context::new(Cpu::new(isa, 1), &mut buffer);
        Chain::new(&layers).run_joined(cx, rows, &parts, &weights, &mut y).map(|()| y)
    };
    for isa in Isa::available() {
        assert_eq!(run(isa, &indices).unwrap(), expected, "{isa:?}");
    }
    for bad in [6, -7, i64::MIN] {
        indices.fill(0);
        indices[30] = bad;
        assert_eq!(run(Isa::Portable, &indices), Err(Fault::index(bad, 6)));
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
