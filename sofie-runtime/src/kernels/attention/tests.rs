//! Compares attention with loops over single elements in f64.

use std::vec::Vec;

use super::*;
use crate::engine::{Buffer, Cpu};
use crate::kernels::layouts::{Layout, Random, assert_alike};

struct Operand {
    shape: Vec<usize>,
    layout: Layout,
    data: Vec<f32>,
}

impl Operand {
    fn new(random: &mut Random, batch: &[usize], matrix: [usize; 2], dense: bool) -> Self {
        let shape = [batch, &matrix].concat();
        let mut layout = random.layout(&shape, true);
        while dense && matrix[1] > 1 && layout.strides.last() != Some(&1) {
            layout = random.layout(&shape, true);
        }
        Self { data: random.floats(layout.len), shape, layout }
    }

    fn at(&self, head: usize, row: usize, column: usize) -> f64 {
        let [rows, columns] = last_two(&self.shape, 1);
        self.data[self.layout.position(&self.shape, (head * rows + row) * columns + column)].into()
    }

    fn strided(&self) -> Strided<'_, f32> {
        self.layout.over(&self.data)
    }
}

fn check(random: &mut Random, batch: &[usize], [queries, keys, depth, width]: [usize; 4]) {
    let dense = random.below(3) > 0;
    let [q, k, v] =
        [[queries, depth], [keys, depth], [keys, width]].map(|size| Operand::new(random, batch, size, dense));
    let mask = (random.below(3) > 0).then(|| {
        let mut mask = Operand::new(random, batch, [queries, keys], dense);
        mask.data.iter_mut().for_each(|x| *x = if *x < -0.5 { f32::NEG_INFINITY } else { 4.0 * x.max(0.0) });
        // Causal masks hide the keys past a diagonal.
        let ahead = [keys, 1, 0, keys.saturating_sub(queries)][random.below(4)];
        for at in (0..mask.shape.iter().product()).filter(|at| at % keys >= at / keys % queries + ahead) {
            mask.data[mask.layout.position(&mask.shape, at)] = f32::NEG_INFINITY;
        }
        mask
    });
    let mask_replaces = random.below(3) == 0;
    let (nan_to_zero, interleaved) = (random.below(2) == 0, random.below(batch.len() + 1));
    let how = Attention { batch, queries, keys, depth, width, scale: 0.7, mask_replaces, nan_to_zero, interleaved };

    let (heads, inner) =
        (batch.iter().product::<usize>(), batch[batch.len() - interleaved..].iter().product::<usize>());
    let mut expected = std::vec![0.0; heads * queries * width];
    for (head, i) in (0..heads * queries).map(|row| (row / queries, row % queries)) {
        let weight = |j: usize| {
            let score = 0.7 * (0..depth).map(|d| q.at(head, i, d) * k.at(head, j, d)).sum::<f64>();
            let mask = mask.as_ref().map_or(0.0, |mask| mask.at(head, i, j));
            libm::exp(if mask_replaces && mask != 0.0 { mask } else { score + mask })
        };
        let weights: Vec<f64> = (0..keys).map(weight).collect();
        let total: f64 = weights.iter().sum();
        for column in (0..width).filter(|_| total > 0.0 || !nan_to_zero) {
            expected[((head / inner * queries + i) * inner + head % inner) * width + column] =
                (0..keys).map(|j| weights[j] / total * v.at(head, j, column)).sum();
        }
    }
    assert_alike(&expected, 1e-5, &how, &|cpu| {
        let (mut y, operands) = (std::vec![7.0; expected.len()], [&q, &k, &v].map(Operand::strided));
        let mask = mask.as_ref().map(Operand::strided);
        attention(&mut Context::new(cpu, &mut Buffer::default()), &how, operands, mask, &mut y).unwrap();
        y
    });
}

#[test]
fn any_size_layout_and_mask() {
    let mut random = Random(1);
    for _ in 0..120 {
        let batch = [&[][..], &[], &[2], &[2, 1, 2]][random.below(4)];
        let choices = [[0, 1, 1, 3, 5, 17, 30, 53], [0, 1, 2, 7, 9, 30, 65, 131], [0, 1, 2, 3, 4, 8, 9, 17], [1; 8]];
        let mut sizes = choices.map(|choices| choices[random.below(8)]);
        sizes[3] = [1, 3, 8, if sizes[0] < 5 { 83 } else { 13 }][random.below(4)];
        check(&mut random, batch, sizes);
    }
}

#[test]
fn large_enough_for_threads() {
    let mut random = Random(2);
    check(&mut random, &[2], [60, 270, 16, 9]);
    check(&mut random, &[2], [150, 80, 12, 15]);
    check(&mut random, &[4], [1, 400, 32, 32]);
}

/// The mean of the values 1 and 3 under `mask`, for `queries` queries that score both alike.
fn two_keys(queries: usize, mask: [f32; 2], values: &[f32]) -> Result<Vec<f32>, Fault> {
    let (depth, width, scale) = (1, 1, 1.0);
    let how = Attention {
        batch: &[],
        queries,
        keys: 2,
        depth,
        width,
        scale,
        mask_replaces: false,
        nan_to_zero: false,
        interleaved: 0,
    };
    let (ones, mask) = (Strided::new(&[1.0], 0, &[0, 0]), Strided::new(&mask, 0, &[0, 1]));
    let (mut y, cpu) = (std::vec![0.0; queries], Cpu::new(Isa::detect().unwrap(), 1));
    let operands = [ones, ones, Strided::new(values, 0, &[1, 1])];
    attention(&mut Context::new(cpu, &mut Buffer::default()), &how, operands, Some(mask), &mut y).map(|()| y)
}

#[test]
fn masks_at_the_ends_of_the_range() {
    for queries in [1, 5] {
        let last = |mask| two_keys(queries, mask, &[1.0, 3.0]).unwrap()[queries - 1];
        assert_eq!([[f32::MIN; 2], [f32::MIN, 0.0], [f32::MIN, f32::NEG_INFINITY]].map(last), [2.0, 3.0, 1.0]);
        assert!([[f32::NAN, 0.0], [0.0, f32::INFINITY]].map(last).iter().all(|y| y.is_nan()));
    }
}

#[test]
fn a_short_operand_is_refused() {
    assert!(two_keys(5, [0.0; 2], &[1.0]).is_err());
}
