//! Convolutions, pools and resizes along time. Each reads its latest frames, and makes only the results that they settle.

use super::trend::round_up;
use super::{Clock, Signal, Streamer, refusal};
use crate::ir::{Conv, Coordinates, Filter, Interpolation, Pool, Primitive, Resize, Rounding, Tensor, Window};
use crate::{Dim, Result};

/// The other axes of `[batch, channels, spatial…]`, with those of one pixel innermost.
fn by_pixels(x: &Signal) -> Vec<usize> {
    [0].into_iter().chain(2..x.block.rank()).chain([1]).filter(|&axis| axis != x.axis).collect()
}

impl Streamer<'_> {
    /// The span of a window, and the padding before the signal.
    fn span_and_pad(&mut self, window: &Window) -> Result<[i64; 2]> {
        let both = window.span().fixed().zip(self.time.simplified(&window.pads[0]).fixed());
        let reason =
            "its window, or the padding before the signal, depends on the length of the signal or on another size";
        both.map(Into::into).ok_or_else(|| refusal(reason))
    }

    fn add_frames(
        &mut self,
        primitive: impl Into<Primitive>,
        old: &Tensor,
        axis: usize,
        clock: Clock,
    ) -> Result<Signal> {
        let y = self.time.count(&clock).and_then(|count| self.resized(old, axis, &count))?;
        self.b.add_into(primitive, vec![y.clone()]);
        Ok(Signal::new(y, axis, clock))
    }

    /// The frames under this call's positions of a window, and the clock of those. The window gets the padding that is
    /// left. With `pads_with_zeros`, the zeros that a history starts with stand for the padding before the signal.
    fn slide(
        &mut self,
        window: &mut Window,
        x: &Signal,
        total: &Dim,
        pads_with_zeros: bool,
    ) -> Result<(Tensor, Clock)> {
        let [span, pad] = self.span_and_pad(window)?;
        let clock = self.time.clock(&((&x.clock.settled + pad - span).div_floor(window.stride) + 1), total)?;
        let start = &clock.settled * window.stride - pad;
        let first = if pads_with_zeros { start.clone() } else { start.max(0) };
        let frames = self.frames_from(x, &first, &by_pixels(x))?;
        let before = self.time.at_start(&(first - start));
        let covered = (self.time.count(&clock)? - 1) * window.stride + span - &before;
        let length = frames.shape[x.axis].min(covered.max(0));
        window.pads = [before, covered - &length];
        Ok((frames.sliced(x.axis, 0, length), clock))
    }

    /// [`Streamer::slide`] for a transposed convolution. The frames whose windows overlap this call's results are read
    /// again, and the padding crops what is not settled or has been given.
    fn spread(&mut self, window: &mut Window, x: &Signal, total: &Dim) -> Result<(Tensor, Clock)> {
        let ([span, pad], stride) = (self.span_and_pad(window)?, window.stride);
        let clock = self.time.clock(&(&x.clock.settled * stride - pad), total)?;
        let mut first = (&clock.settled + pad - span).div_floor(stride) + 1;
        // Results that lie under no window still need a frame to be placed by.
        if span < stride as i64 || !window.pads[1].is_at_least(0) || pad < 0 {
            first = first.min(&x.clock.settled - 1);
        }
        let frames = self.frames_from(x, &first, &by_pixels(x))?;
        let before = self.time.at_start(&(&clock.settled + pad - first * stride));
        let after = (&frames.shape[x.axis] - 1) * stride + span - &before - self.time.count(&clock)?;
        window.pads = [before, after];
        Ok((frames, clock))
    }

    pub(super) fn conv(&mut self, mut conv: Conv, x: &Signal, old: &Tensor, total: &Dim) -> Result<Signal> {
        let window = &mut conv.geometry.windows[x.axis - 2];
        let (frames, clock) = match conv.geometry.transposed {
            true => self.spread(window, x, total)?,
            false => self.slide(window, x, total, conv.x.quantization.is_none())?,
        };
        if let Some(quantization) = &mut conv.x.quantization {
            quantization.zero.shape = frames.shape.clone();
        }
        conv.x.values = frames;
        self.add_frames(conv, old, x.axis, clock)
    }

    pub(super) fn pool(&mut self, mut pool: Pool, x: &Signal, old: &Tensor, total: &Dim) -> Result<Signal> {
        let window = &mut pool.windows[x.axis - 2];
        let after = self.time.at_end(&window.pads[1]);
        let (frames, clock) = self.slide(window, x, total, false)?;
        // What overhangs the model's own padding does not count in a mean.
        window.pads[1] = window.pads[1].min(after);
        self.add_frames(Pool { x: frames, ..pool }, old, x.axis, clock)
    }

    /// Resizes whole groups of frames, with enough of their neighbours that no edge but the signal's own shows.
    pub(super) fn resize(&mut self, mut resize: Resize, x: &Signal, old: &Tensor, total: &Dim) -> Result<Signal> {
        let ratio = self.time.trend(total)?.rate / self.time.trend(&x.clock.total)?.rate;
        let [inputs, outputs] = [1.0 / ratio, ratio].map(|factor| round_up(factor).max(1));
        let length = self.time.simplified(&x.clock.total);
        let has_scale = resize.axes.iter().any(|resized| resized.axis == x.axis && resized.scale.is_some());
        let is_whole =
            *total == (&length * outputs).div_floor(inputs) && (has_scale || total * inputs == length * outputs);
        let radius = neighbours(&resize, outputs > 1).filter(|_| is_whole);
        let radius = radius.ok_or_else(|| refusal("where it samples depends on the length of the signal"))?;

        let groups = (x.clock.settled.div_floor(inputs) - radius).max(0);
        let clock = self.time.clock(&(&groups * outputs), total)?;
        let first = (&groups - radius).max(0);
        resize.x = self.recent(x, &(&first * inputs))?;
        let size = (&resize.x.shape[x.axis] * outputs).div_floor(inputs);
        let y = self.resized(old, x.axis, &size)?;
        self.b.add_into(resize, vec![y.clone()]);
        let given = self.time.at_start(&((groups - first) * outputs)).max(0);
        Ok(Signal::new(y.sliced(x.axis, given, self.time.count(&clock)?), x.axis, clock))
    }
}

/// How many groups of frames on each side a result depends on. `None` if its place depends on the length of the axis.
fn neighbours(resize: &Resize, enlarges: bool) -> Option<i64> {
    use Coordinates::*;
    let is_centred = match resize.coordinates {
        HalfPixel => true,
        PytorchHalfPixel | HalfPixelSymmetric if enlarges => true,
        Asymmetric | TfHalfPixel => false,
        _ => return None,
    };
    Some(match resize.interpolation {
        Interpolation::Nearest(Rounding::HalfDown | Rounding::HalfUp) if is_centred => 0,
        Interpolation::Nearest(Rounding::Down | Rounding::ByScale) if !is_centred => 0,
        Interpolation::Nearest(_) | Interpolation::Filter(Filter { cubic: None, .. }) => 1,
        Interpolation::Filter(_) => 2,
    })
}
