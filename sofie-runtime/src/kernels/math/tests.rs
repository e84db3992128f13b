//! Holds each function to its documented error, against `libm` in f64.

use std::vec::Vec;

use sofie_base::Strided;

use crate::kernels::region::{self, Lanes, Operand, Stage};
use crate::simd::{Cpu, Isa, Simd};

/// The distance of `got` from `exact` in units in the last place. Special values and signs must match.
fn ulps(got: f32, exact: f64) -> f64 {
    let rounded = exact as f32;
    if exact.is_nan() || got.is_nan() {
        return if exact.is_nan() == got.is_nan() { 0.0 } else { f64::INFINITY };
    }
    if rounded.is_infinite() || exact == 0.0 {
        return if got.to_bits() == rounded.to_bits() { 0.0 } else { f64::INFINITY };
    }
    let size = rounded.abs();
    let below = if f64::from(size) > exact.abs() || size == f32::MAX { size.next_down() } else { size };
    (f64::from(got) - exact).abs() / f64::from(below.next_up() - below)
}

fn values<E: Lanes<1>>(isa: Isa, x: &[f32]) -> Vec<f32> {
    let mut y = std::vec![0.0; x.len()];
    let inputs = [Some(Operand::new(Strided::new(x, 0, &[1])))];
    region::run(Cpu::new(isa, 1), &[Stage::lanes::<E, 1>(&[0])], &[x.len()], &inputs, &mut y).unwrap();
    y
}

/// Checks the special values, every `step`th float, and an even spread over the range where the functions bend.
fn check<E: Lanes<1>>(exact: fn(f64) -> f64, bound: f64, step: usize) {
    let special = [0.0, 1.0, 1e-45, f32::MIN_POSITIVE, f32::MAX, f32::INFINITY, f32::NAN, 88.72283, 88.72284, 103.9];
    let x: Vec<f32> = (0..=u32::MAX)
        .step_by(step)
        .map(f32::from_bits)
        .chain(
            (0..10_000)
                .flat_map(|i| [0.000_41, 0.011, core::f32::consts::FRAC_PI_2].map(|spacing| i as f32 * spacing))
                .flat_map(|x| [x, -x]),
        )
        .chain(special.into_iter().flat_map(|x| [x, -x]))
        .collect();
    for isa in Isa::available() {
        let errors = x.iter().zip(values::<E>(isa, &x)).map(|(&x, y)| (ulps(y, exact(x.into())), x, y));
        let (error, x, y) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        std::println!("{}: {error:.2} ulps at {x:e}", isa.name());
        assert!(error <= bound, "{}: f({x:e}) = {y:e} is {error} ulps off", isa.name());
    }
}

macro_rules! accuracy {
    ($($function:ident: $type:ident, $exact:expr, $bound:expr;)*) => {$(
        struct $type;

        impl Lanes<1> for $type {
            #[inline(always)]
            fn apply<S: Simd>(s: S, [x]: [S::F32; 1]) -> S::F32 {
                super::$function(s, x)
            }
        }

        mod $function {
            use super::*;

            #[test]
            fn is_within_its_bound() {
                check::<$type>($exact, $bound, 100_003);
            }

            #[test]
            #[ignore = "tries 70 million floats: run it with --release"]
            fn is_within_its_bound_on_a_fine_grid() {
                check::<$type>($exact, $bound, 61);
            }
        }
    )*};
}

accuracy! {
    exp: Exp, libm::exp, 1.5;
    ln: Ln, libm::log, 1.5;
    expm1: Expm1, libm::expm1, 2.5;
    ln1p: Ln1p, libm::log1p, 2.5;
    sin: Sin, libm::sin, 2.5;
    cos: Cos, libm::cos, 2.5;
    tan: Tan, libm::tan, 4.5;
    asin: Asin, libm::asin, 3.0;
    acos: Acos, libm::acos, 2.0;
    atan: Atan, libm::atan, 2.5;
    tanh: Tanh, libm::tanh, 3.0;
    erf: Erf, libm::erf, 8.0;
    sigmoid: Sigmoid, |x| 1.0 / (1.0 + libm::exp(-x)), 3.0;
}

