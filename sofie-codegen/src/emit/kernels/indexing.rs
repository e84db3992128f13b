//! The calls of the kernels that move and sample elements.

use proc_macro2::TokenStream;
use quote::quote;
use sofie_base::ElementType::{Bool, Complex64, Complex128};
use sofie_core::Dim;
use sofie_core::ir::{
    Filter, Gather, GridSample, IndexMode, Interpolation, Pad, Reduction, Resize, ResizedAxis, Tensor,
};

use crate::cpu::kernels::{IndexedGather, IndexedScatter, Indexer};
use crate::emit::step::Body;
use crate::emit::tokens::{array, float64, number, option, variant};

impl Body<'_, '_> {
    pub(super) fn gather(&mut self, Gather { x, axis, indices }: &Gather) -> TokenStream {
        let (around, x, indices) = (self.sizes(x.around(*axis)), self.dense(x), self.dense(indices));
        quote!(reference::gather::gather(#x, #around, #indices, y0)?)
    }

    fn indexer(&mut self, Indexer { index, data_shape }: &Indexer) -> TokenStream {
        let indices = &index.indices;
        match index.mode {
            IndexMode::Elements { axis } => {
                let (data_shape, axis) = (self.sizes(data_shape), number(axis));
                let (shape, indices) = (self.sizes(&indices.shape), self.strided(indices));
                quote!(reference::index::Elements::new(#data_shape, #axis, #indices, #shape))
            }
            IndexMode::Slices { batch } => {
                let end = batch + indices.shape[indices.rank() - 1].to_usize().expect("lowering needs the depth too");
                let [batches, width] =
                    [&data_shape[..batch], &data_shape[end..]].map(|sizes| self.size(sizes.iter().product::<Dim>()));
                let (sizes, indices) = (self.sizes(&data_shape[batch..end]), self.dense(indices));
                quote!(reference::index::Slices::new(#batches, #sizes, #width, #indices))
            }
        }
    }

    pub(super) fn indexed_gather(&mut self, IndexedGather { x, indexer }: &IndexedGather) -> TokenStream {
        let (x, indexer) = (self.dense(x), self.indexer(indexer));
        quote!(kernels::index::gather(cx.cpu, #x, #indexer, y0)?)
    }

    pub(super) fn indexed_scatter(&mut self, scatter: &IndexedScatter) -> TokenStream {
        let combine = match (scatter.reduction, scatter.x.ty) {
            (None, _) => quote!(|_, new| new),
            (Some(Reduction::Sum), Complex64 | Complex128) => quote!(reference::index::complex_sum),
            (Some(Reduction::Product), Complex64 | Complex128) => quote!(reference::index::complex_product),
            (Some(Reduction::Max), _) | (Some(Reduction::Sum), Bool) => quote!(Number::greater),
            (Some(Reduction::Min), _) => quote!(Number::lesser),
            (Some(Reduction::Sum), _) => quote!(Number::plus),
            (Some(Reduction::Product), _) => quote!(Number::times),
        };
        let (updates, indexer) = (self.dense(&scatter.updates), self.indexer(&scatter.indexer));
        quote!(kernels::index::scatter(cx.cpu, #updates, #indexer, y0, #combine)?)
    }

    pub(super) fn pad(&mut self, Pad { x, pads, border }: &Pad) -> TokenStream {
        let pads = array(pads.iter().map(|pads| self.sizes(pads)).collect::<Vec<_>>());
        let (border, shape, x) = (variant(border), self.sizes(&x.shape), self.dense(x));
        quote!(reference::pad::pad(reference::pad::Border::#border, #x, &#shape, &#pads, y0)?)
    }

    pub(super) fn resize(&mut self, resize: &Resize, y: &Tensor) -> TokenStream {
        let mut axes = vec![quote!(reference::sampling::ResizeAxis::UNIT); 2 - resize.axes.len()];
        for ResizedAxis { axis, scale, crop } in &resize.axes {
            let coordinates = match crop {
                Some(bounds) => {
                    let [start, end] = bounds.each_ref().map(|bound| self.element(bound));
                    quote!(Crop(#start, #end))
                }
                None => {
                    let name = variant(resize.coordinates);
                    quote!(#name)
                }
            };
            let (old, new) = (self.size(&resize.x.shape[*axis]), self.size(&y.shape[*axis]));
            let scale = option(scale.as_ref().map(|scale| self.element(scale)));
            axes.push(quote!(reference::sampling::ResizeAxis::new(#old, #new, #scale, reference::sampling::Coordinates::#coordinates)));
        }
        let [_, _, channels] = y.around(resize.axes[resize.axes.len() - 1].axis);
        let (x, axes, channels) = (self.dense(&resize.x), array(axes), self.size(channels));
        let outside = self.literal(resize.outside, y.ty);
        match resize.interpolation {
            Interpolation::Nearest(rounding) => {
                let rounding = variant(rounding);
                quote!(kernels::sampling::nearest(cx, #x, #axes, #channels, reference::sampling::Rounding::#rounding, #outside, y0)?)
            }
            Interpolation::Filter(Filter { cubic, antialias, exclude_outside }) => {
                let cubic = option(cubic.map(float64));
                let filter = quote!(reference::sampling::Filter { cubic: #cubic, antialias: #antialias, exclude_outside: #exclude_outside });
                quote!(kernels::sampling::interpolate(cx, #x, #axes, #channels, #filter, #outside, y0)?)
            }
        }
    }

    pub(super) fn grid_sample(
        &mut self,
        GridSample { image, grid, taps, padding, align_corners }: &GridSample,
    ) -> TokenStream {
        let last = image.rank() - 1;
        let (sizes, channels) = (self.sizes(&image.shape[1..last]), self.size(&image.shape[last]));
        let (points, padding) = (self.size(grid.shape[1..last].iter().product::<Dim>()), variant(padding));
        let settings = quote! {
            &reference::sampling::Grid {
                sizes: &#sizes, channels: #channels, points: #points,
                padding: reference::sampling::Padding::#padding, align_corners: #align_corners,
            }
        };
        let (image, grid, count) = (self.dense(image), self.dense(grid), number(*taps));
        match taps {
            1 => quote!(reference::sampling::grid_nearest(#settings, #image, #grid, y0)?),
            _ => quote!(kernels::sampling::grid_sample::<_, #count>(cx, #settings, #image, #grid, y0)?),
        }
    }
}
