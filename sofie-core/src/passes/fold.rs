//! Computes what depends only on constants, unless the result is much larger than they are.

use crate::Result;
use crate::program::Program;

/// A result this small is worth having whatever it is made from.
const ALWAYS: i64 = 1 << 16;

pub fn fold_constants(program: &mut Program) -> Result<()> {
    program.rewrite(|b, node| {
        let given = node.inputs.iter().fold(0i64, |sum, x| sum.saturating_add(b.values[x.value].len.estimate()));
        let is_modest = node.outputs.iter().all(|y| y.count().estimate() <= ALWAYS.max(given.saturating_mul(2)));
        if !(is_modest && b.fold(&node)) {
            b.push(node);
        }
        Ok(())
    })
}
