//! Top-k and arg-max against a stable sort, on floats with many ties, both zeros, infinities and now and then a NaN.

use std::vec;
use std::vec::Vec;

use sofie_base::element::Buffer;

use super::*;
use crate::kernels::layouts::{Random, cpus};

fn tied_floats(random: &mut Random, len: usize) -> Vec<f32> {
    let (levels, special) =
        ([1, 3, 1000][random.below(3)], [-0.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN][random.below(4)]);
    let rarity = [1, 5, 300][random.below(3)];
    (0..len).map(|_| if random.below(rarity) == 0 { special } else { random.below(levels) as f32 - 1.0 }).collect()
}

#[test]
fn top_k_is_the_start_of_a_stable_sort() {
    let random = &mut Random(1);
    for _ in 0..300 {
        let (rows, size) = ([1, 8, 19, 35][random.below(4)], [1, 2, 8, 17, 70, 200][random.below(6)]);
        let (k, largest, x) =
            (1 + random.below(size).min(random.below(size)), random.below(2) == 0, tied_floats(random, rows * size));
        let mut expected = Vec::new();
        for row in x.chunks(size) {
            let mut order: Vec<usize> = (0..size).collect();
            let ascending =
                |a: usize, b: usize| row[a].partial_cmp(&row[b]).unwrap_or(row[a].is_nan().cmp(&row[b].is_nan()));
            order.sort_by(|&a, &b| if largest { ascending(b, a) } else { ascending(a, b) });
            expected.extend(order[..k].iter().map(|&at| (row[at].to_bits(), at as i64)));
        }
        for cpu in cpus() {
            let (mut values, mut indices) = (vec![7.0; rows * k], vec![-1; rows * k]);
            top_k_f32(
                &mut Context::new(cpu, &mut Buffer::default()),
                &x,
                [size, k],
                largest,
                &mut values,
                &mut indices,
            )
            .unwrap();
            let found: Vec<_> = values.into_iter().map(f32::to_bits).zip(indices).collect();
            assert_eq!(found, expected, "{cpu:?}: {k} of {size}");
        }
    }
}

#[test]
fn extremes_are_those_of_the_plain_loops() {
    let random = &mut Random(2);
    for _ in 0..400 {
        let shape @ [outer, length, inner] = [[1, 5, 19], [1, 10, 77], [1, 1, 21]].map(|sizes| sizes[random.below(3)]);
        let (largest, last, x) =
            (random.below(2) == 0, random.below(2) == 0, tied_floats(random, outer * length * inner));
        let mut expected = vec![-1; outer * inner];
        sofie_base::reference::reduction::arg_extreme(largest, last, shape, &x, &mut expected);
        for cpu in cpus() {
            let mut found = vec![-1; outer * inner];
            arg_extreme(cpu, largest, last, shape, &x, &mut found);
            assert_eq!(found, expected, "{cpu:?}: {shape:?}");
        }
    }
}
