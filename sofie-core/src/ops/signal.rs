//! Fourier transforms, their windows and the mel scale.

use std::f64::consts::TAU;

use super::cumulative::around_axis;
use super::prelude::*;

operators! {
    "BlackmanWindow" => |op| cosine_window(op, [0.42, 0.5, 0.08]),
    "DFT" => dft,
    "HammingWindow" => hamming_window,
    "HannWindow" => |op| cosine_window(op, [0.5, 0.5, 0.0]),
    "MelWeightMatrix" => mel_weight_matrix,
    "STFT" => stft,
}

/// An input of one integer that is at least `least`.
fn at_least(op: &mut Lowering, at: usize, least: i64, what: &str) -> Result<Dim> {
    let number = op.input(at).and_then(|number| op.int(&number))?;
    op.require(
        Dim::from(least).at_most(&number),
        &format!("{what} is {{}}, but must be at least {least}"),
        &[&number],
    )?;
    Ok(number.max(least))
}

fn dft(op: &mut Lowering) -> Result<Tensor> {
    let x = op.ranked(0, 2..).and_then(|_| op.input_of(0, Class::Float))?;
    let (inverse, onesided) = (op.get_or("inverse", false)?, op.get_or("onesided", false)?);
    let axis = match op.opset {
        ..20 => op.get_or("axis", 1i64)?.into(),
        _ => op.optional(2)?.map_or(Ok(Dim::from(-2)), |axis| op.int(&axis))?,
    };
    let counted = axis.less(0).select(&axis + x.rank(), &axis);
    let fits = Dim::ZERO.at_most(&counted).and(counted.less(x.rank() - 1));
    op.require(fits, "axis {} is not an axis of the signal, whose rank is {}", &[&axis, &x.rank().into()])?;
    let length = op.optional(1)?.map(|_| at_least(op, 1, 1, "dft_length")).transpose()?;
    transform(op, &x, &counted, length, inverse, onesided)
}

/// Transforms `x` along an axis that may be settled only at run time. Its last axis has the parts of each number.
fn transform(
    op: &mut Lowering,
    x: &Tensor,
    axis: &Dim,
    length: Option<Dim>,
    inverse: bool,
    onesided: bool,
) -> Result<Tensor> {
    let (sizes, parts) = (&x.shape[..x.rank() - 1], &x.shape[x.rank() - 1]);
    op.require(
        parts.equals(1).or(parts.equals(2)),
        "the last axis has size {}, but a number has 1 or 2 parts",
        &[parts],
    )?;
    if onesided && !inverse {
        op.same(parts, &Dim::ONE, "a one-sided transform needs a real signal, but its numbers have {} parts, not {}")?;
    }
    let wide = op.widen(x)?;
    let (signal, at) = around_axis(op, &wide, axis, sizes.len())?;
    let inputs = &signal.shape[at];
    let length = length.unwrap_or_else(|| if inverse && onesided { (inputs - 1).max(0) * 2 } else { inputs.clone() });
    op.require(Dim::ZERO.less(&length), "the transform has length {}, but must not be empty", &[&length])?;
    let outputs = if onesided && !inverse { length.div_floor(2) + 1 } else { length.clone() };
    let mut shape: Vec<Dim> = (0..sizes.len()).map(|at| axis.equals(at).select(&outputs, &sizes[at])).collect();
    shape.push(if onesided && inverse { 1 } else { 2 }.into());
    let mut written = signal.sliced(at, 0, outputs).shape;
    written[signal.rank() - 1] = shape[sizes.len()].clone();
    let y = op.add(ir::Dft { x: signal, axis: at, length, inverse, onesided }, wide.ty, &written)?;
    let y = Tensor::dense(y.value, y.ty, &shape);
    op.cast(&y, x.ty)
}

