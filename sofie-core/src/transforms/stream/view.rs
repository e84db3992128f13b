//! Carries a view of a whole signal over to the frames of one call.
//!
//! A value with an axis of time lies as `[outer, frames, inner]`. So each stride of a view is a number of those planes
//! plus a number of elements, and only the planes depend on the length of the signal. Slices, steps, overlapping frames
//! and reshapes of the axis of time are all such views.

use super::{Clock, Streamer, refusal};
use crate::dim::{Formula, gcd};
use crate::ir::Tensor;
use crate::{Dim, Result};

/// This call's frames of a value.
#[derive(Clone)]
pub(super) struct Stored {
    /// `[outer, frames, inner]`, dense.
    block: Tensor,
    /// The frames of the whole value.
    length: Dim,
    clock: Clock,
}

/// This call's frames of a tensor.
#[derive(Clone)]
pub(super) struct Signal {
    pub block: Tensor,
    pub axis: usize,
    /// The sizes that are flattened into `axis` before the frames and after them, as a batch is for a matmul.
    pub merged: [Dim; 2],
    pub clock: Clock,
}

impl Signal {
    pub fn new(block: Tensor, axis: usize, clock: Clock) -> Self {
        Self { block, axis, merged: [Dim::ONE, Dim::ONE], clock }
    }

    pub fn is_merged(&self) -> bool {
        self.merged.iter().any(|size| !size.is(1))
    }
}

/// What a tensor is to a stream.
#[derive(Clone)]
pub(super) enum Operand {
    /// It has no axis of time.
    Steady(Tensor),
    /// It is the same all along this axis of time, which still has the size of the whole.
    Repeated(Tensor, usize),
    Signal(Signal),
}

impl Operand {
    pub fn axis(&self) -> Option<usize> {
        match self {
            Self::Steady(_) => None,
            Self::Repeated(_, axis) | Self::Signal(Signal { axis, .. }) => Some(*axis),
        }
    }

    pub fn into_tensor(self) -> Tensor {
        match self {
            Self::Steady(x) | Self::Repeated(x, _) | Self::Signal(Signal { block: x, .. }) => x,
        }
    }
}

/// A stride or an offset.
#[derive(Clone)]
struct Distance {
    planes: Dim,
    elements: Dim,
}

/// A view in units that do not depend on the length of the signal.
struct View {
    x: Tensor,
    axis: usize,
    strides: Vec<Distance>,
    offset: Distance,
}

/// How a view takes the frames of its value, which are cut so that each has `unit` elements.
struct Framing {
    unit: Dim,
    /// How many of those make a frame of the value.
    parts: i64,
    step: i64,
    /// The first and the last frame that index 0 of the view's axis of time reads.
    reach: [i64; 2],
}

const IRREGULAR: &str = "it reads the frames in an order that depends on the length of the signal";

