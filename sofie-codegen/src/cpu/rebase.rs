//! Carries a view over from a value to a copy of it whose axes lie in another order.
//!
//! Each axis of the view must move along just one axis of the value. With symbolic sizes that takes a proof, because
//! an index past the end of one axis is a valid index of the next.

use sofie_core::Dim;
use sofie_core::dim::Formula;
use sofie_core::ir::{Tensor, merge_axes};

/// The view of `new` that has the elements of `view`, if strides can express it. `view` is of the value that `old` sees
/// whole, and `new` has the shape of `old`, with any strides.
pub fn rebased(view: &Tensor, old: &Tensor, new: &Tensor) -> Option<Tensor> {
    if let Some(whole) = new.seen_as(old, view) {
        return Some(whole.reinterpreted(view.ty));
    }
    let order = old.memory_order()?;
    let mut both = [old.permuted(&order), new.permuted(&order)];
    merge_axes(&mut both);
    let [old, new] = both;

    let starts = coordinates(&view.offset, &old);
    let offset = &new.offset + starts.iter().zip(&new.strides).map(|(start, stride)| start * stride).sum::<Dim>();
    // The least and the greatest index that the view reaches on each axis, where those are known.
    let mut reach: Vec<Option<[Dim; 2]>> = starts.into_iter().map(|start| Some([start.clone(), start])).collect();
    let mut strides = vec![Dim::ZERO; view.rank()];
    for own in (0..view.rank()).filter(|&own| !view.repeats_along(own)) {
        let (axis, step) = step_along(&view.strides[own], &old)?;
        strides[own] = &step * &new.strides[axis];
        let distance = &step * (&view.shape[own] - 1);
        reach[axis] = match reach[axis].take() {
            Some([low, high]) if step.is_at_least(0) => Some([low, high + distance]),
            Some([low, high]) if step.is_at_most(0) => Some([low + distance, high]),
            _ => None,
        };
    }
    stays_on_its_axes(&reach, &old.shape).then(|| Tensor { value: new.value, strides, offset, ..view.clone() })
}

/// Indices into the dense `x` of the element at `offset`. They are a guess, and may be out of range.
fn coordinates(offset: &Dim, x: &Tensor) -> Vec<Dim> {
    let (mut rest, mut indices) = (offset.clone(), Vec::new());
    for stride in &x.strides {
        // Open sizes have equal estimates, so one that is not a multiple of the stride is taken to be a little less.
        let index = match stride.fixed() {
            Some(stride) => rest.div_floor(stride),
            None => rest.div_exact(stride).unwrap_or_else(|| ((rest.estimate() - 1) / stride.estimate().max(1)).into()),
        };
        rest = rest - &index * stride;
        indices.push(index);
    }
    indices
}

/// The outermost axis of the dense `x` of whose stride `stride` is a multiple, and that multiple.
fn step_along(stride: &Dim, x: &Tensor) -> Option<(usize, Dim)> {
    // This is the stride of an axis that is broadcast if its size turns out to be 1.
    if let Some(Formula::Select([is_one, zero, stride])) = stride.formula()
        && zero.is(0)
    {
        return step_along(stride, x).map(|(axis, step)| (axis, is_one.select(0, step)));
    }
    x.strides.iter().enumerate().find_map(|(axis, own)| Some((axis, stride.div_exact(own)?)))
}

/// Whether every index is certain to be in range.
///
/// One axis needs no proof if the view takes all the axes outside it whole. An index past its end would then be past
/// the end of the value too, which no view is.
fn stays_on_its_axes(reach: &[Option<[Dim; 2]>], shape: &[Dim]) -> bool {
    let holds = |axis: usize, test: fn(&Dim, &Dim, Dim) -> bool| {
        reach[axis].as_ref().is_some_and(|[low, high]| test(low, high, &shape[axis] - 1))
    };
    let is_inside = |&axis: &usize| holds(axis, |low, high, last| low.is_at_least(0) && high.is_at_most(last));
    let is_whole = |axis: usize| holds(axis, |low, high, last| low.is(0) && *high == last);
    match (0..shape.len()).filter(|axis| !is_inside(axis)).collect::<Vec<_>>()[..] {
        [] => true,
        [unproved] => (0..unproved).all(is_whole),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use sofie_base::ElementType::F32;
    use sofie_core::ir::builder::Builder;

    use super::*;
    use crate::cpu::layout::channels_last;

    fn moved(shape: &[Dim], order: &[usize]) -> [Tensor; 2] {
        let b = &mut Builder::default();
        [b.fresh(F32, shape).unwrap(), b.fresh_in(F32, shape, order).unwrap()]
    }

    fn positions(x: &Tensor) -> Vec<usize> {
        x.fixed().unwrap().positions().collect()
    }

    /// One of the views that operators take.
    fn viewed(x: &Tensor, [kind, first, second]: [usize; 3]) -> Tensor {
        let axis = first % x.rank();
        let size = x.shape[axis].to_usize().unwrap();
        match kind % 6 {
            0 => x.sliced(axis, second % size, size - second % size),
            1 => x.stepped(axis, 0, size.div_ceil(2), 2),
            2 => x.flipped(axis),
            3 => x.swapped(axis, second % x.rank()),
            4 => x.repeated(axis, 2),
            _ => x.reshaped(&[&x.shape[..axis], &[x.shape[axis..].iter().product()]].concat()).unwrap_or(x.clone()),
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), cases: 2000, failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_rebased_view_has_the_same_elements(
            shape in prop::collection::vec(1..5usize, 4),
            order in Just(vec![0, 1, 2, 3]).prop_shuffle(),
            steps in prop::collection::vec([0..60usize, 0..60, 0..60], 0..4),
        ) {
            let [old, new] = moved(&shape.into_iter().map(Dim::from).collect::<Vec<_>>(), &order);
            let view = steps.iter().fold(old.clone(), |x, &step| viewed(&x, step));
            match rebased(&view, &old, &new) {
                Some(found) => {
                    let new_positions = positions(&new);
                    let expected: Vec<usize> = positions(&view).into_iter().map(|at| new_positions[at]).collect();
                    prop_assert_eq!(positions(&found), expected);
                }
                None => prop_assert!(steps.iter().any(|step| step[0] % 6 == 5), "only a reshape may need a copy"),
            }
        }
    }

    #[test]
    fn slices_of_open_sizes_need_no_copy() {
        let [batch, time, start, count] = ["batch", "time", "start", "count"].map(Dim::param);
        let [old, new] = moved(&[batch.clone(), 8.into(), time.clone()], &channels_last(3));
        assert_eq!(rebased(&old.sliced(1, 3, 4), &old, &new), Some(new.sliced(1, 3, 4)));
        assert_eq!(rebased(&old.sliced(2, &start, &count), &old, &new), Some(new.sliced(2, &start, &count)));
        assert_eq!(rebased(&old.reshaped(&[batch, time * 8]).unwrap(), &old, &new), None);
    }
}
