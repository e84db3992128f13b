//! Calls for `MatMul`.

use sofie_base::ElementType::{F32, F64};
use sofie_base::packing::gemm;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::code::{out, reusable, strided};
use sofie_core::ir::{Epilogue, Node, Tensor};
use sofie_core::{Dim, Result, code};

use super::{Packing, Products, epilogue_code, flops, has_adjacent_columns, no_memory, sizes};

impl Products<'_> {
    pub fn matmul(&mut self, b: &mut Builder, node: &Node, epilogue: &Epilogue) -> Result<()> {
        let (left, right, y) = (&node.inputs[0], &node.inputs[1], &node.outputs[0]);
        let (sizes, batch) = (sizes(left, y), &y.shape[..y.rank() - 2]);
        let finish = || epilogue_code(epilogue, &node.inputs);
        let (code, floats) = if y.ty == F64 {
            let template = "kernels::gemm::matmul_f64(&{}, {}, {}, {}, {})?";
            (code!(template, batch, sizes, strided(left), strided(right), out(y)), 0)
        } else if y.ty != F32 || self.options.compact && b.values.is_constant(right) && is_padded(right) {
            return plain(b, node);
        } else if let Some(packed) = self.panels(b, right) {
            let copied = if has_adjacent_columns(left) { 0 } else { left.count().to_usize().unwrap_or(0) };
            let code = match epilogue.operands(&node.inputs)[1].filter(|_| sizes[1].is_at_most(gemm::DEPTH)) {
                Some(residual) => {
                    let inputs = &node.inputs[..node.inputs.len() - 1];
                    let finish = epilogue_code(&Epilogue { residual: false, ..*epilogue }, inputs);
                    let template = "kernels::gemm::gemm_onto(cx, {}, {}, {}, ({}, {}), {})?";
                    code!(template, sizes, strided(left), &packed, finish, reusable(residual), out(y))
                }
                None => {
                    let template = "kernels::gemm::gemm(cx, {}, {}, {}, {}, {})?";
                    code!(template, sizes, strided(left), &packed, finish(), out(y))
                }
            };
            (code, copied)
        } else {
            let fixed = sizes.each_ref().map(|size| size.to_usize().unwrap_or(0));
            let template = "kernels::gemm::matmul(cx, &{}, {}, {}, {}, {}, {})?";
            (
                code!(template, batch, sizes, strided(left), strided(right), finish(), out(y)),
                gemm::matmul_scratch(fixed),
            )
        };
        b.call(code)?.scratch(Dim::from(floats) * F32.size()).flops(flops(left, y));
        Ok(())
    }

    /// Whether a `Gather` along `axis` names columns of a matrix that a product has in panels.
    pub fn is_tied(&self, gather: &Node, axis: usize) -> bool {
        axis == 0 && gather.inputs[0].rank() == 2 && self.matrices.contains(&gather.inputs[0].transposed())
    }

    /// Reads an embedding from the panels of the layer that it is tied to, so that its table stands once.
    pub fn tied_gather(&mut self, b: &mut Builder, node: &Node) -> Result<()> {
        let (weights, indices, y) = (node.inputs[0].transposed(), &node.inputs[1], &node.outputs[0]);
        let packed = self.panels(b, &weights).ok_or_else(no_memory)?;
        b.call(code!("kernels::gemm::gather_columns({}, {}, {}, {})?", &weights.shape, &packed, indices, out(y)))
            .map(drop)
    }

    /// A constant matrix in panels.
    pub fn panels(&mut self, b: &mut Builder, weights: &Tensor) -> Option<Tensor> {
        let &[k, n] = weights.fixed_shape().filter(|_| self.options.optimize)?.as_slice() else { return None };
        self.packed(b, Packing::Panels, std::slice::from_ref(weights), |b| {
            let (data, layout) = b.values.backing::<f32>(weights)?;
            let mut panels = sofie_core::fallible::zeros(gemm::packed_len(k, n)).ok()?;
            gemm::pack(k, n, layout.over(&data), &mut panels);
            Some(b.vector(panels))
        })
    }
}

/// Whether a matrix would be larger in panels.
fn is_padded(weights: &Tensor) -> bool {
    matches!(weights.fixed_shape().as_deref(), Some(&[k, n]) if gemm::packed_len(k, n) > k.saturating_mul(n))
}

/// The product by plain loops, which take any type of number and weights as they are.
fn plain(b: &mut Builder, node: &Node) -> Result<()> {
    let (left, right, output) = (&node.inputs[0], &node.inputs[1], &node.outputs[0]);
    let y = b.fresh(output.ty, &output.shape)?;
    let code = code!("reference::matmul::matmul({}, {}, {}, {})", sizes(left, &y), left, &right.transposed(), out(&y));
    b.call(code)?.flops(flops(left, &y));
    let y = b.apply_epilogue(node, &y)?;
    b.assign(output, &y);
    Ok(())
}
