//! Drops the nodes whose results nothing reads, and frees the constants that nothing reads.

use crate::ir::{Block, Program, Values};

pub fn drop_dead_code(program: &mut Program) {
    let mut is_read = vec![false; program.values.ids().len()];
    sweep(&mut program.body, &program.values, &mut is_read);
    for id in program.values.ids().filter(|id| !is_read[id.index()]) {
        program.values[id].data = None;
    }
}

fn sweep(block: &mut Block, values: &Values, is_read: &mut [bool]) {
    block.results.iter().for_each(|x| is_read[x.value.index()] = true);
    block.nodes.reverse();
    block.nodes.retain_mut(|node| {
        let is_live = node.has_effect()
            || node.outputs.iter().any(|y| is_read[y.value.index()] && values[y.value].data.is_none());
        if is_live {
            node.blocks_mut().iter_mut().for_each(|inner| sweep(inner, values, is_read));
            node.inputs.iter().for_each(|x| is_read[x.value.index()] = true);
        }
        is_live
    });
    block.nodes.reverse();
}
