//! Resizing by scales or to sizes.

use super::prelude::*;
use crate::ir::{Coordinates, Filter, Interpolation, ResizedAxis, Rounding};

operators! {
    "Resize" => resize,
    "Upsample" => upsample,
}

/// What becomes of one axis.
struct Target {
    axis: usize,
    size: Dim,
    /// One `f32`. Without it, the ratio of the sizes.
    scale: Option<Tensor>,
    /// Where a crop starts and ends.
    crop: Option<[Tensor; 2]>,
}

/// Each axis has bounds of its own, so these do not count.
const CROP: Coordinates = Coordinates::Crop(0.0, 1.0);

fn resize(op: &mut Lowering) -> Result<Tensor> {
    if op.opset < 11 {
        return upsample(op);
    }
    let x = op.input(0)?;
    let (method, mut coordinates) = (method(op)?, coordinates(op)?);
    let axes: Vec<usize> = match op.get::<Vec<i64>>("axes")? {
        Some(axes) => axes.iter().map(|&axis| checked_axis(axis, x.rank())).collect::<Result<_>>()?,
        None => (0..x.rank()).collect(),
    };
    ensure!((0..axes.len()).all(|at| !axes[..at].contains(&axes[at])), "the axes {axes:?} have one twice");
    let policies = [("stretch", None), ("not_larger", Some(Reduction::Min)), ("not_smaller", Some(Reduction::Max))];
    let policy = op.choice("keep_aspect_ratio_policy", &policies)?;
    // Opset 11 has an empty tensor in place of an input that is left out.
    let mut given = |at| op.optional(at).map(|input| input.filter(|input| !input.is_empty()));
    let (roi, scales, sizes) = (given(1)?, given(2)?, given(3)?);
    // From opset 19 on, ONNX's suite takes the resized length before it is rounded down, and feeds the scales.
    // Exporters make them constants, and mean the rounded length.
    if coordinates == Coordinates::AlignCorners
        && op.opset >= 19
        && scales.as_ref().is_some_and(|scales| !op.make_constant(scales))
    {
        coordinates = Coordinates::AlignUnroundedCorners;
    }
    let mut targets = match (scales, sizes) {
        (Some(scales), None) => by_scales(op, &x, &axes, &scales)?,
        (None, Some(sizes)) => by_sizes(op, &x, &axes, &sizes, policy)?,
        _ => bail!("it needs either scales or sizes, and not both"),
    };
    if coordinates == CROP {
        let Some(roi) = roi else { bail!("tf_crop_and_resize needs the input roi") };
        let roi = op.expect_shape(&roi, &[(2 * axes.len()).into()], "roi")?;
        let roi = op.cast(&roi, F64)?;
        for (at, target) in targets.iter_mut().enumerate() {
            target.crop = Some([roi.indexed(0, at), roi.indexed(0, axes.len() + at)]);
        }
    }
    let outside = op.get_or("extrapolation_value", 0.0)?;
    resample(op, &x, targets, method, coordinates, outside)
}

/// Also `Resize` in opset 10.
fn upsample(op: &mut Lowering) -> Result<Tensor> {
    let x = op.input(0)?;
    let scales = match op.opset {
        ..7 => {
            let scales = vec![1.0f32, 1.0, op.need("height_scale")?, op.need("width_scale")?];
            op.vector(scales)
        }
        7 | 8 => op.need::<Vec<f32>>("scales").map(|scales| op.vector(scales))?,
        _ => op.input(1)?,
    };
    let method = match op.choice("mode", &[("nearest", false), ("linear", true), ("bilinear", true)])? {
        false => Interpolation::Nearest(Rounding::ByScale),
        true => Interpolation::Filter(Filter { cubic: None, antialias: false, exclude_outside: false }),
    };
    let targets = by_scales(op, &x, &(0..x.rank()).collect::<Vec<_>>(), &scales)?;
    resample(op, &x, targets, method, Coordinates::Asymmetric, 0.0)
}

fn method(op: &mut Lowering) -> Result<Interpolation> {
    let roundings = [
        ("round_prefer_floor", Rounding::HalfDown),
        ("round_prefer_ceil", Rounding::HalfUp),
        ("floor", Rounding::Down),
        ("ceil", Rounding::Up),
    ];
    let (rounding, a) = (op.choice("nearest_mode", &roundings)?, op.get_or("cubic_coeff_a", -0.75)?);
    let (antialias, exclude_outside) = (op.get_or("antialias", false)?, op.get_or("exclude_outside", false)?);
    let cubic = op.choice("mode", &[("nearest", None), ("linear", Some(None)), ("cubic", Some(Some(a)))])?;
    Ok(cubic.map_or(Interpolation::Nearest(rounding), |cubic| {
        Interpolation::Filter(Filter { cubic, antialias, exclude_outside })
    }))
}

