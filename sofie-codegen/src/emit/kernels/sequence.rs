//! The calls of the kernels for attention and for recurrent layers.

use proc_macro2::TokenStream;
use quote::quote;
use sofie_base::ElementType::F32;
use sofie_core::ir::{Activation, Attention, Band, Cell, Precision, Recurrence, RecurrentGradient, Tensor};

use crate::cpu::kernels::{RecurrentCells, TiledAttention};
use crate::emit::step::Body;
use crate::emit::tokens::{array, float32, ident, number, option, variant};

impl Body<'_, '_> {
    pub(super) fn attention(&mut self, kernel: &TiledAttention) -> TokenStream {
        let Attention { queries, keys, values, mask, scale, band, mask_replaces, nan_to_zero, .. } = &kernel.attention;
        let batch = self.sizes(&queries.shape[..queries.rank() - 2]);
        let [query_count, key_count, depth, width] = kernel.sizes().map(|size| self.size(size));
        let (scale, band, interleaved) = (float32(*scale), self.band(band), number(kernel.interleaved));
        let settings = quote! {
            reference::attention::Attention {
                batch: &#batch, queries: #query_count, keys: #key_count, depth: #depth, width: #width, scale: #scale,
                band: #band, mask_replaces: #mask_replaces, nan_to_zero: #nan_to_zero, interleaved: #interleaved,
            }
        };
        let operands = array([queries, keys, values].map(|x| self.strided(x)));
        let mask = option(mask.as_ref().map(|mask| self.strided(mask)));
        let is_rounded = kernel.attention.precision == Precision::Bf16;
        let function = if is_rounded { quote!(attention_bf16) } else { quote!(attention) };
        quote!(kernels::attention::#function(cx, &#settings, #operands, #mask, y0)?)
    }

    /// The runtime's `Band`, which counts from one of the two bounds.
    fn band(&mut self, Band { lowest, highest }: &Band) -> TokenStream {
        let Some(first) = highest.as_ref().or(lowest.as_ref()) else { return quote!(reference::attention::Band::ALL) };
        let before = option(lowest.as_ref().map(|lowest| self.size(first - lowest)));
        let (first, after) = (self.signed(first), option(highest.as_ref().map(|_| number(0))));
        quote!(reference::attention::Band { first: #first, before: #before, after: #after })
    }

    pub(super) fn recurrent(
        &mut self,
        RecurrentCells { layer, candidate_weights }: &RecurrentCells,
        y: &Tensor,
    ) -> TokenStream {
        let operands = [
            ("projected", Some(&layer.projected)),
            ("weights", Some(&layer.weights)),
            ("candidate_weights", candidate_weights.as_ref()),
            ("candidate_bias", layer.candidate_bias.as_ref()),
            ("peepholes", layer.peepholes.as_ref()),
            ("lengths", layer.lengths.as_ref()),
            ("initial_hidden", layer.initial_hidden.as_ref()),
            ("initial_cell", layer.initial_cell.as_ref()),
        ];
        let (sizes, recurrence) = (self.sizes(&y.shape), recurrence(&layer.recurrence));
        let fields = operands.into_iter().filter_map(|(name, x)| {
            let (name, x) = (ident(name), self.dense(x?));
            Some(quote!(#name: #x))
        });
        let operands = quote!(reference::recurrent::Operands { sizes: #sizes, #(#fields,)* ..Default::default() });
        let function = if y.ty == F32 { quote!(recurrent) } else { quote!(recurrent_f64) };
        quote!(kernels::recurrent::#function(cx, &#recurrence, &#operands, [y0, y1, y2])?)
    }

    pub(super) fn recurrent_gradient(&mut self, op: &RecurrentGradient) -> TokenStream {
        let (cell, sizes) = (cell(op.recurrence.cell), self.sizes(&op.seeds.shape));
        let [inputs, earlier, weights, seeds, last_hidden, last_cell] =
            [&op.inputs, &op.earlier, &op.weights, &op.seeds, &op.last_hidden, &op.last_cell].map(|x| self.dense(x));
        let operands = quote!(reference::recurrent::GradientOperands {
            cell: #cell,
            sizes: #sizes,
            inputs: #inputs,
            earlier: #earlier,
            weights: #weights,
            seeds: #seeds,
            last: [#last_hidden, #last_cell],
        });
        quote!(kernels::recurrent::gradient(cx.cpu, &#operands, [y0, y1, y2, y3])?)
    }
}

fn cell(cell: Cell) -> TokenStream {
    let variant = match cell {
        Cell::Rnn => quote!(Rnn),
        Cell::Gru { linear_before_reset } => quote!(Gru { linear_before_reset: #linear_before_reset }),
        Cell::Lstm { input_forget } => quote!(Lstm { input_forget: #input_forget }),
    };
    quote!(reference::recurrent::Cell::#variant)
}

fn recurrence(recurrence: &Recurrence) -> TokenStream {
    let cell = cell(recurrence.cell);
    if *recurrence == Recurrence::new(recurrence.cell) {
        return quote!(reference::recurrent::Recurrence::new(#cell));
    }
    let (activations, clip, reverse) =
        (array(recurrence.activations.map(activation)), option(recurrence.clip.map(float32)), recurrence.reverse);
    quote!(reference::recurrent::Recurrence { cell: #cell, activations: #activations, clip: #clip, reverse: #reverse })
}

fn activation(activation: Activation) -> TokenStream {
    let (name, parameters) = match activation {
        Activation::Affine(alpha, beta) => ("Affine", vec![alpha, beta]),
        Activation::LeakyRelu(alpha) => ("LeakyRelu", vec![alpha]),
        Activation::ThresholdedRelu(alpha) => ("ThresholdedRelu", vec![alpha]),
        Activation::ScaledTanh(alpha, beta) => ("ScaledTanh", vec![alpha, beta]),
        Activation::HardSigmoid(alpha, beta) => ("HardSigmoid", vec![alpha, beta]),
        Activation::Elu(alpha) => ("Elu", vec![alpha]),
        plain => {
            let name = variant(plain);
            return quote!(reference::recurrent::Activation::#name);
        }
    };
    let (name, parameters) = (ident(name), parameters.into_iter().map(float32));
    quote!(reference::recurrent::Activation::#name(#(#parameters),*))
}
