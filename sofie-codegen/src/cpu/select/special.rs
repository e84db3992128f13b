//! The kernels for the long tail.

use sofie_base::ElementType::{self, F32, F64, I32, I64, U64};
use sofie_base::packing::MOST_WRITTEN;
use sofie_base::packing::{hashed, svm};
use sofie_base::reference::sort::Key;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::{Special, SquaredDistances, Tensor};
use sofie_core::{Error, Result, fallible};

use super::{no_memory, packed_floats, with_dense_operands};
use crate::Options;
use crate::cpu::kernels::{HashedLookup, HashedNgrams, PanelDistances};

/// Fewer keys are found as fast by a binary search.
const FEWEST_HASHED: i64 = 8;

pub(super) fn special(b: &mut Builder, special: Special, options: &Options, outputs: &[Tensor]) -> Result<()> {
    if outputs.len() > MOST_WRITTEN {
        return Err(Error::limit(format!("it has {} outputs, but the limit is {MOST_WRITTEN}", outputs.len())));
    }
    match &special {
        Special::SquaredDistances(distances) => {
            let SquaredDistances { x, vectors } = &**distances;
            let panels = vector_panels(b, vectors).ok_or_else(no_memory)?;
            with_dense_operands(b, PanelDistances { x: x.clone(), panels }, outputs)
        }
        Special::Lookup(lookup) => match hash_table(b, &lookup.keys, options) {
            None => with_dense_operands(b, special, outputs),
            Some(slots) => with_dense_operands(b, HashedLookup { lookup: (**lookup).clone(), slots }, outputs),
        },
        Special::CountNgrams(count) => match hash_table(b, &count.trie.edges, options) {
            None => with_dense_operands(b, special, outputs),
            Some(slots) => with_dense_operands(b, HashedNgrams { count: (**count).clone(), slots }, outputs),
        },
        // The kernel sorts the positions of the slices in one more output.
        Special::Unique(unique) => {
            let order = b.fresh(I64, &unique.x.shape[..1])?;
            with_dense_operands(b, special, &[outputs, &[order]].concat())
        }
        _ => with_dense_operands(b, special, outputs),
    }
}

/// The slots for a constant list of keys, if those are worth their memory.
fn hash_table(b: &mut Builder, keys: &Tensor, options: &Options) -> Option<Tensor> {
    fn slots<T: Key + bytemuck::Pod>(b: &Builder, keys: &Tensor) -> Option<Vec<u32>> {
        let keys = b.values.elements::<T>(keys).filter(|keys| u32::try_from(keys.len()).is_ok())?;
        let mut slots = fallible::zeros(hashed::slots_len(keys.len())).ok()?;
        hashed::pack(&keys, &mut slots);
        Some(slots)
    }

    let slots = match keys.ty {
        _ if !options.optimize || options.compact || !keys.count().is_at_least(FEWEST_HASHED) => return None,
        F32 => slots::<f32>(b, keys),
        F64 => slots::<f64>(b, keys),
        I32 => slots::<i32>(b, keys),
        I64 => slots::<i64>(b, keys),
        U64 => slots::<u64>(b, keys),
        ElementType::String => slots::<u32>(b, keys),
        _ => return None,
    };
    Some(b.vector(slots?))
}

/// The rows of a constant matrix in panels, in which the same feature of several rows is adjacent.
fn vector_panels(b: &mut Builder, vectors: &Tensor) -> Option<Tensor> {
    let &[count, width] = vectors.fixed_shape()?.as_slice() else { return None };
    packed_floats(b, svm::packed_len([width, count]), |b, panels| {
        svm::pack([width, count], &b.values.floats(vectors)?, panels);
        Some(())
    })
}
