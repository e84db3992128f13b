//! Packs the tensors whose sizes are all multiples of one open size, such as the batch, as tightly as fixed ones.
//!
//! They become parts of one growing buffer, at offsets that are multiples of that size too.

use std::collections::HashSet;

use indexmap::IndexMap;
use sofie_base::ElementType;
use sofie_core::Dim;
use sofie_core::dim::Atom;
use sofie_core::ir::Values;

use super::allocate::{self, LiveRange};
use super::storage::Storage;

/// Each offset is computed in every run, so the arena must save at least one part in this many.
const LEAST_SAVING: usize = 5;

/// Storages that lie in one buffer.
pub struct ScaledArena {
    pub ty: ElementType,
    /// In elements, as the offsets are.
    pub len: Dim,
    /// The position of each storage, and its offset.
    pub members: Vec<(usize, Dim)>,
}

/// The arena for the largest group of the `growing` storages, if that takes less memory than buffers of their own.
/// `settled` has the sizes that no step of a run changes.
pub fn scaled_arena(
    storages: &[Storage],
    growing: &[usize],
    values: &Values,
    settled: &HashSet<&Atom>,
    alignment: usize,
) -> Option<ScaledArena> {
    let mut groups = IndexMap::<(Dim, ElementType), Vec<(usize, usize)>>::new();
    for &at in growing.iter().filter(|&&at| !storages[at].is_resized) {
        let Storage { value, ref bytes, .. } = storages[at];
        let ([term], 0) = bytes.terms() else { continue };
        let unit = usize::try_from(term.coefficient).ok().filter(|unit| unit.is_multiple_of(alignment));
        if let Some(unit) = unit.filter(|_| term.factors.iter().all(|atom| settled.contains(atom))) {
            groups.entry((bytes.div_floor(unit), values[value].ty)).or_default().push((at, unit));
        }
    }
    let estimate = |at: usize| usize::try_from(storages[at].bytes.estimate()).unwrap_or(0);
    let total = |members: &[(usize, usize)]| members.iter().fold(0, |sum, &(at, _)| estimate(at).saturating_add(sum));
    let ((scale, ty), members) = groups.into_iter().max_by_key(|(_, members)| total(members))?;

    let range = |at: usize, bytes: usize| LiveRange { first: storages[at].first, last: storages[at].last, bytes };
    let (offsets, len) = allocate::arena(&members.iter().map(|&(at, unit)| range(at, unit)).collect::<Vec<_>>());
    let inside: HashSet<usize> = members.iter().map(|&(at, _)| at).collect();
    let in_buffers = |is_counted: &dyn Fn(&usize) -> bool| {
        let ranges: Vec<_> = growing.iter().copied().filter(is_counted).map(|at| range(at, estimate(at))).collect();
        allocate::buffers(&ranges).1.into_iter().fold(0, usize::saturating_add)
    };
    let (before, others) = (in_buffers(&|_| true), in_buffers(&|at| !inside.contains(at)));
    let after = usize::try_from((&scale * len).estimate()).ok()?.saturating_add(others);
    let elements = |bytes: usize| &scale * (bytes / ty.size());
    let members = members.into_iter().zip(offsets).map(|((at, _), offset)| (at, elements(offset))).collect();
    (after < before - before / LEAST_SAVING).then(|| ScaledArena { ty, len: elements(len), members })
}
