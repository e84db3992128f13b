//! Keeps the results of operators on `f16` and `bf16` in `f32` for the operators that read them.
//!
//! Lowering rounds after each operator, as a model's types say. Without those roundings the results are closer to the
//! exact ones, and the later passes see the program of an `f32` model. Only what leaves the model is rounded.

use std::collections::HashMap;

use sofie_base::ElementType::{self, Bf16, F16, F32};

use crate::ir::builder::Builder;
use crate::ir::expr::{Expr, Op};
use crate::ir::{Category, Map, Node, Primitive, Program, Tensor, ValueId};
use crate::{Dim, Result};

fn is_half(ty: ElementType) -> bool {
    matches!(ty, F16 | Bf16)
}

pub fn widen_half_floats(program: &mut Program) -> Result<()> {
    let mut unrounded = Unrounded::default();
    program.rewrite(|b, mut node| {
        match &mut node.primitive {
            Primitive::Map(map) if unrounded.concerns(b, map) => return unrounded.map(b, map, &node.outputs[0]),
            // The weights of a matmul are worth keeping small.
            Primitive::MatMul(matmul) => {
                matmul.a.values = unrounded.widened(b, &matmul.a.values)?;
                if !b.values.is_constant(&matmul.b.values) || matmul.b.values.rank() > 2 {
                    matmul.b.values = unrounded.widened(b, &matmul.b.values)?;
                }
            }
            Primitive::Conv(conv) => {
                conv.x.values = unrounded.widened(b, &conv.x.values)?;
                conv.weights.values = unrounded.widened(b, &conv.weights.values)?;
            }
            Primitive::Concat(_)
            | Primitive::Gather(_)
            | Primitive::GatherIndexed(_)
            | Primitive::Pad(_)
            | Primitive::Resize(_) => {
                return unrounded.movement(b, node);
            }
            _ => {}
        }
        b.push(node);
        Ok(())
    })
}

/// For values of 16 bits: their type, the value of `f32` that they are rounded from, and where they start in that.
#[derive(Default)]
struct Unrounded(HashMap<ValueId, (ElementType, ValueId, Dim)>);

impl Unrounded {
    /// A view that reinterprets the bits has no counterpart.
    fn of(&self, x: &Tensor) -> Option<Tensor> {
        let (_, value, start) = self.0.get(&x.value).filter(|(ty, ..)| *ty == x.ty)?;
        Some(Tensor { value: *value, ty: F32, offset: &x.offset + start, ..x.clone() })
    }

    /// `x` as `f32` if it has 16 bits, and else `x`.
    fn widened(&self, b: &mut Builder, x: &Tensor) -> Result<Tensor> {
        match self.of(x) {
            Some(wide) => Ok(wide),
            None if is_half(x.ty) => b.cast(x, F32),
            None => Ok(x.clone()),
        }
    }

    /// Makes `output` the rounding of `wide`, which lies as it does. That node is dropped if no reader needs 16 bits.
    fn round(&mut self, b: &mut Builder, wide: Tensor, output: &Tensor) -> Result<()> {
        self.0.insert(output.value, (output.ty, wide.value, wide.offset.clone()));
        b.name_like(&wide, output);
        let expr = Expr::build(&[F32], |x| x[0].cast(output.ty))?;
        b.add_into(Map { expr, inputs: vec![wide] }, vec![output.clone()]);
        Ok(())
    }

    /// Whether it computes with 16-bit floats, or moves some that have not been rounded yet.
    fn concerns(&self, b: &Builder, map: &Map) -> bool {
        let has_halves = is_half(map.expr.ty()) || map.inputs.iter().any(|x| is_half(x.ty));
        let converts = map.expr.ops().iter().any(|(op, _)| matches!(op, Op::Cast(_)));
        let is_plain_widening = matches!(map.expr.ops(), [(Op::Input(_), _), (Op::Cast(_), F32)]);
        // What only constants make is stored in 16 bits, as weights are.
        let is_constant = map.inputs.iter().all(|x| b.values.is_constant(x));
        // A comparison or a cast to an integer would turn a small difference into a large one.
        has_halves
            && map.expr.ty().is_float()
            && (converts && !is_plain_widening && !is_constant || map.inputs.iter().any(|x| self.of(x).is_some()))
    }

    fn map(&mut self, b: &mut Builder, map: &Map, output: &Tensor) -> Result<()> {
        let inputs: Vec<Tensor> = map.inputs.iter().map(|x| self.widened(b, x)).collect::<Result<_>>()?;
        let (expr, inputs) = b.simplify_map(&without_halves(&map.expr), &inputs);
        let y = match &inputs[..] {
            [x] if expr.is_identity() && x.is_laid_out_like(output) => x.clone(),
            _ => {
                let y = b.fresh_in(expr.ty(), &output.shape, &output.axis_order())?;
                b.add_into(Map { expr, inputs }, vec![y.clone()]);
                y
            }
        };
        if is_half(output.ty) {
            return self.round(b, y, output);
        }
        b.assign(output, &y);
        Ok(())
    }

    /// A node that only moves elements does so in `f32`, unless it would have to widen a tensor that varies.
    fn movement(&mut self, b: &mut Builder, mut node: Node) -> Result<()> {
        let halves: Vec<&Tensor> = node.operands().into_iter().filter(|x| is_half(x.ty)).collect();
        let is_unrounded = |x: &&Tensor| self.of(x).is_some();
        let is_free = |x: &&Tensor| is_unrounded(x) || b.values.is_constant(&x.unbroadcast());
        if !(halves.iter().any(is_unrounded) && halves.iter().all(is_free)) {
            b.push(node);
            return Ok(());
        }
        for x in node.operands_mut() {
            *x = self.widened(b, x)?;
        }
        let output = &node.outputs[0];
        let y = b.fresh_in(F32, &output.shape, &output.axis_order())?;
        b.add_into(node.primitive.clone(), vec![y.clone()]);
        self.round(b, y, output)
    }
}

/// The expression with `f32` for its inputs and its result where those have 16 bits. A rounding inside it stays.
fn without_halves(expr: &Expr) -> Expr {
    let (mut ops, mut positions) = (Vec::<(Op, ElementType)>::new(), Vec::new());
    for (at, &(op, ty)) in expr.ops().iter().enumerate() {
        let (op, wide) = (op.renumbered(|operand| positions[operand]), if is_half(ty) { F32 } else { ty });
        match op {
            Op::Cast(_) if is_half(ty) && at != expr.root() => ops.extend([(op, ty), (Op::Cast(ops.len()), F32)]),
            Op::Cast(operand) if ops[operand].1 == wide => {
                positions.push(operand);
                continue;
            }
            _ => ops.push((op, wide)),
        }
        positions.push(ops.len() - 1);
    }
    Expr::of_ops(ops).simplified(positions[expr.root()])
}
