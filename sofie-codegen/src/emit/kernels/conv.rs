//! The calls of the kernels of convolution and pooling.

use proc_macro2::TokenStream;
use quote::quote;
use sofie_base::ElementType::F32;
use sofie_core::Dim;
use sofie_core::ir::{Pool, Pooling, Precision, Tensor, Window};

use crate::cpu::conv::{ConvShape, MOST_AXES, Method, SlidingAxis};
use crate::cpu::kernels::{ConvStage, FastConv, Int8Conv, OverlapAdd, PackConv, PlainConv, SeparableConv};
use crate::emit::step::Body;
use crate::emit::tokens::{array, ident, number, option};

impl Body<'_, '_> {
    /// The runtime's `[Axis; N]`.
    fn axes(&mut self, axes: &[SlidingAxis]) -> TokenStream {
        array(axes.iter().map(|SlidingAxis { input, output, window }| {
            let [input, output, kernel] = [input, output, &window.kernel].map(|size| self.size(size));
            let pad = self.signed(&window.pads[0]);
            let [stride, dilation] =
                [window.stride, window.dilation].map(|step| (step != 1).then(|| self.size(step)).into_iter());
            quote!(kernels::Axis::new(#input, #output, #kernel, #pad) #(.stride(#stride))* #(.dilation(#dilation))*)
        }))
    }

    /// The same for windows that lead from one list of spatial sizes to another.
    pub(super) fn windows(&mut self, windows: &[Window], inputs: &[Dim], outputs: &[Dim]) -> TokenStream {
        self.axes(&SlidingAxis::all(windows, inputs, outputs))
    }

    /// The runtime's `Conv`.
    pub(super) fn conv_shape(&mut self, shape: &ConvShape) -> TokenStream {
        let (batch, axes) = (self.size(&shape.batch), self.axes(&shape.axes));
        let (channels, filters) = (self.size(shape.channels), self.size(shape.filters));
        let groups = (shape.groups != 1).then(|| self.size(shape.groups)).into_iter();
        let pooled = shape.pooled.then(|| quote!(.pooled()));
        quote!(kernels::Conv::new(#batch, #axes, #channels, #filters) #(.groups(#groups))* #pooled)
    }

    /// The packed weights and the epilogue, as two arguments.
    fn stage(&mut self, stage: &ConvStage) -> TokenStream {
        let (packed, epilogue) = (self.panels(&stage.packed, Precision::Bf16), self.epilogue(&stage.epilogue));
        quote!(#packed, #epilogue)
    }

    pub(super) fn fast_conv(&mut self, FastConv { x, stage, method, channels_first }: &FastConv) -> TokenStream {
        let (x, operands, module) = (self.dense(x), self.stage(stage), ident(method.name()));
        if let Method::Paired { winograd } = method {
            let (one_image, batch) =
                (self.conv_shape(&ConvShape { batch: Dim::ONE, ..stage.shape.clone() }), self.size(&stage.shape.batch));
            let winograd = winograd.then(|| {
                quote!(
                    const WINOGRAD: bool = true;
                )
            });
            let channels_first = channels_first.then(|| {
                quote!(
                    const CHANNELS_FIRST: bool = true;
                )
            });
            return quote! {
                use kernels::conv::paired::{Layer, run};
                struct This;
                impl Layer for This { const CONV: kernels::Conv = #one_image; #winograd #channels_first }
                run::<This>(cx, #batch, #x, #operands, y0)?
            };
        }
        let shape = self.conv_shape(&stage.shape);
        let tile = if let Method::Winograd { tile } = *method { Some(number(tile)) } else { None }.into_iter();
        quote!(kernels::conv::#module::run(cx, &#shape, #(#tile,)* #x, #operands, y0)?)
    }

    pub(super) fn plain_conv(&mut self, PlainConv { x, weights, axes, transposed }: &PlainConv) -> TokenStream {
        let function = if *transposed { quote!(convolve_transposed) } else { quote!(convolve) };
        let (axes, sizes) = (self.axes(axes), self.sizes(&weights.shape[weights.rank() - 3..]));
        let (x, weights) = (self.dense(x), self.dense(weights));
        quote!(reference::conv::#function(&#axes, #sizes, #x, #weights, y0)?)
    }

    pub(super) fn int8_conv(&mut self, Int8Conv { x, zero, stage }: &Int8Conv) -> TokenStream {
        let (shape, x, packed) = (self.conv_shape(&stage.shape), self.quantized(x, zero), self.dense(&stage.packed));
        let scales = stage.epilogue.scales.as_ref().map(|scales| self.dense(scales));
        let call = self.int8_call(quote!(&#shape, #x, #packed), scales.map(|scales| quote!(#scales)), &stage.epilogue);
        quote!(kernels::conv::int8::#call)
    }

    pub(super) fn separable_conv(
        &mut self,
        SeparableConv { x, expand, depthwise, project }: &SeparableConv,
    ) -> TokenStream {
        let (shape, x) = (self.conv_shape(&depthwise.shape), self.dense(x));
        let mut pointwise = |stage: &ConvStage, outer_channels: usize| {
            let (channels, operands) = (self.size(outer_channels), self.stage(stage));
            quote!(kernels::conv::separable::Stage::new(#channels, #operands))
        };
        let expand = option(expand.as_ref().map(|stage| pointwise(stage, stage.shape.channels)));
        let project = option(project.as_ref().map(|stage| pointwise(stage, stage.shape.filters)));
        let depthwise = self.stage(depthwise);
        quote!(kernels::conv::separable::run(cx, &#shape, #x, #expand, (#depthwise), #project, y0)?)
    }

    pub(super) fn overlap_add(&mut self, OverlapAdd { x, weights, shape }: &OverlapAdd) -> TokenStream {
        let (shape, x) = (self.conv_shape(shape), self.dense(x));
        match weights.as_ref().map(|weights| self.dense(weights)) {
            Some(weights) => quote!(kernels::conv::overlap::depthwise(cx, &#shape, #x, #weights, y0)?),
            None => quote!(kernels::conv::overlap::col2im(cx, &#shape, #x, y0)?),
        }
    }

    pub(super) fn pack_conv(&mut self, PackConv { weights, shape, method }: &PackConv) -> TokenStream {
        let (module, shape, weights) = (ident(method.name()), self.conv_shape(shape), self.dense(weights));
        quote!(packing::conv::#module::pack(&#shape, #weights, y0)?)
    }

    pub(super) fn pool(&mut self, Pool { x, windows, pooling }: &Pool, y: &Tensor) -> TokenStream {
        let (axes, channels) = (self.windows(windows, &x.shape[2..], &y.shape[2..]), self.size(&x.shape[1]));
        let (module, shape) = if x.ty == F32 && windows.len() <= MOST_AXES {
            let batch = self.size(&x.shape[0]);
            (quote!(kernels::pool), quote!(cx, &kernels::Pool::new(#batch, #axes, #channels)))
        } else {
            (quote!(reference::pool), quote!(&#axes, #channels))
        };
        let x = self.dense(x);
        match pooling {
            Pooling::Max => quote!(#module::max(#shape, #x, y0)?),
            Pooling::Sum => quote!(#module::sum(#shape, #x, y0)?),
            Pooling::Mean => quote!(#module::mean(#shape, None, #x, y0)?),
            Pooling::PaddedMean => {
                let pads_after = array(windows.iter().map(|window| self.signed(&window.pads[1])));
                quote!(#module::mean(#shape, Some(&#pads_after), #x, y0)?)
            }
        }
    }
}
