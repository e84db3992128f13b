//! Drops the nodes whose results nothing reads, and frees the constants that nothing reads.

use super::{Block, Program, Values};

impl Program {
    pub fn drop_dead_code(&mut self) {
        let mut is_read = vec![false; self.values.ids().len()];
        sweep(&mut self.body, &self.values, &mut is_read);
        for id in self.values.ids().filter(|id| !is_read[id.index()]) {
            self.values[id].data = None;
        }
    }
}

fn sweep(block: &mut Block, values: &Values, is_read: &mut [bool]) {
    block.results.iter().for_each(|x| is_read[x.value.index()] = true);
    let mut kept = Vec::with_capacity(block.nodes.len());
    while let Some(mut node) = block.nodes.pop() {
        let is_needed = node.outputs.iter().any(|y| is_read[y.value.index()] && values[y.value].data.is_none());
        if is_needed || node.has_effect() {
            node.blocks_mut().into_iter().for_each(|inner| sweep(inner, values, is_read));
            node.operands().into_iter().for_each(|x| is_read[x.value.index()] = true);
            kept.push(node);
        }
    }
    kept.reverse();
    block.nodes = kept;
}
