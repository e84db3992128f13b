//! Compares attention with its reference.

use std::vec::Vec;

use sofie_base::element::Buffer;
use sofie_base::reference::attention as plain;
use sofie_base::reference::attention::Band;
use sofie_base::{Fault, Strided};

use super::*;
use crate::kernels::layouts::{Layout, Random, assert_alike};
use crate::simd::{Context, Cpu};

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
        // Padding and windows hide whole blocks of keys anywhere.
        let gap = [random.below(keys + 1), random.below(keys + 1)];
        for at in (0..mask.shape.iter().product()).filter(|at| (gap[0]..gap[1]).contains(&(at % keys))) {
            mask.data[mask.layout.position(&mask.shape, at)] = f32::NEG_INFINITY;
        }
        mask
    });
    let mask_replaces = random.below(3) == 0;
    let (nan_to_zero, interleaved) = (random.below(2) == 0, random.below(batch.len() + 1));
    let first = [0, keys as isize - queries as isize, random.below(40) as isize - 20][random.below(3)];
    let [before, after] = [(); 2].map(|()| [None, None, Some(0), Some(random.below(100))][random.below(4)]);
    let band = Band { first, before, after };
    let how =
        Attention { batch, queries, keys, depth, width, scale: 0.7, band, mask_replaces, nan_to_zero, interleaved };

    let (operands, mask) = ([&q, &k, &v].map(Operand::strided), mask.as_ref().map(Operand::strided));
    let mut expected = std::vec![7.0; batch.iter().product::<usize>() * queries * width];
    plain::attention(&how, operands, mask, &mut expected).unwrap();
    let expected: Vec<f64> = expected.into_iter().map(f64::from).collect();
    assert_alike(&expected, 1e-5, &how, &|cpu| {
        let mut y = std::vec![7.0; expected.len()];
        attention(&mut Context::new(cpu, &mut Buffer::default()), &how, operands, mask, &mut y).unwrap();
        y
    });
    assert_alike(&expected, 0.03, &how, &|cpu| {
        let mut y = std::vec![7.0; expected.len()];
        attention_bf16(&mut Context::new(cpu, &mut Buffer::default()), &how, operands, mask, &mut y).unwrap();
        y
    });
}

#[test]
fn any_size_layout_mask_and_band() {
    let mut random = Random(1);
    for _ in 0..200 {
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

#[test]
fn large_enough_for_amx() {
    let mut random = Random(3);
    for sizes in [[33, 16, 16, 16], [40, 33, 17, 21], [50, 131, 32, 33], [70, 290, 35, 16], [35, 47, 66, 50]] {
        (0..4).for_each(|_| check(&mut random, &[], sizes));
    }
}

/// The mean of the values 1 and 3 under `mask`, for `queries` queries that score both alike.
fn two_keys(queries: usize, band: Band, mask: [f32; 2], values: &[f32]) -> Result<Vec<f32>, Fault> {
    let (depth, width, scale) = (1, 1, 1.0);
    let how = Attention {
        batch: &[],
        queries,
        keys: 2,
        depth,
        width,
        scale,
        band,
        mask_replaces: false,
        nan_to_zero: false,
        interleaved: 0,
    };
    let (ones, mask) = (Strided::new(&[1.0], 0, &[0, 0]), Strided::new(&mask, 0, &[0, 1]));
    let (mut y, cpu) = (std::vec![0.0; queries], Cpu::new(Isa::detect().unwrap(), 1));
    let operands = [ones, ones, Strided::new(values, 0, &[1, 1])];
    attention(&mut Context::new(cpu, &mut Buffer::default()), &how, operands, Some(mask), &mut y)?;
    let mut expected = y.clone();
    plain::attention(&how, operands, Some(mask), &mut expected)?;
    assert_eq!(std::format!("{y:?}"), std::format!("{expected:?}"));
    Ok(y)
}

#[test]
fn masks_at_the_ends_of_the_range() {
    for queries in [1, 5] {
        let last = |mask| two_keys(queries, Band::ALL, mask, &[1.0, 3.0]).unwrap()[queries - 1];
        assert_eq!([[f32::MIN; 2], [f32::MIN, 0.0], [f32::MIN, f32::NEG_INFINITY]].map(last), [2.0, 3.0, 1.0]);
        assert!([[f32::NAN, 0.0], [0.0, f32::INFINITY]].map(last).iter().all(|y| y.is_nan()));
    }
}

#[test]
fn a_short_operand_is_refused() {
    assert!(two_keys(5, Band::ALL, [0.0; 2], &[1.0]).is_err());
}

#[test]
fn a_band_hides_the_keys_outside_it() {
    const NAN: f32 = f32::NAN;
    let band = |first, before, after| Band { first, before, after };
    let cases = [
        (band(0, None, Some(0)), [0.0; 2], [1.0, 2.0, 2.0, 2.0]),
        (band(-1, Some(0), Some(0)), [0.0; 2], [NAN, 1.0, 3.0, NAN]),
        (band(0, Some(1), None), [0.0; 2], [2.0, 2.0, 3.0, NAN]),
        (band(-2, None, Some(1)), [f32::NEG_INFINITY, 0.0], [NAN, NAN, 3.0, 3.0]),
        // A finite mask hides a key only beside another key of the band.
        (band(0, Some(0), None), [0.0, f32::MIN], [1.0, 3.0, NAN, NAN]),
        (band(isize::MAX, Some(0), Some(usize::MAX)), [0.0; 2], [NAN; 4]),
    ];
    for ((band, mask, expected), queries) in cases.into_iter().flat_map(|case| [(case, 3), (case, 4)]) {
        let got = two_keys(queries, band, mask, &[1.0, 3.0]).unwrap();
        assert_eq!(std::format!("{got:?}"), std::format!("{:?}", &expected[..queries]), "{band:?}");
    }
}
