//! The calls of the kernels that multiply matrices.

use proc_macro2::TokenStream;
use quote::quote;
use sofie_base::ElementType::{F32, F64};
use sofie_core::ir::expr::Expr;
use sofie_core::ir::{Precision, Tensor};

use crate::cpu::Epilogue;
use crate::cpu::kernels::*;
use crate::cpu::region::StageKind;
use crate::emit::step::Body;
use crate::emit::tokens::{array, float32, number};

/// The method that adds a clamp to an epilogue or to a layer.
fn clamp(bounds: Option<[f32; 2]>) -> Option<TokenStream> {
    let [low, high] = bounds?.map(float32);
    Some(if bounds == Some([0.0, f32::INFINITY]) { quote!(.relu()) } else { quote!(.clamp(#low, #high)) })
}

impl Body<'_, '_> {
    /// The runtime's `Epilogue`, which has the bias, the residual, the clamp and the activation.
    pub(super) fn epilogue(&mut self, epilogue: &Epilogue) -> TokenStream {
        let bias = epilogue.bias.as_ref().map(|bias| self.dense(bias)).into_iter();
        let residual = epilogue.residual.as_ref().map(|residual| self.dense(residual)).into_iter();
        let clamp = clamp(epilogue.clamp);
        let activation = self.activation(&epilogue.activation);
        quote!(kernels::gemm::Epilogue::NONE #(.bias(#bias))* #(.residual(#residual))* #clamp #activation)
    }

    /// The method that adds an activation to an epilogue or to a layer.
    fn activation(&mut self, activation: &Option<Expr>) -> Option<TokenStream> {
        let formula = self.emitter.formula(StageKind::Lanes, activation.as_ref()?);
        Some(quote!(.then::<#formula>()))
    }

    /// Packed weights of `f32`, or of `bf16`, in which case `precision` says whether the other operand may be rounded.
    pub(super) fn panels(&mut self, packed: &Tensor, precision: Precision) -> TokenStream {
        let words = self.dense(packed);
        match (packed.ty, precision) {
            (F32, _) => quote!(#words),
            (_, Precision::Bf16) => quote!(kernels::bf16::packed(#words)),
            _ => quote!(kernels::bf16::weights_only(#words)),
        }
    }

    pub(super) fn gemm(&mut self, gemm: &Gemm, y: &Tensor) -> TokenStream {
        let (sizes, a, packed) =
            (self.sizes(matmul_sizes(&gemm.a, y)), self.strided(&gemm.a), self.panels(&gemm.packed, gemm.precision));
        if let [residual] = gemm.in_place()[..] {
            let rest = self.epilogue(&Epilogue { residual: None, ..gemm.epilogue.clone() });
            let residual = self.unless_reused(residual);
            return quote!(kernels::gemm::gemm_onto(cx, #sizes, #a, #packed, (#rest, #residual), y0)?);
        }
        let epilogue = self.epilogue(&gemm.epilogue);
        quote!(kernels::gemm::gemm(cx, #sizes, #a, #packed, #epilogue, y0)?)
    }

    /// The batch, `[m, k, n]`, and both operands with their strides.
    fn stacks(&mut self, a: &Tensor, b: &Tensor, y: &Tensor) -> TokenStream {
        let (batch, sizes) = (self.sizes(&y.shape[..y.rank() - 2]), self.sizes(matmul_sizes(a, y)));
        let (a, b) = (self.strided(a), self.strided(b));
        quote!(&#batch, #sizes, #a, #b)
    }

    pub(super) fn batched_gemm(&mut self, BatchedGemm { a, b, epilogue }: &BatchedGemm, y: &Tensor) -> TokenStream {
        let (operands, epilogue) = (self.stacks(a, b, y), self.epilogue(epilogue));
        quote!(kernels::gemm::matmul(cx, #operands, #epilogue, y0)?)
    }

    pub(super) fn typed_gemm(&mut self, TypedGemm { a, b }: &TypedGemm, y: &Tensor) -> TokenStream {
        let (function, operands) =
            (if y.ty == F64 { quote!(matmul_f64) } else { quote!(matmul_i32) }, self.stacks(a, b, y));
        quote!(kernels::gemm::#function(cx.cpu, #operands, y0)?)
    }

    pub(super) fn sparse_gemm(&mut self, SparseGemm { starts, columns, values, x }: &SparseGemm) -> TokenStream {
        let sizes = self.sizes(&x.shape[x.rank() - 2..]);
        let [starts, columns, values, x] = [starts, columns, values, x].map(|x| self.dense(x));
        let matrix = quote!(kernels::sparse::Sparse { starts: #starts, columns: #columns, values: #values });
        quote!(kernels::sparse::matmul(cx.cpu, #matrix, #sizes, #x, y0))
    }

    pub(super) fn pack_int8(&mut self, PackInt8 { b, zero }: &PackInt8) -> TokenStream {
        let (sizes, b) = (self.sizes(&b.shape[b.rank() - 2..]), self.quantized(b, zero));
        quote!(kernels::int8::pack(cx.cpu, #sizes, #b, y0))
    }

    pub(super) fn plain_matmul(&mut self, PlainMatMul { a, b_transposed }: &PlainMatMul, y: &Tensor) -> TokenStream {
        let (sizes, a, b) = (self.sizes(matmul_sizes(a, y)), self.dense(a), self.dense(b_transposed));
        quote!(reference::matmul::matmul(#sizes, #a, #b, y0))
    }

    /// The runtime's `Quantized`.
    pub(super) fn quantized(&mut self, x: &Tensor, zero: &Tensor) -> TokenStream {
        let (ty, x, zero) = (self.element_type(x.ty), self.dense(x), self.element(zero));
        quote!(kernels::int8::Quantized::new::<#ty>(#x, #zero))
    }

    /// The call of the function in an int8 kernel's module that writes what the epilogue asks for. `scales` is the
    /// argument for those of the epilogue.
    pub(super) fn int8_call(
        &mut self,
        operands: TokenStream,
        scales: Option<TokenStream>,
        epilogue: &Epilogue,
    ) -> TokenStream {
        let Some(scales) = scales else { return quote!(sums(cx, #operands, y0)?) };
        let Some(zero) = epilogue.zero_point.as_ref().map(|zero| self.element(zero)) else {
            let rest = self.epilogue(epilogue);
            return quote!(scaled(cx, #operands, #scales, #rest, y0)?);
        };
        let rest = self.epilogue(&Epilogue { residual: None, ..epilogue.clone() });
        let residual = epilogue.residual.as_ref().zip(epilogue.residual_scale.as_ref()).map(|(residual, scale)| {
            let kind = if residual.ty == F32 { quote!(Floats) } else { quote!(Bytes) };
            let (residual, scale) = (self.dense(residual), self.element(scale));
            quote!(.adding(kernels::int8::Residual::#kind(#residual, #scale)))
        });
        quote!(requantized(cx, #operands, #scales, #rest, kernels::int8::Requantized::new(y0, #zero) #residual)?)
    }

    pub(super) fn int8_gemm(&mut self, Int8Gemm { a, zero, packed, epilogue }: &Int8Gemm, y: &Tensor) -> TokenStream {
        let matrices = (a.rank() > 2).then(|| self.size(&a.around(a.rank() - 2)[0])).into_iter();
        let (sizes, a, packed) = (self.sizes(matmul_sizes(a, y)), self.quantized(a, zero), self.dense(packed));
        let scales = epilogue.scales.as_ref().map(|scales| self.dense(scales));
        let scales = scales.map(|scales| quote!(kernels::int8::Scales(1.0, #scales)));
        let call = self.int8_call(quote!(#sizes, #a #(.stacked(#matrices))*, #packed), scales, epilogue);
        quote!(kernels::int8::#call)
    }

    pub(super) fn weight_only_gemm(&mut self, gemm: &WeightOnlyGemm, y: &Tensor) -> TokenStream {
        let format = match gemm.format {
            WeightFormat::F16 => quote!(F16),
            WeightFormat::Quantized { bits, block, has_zeros } => {
                let (block, zeros) = (number(block), has_zeros.then(|| quote!(.with_zeros())));
                if bits == 4 { quote!(nibbles(#block) #zeros) } else { quote!(bytes(#block) #zeros) }
            }
        };
        let (sizes, a) = (self.sizes(matmul_sizes(&gemm.a, y)), self.dense(&gemm.a));
        let (packed, epilogue) = (self.dense(&gemm.packed), self.epilogue(&gemm.epilogue));
        let function = if gemm.rounds_to_int8 { quote!(int8_gemm) } else { quote!(gemm) };
        quote!(kernels::weight_only::#function(cx, #sizes, #a, (kernels::weight_only::Format::#format, #packed), #epilogue, y0)?)
    }

    pub(super) fn pack_panels(&mut self, PackPanels { weights }: &PackPanels) -> TokenStream {
        let (k, n, weights) = (self.size(&weights.shape[0]), self.size(&weights.shape[1]), self.strided(weights));
        quote!(packing::gemm::pack(#k, #n, #weights, y0))
    }

    pub(super) fn gather_columns(&mut self, GatherColumns { packed, shape, indices }: &GatherColumns) -> TokenStream {
        let (shape, packed, indices) = (self.sizes(shape), self.dense(packed), self.dense(indices));
        quote!(kernels::gemm::gather_columns(#shape, #packed, #indices, y0)?)
    }

    /// The item `CHAIN`.
    fn chain_constant(&mut self, layers: &[ChainLayer]) -> TokenStream {
        let layers = array(layers.iter().map(|layer| {
            let (inputs, outputs, clamp) = (number(layer.inputs), number(layer.outputs), clamp(layer.clamp));
            let activation = self.activation(&layer.activation);
            let skipping = layer.skips_zeros.then(|| quote!(.skipping_zeros()));
            quote!(Layer::new(#inputs, #outputs) #clamp #activation #skipping)
        }));
        quote!(const CHAIN: Chain<'static> = Chain::new(&#layers);)
    }

    pub(super) fn dense_chain(&mut self, DenseChain { parts, layers, packed }: &DenseChain, y: &Tensor) -> TokenStream {
        let (chain, rows) = (self.chain_constant(layers), self.size(&y.shape[0]));
        let (method, input) = match &parts[..] {
            [ChainPart { x, indices: None }] => {
                let x = self.strided(x);
                (quote!(run), quote!(#x))
            }
            _ => {
                let parts = array(parts.iter().map(|part| self.chain_part(part)));
                (quote!(run_joined), quote!(&#parts))
            }
        };
        let packed = self.dense(packed);
        quote!(use kernels::chain::{Chain, Layer}; #chain CHAIN.#method(cx, #rows, #input, #packed, y0)?)
    }

    fn chain_part(&mut self, ChainPart { x, indices }: &ChainPart) -> TokenStream {
        let (width, matrix) = (self.size(&x.shape[1]), self.strided(x));
        let gathered = indices.as_ref().map(|indices| {
            let (rows, indices) = (self.size(&x.shape[0]), self.dense(indices));
            quote!(.gathered(#rows, #indices))
        });
        quote!(kernels::chain::Columns::new(#width, #matrix) #gathered)
    }

    pub(super) fn tiny_chain(&mut self, TinyChain { chain, softmax }: &TinyChain, y: &Tensor) -> TokenStream {
        let (constant, softmax) = (
            self.chain_constant(&chain.layers),
            softmax.then(|| {
                quote!(
                    const SOFTMAX: bool = true;
                )
            }),
        );
        let (rows, x, packed) = (self.size(&y.shape[0]), self.strided(&chain.parts[0].x), self.dense(&chain.packed));
        quote! {
            use kernels::chain::{Chain, Layer, tiny};
            struct This;
            impl tiny::Tiny for This { #constant #softmax }
            tiny::run::<This>(cx, #rows, #x, #packed, y0)?
        }
    }
}
