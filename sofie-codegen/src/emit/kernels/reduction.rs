//! The calls of the kernels that combine the elements along an axis.

use proc_macro2::TokenStream;
use quote::quote;
use sofie_base::ElementType::F32;
use sofie_core::Dim;
use sofie_core::ir::{ArgReduce, Cumulative, Dft, Norm, Reduce, Reduction, Softmax, Tensor, TopK, inverse};

use crate::cpu::kernels::ByteSum;
use crate::emit::step::Body;
use crate::emit::tokens::{float32, option, variant};

/// The elements that lie outside the last axis of `y` in memory, its size, and the elements inside it.
fn around_last_axis(y: &Tensor) -> [Dim; 3] {
    let order = y.axis_order();
    y.permuted(&order).around(inverse(&order)[y.rank() - 1])
}

impl Body<'_, '_> {
    pub(super) fn reduce(&mut self, Reduce { x, reduction }: &Reduce, y: &Tensor) -> TokenStream {
        let (reduction, from, to, x) = (variant(reduction), self.sizes(&x.shape), self.sizes(&y.shape), self.dense(x));
        let arguments = quote!(reference::reduction::Reduction::#reduction, #x, &#from, &#to, y0);
        match y.ty {
            F32 => quote!(kernels::reduction::reduce(cx.cpu, #arguments)),
            _ => quote!(reference::reduction::reduce(#arguments)),
        }
    }

    pub(super) fn byte_sum(&mut self, ByteSum { x }: &ByteSum, y: &Tensor) -> TokenStream {
        let (from, to, x) = (self.sizes(&x.shape), self.sizes(&y.shape), self.dense(x));
        quote!(kernels::reduction::sum_bytes(cx.cpu, #x, &#from, &#to, y0))
    }

    pub(super) fn arg_reduce(&mut self, ArgReduce { x, axis, largest, last }: &ArgReduce) -> TokenStream {
        let (ty, around, x) = (x.ty, self.sizes(x.around(*axis)), self.dense(x));
        match ty {
            F32 => quote!(kernels::sort::arg_extreme(cx.cpu, #largest, #last, #around, #x, y0)),
            _ => quote!(reference::reduction::arg_extreme(#largest, #last, #around, #x, y0)),
        }
    }

    pub(super) fn cumulative(
        &mut self,
        Cumulative { x, axis, reduction, exclusive, reverse }: &Cumulative,
    ) -> TokenStream {
        let (combine, neutral) = match reduction {
            Reduction::Sum => (quote!(Number::plus), 0),
            Reduction::Product => (quote!(Number::times), 1),
            Reduction::Min | Reduction::Max => unreachable!("no operator has a running extreme"),
        };
        let start = option(exclusive.then(|| self.literal(neutral, x.ty)));
        let (around, x) = (self.sizes(x.around(*axis)), self.dense(x));
        quote!(reference::cumulate::cumulate(#x, #around, #start, #reverse, #combine, y0))
    }

    pub(super) fn top_k(&mut self, TopK { x, largest }: &TopK, y: &Tensor) -> TokenStream {
        let (sizes, x) = (self.sizes([x, y].map(|rows| &rows.shape[rows.rank() - 1])), self.dense(x));
        let function = if y.ty == F32 { quote!(top_k_f32) } else { quote!(top_k) };
        quote!(kernels::sort::#function(cx, #x, #sizes, #largest, y0, y1)?)
    }

    pub(super) fn softmax(&mut self, Softmax { x, log }: &Softmax, y: &Tensor) -> TokenStream {
        let function = if *log { quote!(log_softmax) } else { quote!(softmax) };
        let (around, x) = (self.sizes(around_last_axis(y)), self.unless_reused(x));
        quote!(kernels::reduction::#function(cx.cpu, #around, #x, y0))
    }

    pub(super) fn norm(&mut self, Norm { x, scale, bias, epsilon, centred }: &Norm, y: &Tensor) -> TokenStream {
        let (around, x) = (self.sizes(around_last_axis(y)), self.unless_reused(x));
        let (scale, bias, epsilon) = (self.optional(scale), self.optional(bias), float32(*epsilon));
        let norm =
            quote!(reference::reduction::Norm { centred: #centred, epsilon: #epsilon, scale: #scale, bias: #bias });
        quote!(kernels::reduction::norm(cx.cpu, #around, #norm, #x, y0))
    }

    pub(super) fn dft(&mut self, Dft { x, axis, length, inverse, onesided }: &Dft) -> TokenStream {
        let last = x.rank() - 1;
        let inner: Dim = x.shape[axis + 1..last].iter().product();
        let [length, inputs, inner, parts] =
            [length, &x.shape[*axis], &inner, &x.shape[last]].map(|size| self.size(size));
        let x = self.dense(x);
        let transform = quote! {
            reference::fourier::Transform {
                length: #length, inputs: #inputs, inner: #inner, parts: #parts, inverse: #inverse, onesided: #onesided,
            }
        };
        quote!(kernels::fourier::transform(cx, &#transform, #x, y0)?)
    }
}