impl Streamer<'_> {
    pub(super) fn simplified(&mut self, x: &Tensor) -> Tensor {
        let mut x = x.clone();
        for size in x.shape.iter_mut().chain(&mut x.strides).chain([&mut x.offset]) {
            *size = self.time.simplified(size);
        }
        x
    }

    pub(super) fn time_axes(&mut self, x: &Tensor) -> Vec<usize> {
        let shape = self.simplified(x).shape;
        (0..x.rank()).filter(|&axis| self.time.affects(&shape[axis])).collect()
    }

    /// The one axis of time of a node's output.
    pub(super) fn time_axis(&mut self, y: &Tensor) -> Result<usize> {
        match self.time_axes(y)[..] {
            [axis] => Ok(axis),
            [] => Err(refusal("its result needs all the frames")),
            _ => Err(refusal("it relates every frame to every other")),
        }
    }

    /// Records `signal` as this call's frames of `old`, which is a whole value.
    pub(super) fn store(
        &mut self,
        old: &Tensor,
        Signal { block, axis, merged: [before, after], clock }: Signal,
    ) -> Result<()> {
        let order = old.axis_order();
        let block = self.b.dense_in(&block, &order)?;
        self.b.name_like(&block, old);
        let at = order.iter().position(|&own| own == axis).unwrap_or_default();
        let [outer, _, inner] = block.permuted(&order).around(at);
        let length = self.time.simplified(&old.shape[axis]).div_floor(&before * &after);
        let shape = [outer * before, self.time.count(&clock)?, after * inner];
        let block = Tensor { offset: block.offset, ..Tensor::dense(block.value, block.ty, &shape) };
        self.stored.insert(old.value, Stored { block, length, clock });
        Ok(())
    }

    /// An operand that has an axis of time, as frames.
    pub(super) fn signal(&mut self, operand: Operand) -> Result<Signal> {
        match operand {
            Operand::Signal(signal) => Ok(signal),
            Operand::Repeated(x, axis) => {
                let clock = self.time.clock(&x.shape[axis], &x.shape[axis])?;
                Ok(Signal::new(x.sliced(axis, 0, self.time.count(&clock)?), axis, clock))
            }
            Operand::Steady(_) => Err(refusal("only some of its operands have an axis of time")),
        }
    }

    pub(super) fn operand(&mut self, given: &Tensor) -> Result<Operand> {
        let (mut x, axes) = (self.simplified(given), self.time_axes(given));
        (0..x.rank()).filter(|&axis| x.shape[axis].is(1)).for_each(|axis| x.strides[axis] = Dim::ZERO);
        let stored = self.stored.get(&x.value).cloned();
        let moves = x.strides.iter().chain([&x.offset]).any(|size| self.time.affects(size));
        match (&axes[..], stored) {
            ([], _) if x.is_empty() => Ok(Operand::Steady(self.b.filled(x.ty, &x.shape, 0))),
            ([], None) if !moves => Ok(Operand::Steady(self.simplified(given))),
            (&[axis], None) if !moves && x.strides[axis].is(0) => Ok(Operand::Repeated(x, axis)),
            ([] | [_], None) => {
                Err(refusal("it reads a tensor that must be as long as the signal, but is no part of it"))
            }
            (&[axis], Some(stored)) if !x.strides[axis].is(0) => {
                let plane = self.plane(&x, axis, &stored)?;
                let strides = x.strides.iter().map(|stride| self.distance(stride, &plane)).collect::<Result<_>>()?;
                let view = View { offset: self.distance(&x.offset, &plane)?, x, axis, strides };
                let signal = self.frames_of(&view, stored)?;
                let [before, after] = &signal.merged;
                self.require_long_signal(given.shape[axis].equals(before * &signal.clock.total * after))?;
                Ok(Operand::Signal(signal))
            }
            ([] | [_], Some(_)) => Err(refusal("it takes frames from a fixed place, such as the start or the end")),
            _ => Err(refusal("it relates every frame to every other")),
        }
    }

    /// The elements of a plane of `stored`, as `x` counts them. A reshape to `[time / 2, 2]` has another formula for that.
    fn plane(&mut self, x: &Tensor, axis: usize, stored: &Stored) -> Result<Dim> {
        let (own, reshaped) = (&stored.length * &stored.block.shape[2], &x.shape[axis] * &x.strides[axis]);
        if x.strides.iter().chain([&x.offset]).all(|size| self.distance(size, &own).is_ok()) {
            return Ok(own);
        }
        self.require_long_signal(own.equals(&reshaped))?;
        Ok(reshaped)
    }

    fn distance(&mut self, size: &Dim, plane: &Dim) -> Result<Distance> {
        // This is the stride of an axis that is broadcast if its size turns out to be 1.
        if let Some(Formula::Select([is_one, zero, stride])) = size.formula()
            && zero.is(0)
            && !self.time.affects(is_one)
        {
            let Distance { planes, elements } = self.distance(stride, plane)?;
            return Ok(Distance { planes: is_one.select(0, planes), elements: is_one.select(0, elements) });
        }
        let (growth, whole) = (self.time.growth(size), self.time.growth(plane));
        let planes =
            if growth.is(0) { Dim::ZERO } else { growth.div_exact(&whole).ok_or_else(|| refusal(IRREGULAR))? };
        let elements = size - &planes * plane;
        if self.time.affects(&planes) || self.time.affects(&elements) {
            return Err(refusal(IRREGULAR));
        }
        Ok(Distance { planes, elements })
    }

    fn frames_of(&mut self, view: &View, Stored { block, length, clock }: Stored) -> Result<Signal> {
        let (axis, size, stride, inner) =
            (view.axis, &view.x.shape[view.axis], &view.strides[view.axis], &block.shape[2]);
        if !stride.planes.is(0) || !stride.elements.is_at_least(0) {
            return Err(refusal("it reads the frames backwards"));
        }
        if let Some(after) = inner.div_exact(&stride.elements)
            && let Some(before) = size.div_exact(&(&length * &after)).filter(|before| !self.time.affects(before))
            && view.has_whole_frames(&stride.elements)
        {
            let mut x = view.over(&block, |elements| elements.clone());
            x.shape[axis] = &before * &block.shape[1] * &after;
            return Ok(match after.fixed().filter(|_| before.is(1)) {
                Some(parts) => Signal::new(x, axis, clock.times(parts)),
                None => Signal { block: x, axis, merged: [before, after], clock },
            });
        }

        let Framing { unit, parts, step, reach: [first, last] } =
            view.framing(inner).ok_or_else(|| refusal(IRREGULAR))?;
        let shape = [block.shape[0].clone(), &block.shape[1] * parts, unit.clone()];
        let block = Tensor { offset: block.offset, ..Tensor::dense(block.value, block.ty, &shape) };
        let source = Signal::new(block, 1, clock.times(parts));
        let clock = self.time.clock(&((&source.clock.settled - last - 1).div_floor(step) + 1), size)?;
        self.require_long_signal(clock.total.not().or(((&clock.total - 1) * step + last).less(&source.clock.total)))?;
        let frames = self.frames_from(&source, &(&clock.settled * step + first), &[0, 2])?;
        let mut x = view.over(&frames, |elements| {
            let whole = whole_frames(elements, &unit);
            &frames.strides[1] * whole + elements - &unit * whole
        });
        (x.shape[axis], x.offset) = (self.time.count(&clock)?, x.offset - &frames.strides[1] * first);
        Ok(Signal::new(x, axis, clock))
    }
}

