//! Merges the nodes of a block that compute the same thing from the same operands.

use std::collections::HashMap;

use crate::Result;
use crate::ir::{Node, Program, Tensor};

/// How many earlier nodes with the same operands a node is compared with, which keeps the pass linear.
const MOST_CANDIDATES: usize = 16;

pub fn merge_duplicates(program: &mut Program) -> Result<()> {
    let mut seen: HashMap<Vec<Tensor>, Vec<Tensor>> = HashMap::new();
    program.rewrite(|b, node| {
        if node.has_effect() || node.is_random() || node.outputs.is_empty() {
            b.push(node);
            return Ok(());
        }
        let is_twin = |other: &&Node| {
            let alike = |(a, b): (&Tensor, &Tensor)| a.ty == b.ty && a.is_laid_out_like(b);
            other.primitive == node.primitive && other.outputs.iter().zip(&node.outputs).all(alike)
        };
        let candidates = seen.entry(node.operands().into_iter().cloned().collect()).or_default();
        match candidates.iter().rev().take(MOST_CANDIDATES).filter_map(|y| b.producer(y)).find(is_twin) {
            Some(twin) => node.outputs.iter().zip(twin.outputs.clone()).for_each(|(output, y)| b.assign(output, &y)),
            None => {
                candidates.push(node.outputs[0].clone());
                b.push(node);
            }
        }
        Ok(())
    })
}
