//! The runtime's methods of convolution, and the choice among them.

use sofie_core::builder::Builder;
use sofie_core::code;
use sofie_core::program::Code;
use sofie_runtime::engine::Fault;
use sofie_runtime::kernels::Conv;
use sofie_runtime::kernels::conv::{depthwise, direct, indirect, planar, transposed, winograd};

use super::conv::Layer;
use crate::Options;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    Depthwise,
    Direct,
    Indirect,
    Planar,
    Transposed,
    /// With tiles of this many outputs.
    Winograd(usize),
}

/// Calls the function of this name in the method's module.
macro_rules! dispatch {
    ($method:expr, $function:ident($conv:expr $(, $argument:expr)*)) => {
        match $method {
            Method::Depthwise => depthwise::$function($conv $(, $argument)*),
            Method::Direct => direct::$function($conv $(, $argument)*),
            Method::Indirect => indirect::$function($conv $(, $argument)*),
            Method::Planar => planar::$function($conv $(, $argument)*),
            Method::Transposed => transposed::$function($conv $(, $argument)*),
            Method::Winograd(tile) => winograd::$function($conv, tile $(, $argument)*),
        }
    };
}

impl Method {
    /// The cheapest method that the options allow. `None` if there is none.
    pub fn choose(b: &Builder, layer: &Layer, options: &Options) -> Option<Self> {
        let (conv, weights) = (&layer.shape, &layer.node.inputs[1]);
        let transforms = options.winograd && options.optimize && !options.compact && b.values.is_constant(weights);
        let tiles = (2..=6).filter(|_| transforms).map(Self::Winograd);
        let is_allowed = |method: &Self| {
            // A packed matrix ends in a few spare floats.
            let unpadded = (conv.terms().saturating_mul(conv.filters).saturating_add(16)).saturating_mul(conv.groups);
            (*method == Self::Transposed) == layer.conv.transposed
                && method.suits(conv)
                && (!options.compact || method.packed_len(conv) <= unpadded)
        };
        let all =
            [Self::Depthwise, Self::Indirect, Self::Direct, Self::Planar, Self::Transposed].into_iter().chain(tiles);
        all.filter(is_allowed).min_by(|a, b| a.cycles(conv).total_cmp(&b.cycles(conv)))
    }

    fn suits(self, conv: &Conv) -> bool {
        match self {
            Self::Depthwise => depthwise::suits(conv),
            Self::Direct => direct::suits(conv),
            Self::Indirect | Self::Transposed => !conv.pooled,
            Self::Planar => planar::suits(conv),
            Self::Winograd(tile) => winograd::suits(conv, tile),
        }
    }

    /// Roughly how long the layer takes on a core that does two multiply-adds of 16 floats in a cycle.
    fn cycles(self, conv: &Conv) -> f64 {
        let (pixels, terms) = (conv.pixels() as f64 * conv.groups as f64, conv.terms() as f64);
        let (channels, vectors) = (conv.channels as f64, conv.filters.div_ceil(16) as f64);
        let fetching = self.packed_len(conv) as f64 / 2.0;
        match self {
            Self::Depthwise => 0.0,
            Self::Direct => pixels * (terms * vectors * if terms > 256.0 { 0.7 } else { 0.55 } + channels) + fetching,
            Self::Indirect | Self::Transposed => {
                pixels * (terms * vectors.max(1.4) * 0.52 + conv.taps() as f64 * 4.0) + fetching
            }
            Self::Planar => pixels * (terms * (conv.filters as f64 + 1.0) / 24.0 + channels + 2.0) + fetching,
            Self::Winograd(tile) => {
                let products = winograd::products(conv, tile).unwrap_or(usize::MAX) as f64;
                let transforms = (channels / 16.0).ceil() + vectors;
                products * (channels * vectors.max(1.4) * 0.55 + transforms * 5.0) + fetching
            }
        }
    }

    /// The method's module, as generated code names it.
    pub fn path(self) -> Code {
        match self {
            Self::Depthwise => code!("kernels::conv::depthwise"),
            Self::Direct => code!("kernels::conv::direct"),
            Self::Indirect => code!("kernels::conv::indirect"),
            Self::Planar => code!("kernels::conv::planar"),
            Self::Transposed => code!("kernels::conv::transposed"),
            Self::Winograd(_) => code!("kernels::conv::winograd"),
        }
    }

    pub fn packed_len(self, conv: &Conv) -> usize {
        dispatch!(self, packed_len(conv))
    }

    pub fn pack(self, conv: &Conv, weights: &[f32], packed: &mut [f32]) -> Result<(), Fault> {
        dispatch!(self, pack(conv, weights, packed))
    }

    pub fn scratch_len(self, conv: &Conv) -> usize {
        dispatch!(self, scratch_len(conv))
    }
}
