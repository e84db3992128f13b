//! Recognises the masks of attention that depend only on `key - query`: causal masks and sliding windows.
//!
//! Each term here has the shape of the scores, `[batch…, queries, keys]`.

use std::borrow::Cow;

use sofie_base::ElementType::{Bool, F32, I64};

use super::term::Term;
use crate::Dim;
use crate::ir::builder::Builder;
use crate::ir::expr::{Binary, Unary};
use crate::ir::{Band, Primitive, Tensor};

/// Arithmetic on positions is followed this deep, which keeps the pass linear.
const MOST_DEPTH: usize = 6;

/// The band in which the term of `bool` equals `wanted`, if it does nowhere else.
pub(super) fn where_equal(b: &Builder, condition: &Term, wanted: bool) -> Option<Band> {
    of_condition(b, condition, wanted, MOST_DEPTH).filter(is_sound)
}

/// The band in which a term of `f32` is 0, and the one other value that it has.
pub(super) fn where_zero(b: &Builder, mask: &Term) -> Option<(Band, f64)> {
    if let Some([condition, yes, no]) = mask.select() {
        return match (yes.constant()?, no.constant()?) {
            (0.0, penalty) => Some((where_equal(b, &condition, true)?, penalty)),
            (penalty, 0.0) => Some((where_equal(b, &condition, false)?, penalty)),
            _ => None,
        };
    }
    let (elements, keys) = constant_matrix::<f32>(b, &mask.original().filter(|x| x.ty == F32)?)?;
    let penalty = *elements.iter().find(|&&element| element != 0.0)?;
    if elements.iter().any(|&element| element != 0.0 && element != penalty) {
        return None;
    }
    Some((of_matrix(&elements, keys, |element| element == 0.0)?, penalty.into()))
}

/// Whether the bounds are in order, and small enough for any target.
fn is_sound(band: &Band) -> bool {
    let is_small = |bound: &Dim| !bound.has_overflowed() && bound.estimate().unsigned_abs() < 1 << 30;
    let is_ordered = band.lowest.as_ref().zip(band.highest.as_ref()).is_none_or(|(low, high)| low.is_at_most(high));
    is_ordered && band.lowest.iter().chain(&band.highest).all(is_small)
}

/// The keys that are in both bands.
pub(super) fn intersection(a: &Band, b: &Band) -> Option<Band> {
    let lowest = a.lowest.iter().chain(&b.lowest).cloned().reduce(|a, b| a.max(b));
    let highest = a.highest.iter().chain(&b.highest).cloned().reduce(|a, b| a.min(b));
    Some(Band { lowest, highest }).filter(is_sound)
}

/// Whether each query is certain to see a key.
pub(super) fn leaves_a_key(band: &Band, queries: &Dim, keys: &Dim) -> bool {
    band.highest.as_ref().is_none_or(|highest| highest.is_at_least(0))
        && band.lowest.as_ref().is_none_or(|lowest| (lowest + queries).is_at_most(keys))
}

fn of_condition(b: &Builder, condition: &Term, wanted: bool, depth: usize) -> Option<Band> {
    let depth = depth.checked_sub(1)?;
    if let Some(inner) = condition.unary(Unary::Not) {
        return of_condition(b, &inner, !wanted, depth);
    }
    if let Some([left, right]) = condition.binary(if wanted { Binary::And } else { Binary::Or }) {
        return intersection(&of_condition(b, &left, wanted, depth)?, &of_condition(b, &right, wanted, depth)?);
    }
    for (comparison, gap) in [(Binary::AtMost, 0), (Binary::Less, 1)] {
        if let Some([left, right]) = condition.binary(comparison) {
            let (left, right) = (Position::of(b, &left, depth)?, Position::of(b, &right, depth)?);
            let (excess, gap) = if wanted { (left.plus(&right, -1), gap) } else { (right.plus(&left, -1), 1 - gap) };
            return excess.at_most(-gap);
        }
    }
    let (flags, keys) = constant_matrix::<u8>(b, &condition.original().filter(|x| x.ty == Bool)?)?;
    of_matrix(&flags, keys, |flag| (flag != 0) == wanted)
}

/// The one matrix that `x` has for the whole batch.
fn matrix(x: &Tensor) -> Option<Tensor> {
    let batch = x.rank().checked_sub(2)?;
    (0..batch).all(|axis| x.repeats_along(axis)).then(|| x.permuted(&[batch, batch + 1]))
}