fn coordinates(op: &mut Lowering) -> Result<Coordinates> {
    let modes = [
        ("half_pixel", Coordinates::HalfPixel),
        ("half_pixel_symmetric", Coordinates::HalfPixelSymmetric),
        ("pytorch_half_pixel", Coordinates::PytorchHalfPixel),
        ("tf_half_pixel_for_nn", Coordinates::TfHalfPixel),
        ("align_corners", Coordinates::AlignCorners),
        ("asymmetric", Coordinates::Asymmetric),
        ("tf_crop_and_resize", CROP),
    ];
    op.choice("coordinate_transformation_mode", &modes)
}

fn by_scales(op: &mut Lowering, x: &Tensor, axes: &[usize], scales: &Tensor) -> Result<Vec<Target>> {
    ensure!(scales.ty == F32, "the scales must be f32, but are {scales}");
    let scales = op.expect_shape(scales, &[axes.len().into()], "the list of scales")?;
    let target = |(at, &axis): (usize, &usize)| {
        let (scale, size) = (scales.indexed(0, at), &x.shape[axis]);
        let known = op.values.uniform(&scale).map(Scalar::to_f64);
        if let Some(known) = known {
            ensure!(known > 0.0 && known.is_finite(), "the scale of axis {axis} is {known}, but must be positive");
        }
        // A simple fraction keeps the size a formula, so that later shapes can be proved equal to it.
        const PARTS: i64 = 256;
        let size = match known.map(|known| known * PARTS as f64).filter(|parts| parts.fract() == 0.0) {
            Some(parts) => (size * parts as i64).div_floor(PARTS),
            None => scaled_size(op, size, &scale, 0.0)?,
        };
        Ok(Target { axis, size, scale: Some(scale), crop: None })
    };
    axes.iter().enumerate().map(target).collect()
}

/// `⌊size · scale + bias⌋` in `f32`, so that 10 × 0.7 is 7 as its author meant.
fn scaled_size(op: &mut Lowering, size: &Dim, scale: &Tensor, bias: f64) -> Result<Dim> {
    let size = op.size(F32, size)?;
    let scaled = op.map([&size, scale], |[size, scale]| (size * scale + bias).max(0.0).cast(I64))?;
    op.count(&scaled)
}

fn by_sizes(
    op: &mut Lowering,
    x: &Tensor,
    axes: &[usize],
    sizes: &Tensor,
    policy: Option<Reduction>,
) -> Result<Vec<Target>> {
    let sizes = op.expect_shape(sizes, &[axes.len().into()], "the list of sizes")?;
    let mut targets = Vec::new();
    for (&axis, size) in axes.iter().zip(op.ints(&sizes)?) {
        op.require(Dim::ZERO.at_most(&size), "a size is {}, but must not be negative", &[&size])?;
        targets.push(Target { axis, size: size.max(0), scale: None, crop: None });
    }
    if let Some(policy) = policy {
        let old = op.sizes(&axes.iter().map(|&axis| x.shape[axis].clone()).collect::<Vec<_>>())?;
        let ratios = op.map([&sizes, &old], |[new, old]| new.cast(F32) / old.cast(F32))?;
        let scale = op.reduce(&ratios, policy, &[0])?.indexed(0, 0);
        for target in &mut targets {
            target.size = scaled_size(op, &x.shape[target.axis], &scale, 0.5)?;
            target.scale = Some(scale.clone());
        }
    }
    Ok(targets)
}

fn resample(
    op: &mut Lowering,
    x: &Tensor,
    mut targets: Vec<Target>,
    method: Interpolation,
    coordinates: Coordinates,
    outside: f64,
) -> Result<Tensor> {
    let mut shape = x.shape.clone();
    targets.iter().for_each(|target| shape[target.axis] = target.size.clone());
    let is = |number: &Tensor, value: f64| op.values.uniform(number).map(Scalar::to_f64) == Some(value);
    targets.retain(|Target { axis, size, scale, crop }| {
        let is_kept = *size == x.shape[*axis] && scale.as_ref().is_none_or(|scale| is(scale, 1.0));
        let is_whole = crop.as_ref().is_none_or(|[start, end]| is(start, 0.0) && is(end, 1.0));
        // An axis of one element is only repeated.
        !(is_whole && (is_kept || x.shape[*axis].is(1)))
    });
    if targets.is_empty() {
        return Ok(x.broadcast(&shape));
    }
    let wide = if let Interpolation::Filter(_) = method { super::sampling::as_real(op, x)? } else { x.clone() };
    let mut resized = x.shape.clone();
    targets.iter().for_each(|target| resized[target.axis] = target.size.clone());
    let axes = targets.into_iter().map(|Target { axis, scale, crop, .. }| ResizedAxis { axis, scale, crop }).collect();
    let resize = ir::Resize { x: wide.clone(), axes, interpolation: method, coordinates, outside };
    let y = op.add_like(resize, wide.ty, &resized, &wide)?;
    Ok(super::sampling::from_real(op, &y, x.ty)?.broadcast(&shape))
}
