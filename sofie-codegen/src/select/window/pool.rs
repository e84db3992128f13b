//! The call for a pooling.

use sofie_base::ElementType::F32;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::code::{out, signed};
use sofie_core::ir::{Code, Node, Pool, Pooling, axes_code};
use sofie_core::{Dim, Result, code};

use super::{MOST_AXES, fresh_pixels, pixels};

pub fn pool(b: &mut Builder, node: &Node, pool: &Pool) -> Result<()> {
    let (x, y) = (&node.inputs[0], fresh_pixels(b, &node.outputs[0])?);
    let (axes, channels) = (axes_code(&pool.windows, x, &y), &x.shape[1]);
    let operands = code!("{}, {}", pixels(b, x)?, out(&y));
    let after: Vec<Code> = pool.windows.iter().map(|window| signed(&window.pads[1])).collect();
    let counted = (pool.pooling == Pooling::PaddedMean).then(|| code!("&{}", after));
    let (module, shape) = if x.ty == F32 && pool.windows.len() <= MOST_AXES {
        (code!("kernels::pool"), code!("cx, &kernels::Pool::new({}, {}, {})", &x.shape[0], axes, channels))
    } else {
        (code!("reference::pool"), code!("&{}, {}", axes, channels))
    };
    let call = match pool.pooling {
        Pooling::Max => code!("{}::max({}, {})?", module, shape, operands),
        Pooling::Sum => code!("{}::sum({}, {})?", module, shape, operands),
        Pooling::Mean | Pooling::PaddedMean => code!("{}::mean({}, {}, {})?", module, shape, counted, operands),
    };
    b.call(call)?.flops(y.count() * pool.windows.iter().map(|window| &window.kernel).product::<Dim>());
    b.assign(&node.outputs[0], &y);
    Ok(())
}
