//! The steps that visit each element once: copies and maps.

use sofie_core::Result;
use sofie_core::ir::expr::Expr;
use sofie_core::ir::{Tensor, merge_axes};

use super::scalar;
use super::step::Body;

/// From about this many elements on, a copy may use threads.
const LARGE_COPY: i64 = 1 << 16;
/// From about this many elements on, a map repays being compiled for each instruction set.
const LARGE_MAP: i64 = 2048;

/// The inputs and then the output, with as few axes as can be, in the order of the output's memory.
fn simplified(inputs: &[Tensor], y: &Tensor) -> (Vec<Tensor>, Tensor) {
    let order = y.memory_order().unwrap_or_else(|| y.likely_order());
    let in_order = |x: &Tensor| Tensor { shape: y.shape.clone(), ..x.clone() }.permuted(&order);
    let mut all: Vec<Tensor> = [y].into_iter().chain(inputs).map(in_order).collect();
    merge_axes(&mut all);
    let y = all.remove(0);
    (all, y)
}

impl Body<'_, '_> {
    pub fn copy(&mut self, x: &Tensor, y: &Tensor) -> Result<String> {
        let (inputs, y) = simplified(std::slice::from_ref(x), y);
        let (x, offset) = (&inputs[0], self.size(&y.offset, "offset")?);
        if y.is_empty() {
            return Ok(String::new());
        }
        if x.is_dense() && y.is_dense() && y.count().estimate() < LARGE_COPY {
            let x = self.dense(x)?;
            return Ok(format!("y0[{offset}..][..{x}.len()].copy_from_slice({x});"));
        }
        let (shape, x, strides) = (self.list(&y.shape, "size")?, self.strided(x)?, self.list(&y.strides, "signed")?);
        Ok(format!("kernels::copy(cx.cpu, &{shape}, {x}, y0, {offset}, &{strides});"))
    }

    /// `reused` is the input that the output holds at the start.
    pub fn map(&mut self, expr: &Expr, inputs: &[Tensor], reused: Option<usize>, y: &Tensor) -> Result<String> {
        let (inputs, y) = simplified(&inputs[..expr.arity()], y);
        let shape = self.list(&y.shape, "size")?;
        let operand = |(at, x)| (reused != Some(at)).then(|| self.strided(x)).transpose();
        let operands: Vec<Option<String>> = inputs.iter().enumerate().map(operand).collect::<Result<_>>()?;
        if expr.is_vector() {
            let operands: Vec<String> =
                operands.iter().map(|x| x.as_ref().map_or("None".into(), |x| format!("Some({x})"))).collect();
            let (lanes, operands) = (self.emitter.lanes(expr), operands.join(", "));
            return Ok(format!("kernels::map::<{lanes}, {}>(cx.cpu, &{shape}, [{operands}], y0);", inputs.len()));
        }
        expr.ops().iter().for_each(|&(_, ty)| self.emitter.uses_type(ty));
        let (mut rows, mut elements) = (String::new(), Vec::new());
        for (input, operand) in inputs.iter().zip(operands) {
            let (method, index) = match input.strides.last().map_or(Some(0), |stride| stride.fixed()) {
                Some(0) => ("first", ""),
                Some(1) => ("all", "[i]"),
                _ => ("each", "(i)"),
            };
            rows.extend(operand.as_ref().map(|x| format!("let {x} = row.{method}({x});")));
            elements.push(operand.map_or("*y".into(), |x| x + index));
        }
        let [statements, result] = scalar::statements(expr, |input| elements[input].clone());
        let fill = format!(
            "|row, y| {{ {rows} for (i, y) in y.iter_mut().enumerate() {{ {statements} *y = {result}; }} Ok(()) }}"
        );
        Ok(match y.count().estimate() {
            ..LARGE_MAP => format!("reference::map::rows(&{shape}, y0, {fill})?;"),
            _ => format!("kernels::map_rows(cx.cpu, &{shape}, y0, #[inline(always)] {fill})?;"),
        })
    }
}
