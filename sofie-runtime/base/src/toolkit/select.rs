//! Parts of a view, chosen axis by axis.

use core::ops::{Bound, Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use crate::reference::gather::position;
use crate::{Error, View};

/// What [`View::select`] takes of one axis. It is made from an integer or a range, most easily by the macro `at!`.
///
/// Negative positions count from the end. A point must be inside its axis, and an interval is cut to it, as in NumPy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Index(Kind);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Point(i64),
    Interval { start: Option<i64>, end: Bound<i64>, step: isize },
    NewAxis,
}

impl Index {
    /// Adds an axis of size 1.
    pub const NEW_AXIS: Self = Self(Kind::NewAxis);

    /// The interval in steps of `step`. With a negative step it runs down from its start. Other indices are unchanged.
    #[must_use]
    pub fn step(self, step: isize) -> Self {
        match self.0 {
            Kind::Interval { start, end, .. } => Self(Kind::Interval { start, end, step }),
            _ => self,
        }
    }

    fn interval(start: Option<i64>, end: Bound<i64>) -> Self {
        Self(Kind::Interval { start, end, step: 1 })
    }
}

impl From<RangeFull> for Index {
    fn from(_: RangeFull) -> Self {
        Self::interval(None, Bound::Unbounded)
    }
}

/// Only a `usize` can be too large, and then it is past any axis.
fn wide(position: impl TryInto<i64>) -> i64 {
    position.try_into().unwrap_or(i64::MAX)
}

macro_rules! positions {
    ($($int:ty),*) => {$(
        positions! { @
            point: $int => Self(Kind::Point(wide(point)));
            range: Range<$int> => Self::interval(Some(wide(range.start)), Bound::Excluded(wide(range.end)));
            range: RangeInclusive<$int> => Self::interval(Some(wide(*range.start())), Bound::Included(wide(*range.end())));
            range: RangeFrom<$int> => Self::interval(Some(wide(range.start)), Bound::Unbounded);
            range: RangeTo<$int> => Self::interval(None, Bound::Excluded(wide(range.end)));
            range: RangeToInclusive<$int> => Self::interval(None, Bound::Included(wide(range.end)));
        }
    )*};
    (@ $($value:ident: $type:ty => $index:expr;)*) => {$(
        impl From<$type> for Index {
            fn from($value: $type) -> Self {
                $index
            }
        }
    )*};
}

positions!(i32, i64, isize, usize);

/// The first position of an interval in an axis of `size`, and how many it has.
fn resolve(start: Option<i64>, end: Bound<i64>, step: isize, size: usize) -> (usize, usize) {
    let (size, step) = (size as i128, step as i128);
    let counted = |position: i64| i128::from(position) + if position < 0 { size } else { 0 };
    let (first, past) = if step > 0 { (0, size) } else { (size - 1, -1) };
    let cut = |position: i128| position.clamp(first.min(past), first.max(past));
    let start = start.map_or(first, |start| cut(counted(start)));
    let end = match end {
        Bound::Excluded(end) => cut(counted(end)),
        Bound::Included(end) => cut(counted(end) + step.signum()),
        Bound::Unbounded => past,
    };
    (start as usize, (((end - start) * step.signum()).max(0) as usize).div_ceil(step.unsigned_abs() as usize))
}

impl<'a, T, const N: usize> View<'a, T, N> {
    /// The part that `indices` choose, without a copy. Axes past the last index are taken whole.
    ///
    /// A point drops its axis and [`Index::NEW_AXIS`] adds one, and that must leave `M`.
    pub fn select<const M: usize>(self, indices: &[Index]) -> Result<View<'a, T, M>, Error> {
        let count = |is: fn(&Kind) -> bool| indices.iter().filter(|index| is(&index.0)).count();
        let (added, points) = (count(|kind| *kind == Kind::NewAxis), count(|kind| matches!(kind, Kind::Point(_))));
        let used = indices.len() - added;
        let rest = N.checked_sub(used).ok_or_else(|| Error::argument("{} indices do not fit {} axes", &[used, N]))?;
        if N + added - points != M {
            return Err(Error::argument("the indices leave {} axes, but the result has {}", &[N + added - points, M]));
        }
        let mut part = View { data: self.data, offset: self.offset, shape: [1; M], strides: [0; M] };
        let (mut from, mut to) = (0, 0);
        for Index(kind) in indices.iter().copied().chain(core::iter::repeat_n((..).into(), rest)) {
            let first = match kind {
                Kind::NewAxis => {
                    to += 1;
                    continue;
                }
                Kind::Point(point) => position(point, self.shape[from]).map_err(|_| {
                    Error::signed(
                        "index {} is out of range for axis {} of size {}",
                        &[point, wide(from), wide(self.shape[from])],
                    )
                })?,
                Kind::Interval { step: 0, .. } => return Err(Error::argument("the step of axis {} is 0", &[from])),
                Kind::Interval { start, end, step } => {
                    let (first, count) = resolve(start, end, step, self.shape[from]);
                    // A step that is never taken may be as large as it likes.
                    (part.shape[to], part.strides[to]) =
                        (count, self.strides[from].wrapping_mul(if count > 1 { step } else { 1 }));
                    to += 1;
                    first
                }
            };
            part.offset = part.offset.wrapping_add(first.wrapping_mul(self.strides[from].cast_unsigned()));
            from += 1;
        }
        Ok(View { offset: if part.is_empty() { 0 } else { part.offset }, ..part })
    }
}
