//! The call for `Attention`.

use sofie_base::ElementType::F32;
use sofie_base::packing::attention::attention_scratch;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::code::{out, strided};
use sofie_core::ir::{Attention, Node, inverse};
use sofie_core::{Result, code};

pub fn attention(b: &mut Builder, node: &Node, how: &Attention) -> Result<()> {
    let y = &node.outputs[0];
    // The kernel takes the heads in the order in which their results lie, and the queries anywhere among them.
    let (heads, in_memory) = (y.rank() - 2, y.likely_order());
    let order: Vec<usize> = in_memory.iter().copied().filter(|&axis| axis < heads).chain([heads, heads + 1]).collect();
    let interleaved = in_memory[inverse(&in_memory)[heads]..].iter().filter(|&&axis| axis < heads).count();
    let inputs: Vec<_> = node.inputs.iter().map(|x| x.permuted(&order)).collect();
    let (batch, [queries, depth]) = (&inputs[0].shape[..heads], [0, 1].map(|axis| &inputs[0].shape[heads + axis]));
    let [keys, width] = [0, 1].map(|axis| &inputs[2].shape[heads + axis]);

    let template = "reference::attention::Attention { batch: &{}, queries: {}, keys: {}, depth: {}, width: {}, scale: {}, \
                    band: reference::attention::Band::ALL, mask_replaces: {}, nan_to_zero: {}, interleaved: {} }";
    let Attention { scale, mask_replaces, nan_to_zero } = *how;
    let settings = code!(template, batch, queries, keys, depth, width, scale, mask_replaces, nan_to_zero, interleaved);
    let (operands, mask) = ([0, 1, 2].map(|at| strided(&inputs[at])), inputs.get(3).map(strided));
    let scratch = attention_scratch([queries, keys, depth, width].map(|size| size.to_usize().unwrap_or(0)));
    b.call(code!("kernels::attention::attention(cx, &{}, {}, {}, {})?", settings, operands, mask, out(y)))?
        .scratch(scratch.saturating_mul(F32.size()))
        .flops((inputs[0].count() + y.count()) * keys * 2);
    Ok(())
}
