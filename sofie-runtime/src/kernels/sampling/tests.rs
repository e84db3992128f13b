//! Compares the sampling kernels with their references.

use std::vec;
use std::vec::Vec;

use sofie_base::Fault;
use sofie_base::element::Buffer;
use sofie_base::reference::sampling::{
    self as plain, Coordinates, Filter, Grid, Padding, Regions, ResizeAxis, Rounding,
};

use super::*;
use crate::kernels::layouts::{Random, assert_alike};
use crate::simd::Context;

/// Checks a result of `len` elements.
fn check(
    len: usize,
    case: &dyn core::fmt::Debug,
    reference: impl Fn(&mut [f32]) -> Result<(), Fault>,
    kernel: impl Fn(&mut Context, &mut [f32]) -> Result<(), Fault>,
) {
    let mut expected = vec![7.0; len];
    reference(&mut expected).unwrap();
    assert_alike(&expected.into_iter().map(f64::from).collect::<Vec<_>>(), 1e-5, case, &|cpu| {
        let mut y = vec![7.0; len];
        kernel(&mut Context::new(cpu, &mut Buffer::default()), &mut y).unwrap();
        y
    });
}

#[test]
fn resizing_matches_the_reference() {
    use Coordinates::*;
    let mut random = Random(1);
    for _ in 0..100 {
        let [in_height, in_width, height, width] = [9, 9, 14, 14].map(|bound| 1 + random.below(bound));
        let (images, channels) = (random.below(3), [1, 1, 3, 19][random.below(4)]);
        let coordinates = [HalfPixel, AlignCorners, Asymmetric, Crop(-0.2, 0.9)][random.below(4)];
        let axes =
            [(in_height, height), (in_width, width)].map(|(from, to)| ResizeAxis::new(from, to, None, coordinates));
        let (x, len) = (random.floats(images * in_height * in_width * channels), images * height * width * channels);
        let rounding = [Rounding::HalfDown, Rounding::Down, Rounding::Up][random.below(3)];
        check(
            len,
            &(axes, rounding),
            |y| plain::nearest(&x, axes, channels, rounding, 5.0, y),
            |cx, y| nearest(cx, &x, axes, channels, rounding, 5.0, y),
        );
        let [is_cubic, antialias, exclude_outside] = [(); 3].map(|()| random.below(2) == 0);
        let filter = Filter { cubic: is_cubic.then_some(-0.75), antialias, exclude_outside };
        check(
            len,
            &(axes, filter),
            |y| plain::interpolate(&x, axes, channels, filter, 5.0, y),
            |cx, y| interpolate(cx, &x, axes, channels, filter, 5.0, y),
        );
        let bytes: Vec<i8> = x.iter().map(|x| (x * 4.0) as i8).collect();
        let floats: Vec<f32> = bytes.iter().map(|&byte| byte.into()).collect();
        check(
            len,
            &(axes, filter, "bytes"),
            |y| plain::interpolate(&floats, axes, channels, filter, 5.0, y),
            |cx, y| interpolate(cx, &bytes, axes, channels, filter, 5.0, y),
        );
    }
}

#[test]
fn the_nearest_pixels_of_long_rows_match_the_reference() {
    let mut random = Random(2);
    for (in_width, width) in [(300, 600), (20, 40), (1100, 571), (700, 699), (3, 530), (33, 17)] {
        let axes =
            [(3, 7), (in_width, width)].map(|(from, to)| ResizeAxis::new(from, to, None, Coordinates::HalfPixel));
        let x = random.floats(2 * 3 * in_width);
        check(
            2 * 7 * width,
            &axes,
            |y| plain::nearest(&x, axes, 1, Rounding::Down, 5.0, y),
            |cx, y| nearest(cx, &x, axes, 1, Rounding::Down, 5.0, y),
        );
    }
}

#[test]
fn grid_sampling_matches_the_reference() {
    let mut random = Random(2);
    for _ in 0..60 {
        let sizes: Vec<usize> = (0..=random.below(3)).map(|_| 1 + random.below(6)).collect();
        let [batch, channels, points] = [3, 20, 12].map(|bound| random.below(bound));
        let padding = [Padding::Zeros, Padding::Border, Padding::Reflection][random.below(3)];
        let how = &Grid { sizes: &sizes, channels, points, padding, align_corners: random.below(2) == 0 };
        let (x, len) = (random.floats(batch * sizes.iter().product::<usize>() * channels), batch * points * channels);
        let grid: Vec<f32> = random.floats(batch * points * sizes.len()).iter().map(|at| 1.5 * at).collect();
        check(
            len,
            how,
            |y| plain::grid_sample::<_, 2>(how, &x, &grid, y),
            |cx, y| grid_sample::<_, 2>(cx, how, &x, &grid, y),
        );
        check(
            len,
            how,
            |y| plain::grid_sample::<_, 4>(how, &x, &grid, y),
            |cx, y| grid_sample::<_, 4>(cx, how, &x, &grid, y),
        );
    }
}

#[test]
fn roi_align_matches_the_reference() {
    let mut random = Random(3);
    for _ in 0..60 {
        let image = [2, 9, 9, 20].map(|bound| 1 + random.below(bound));
        let how = &Regions { image, bins: [3, 3].map(|bound| 1 + random.below(bound)), scale: 0.5 };
        let mode = (random.below(3), random.below(2) == 0, random.below(2) == 0);
        let images: Vec<i64> = (0..random.below(6)).map(|_| random.below(image[0]) as i64).collect();
        let boxes: Vec<f32> = random.floats(4 * images.len()).iter().map(|edge| 12.0 * edge + 8.0).collect();
        let (x, len) = (random.floats(image.iter().product()), images.len() * how.box_len());
        check(
            len,
            &(how, mode),
            |y| plain::roi_align(how, mode, &x, &boxes, &images, y),
            |cx, y| roi_align(cx.cpu, how, mode, &x, &boxes, &images, y),
        );
    }
}