/// The elements of a constant matrix, and its columns.
fn constant_matrix<'b, T: bytemuck::Pod>(b: &'b Builder, x: &Tensor) -> Option<(Cow<'b, [T]>, usize)> {
    let x = matrix(x).filter(|x| b.values.may_inline(x) && !x.is_empty())?;
    Some((b.values.elements(&x)?, x.shape[1].to_usize()?))
}

/// The band that has just the elements that are visible, unless those are all.
fn of_matrix<T: Copy>(elements: &[T], keys: usize, is_visible: impl Fn(T) -> bool) -> Option<Band> {
    let distance = |at: usize| (at % keys) as i64 - (at / keys) as i64;
    let distances = |visible: bool| {
        let is_visible = &is_visible;
        (0..elements.len()).filter(move |&at| is_visible(elements[at]) == visible).map(distance)
    };
    let (lowest, highest) = (distances(true).min()?, distances(true).max()?);
    let mut band = Band::default();
    for hidden in distances(false) {
        if hidden < lowest {
            band.lowest = Some(lowest.into());
        } else if hidden > highest {
            band.highest = Some(highest.into());
        } else {
            return None;
        }
    }
    (band != Band::default()).then_some(band)
}

/// The integer `per_query × query + per_key × key + constant`.
#[derive(Clone)]
struct Position {
    per_query: i64,
    per_key: i64,
    constant: Dim,
    /// Whether there is only query 0, so that `per_query` does not matter.
    has_one_query: bool,
}

impl Position {
    fn of(b: &Builder, term: &Term, depth: usize) -> Option<Self> {
        let depth = depth.checked_sub(1)?;
        for (operation, sign) in [(Binary::Add, 1), (Binary::Sub, -1)] {
            if let Some([left, right]) = term.binary(operation) {
                return Some(Self::of(b, &left, depth)?.plus(&Self::of(b, &right, depth)?, sign));
            }
        }
        let Some(x) = term.original() else {
            let number = term.constant().filter(|number| number.abs() < 1e9 && number.fract() == 0.0)?;
            return Some(Self { per_query: 0, per_key: 0, constant: (number as i64).into(), has_one_query: false });
        };
        let x = matrix(&x).filter(|x| x.ty == I64)?;
        let (steps, constant) = match b.producer(&x).map(|node| &node.primitive) {
            Some(Primitive::Iota(_)) => {
                let step = |axis: usize| if x.repeats_along(axis) { Some(0) } else { x.strides[axis].fixed() };
                ([step(0)?, step(1)?], x.offset.clone())
            }
            Some(Primitive::Sizes(sizes)) if x.is_uniform() => ([0, 0], sizes.sizes.get(x.offset.to_usize()?)?.clone()),
            _ => linear_constant(b, &x.unbroadcast())?,
        };
        let [per_query, per_key] = Some(steps).filter(|steps| steps.iter().all(|step| (-1..=1).contains(step)))?;
        Some(Self { per_query, per_key, constant, has_one_query: x.shape[0].is(1) })
    }

    /// `self + sign × other`
    fn plus(&self, other: &Self, sign: i64) -> Self {
        Self {
            per_query: self.per_query + sign * other.per_query,
            per_key: self.per_key + sign * other.per_key,
            constant: &self.constant + &other.constant * sign,
            has_one_query: self.has_one_query || other.has_one_query,
        }
    }

    /// The band in which it is at most `bound`.
    fn at_most(&self, bound: i64) -> Option<Band> {
        if self.per_query != -self.per_key && !self.has_one_query {
            return None;
        }
        match self.per_key {
            1 => Some(Band { lowest: None, highest: Some(-&self.constant + bound) }),
            -1 => Some(Band { lowest: Some(&self.constant - bound), highest: None }),
            _ => None,
        }
    }
}

/// The step along each axis and the first element, if a constant matrix of `i64` changes by even steps.
fn linear_constant(b: &Builder, x: &Tensor) -> Option<([i64; 2], Dim)> {
    let (elements, columns) = constant_matrix::<i64>(b, x)?;
    let step = |at: usize| elements.get(at).map_or(Some(0), |next| next.checked_sub(elements[0]));
    let steps = [step(columns)?, if columns > 1 { step(1)? } else { 0 }];
    let expected = |at: usize| {
        let moved = i128::from(steps[0]) * (at / columns) as i128 + i128::from(steps[1]) * (at % columns) as i128;
        i128::from(elements[0]) + moved
    };
    elements
        .iter()
        .enumerate()
        .all(|(at, &element)| i128::from(element) == expected(at))
        .then(|| (steps, elements[0].into()))
}
