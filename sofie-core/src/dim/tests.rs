//! The algebra against plain integers.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Dim, Formula};

fn floor(a: i128, b: i128) -> i128 {
    (a as f64 / b as f64).floor() as i128
}

fn value(dim: &Dim, params: &[i128; 3]) -> i128 {
    let of_formula = |formula: &Formula| {
        let x: Vec<i128> = formula.operands().iter().map(|operand| value(operand, params)).collect();
        match formula {
            Formula::Param { name, .. } => params[name.parse::<usize>().unwrap()],
            Formula::Quotient(_) => floor(x[0], x[1]),
            Formula::Min(_) => x[0].min(x[1]),
            Formula::Max(_) => x[0].max(x[1]),
            Formula::Broadcast(_) => x.into_iter().find(|&size| size != 1).unwrap_or(1),
            Formula::Less(_) => (x[0] < x[1]).into(),
            Formula::Select(_) => x[if x[0] == 0 { 2 } else { 1 }],
            Formula::Group(_) | Formula::Bounded { .. } => x[0],
        }
    };
    let (terms, constant) = dim.terms();
    let of_term = |term: &super::Term| {
        term.factors.iter().map(|atom| of_formula(atom.formula())).product::<i128>() * i128::from(term.coefficient)
    };
    terms.iter().map(of_term).sum::<i128>() + i128::from(constant)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn every_operation_agrees_with_integers(
        params in (0..6i128, 0..40i128, -9..9i128),
        numbers in prop::array::uniform3(-6..13i64),
        steps in prop::collection::vec((0..12, any::<prop::sample::Index>(), any::<prop::sample::Index>()), 1..12),
    ) {
        let params = params.into();
        let leaves = [Dim::param("0"), Dim::param("1"), Dim::signed_param("2")].into_iter().chain(numbers.map(Dim::from));
        let mut pool: Vec<(Dim, i128)> = leaves.map(|dim| (dim.clone(), value(&dim, &params))).collect();
        for (operation, left, right) in steps {
            let ((a, x), (b, y)) = (left.get(&pool).clone(), right.get(&pool).clone());
            let (dim, expected) = match operation {
                0 => (a + b, x + y),
                1 => (a - b, x - y),
                2 if (x * y).abs() < 1 << 20 => (a * b, x * y),
                3 if y != 0 => (a.div_floor(b), floor(x, y)),
                4 if y != 0 => (a.div_ceil(b), -floor(-x, y)),
                5 => (a.min(b), x.min(y)),
                6 => (a.max(b), x.max(y)),
                7 => (a.less(b), (x < y).into()),
                8 => (a.equals(b), (x == y).into()),
                9 => (a.select(&b, &a + 1), if x == 0 { 1 } else { y }),
                10 if x == y || x == 1 || y == 1 => (a.broadcast(&b), if x == 1 { y } else { x }),
                _ => (a.or(b), (x != 0 || y != 0).into()),
            };
            prop_assert_eq!(value(&dim, &params), expected, "{}", dim);
            prop_assert!((dim.facts().low..=dim.facts().high).contains(&expected), "{}", dim);
            pool.push((dim, expected));
        }
    }
}

#[test]
fn equal_sizes_have_one_form() {
    let (n, past) = (Dim::param("n"), Dim::param("past"));
    assert_eq!((&n * (&past + 1) * 64).div_floor((&past + 1) * 16), &n * 4);
    assert_eq!(n.div_floor(2).div_floor(2), n.div_floor(4));
    assert_eq!((&n + 2 - 3).div_floor(1) + 1, n);
    assert_eq!(n.min(i64::MAX), n);
    assert_eq!(n.broadcast(&past).broadcast(&n), past.broadcast(&n));
    assert_eq!((&n * 2 - past + 1).to_string(), "2*n - past + 1");
}

#[test]
fn overflow_spreads() {
    assert!((Dim::from(1i64 << 32) * (1i64 << 32) + Dim::param("n")).min(3).has_overflowed());
}

#[test]
fn deep_expressions_compare_print_and_drop() {
    let deep = || (0..30_000).fold(Dim::param("n"), |n, _| (&n * 2 + Dim::param("m")).div_floor(3));
    assert_eq!(deep(), deep());
    assert!(deep().to_string().len() < 200);
}
