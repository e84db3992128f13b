//! Running sums and products.

use super::axes::Axes;
use super::prelude::*;

operators! {
    "CumSum" => |op| cumulate(op, 0, "plus"),
    "CumProd" => |op| cumulate(op, 1, "times"),
}

/// `method` is one of the runtime's `Number`, and leaves a number as it is when given `neutral`.
fn cumulate(op: &mut Lowering, neutral: i32, method: &'static str) -> Result<Tensor> {
    let x = op.input_of(0, Class::Number)?;
    let axis = op.input(1).and_then(|axis| op.int(&axis))?;
    let (axes, wide) = (Axes::new(op, &[axis], x.rank())?, op.widen(&x)?);
    // The elements before the axis, its size, and the elements after it.
    let around = (0..x.rank()).fold([Dim::ONE; 3], |others, axis| {
        let (is_chosen, sizes) = (axes.has(axis), x.around(axis));
        std::array::from_fn(|part| is_chosen.select(&sizes[part], &others[part]))
    });
    let start = op.get_or("exclusive", false)?.then(|| number(neutral, wide.ty));
    let (is_reversed, method) = (op.get_or("reverse", false)?, Code::verbatim(method));
    let y = op.computed(wide.ty, &x.shape, |y| {
        let template = "reference::cumulate::cumulate({}, {}, {}, {}, Number::{}, {})";
        code!(template, &wide, around, start, is_reversed, method, y)
    })?;
    op.cast(&y, x.ty)
}
