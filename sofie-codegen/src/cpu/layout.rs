//! Chooses the order in memory of each value's axes.
//!
//! Convolutions and most pools write channels-last, as their kernels do. What works along any axis follows its operand, so
//! the layout changes only where a reader needs another. A value that moves leaves a copy in its old layout behind,
//! which is dropped unless a view of it has no strides in the new one.

use std::collections::{HashMap, HashSet};

use sofie_base::ElementType::F32;
use sofie_core::Result;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::{Attention, Block, Concat, Map, Node, Pool, Primitive, Program, Tensor, ValueId};

use super::conv::MOST_AXES;
use super::fused::FusedConv;
use super::rebase::rebased;
use crate::Options;

/// The order of the axes of `[batch, channels, spatial…]` with the channels innermost.
pub fn channels_last(rank: usize) -> Vec<usize> {
    [0].into_iter().chain(2..rank).chain([1]).collect()
}

/// Whether the input of a pool lies channels-first, in lines that are long enough to be pooled as they lie.
pub fn pools_planes(Pool { x, windows, .. }: &Pool) -> bool {
    const LEAST_WIDTH: i64 = 16;
    /// The same where many channels could fill vectors instead, and no stride makes the result smaller.
    const LEAST_WIDTH_OF_MANY: i64 = 48;
    let has_long_lines = windows.last().is_some_and(|window| {
        let width = &x.shape[x.rank() - 1];
        let least = if window.stride == 1 && x.shape[1].is_at_least(16) { LEAST_WIDTH_OF_MANY } else { LEAST_WIDTH };
        !width.is_at_most(least - 1) && !window.positions(width, true).is_at_most(3)
    });
    x.ty == F32 && x.is_dense() && windows.len() <= MOST_AXES && has_long_lines
}

/// The old and the new output of each node that has moved, by the old value.
#[derive(Default)]
struct Moves(HashMap<ValueId, [Tensor; 2]>);

impl Moves {
    /// Makes `x` a view of the new value if it can be one. The result is whether it has changed.
    fn follow(&self, x: &mut Tensor) -> bool {
        let Some(view) = self.0.get(&x.value).and_then(|[old, new]| rebased(x, old, new)) else { return false };
        *x = view;
        true
    }

    fn follow_results(&self, block: &mut Block) {
        for inner in block.nodes.iter_mut().flat_map(Node::blocks_mut) {
            self.follow_results(inner);
        }
        for result in &mut block.results {
            self.follow(result);
        }
    }
}

pub fn choose_layouts(program: &mut Program, _: &Options) -> Result<()> {
    let (mut moves, mut masks) = (Moves::default(), HashSet::new());
    program.body.visit_nodes(&mut |node| {
        masks.extend(node.get::<Attention>().and_then(|attention| attention.mask.as_ref()).map(|mask| mask.value));
    });
    let states: HashSet<ValueId> = program.split_inputs().1.iter().map(|port| port.parts[0].value).collect();
    program.rewrite(|b, mut node| {
        let mut has_moved_operand = false;
        // A `Bind` reads its operand in row-major order.
        if !node.has_effect() {
            for x in node.operands_mut() {
                has_moved_operand |= moves.follow(x);
            }
        }
        if let Some(x) = node.copied().filter(|x| has_moved_operand && x.is_laid_out_like(&node.outputs[0])) {
            b.assign(&node.outputs[0], x);
            return Ok(());
        }
        // Attention reads its mask along the keys, also where that is a bias that a convolution has made.
        let is_mask = node.get::<Map>().is_some() && masks.contains(&node.outputs[0].value);
        // What is appended to a state lies as that does.
        let appends = node.get::<Concat>().is_some_and(|concat| states.contains(&concat.parts[0].value));
        let order = best_order(b, &node, has_moved_operand).filter(|_| !is_mask && !appends);
        let Some(order) = order.filter(|order| !node.outputs[0].permuted(order).is_dense()) else {
            b.push(node);
            return Ok(());
        };
        let old = node.outputs[0].clone();
        let new = b.fresh_in(old.ty, &old.shape, &order)?;
        b.name_after(&new, &old);
        b.push(Node { outputs: vec![new.clone()], ..node });
        b.copy_into(&new, &old);
        moves.0.insert(old.value, [old, new]);
        Ok(())
    })?;
    moves.follow_results(&mut program.body);
    program.drop_dead_code();
    Ok(())
}

/// The order of the output's axes that suits the node's kernel, if it has a preference.
fn best_order(b: &Builder, node: &Node, has_moved_operand: bool) -> Option<Vec<usize>> {
    let rank = node.outputs.first()?.rank();
    match &node.primitive {
        Primitive::Pool(pool) => (!pools_planes(pool)).then(|| channels_last(rank)),
        Primitive::Target(_) => node.get::<FusedConv>().map(|_| channels_last(rank)),
        // A copy is there to give a later view the order that it needs.
        _ if !has_moved_operand || node.copied().is_some() => None,
        Primitive::Map(map) => Some(b.order_of_largest(&map.inputs, rank)),
        Primitive::Concat(concat) => Some(b.order_of_largest(&concat.parts, rank)),
        Primitive::Reduce(_)
        | Primitive::ArgReduce(_)
        | Primitive::Softmax(_)
        | Primitive::Norm(_)
        | Primitive::Pad(_)
        | Primitive::Resize(_) => Some(node.operands()[0].likely_order()),
        _ => None,
    }
}
