//! Replaces each costly function from a byte to a byte by a table, as for the activations of a quantised network.

use sofie_base::ElementType::{I8, U8};
use sofie_core::ir::expr::{Expr, Op};
use sofie_core::ir::{Map, Program, Tensor};
use sofie_core::{Result, records};

use super::split;
use crate::Options;
use crate::cpu::kernels::{Kernel, Properties};

/// A shorter formula is as fast as the table, and a smaller tensor is not worth its 256 bytes.
const FEWEST_OPERATIONS: usize = 6;
const FEWEST_ELEMENTS: i64 = 256;

records! {
    /// For each element, the entry of the table that its bits name. The input and the output lie alike, in any order.
    pub struct ByteTable {
        x: Tensor,
        table: Tensor,
    }
}

impl Properties for ByteTable {}

pub fn tabulate_bytes(program: &mut Program, _: &Options) -> Result<()> {
    program.rewrite(|b, node| {
        let map = node.get::<Map>().filter(|_| !node.outputs[0].count().is_at_most(FEWEST_ELEMENTS));
        let Some((map, [source, result])) = map.and_then(|map| Some((map.clone(), costly_function(&map.expr)?))) else {
            b.push(node);
            return Ok(());
        };
        let (output, order) = (&node.outputs[0], node.outputs[0].axis_order());
        let (function, _) = map.expr.part(result, |at| at == source);
        let bytes = b.vector((0..=u8::MAX).collect()).reinterpreted(map.expr.ops()[source].1);
        let table = b.map_expr(&function, &[bytes])?;
        let x = match map.expr.op(source) {
            Op::Input(input) => {
                b.dense_in(&Tensor { shape: output.shape.clone(), ..map.inputs[input].clone() }, &order)?
            }
            _ => {
                let x = b.fresh_in(map.expr.ops()[source].1, &output.shape, &order)?;
                b.add_into(split(&map, source, &x).0, vec![x.clone()]);
                x
            }
        };
        let is_all = result == map.expr.root();
        let y = if is_all { output.clone() } else { b.fresh_in(table.ty, &output.shape, &order)? };
        let table = b.dense(&table)?;
        b.add_into(Kernel::from(ByteTable { x, table }), vec![y.clone()]);
        if !is_all {
            b.add_into(split(&map, result, &y).1, vec![output.clone()]);
        }
        Ok(())
    })
}

/// What the result of an operation depends on.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Constants,
    /// Only the byte at this position.
    Byte(usize),
    More,
}

/// The positions of two bytes, of which the second is a long function of the first alone.
fn costly_function(expr: &Expr) -> Option<[usize; 2]> {
    let is_byte = |at: usize| matches!(expr.ops()[at].1, U8 | I8);
    let mut sources = Vec::new();
    for (at, &(op, _)) in expr.ops().iter().enumerate() {
        let mut source = if let Op::Input(_) = op { Source::More } else { Source::Constants };
        for operand in op.operands() {
            source = match (source, sources[operand]) {
                (Source::Constants, other) | (other, Source::Constants) => other,
                (own, other) if own == other => own,
                _ => Source::More,
            };
        }
        sources.push(if source == Source::More && is_byte(at) { Source::Byte(at) } else { source });
    }
    (0..expr.ops().len()).rev().filter(|&at| is_byte(at)).find_map(|result| {
        let Source::Byte(source) = sources[result] else { return None };
        let (function, _) = expr.part(result, |at| at == source);
        let operations = function.ops().iter().filter(|(op, _)| !op.operands().is_empty()).count();
        (source != result && operations >= FEWEST_OPERATIONS && !function.can_fail()).then_some([source, result])
    })
}
