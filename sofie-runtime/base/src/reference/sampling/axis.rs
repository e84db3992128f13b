//! One axis of a resize: where each output lies in the input, and which inputs make it.

use core::ops::Range;

use crate::Fault;
use crate::element::Real;

/// ONNX's `coordinate_transformation_mode`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Coordinates {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    TfHalfPixel,
    AlignCorners,
    /// The last corner is where the scale puts it, even if that is past the last output.
    AlignUnroundedCorners,
    Asymmetric,
    /// The start and the end, as fractions of the input.
    Crop(f64, f64),
}

/// How a coordinate becomes the index of the nearest input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    HalfDown,
    HalfUp,
    Down,
    Up,
    /// Up if the axis shrinks and else down, as before opset 11.
    ByScale,
}

/// The weights of an interpolation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Filter {
    /// The coefficient of a cubic filter. Without it the filter is linear.
    pub cubic: Option<f64>,
    /// Whether the filter widens as the axis shrinks.
    pub antialias: bool,
    /// Whether places outside the input have no weight. Otherwise they repeat its edge.
    pub exclude_outside: bool,
}

/// An axis that is resized.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ResizeAxis {
    input: usize,
    output: usize,
    /// Without it, the ratio of the sizes.
    scale: Option<f32>,
    coordinates: Coordinates,
}

impl ResizeAxis {
    /// What stands in for an axis that is not there.
    pub const UNIT: ResizeAxis = ResizeAxis::new(1, 1, None, Coordinates::Asymmetric);

    pub const fn new(input: usize, output: usize, scale: Option<f32>, coordinates: Coordinates) -> Self {
        Self { input, output, scale, coordinates }
    }

    /// The sizes of the input and of the output, if the one can make the other.
    pub fn sizes(&self) -> Result<[usize; 2], Fault> {
        if self.scale.is_some_and(|scale| !(scale > 0.0 && scale.is_finite())) {
            return Err(Fault::new("the scale of an axis of size {} is not a positive number", &[self.input as i64]));
        }
        if self.input == 0 && self.output > 0 {
            return Err(Fault::new("an empty axis cannot be resized to {}", &[self.output as i64]));
        }
        Ok([self.input, self.output])
    }

    pub fn is_identity(&self) -> bool {
        let is_whole = !matches!(self.coordinates, Coordinates::Crop(start, end) if (start, end) != (0.0, 1.0));
        self.input == self.output && self.scale.is_none_or(|scale| scale == 1.0) && is_whole
    }

    fn scale<T: Real>(&self) -> T {
        self.scale.map_or(number::<T>(self.output) / number(self.input), |scale| T::from_f64(scale.into()))
    }

    /// The coordinate in the input of output `at`, unless a crop puts it outside.
    fn source<T: Real>(&self, at: usize) -> Option<T> {
        let [at, input, output] = [at, self.input, self.output].map(number::<T>);
        let (half, scale, last) = (T::from_f64(0.5), self.scale::<T>(), input - T::ONE);
        let centred = (at + half) / scale;
        Some(match self.coordinates {
            _ if self.is_identity() => at,
            Coordinates::PytorchHalfPixel | Coordinates::AlignCorners | Coordinates::AlignUnroundedCorners
                if self.output == 1 =>
            {
                T::ZERO
            }
            Coordinates::HalfPixel | Coordinates::PytorchHalfPixel => centred - half,
            Coordinates::HalfPixelSymmetric => input * half * (T::ONE - output / (scale * input)) + centred - half,
            Coordinates::TfHalfPixel => centred,
            Coordinates::AlignUnroundedCorners if self.scale.is_some() => at * last / (scale * input - T::ONE),
            Coordinates::AlignCorners | Coordinates::AlignUnroundedCorners => at * last / (output - T::ONE),
            Coordinates::Asymmetric => at / scale,
            Coordinates::Crop(start, end) => {
                let [start, end] = [start, end].map(T::from_f64);
                let x = match self.output {
                    1 => half * (start + end) * last,
                    _ => start * last + at * (end - start) * last / (output - T::ONE),
                };
                return (x >= T::ZERO && x <= last).then_some(x);
            }
        })
    }

