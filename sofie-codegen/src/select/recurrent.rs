//! The call for one direction of a recurrent layer.

use sofie_base::ElementType::{F32, F64};
use sofie_base::packing::gemm::packed_len;
use sofie_base::reference::recurrent::{Activation, Cell, Recurrence, recurrent_scratch};
use sofie_core::ir::builder::Builder;
use sofie_core::ir::code::{out, strided};
use sofie_core::ir::{Code, Node, Tensor};
use sofie_core::{Result, code};

use super::product::Products;

const OPERANDS: [&str; 7] =
    ["projected", "weights", "candidate_bias", "peepholes", "lengths", "initial_hidden", "initial_cell"];

pub fn recurrent(b: &mut Builder, products: &mut Products, node: &Node, how: &Recurrence) -> Result<()> {
    let sizes @ [_, batch, hidden] = &node.outputs[0].around(1);
    // The layout of packed weights follows from their size, so that has to be known.
    let ty = if node.inputs[0].ty == F32 && hidden.fixed().is_some() { F32 } else { F64 };
    let mut operands: Vec<(&str, Tensor)> = OPERANDS.into_iter().zip(node.inputs.iter().cloned()).collect();
    if let Cell::Gru { .. } = how.cell {
        let weights = &node.inputs[1];
        operands[1].1 = weights.sliced(1, 0, hidden * 2);
        operands.insert(2, ("candidate_weights", weights.sliced(1, hidden * 2, hidden)));
    }
    let mut fields = code!("sizes: {}, ", sizes.clone());
    for (name, x) in operands {
        if x.is_empty() || name.starts_with("initial") && is_zero(b, &x) {
            continue;
        }
        let x = match x.ty {
            F32 if ty == F32 && name.ends_with("weights") => packed(b, products, &x)?,
            F32 => b.cast(&x, ty)?,
            _ => x,
        };
        fields.append(code!("{}: {}, ", Code::verbatim(name), &x));
    }
    let results: Vec<Tensor> = node.outputs.iter().map(|y| b.fresh(ty, &y.shape)).collect::<Result<_>>()?;
    let function = if ty == F32 { code!("recurrent") } else { code!("recurrent_f64") };
    let template = "kernels::recurrent::{}(cx, &{}, &reference::recurrent::Operands { {} ..Default::default() }, {})?";
    let call = code!(template, function, recurrence(how), fields, results.iter().map(out).collect::<Vec<_>>());
    let scratch = recurrent_scratch(batch.to_usize().unwrap_or(0), hidden.to_usize().unwrap_or(0));
    b.call(call)?.scratch(scratch.saturating_mul(ty.size())).flops(node.inputs[0].count() * hidden * 2);
    for (output, y) in node.outputs.iter().zip(&results) {
        let y = b.cast(y, output.ty)?;
        b.assign(output, &y);
    }
    Ok(())
}

fn is_zero(b: &Builder, x: &Tensor) -> bool {
    b.values.scalars(&x.unbroadcast()).is_some_and(|all| all.iter().all(|element| element.to_f64() == 0.0))
}

/// Weights of fixed sizes in panels. Those that are not constant are packed in each run.
fn packed(b: &mut Builder, products: &mut Products, weights: &Tensor) -> Result<Tensor> {
    let [k, n] = [0, 1].map(|axis| weights.shape[axis].to_usize().unwrap_or(0));
    let pack = |y| code!("kernels::gemm::pack({}, {}, {}, {})", k, n, strided(weights), y);
    products.panels(b, weights).map_or_else(|| b.computed(F32, &[packed_len(k, n).into()], pack), Ok)
}

fn recurrence(how: &Recurrence) -> Code {
    let cell = Code::verbatim(format!("reference::recurrent::Cell::{:?}", how.cell));
    if *how == Recurrence::new(how.cell) {
        return code!("reference::recurrent::Recurrence::new({})", cell);
    }
    let template = "reference::recurrent::Recurrence { cell: {}, activations: {}, clip: {}, reverse: {} }";
    code!(template, cell, how.activations.map(activation), how.clip, how.reverse)
}

fn activation(activation: Activation) -> Code {
    let variant = match activation {
        Activation::Affine(alpha, beta) => code!("Affine({}, {})", alpha, beta),
        Activation::LeakyRelu(alpha) => code!("LeakyRelu({})", alpha),
        Activation::ThresholdedRelu(alpha) => code!("ThresholdedRelu({})", alpha),
        Activation::ScaledTanh(alpha, beta) => code!("ScaledTanh({}, {})", alpha, beta),
        Activation::HardSigmoid(alpha, beta) => code!("HardSigmoid({}, {})", alpha, beta),
        Activation::Elu(alpha) => code!("Elu({})", alpha),
        plain => Code::verbatim(format!("{plain:?}")),
    };
    code!("reference::recurrent::Activation::{}", variant)
}