fn stft(op: &mut Lowering) -> Result<Tensor> {
    let signal = op.ranked(0, 2..=3).and_then(|_| op.input_of(0, Class::Float))?;
    // PyTorch leaves out the last axis of a real signal.
    let signal = if signal.rank() == 2 { signal.unsqueezed(2) } else { signal };
    let (step, samples) = (at_least(op, 1, 1, "frame_step")?, &signal.shape[1]);
    let window = op.optional(2)?.map(|_| op.ranked(2, 1..=1)).transpose()?;
    let length = match op.optional(3)? {
        Some(_) => at_least(op, 3, 1, "frame_length")?,
        None => window.as_ref().map_or(samples, |window| &window.shape[0]).clone(),
    };
    op.require(length.at_most(samples), "a frame has {} samples, but the signal only {}", &[&length, samples])?;
    let count = (samples - &length).max(0).div_floor(&step) + 1;
    let mut frames = op.widen(&signal)?.repeated(1, count).sliced(2, 0, &length);
    frames.strides[1] = &frames.strides[2] * step.min(samples);
    if let Some(window) = window {
        let window = op.expect_shape(&window, std::slice::from_ref(&length), "the window")?;
        frames = op.map([&frames, &window.unsqueezed(1)], |[x, weight]| x * weight.widened())?;
    }
    // The default is 1 for complex signals too, whose spectrum has no symmetry to use.
    let onesided = op.get_or("onesided", true)?;
    let y = transform(op, &frames, &2.into(), None, false, onesided && signal.shape[2].is(1))?;
    let y = if onesided { y.sliced(2, 0, length.div_floor(2) + 1) } else { y };
    op.cast(&y, signal.ty)
}

fn hamming_window(op: &mut Lowering) -> Result<Tensor> {
    let (alpha, beta) = match op.opset {
        ..29 => (25.0 / 46.0, 21.0 / 46.0),
        _ => (op.get_or("alpha", 0.54f32)?.into(), op.get_or("beta", 0.46f32)?.into()),
    };
    cosine_window(op, [alpha, beta, 0.0])
}

/// `a - b cos θ + c cos 2θ` over one period.
fn cosine_window(op: &mut Lowering, [a, b, c]: [f64; 3]) -> Result<Tensor> {
    let (size, ty) = (at_least(op, 0, 0, "the size")?, op.get_or("output_datatype", F32)?);
    let period = if op.get_or("periodic", true)? { size.clone() } else { &size - 1 };
    let (indices, period) = (op.iota(size)?, op.size(F64, period)?);
    op.map([&indices, &period], |[index, period]| {
        let angle = index.cast(F64) * TAU / period;
        (a - b * angle.cos() + c * (angle * 2.0).cos()).cast(ty)
    })
}

/// A triangle for each band, between frequencies that are evenly spaced in `ln(1 + hertz / 700)`.
fn mel_weight_matrix(op: &mut Lowering) -> Result<Tensor> {
    let (bands, length) = (at_least(op, 0, 0, "num_mel_bins")?, at_least(op, 1, 0, "dft_length")?);
    let (rate, ty) = (at_least(op, 2, 1, "sample_rate")?, op.get_or("output_datatype", F32)?);
    let mut hertz = |at| op.input_of(at, Class::Float).and_then(|edge| op.single(&edge));
    let (low, high) = (hertz(3)?, hertz(4)?);
    let (indices, sizes) = (op.iota(&bands + 2)?, op.sizes(&[&bands + 2, &length + 1, rate])?);
    let [count, samples, rate] = [0, 1, 2].map(|at| sizes.indexed(0, at));
    let edges = op.map([&indices, &count, &samples, &rate, &low, &high], |all| {
        let [index, count, samples, rate, low, high] = all.map(|number| number.cast(F64));
        let [low, high] = [low, high].map(|hertz| (hertz / 700.0).ln1p());
        (samples * ((low + index * (high - low) / count).expm1() * 700.0) / rate).floor()
    })?;
    let bins = op.iota(length.div_floor(2) + 1)?.unsqueezed(1);
    let [start, peak, end] = [0, 1, 2].map(|first| edges.sliced(0, first, &bands));
    op.map([&bins, &start, &peak, &end], |[bin, start, peak, end]| {
        let bin = bin.cast(F64);
        let slope = bin.lt(peak).select((bin - start) / (peak - start), (end - bin) / (end - peak));
        bin.equals(peak).select(bin.like(1.0), slope.max(0.0)).cast(ty)
    })
}