    /// Calls `each(output, coordinate)` for the outputs that lie inside the input, which are neighbours.
    fn inside<T: Real>(&self, mut each: impl FnMut(usize, T)) -> Range<usize> {
        let start = (0..self.output).find(|&at| self.source::<T>(at).is_some()).unwrap_or(0);
        for at in start..self.output {
            let Some(x) = self.source(at) else { return start..at };
            each(at, x);
        }
        start..self.output
    }

    /// Writes the input of each output, and gives the outputs that have one.
    ///
    /// Which side of a tie a coordinate falls on depends on its precision. Runtimes agree on `f32`.
    pub fn nearest(&self, rounding: Rounding, places: &mut [usize]) -> Range<usize> {
        let shrinks = self.scale::<f32>() < 1.0;
        let mut place = |at: usize, x: f64| {
            let index = match rounding {
                Rounding::HalfDown => Real::ceil(x - 0.5),
                Rounding::HalfUp => x + 0.5,
                Rounding::Up => Real::ceil(x),
                Rounding::ByScale if shrinks => Real::ceil(x),
                Rounding::Down | Rounding::ByScale => x,
            };
            places[at] = (index as usize).min(self.input - 1);
        };
        const EXACT_IN_F32: usize = 1 << 22;
        if self.input.max(self.output) <= EXACT_IN_F32 {
            self.inside(|at, x: f32| place(at, x.into()))
        } else {
            self.inside(place)
        }
    }

    /// How much narrower than the filter its weights are spaced.
    fn spacing(&self, filter: &Filter) -> f64 {
        if filter.antialias { self.scale::<f64>().min(1.0) } else { 1.0 }
    }

    /// The inputs that make one output.
    pub fn taps(&self, filter: &Filter) -> usize {
        let radius = if filter.cubic.is_some() { 2.0 } else { 1.0 };
        if self.is_identity() { 1 } else { (Real::ceil(radius / self.spacing(filter)) as usize).saturating_mul(2) }
    }

    /// Writes [`ResizeAxis::taps`] inputs in rising order and their weights for each output, and gives those that have
    /// them.
    pub fn weights<T: Real>(&self, filter: &Filter, places: &mut [usize], weights: &mut [T]) -> Range<usize> {
        let (taps, spacing, last) = (self.taps(filter), self.spacing(filter), self.input as i64 - 1);
        self.inside(|at, x: f64| {
            let first = Real::floor(x) as i64 - (taps as i64 - 1) / 2;
            let (places, weights, mut sum) = (&mut places[at * taps..][..taps], &mut weights[at * taps..][..taps], 0.0);
            for ((place, slot), index) in places.iter_mut().zip(&mut *weights).zip(first..) {
                let (distance, clamped) = ((index as f64 - x).abs() * spacing, index.clamp(0, last));
                let weight = match filter.cubic {
                    _ if filter.exclude_outside && clamped != index => 0.0,
                    Some(a) => cubic(distance, a),
                    None => (1.0 - distance).max(0.0),
                };
                (*place, *slot, sum) = (clamped as usize, T::from_f64(weight), sum + weight);
            }
            if (filter.antialias || filter.exclude_outside) && sum != 0.0 {
                weights.iter_mut().for_each(|weight| *weight = T::from_f64(weight.to_f64() / sum));
            }
        })
    }
}

fn number<T: Real>(count: usize) -> T {
    T::from_f64(count as f64)
}

/// Keys' cubic kernel with the coefficient `a`, at a distance that is not negative.
#[inline]
pub(super) fn cubic<T: Real>(distance: T, a: T) -> T {
    let ([two, three, four, five, eight], d) = ([2.0, 3.0, 4.0, 5.0, 8.0].map(T::from_f64), distance);
    if d >= two {
        T::ZERO
    } else if d > T::ONE {
        a * (((d - five) * d + eight) * d - four)
    } else {
        ((a + two) * d - (a + three)) * d * d + T::ONE
    }
}
