//! The runtime's methods of convolution, and the choice among them.

use sofie_base::Fault;
use sofie_base::packing::conv::Conv;
use sofie_base::packing::conv::{depthwise, direct, dots, indirect, paired, planar, transposed, winograd};
use sofie_base::packing::gemm::PANEL;
use sofie_core::code;
use sofie_core::ir::Code;
use sofie_core::ir::builder::Builder;

use super::Windows;
use super::cost::cycles;
use super::layer::Layer;

/// Each layer that gets a kernel of its own adds to the time that the model takes to compile.
const MOST_SPECIALISED: usize = 8;
/// The share of the time that a kernel of its own must save.
const LEAST_SAVING: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Method {
    Depthwise,
    Direct,
    Dots,
    Indirect,
    Paired { winograd: bool },
    Planar,
    Transposed,
    Winograd { tile: usize },
}

/// Calls the function of this name in the method's module.
macro_rules! dispatch {
    ($method:expr, $function:ident($conv:expr $(, $argument:expr)*)) => {
        match $method {
            Method::Depthwise => depthwise::$function($conv $(, $argument)*),
            Method::Direct => direct::$function($conv $(, $argument)*),
            Method::Dots => dots::$function($conv $(, $argument)*),
            Method::Indirect => indirect::$function($conv $(, $argument)*),
            Method::Paired { winograd } => paired::$function($conv, winograd $(, $argument)*),
            Method::Planar => planar::$function($conv $(, $argument)*),
            Method::Transposed => transposed::$function($conv $(, $argument)*),
            Method::Winograd { tile } => winograd::$function($conv, tile $(, $argument)*),
        }
    };
}

impl Windows<'_> {
    /// The method for a layer that is going to be called. `None` if no kernel is allowed to compute it.
    pub(super) fn choose(&mut self, b: &Builder, layer: &Layer) -> Option<Method> {
        let (method, _) = self.cheapest(b, layer)?;
        if matches!(method, Method::Paired { .. }) && !self.specialised.contains(&layer.shape) {
            self.specialised.push(layer.shape);
        }
        Some(method)
    }

    /// The method that is likely the fastest of those that the options allow, and its cost.
    pub(super) fn cheapest(&self, b: &Builder, layer: &Layer) -> Option<(Method, f64)> {
        use Method::*;
        let (conv, options) = (&layer.shape, self.options);
        let is_tuned = options.optimize && !options.compact && b.values.is_constant(layer.weights);
        let has_room = self.specialised.len() < MOST_SPECIALISED || self.specialised.contains(conv);
        let is_allowed = |&method: &Method| match method {
            Paired { winograd } => is_tuned && has_room && layer.has_fixed_images() && (options.winograd || !winograd),
            Winograd { .. } => is_tuned && options.winograd,
            // Every packed matrix ends in a few spare floats.
            _ if options.compact => {
                method.packed_len(conv) / conv.groups <= conv.terms().saturating_mul(conv.filters).saturating_add(PANEL)
            }
            _ => true,
        };
        let plain = [Depthwise, Indirect, Direct, Dots, Planar, Transposed];
        let all = plain.into_iter().chain([false, true].map(|winograd| Paired { winograd }));
        all.chain((2..=6).map(|tile| Winograd { tile }))
            .filter(|&method| (method == Transposed) == layer.conv.transposed && method.suits(conv))
            .filter(is_allowed)
            .map(|method| {
                let share = if matches!(method, Paired { .. }) { 1.0 - LEAST_SAVING } else { 1.0 };
                (method, cycles(method, conv) / share)
            })
            .min_by(|(_, a), (_, b)| a.total_cmp(b))
    }
}

impl Method {
    fn suits(self, conv: &Conv) -> bool {
        match self {
            Self::Depthwise => depthwise::suits(conv),
            Self::Direct => direct::suits(conv),
            Self::Dots => dots::suits(conv),
            Self::Indirect | Self::Transposed => !conv.pooled,
            Self::Paired { winograd } => paired::suits(conv, winograd),
            Self::Planar => planar::suits(conv),
            Self::Winograd { tile } => winograd::suits(conv, tile),
        }
    }

    /// The method's module, under both `kernels::conv` and `packing::conv`.
    pub fn path(self) -> Code {
        match self {
            Self::Depthwise => code!("depthwise"),
            Self::Direct => code!("direct"),
            Self::Dots => code!("dots"),
            Self::Indirect => code!("indirect"),
            Self::Paired { .. } => code!("paired"),
            Self::Planar => code!("planar"),
            Self::Transposed => code!("transposed"),
            Self::Winograd { .. } => code!("winograd"),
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
