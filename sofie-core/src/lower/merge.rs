//! Adds the `If` that joins two branches, and keeps what is known of the values that leave them.

use std::mem::take;

use sofie_base::MAX_RANK;

use super::Item;
use super::item_type::{Flattened, ItemType};
use crate::ir::builder::{Builder, Epoch, OpenBlock};
use crate::ir::{If, Tensor};
use crate::{Dim, Error, Result};

/// Adds an `If` that runs the first block unless `condition` is 0, and else the second. Both were opened at `epoch`.
///
/// A pair has what each block gives for one result. The results stand for the pairs after the `If`.
pub(super) fn merge(
    b: &mut Builder,
    epoch: Epoch,
    condition: Dim,
    mut blocks: [OpenBlock; 2],
    mut pairs: Vec<[Item; 2]>,
) -> Result<Vec<Item>> {
    for (side, block) in blocks.iter_mut().enumerate() {
        b.open(take(block));
        pairs.iter_mut().for_each(|pair| adopt_equal_sizes(b, epoch, pair, side));
        *block = b.close();
    }
    let (mut merged, mut types, mut variables, mut results) = (vec![], vec![], vec![], [vec![], vec![]]);
    for [yes, no] in pairs {
        if let Some(common) = common_value(b, epoch, &yes, &no)? {
            merged.push(common);
            continue;
        }
        let mut ty = joined_type(&yes, &no)?;
        ty.forget_sizes_since(b, epoch);
        let variable = ty.new_variable(b)?;
        if let (Ok((_, x)), Ok((_, y))) = (yes.dynamic_rank(), variable.dynamic_rank())
            && let Some(labels) = b.labels.get(x).cloned()
        {
            b.labels.insert(y.clone(), labels);
        }
        merged.push(variable.clone());
        variables.push(variable);
        types.push(ty);
        results[0].push(yes);
        results[1].push(no);
    }
    let variables = Flattened::of(b, &types, &variables)?;
    let mut finish = |block: OpenBlock, results: &[Item]| {
        b.open(block);
        let (results, block) = (Flattened::of(b, &types, results), b.close());
        results.map(|results| block.finish(results.tensors.clone(), variables.yields(&results)))
    };
    let [yes, no] = blocks;
    let [then, otherwise] = [finish(yes, &results[0])?, finish(no, &results[1])?];
    if !types.is_empty() || !then.nodes.is_empty() || !otherwise.nodes.is_empty() {
        b.add_control(If { condition, then, otherwise }, variables.tensors);
    }
    Ok(merged)
}

/// The type of a variable that can hold either item.
pub(super) fn joined_type(yes: &Item, no: &Item) -> Result<ItemType> {
    let joined = ItemType::of(yes)?.join(&ItemType::of(no)?);
    joined.ok_or_else(|| Error::unsupported(format!("it is {yes} after one branch, but {no} after another")))
}

/// Two tensors with leading axes of size 1 added up to one rank, each with its true rank. Other items stay as they are.
pub(super) fn padded_to_one_rank(pair: [&Item; 2]) -> [Item; 2] {
    let is_plain = matches!(pair, [Item::Tensor(a), Item::Tensor(b)] if a.rank() == b.rank());
    match pair.map(Item::dynamic_rank) {
        [Ok(a), Ok(b)] if !is_plain => {
            let most = a.1.rank().max(b.1.rank());
            [a, b].map(|(rank, x)| Item::DynamicRank(rank, (x.rank()..most).fold(x.clone(), |x, _| x.unsqueezed(0))))
        }
        _ => pair.map(Item::clone),
    }
}

/// Gives the tensor of one side each size of the other side that the current block knows to be equal to its own.
///
/// So `[1, 6]` from the branch for `batch == 1` and `[batch, 6]` from the other merge to `[batch, 6]`.
fn adopt_equal_sizes(b: &Builder, epoch: Epoch, [yes, no]: &mut [Item; 2], side: usize) {
    let (Item::Tensor(own) | Item::DynamicRank(_, own), Item::Tensor(other) | Item::DynamicRank(_, other)) =
        (if side == 0 { (yes, no) } else { (no, yes) })
    else {
        return;
    };
    for (size, wanted) in own.shape.iter_mut().zip(&other.shape) {
        if size != wanted && b.holds(&size.equals(wanted)) && b.predates(wanted, epoch) {
            *size = wanted.clone();
        }
    }
}

/// The value of two items that are known to be equal, which needs no variable.
///
/// Both branches may have lowered the same `Constant` or `Shape`, and later nodes may need to know its elements.
fn common_value(b: &mut Builder, epoch: Epoch, yes: &Item, no: &Item) -> Result<Option<Item>> {
    if yes == no {
        return Ok(Some(yes.clone()));
    }
    let (Item::Tensor(x), Item::Tensor(y)) = (yes, no) else { return Ok(None) };
    if (x.ty, &x.shape) != (y.ty, &y.shape) {
        return Ok(None);
    }
    if let (Some(first), Some(second)) = (b.values.bytes(x), b.values.bytes(y)) {
        // Weights that happen to be equal need not be so in a retrained model.
        let may_compare = b.values.may_inline(x) && b.values.may_inline(y);
        let is_equal = first.as_ptr() == second.as_ptr() || may_compare && first == second;
        return Ok(is_equal.then(|| yes.clone()));
    }
    match (known_sizes(b, x), known_sizes(b, y)) {
        (Some(sizes), Some(other)) if sizes == other && sizes.iter().all(|size| b.predates(size, epoch)) => {
            let list = b.sizes(&sizes)?;
            Ok(Some(b.cast(&list, x.ty)?.unflattened(0, &x.shape).into()))
        }
        _ => Ok(None),
    }
}

/// The elements of a tensor that is short enough to be a shape, if they are constants or follow from shapes.
pub(super) fn known_sizes(b: &Builder, x: &Tensor) -> Option<Vec<Dim>> {
    if x.count().to_usize()? <= MAX_RANK { b.known(x) } else { None }
}