#[test]
fn saturation_is_exact() {
    let far = [-f32::INFINITY, -1e30, -110.0, 110.0, 1e30, f32::INFINITY];
    for isa in Isa::available() {
        assert_eq!(values::<Tanh>(isa, &far), far.map(f32::signum));
        assert_eq!(values::<Erf>(isa, &far), far.map(f32::signum));
        assert_eq!(values::<Erf>(isa, &[-4.0, 4.0]), [-1.0, 1.0]);
        assert_eq!(values::<Sigmoid>(isa, &far), [0.0, 0.0, 0.0, 1.0, 1.0, 1.0]);
        assert_eq!(values::<Exp>(isa, &[-f32::INFINITY, -110.0, 0.0]), [0.0, 0.0, 1.0]);
    }
}

struct Decay;

impl Lanes<1> for Decay {
    #[inline(always)]
    fn apply<S: Simd>(s: S, [x]: [S::F32; 1]) -> S::F32 {
        super::decay(s, x)
    }
}

#[test]
fn decay_is_within_its_bound() {
    let x: Vec<f32> = (0..50_000).flat_map(|i| [-0.000_041, -0.001_74].map(|spacing| i as f32 * spacing)).collect();
    for isa in Isa::available() {
        let errors = x.iter().zip(values::<Decay>(isa, &x)).map(|(&x, y)| (ulps(y, libm::exp(x.into())), f64::from(x)));
        assert!(errors.clone().all(|(error, x)| error <= 3.0 - x), "{}", isa.name());
        std::println!("{}: {:.2} ulps", isa.name(), errors.map(|(error, _)| error).fold(0.0, f64::max));
        assert_eq!(values::<Decay>(isa, &[0.0, -87.7, f32::MIN, f32::NEG_INFINITY]), [1.0, 0.0, 0.0, 0.0]);
        assert!(values::<Decay>(isa, &[f32::NAN])[0].is_nan());
    }
}

/// Divides by the float with these bits.
struct Quotient<const DIVISOR: u32>;

impl<const DIVISOR: u32> Lanes<1> for Quotient<DIVISOR> {
    #[inline(always)]
    fn apply<S: Simd>(s: S, [x]: [S::F32; 1]) -> S::F32 {
        super::div_by(s, x, f32::from_bits(DIVISOR))
    }
}

#[test]
fn a_product_stands_for_a_division() {
    fn compare<const DIVISOR: u32>() {
        let divisor = f32::from_bits(DIVISOR);
        check::<Quotient<DIVISOR>>(|x| x / f64::from(f32::from_bits(DIVISOR)), 1.5, 100_003);
        // These give whole numbers and ties, where a later rounding would show any difference.
        let x: Vec<f32> = (-20_000..20_000).map(|half| half as f32 * 0.5 * divisor).collect();
        let expected: Vec<f32> = x.iter().map(|x| x / divisor).collect();
        for isa in Isa::available() {
            assert!(values::<Quotient<DIVISOR>>(isa, &x) == expected, "{}: {divisor}", isa.name());
        }
    }
    compare::<{ 3f32.to_bits() }>();
    compare::<{ 4f32.to_bits() }>();
    compare::<{ 255f32.to_bits() }>();
    compare::<{ (-0.07f32).to_bits() }>();
}

struct Byte<const ZERO_POINT: i32, const LOW: i32, const HIGH: i32>;

impl<const ZERO_POINT: i32, const LOW: i32, const HIGH: i32> Lanes<1> for Byte<ZERO_POINT, LOW, HIGH> {
    #[inline(always)]
    fn apply<S: Simd>(s: S, [x]: [S::F32; 1]) -> S::F32 {
        super::to_byte(s, x, ZERO_POINT as f32, [LOW as f32, HIGH as f32])
    }
}

#[test]
fn bytes_are_rounded_to_even_before_the_zero_point_is_added() {
    fn compare<const ZERO_POINT: i32, const LOW: i32, const HIGH: i32>() {
        let near = (-800..800).map(|half| half as f32 / 2.0).flat_map(|x| [x.next_down(), x, x.next_up()]);
        let far = [4194304.5, 12582912.0, 1e30, f32::INFINITY, f32::NAN].into_iter().flat_map(|x| [x, -x]);
        let x: Vec<f32> = near.chain(far).collect();
        let byte = |x: &f32| (x.round_ties_even() + ZERO_POINT as f32).clamp(LOW as f32, HIGH as f32) as i32 as f32;
        for isa in Isa::available() {
            assert!(
                values::<Byte<ZERO_POINT, LOW, HIGH>>(isa, &x) == Vec::from_iter(x.iter().map(byte)),
                "{}",
                isa.name()
            );
        }
    }
    compare::<125, 0, 255>();
    compare::<8, 8, 100>();
    compare::<-3, -128, 127>();
}
