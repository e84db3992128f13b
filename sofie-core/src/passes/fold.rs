//! Computes what depends only on constants, unless the result is much larger than they are.

use crate::Result;
use crate::ir::builder::{FREE_WORK, WORK_PER_ELEMENT};
use crate::ir::{Program, ValueId, Values};

/// A result this small is worth having whatever it is made from.
const ALWAYS: i64 = 1 << 16;

pub fn fold_constants(program: &mut Program) -> Result<()> {
    // A chain of nodes that each double a constant would otherwise outgrow any memory.
    let in_all = elements(&program.values, program.values.ids().filter(|&id| program.values[id].data.is_some()));
    // Many nodes that read the same weights would otherwise take time out of all proportion to the model.
    let mut allowance = WORK_PER_ELEMENT * in_all.max(ALWAYS) as f64;
    program.rewrite(|b, node| {
        allowance += FREE_WORK;
        let given = elements(&b.values, node.operands().into_iter().map(|x| x.value)).min(in_all);
        let is_modest = node.outputs.iter().all(|y| y.count().estimate() <= ALWAYS.max(given.saturating_mul(2)));
        let work = b.work_to_fold(&node).filter(|&work| is_modest && work <= allowance);
        allowance -= work.unwrap_or(0.0);
        if work.is_none() || !b.fold(&node) {
            b.push(node);
            return Ok(());
        }
        // Freed now, a long chain of constants takes the memory of two.
        for x in node.operands() {
            if b.reads(x) == 0 {
                b.values[x.value].data = None;
            }
        }
        Ok(())
    })
}

fn elements(values: &Values, ids: impl Iterator<Item = ValueId>) -> i64 {
    ids.fold(0, |sum, id| sum.saturating_add(values[id].len.estimate()))
}
