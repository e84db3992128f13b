//! Chooses a kernel for each primitive, and packs its weights. Afterwards only maps, copies, calls and control remain.

mod attention;
mod indexing;
mod product;
mod recurrent;
mod rows;
mod window;

use sofie_core::Result;
use sofie_core::ir::{Primitive, Program};

use crate::Options;

/// Each function is handed a node. It builds what stands for it, and assigns or writes the node's outputs.
pub fn select_kernels(program: &mut Program, options: &Options) -> Result<()> {
    let mut windows = window::Windows::prepare(program, options)?;
    let mut products = product::Products::prepare(program, options)?;
    program.rewrite(|b, node| match &node.primitive {
        Primitive::Iota => indexing::iota(b, &node),
        Primitive::Gather(axis) if products.is_tied(&node, *axis) => products.tied_gather(b, &node),
        Primitive::Gather(axis) => indexing::gather(b, &node, *axis),
        // Products.
        Primitive::MatMul(epilogue) => products.matmul(b, &node, epilogue),
        Primitive::Layers(layers) => products.layers(b, &node, layers),
        Primitive::ByteProduct(product) => products.bytes(b, &node, product),
        Primitive::NarrowProduct(product) => products.narrow(b, &node, product),
        //
        // Windows.
        Primitive::Conv(conv) => windows.conv(b, &node, conv),
        Primitive::ByteConv(conv) => window::byte_conv(b, &node, conv),
        Primitive::Pool(pool) => window::pool(b, &node, pool),
        // Rows.
        Primitive::Attention(how) => attention::attention(b, &node, how),
        Primitive::Recurrent(how) => recurrent::recurrent(b, &mut products, &node, how),
        Primitive::Reduce(reduction) => rows::reduce(b, &node, *reduction),
        Primitive::Softmax { log } => rows::softmax(b, &node, *log),
        Primitive::Norm { epsilon, centred } => rows::norm(b, &node, *epsilon, *centred),
        //
        _ => {
            b.push(node);
            Ok(())
        }
    })
}