/// The frames of `unit` elements that a distance passes, as far as that is known.
fn whole_frames(elements: &Dim, unit: &Dim) -> i64 {
    let of_numbers = || elements.fixed()?.checked_div(unit.fixed()?);
    elements.div_exact(unit).and_then(|frames| frames.fixed()).or_else(of_numbers).unwrap_or(0)
}

impl View {
    /// The same view of `frames`, which is `[outer, frames, inner]`. `within` maps a distance inside a plane.
    fn over(&self, frames: &Tensor, within: impl Fn(&Dim) -> Dim) -> Tensor {
        let mapped = |Distance { planes, elements }: &Distance| planes * &frames.strides[0] + within(elements);
        let (strides, offset) = (self.strides.iter().map(mapped).collect(), &frames.offset + mapped(&self.offset));
        Tensor { value: frames.value, strides, offset, ..self.x.clone() }
    }

    /// The size and the stride within a plane of each axis but that of time.
    fn other_axes(&self) -> impl Iterator<Item = (&Dim, &Dim)> {
        let others = (0..self.x.rank()).filter(|&axis| axis != self.axis);
        others.map(|axis| (&self.x.shape[axis], &self.strides[axis].elements))
    }

    /// Whether no other axis is known to move from one frame of `unit` elements into the next.
    fn has_whole_frames(&self, unit: &Dim) -> bool {
        let moves = self.other_axes().map(|(size, stride)| (size - 1) * stride.max(0));
        !(moves.sum::<Dim>() + &self.offset.elements).is_at_least(unit)
    }

    /// `inner` counts the elements in a frame of the value.
    fn framing(&self, inner: &Dim) -> Option<Framing> {
        let stride = &self.strides[self.axis].elements;
        let all = [inner, stride, &self.offset.elements].into_iter().chain(self.other_axes().map(|(_, stride)| stride));
        let numbers: Option<Vec<i64>> = all.map(Dim::fixed).collect();
        let common = |count: usize| Some(numbers.as_ref()?.iter().take(count).fold(0, |a, &b| gcd(a, b)).into());
        let units = [Some(inner.clone()), Some(stride.clone()), common(2), common(usize::MAX)];
        units.into_iter().flatten().find_map(|unit| self.framing_by(inner, unit))
    }

    fn framing_by(&self, inner: &Dim, unit: Dim) -> Option<Framing> {
        let [parts, step] = [inner, &self.strides[self.axis].elements].map(|size| size.div_exact(&unit)?.fixed());
        let start = whole_frames(&self.offset.elements, &unit);
        let rest = &self.offset.elements - &unit * start;
        let (mut reach, mut within) = ([start, start], [rest.clone(), rest]);
        for (size, stride) in self.other_axes() {
            let frames = whole_frames(stride, &unit);
            let span = if frames == 0 { 0 } else { frames * (size.fixed()? - 1) };
            reach = [reach[0] + span.min(0), reach[1] + span.max(0)];
            let rest = stride - &unit * frames;
            within = [&within[0] + rest.min(0) * (size - 1), &within[1] + rest.max(0) * (size - 1)];
        }
        let is_inside = reach[0] >= 0 && within[0].is_at_least(0) && (&within[1] + 1).is_at_most(&unit);
        is_inside.then_some(Framing { unit, parts: parts?, step: step?, reach })
    }
}
