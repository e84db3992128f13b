//! The runtime's methods of convolution, and the choice among them.

use sofie_base::Fault;
use sofie_base::packing::bf16;
use sofie_base::packing::conv::Conv;
use sofie_base::packing::conv::{depthwise, direct, dots, indirect, paired, planar, transposed, winograd};
use sofie_base::packing::gemm::{PANEL, STRIP};
use sofie_core::attributes;
use sofie_core::ir::Program;

use super::ConvShape;
use super::cost::cycles;
use crate::Options;
use crate::cpu::fused::FusedConv;

/// Each layer that gets a kernel of its own adds to the time that the model takes to compile.
const MOST_SPECIALISED: usize = 8;
/// The share of the time that a kernel of its own must save.
const LEAST_SAVING: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    Depthwise,
    Direct,
    Dots,
    Indirect,
    Paired { winograd: bool },
    Planar,
    Transposed,
    Winograd { tile: usize },
}

attributes!(Method);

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

/// Chooses the methods of a model's layers.
pub struct Chooser<'a> {
    options: &'a Options,
    /// The layers that get a kernel of their own.
    specialised: Vec<Conv>,
}

impl<'a> Chooser<'a> {
    /// It counts the kernels that earlier passes have given to the layers of `program`.
    pub fn new(program: &Program, options: &'a Options) -> Self {
        let mut chooser = Self { options, specialised: Vec::new() };
        program.body.visit_nodes(&mut |node| {
            if let Some(fused @ &FusedConv { method: Some(method), .. }) = node.get()
                && let Some(shape) = ConvShape::of(fused, &node.outputs[0])
            {
                chooser.count(method, &shape);
            }
        });
        chooser
    }

    fn count(&mut self, method: Method, shape: &ConvShape) {
        if matches!(method, Method::Paired { .. }) && !self.specialised.contains(&shape.estimate()) {
            self.specialised.push(shape.estimate());
        }
    }

    /// The method for a layer that is going to use it. `None` if the options allow none.
    pub fn choose(&mut self, shape: &ConvShape, has_constant_weights: bool) -> Option<Method> {
        let (method, _) = self.cheapest(shape, has_constant_weights)?;
        self.count(method, shape);
        Some(method)
    }

    /// The method that is likely the fastest of those that the options allow, and its cost.
    pub fn cheapest(&self, shape: &ConvShape, has_constant_weights: bool) -> Option<(Method, f64)> {
        use Method::*;
        let (conv, options) = (&shape.estimate(), self.options);
        let is_tuned = options.optimize && !options.compact && has_constant_weights;
        let has_room = self.specialised.len() < MOST_SPECIALISED || self.specialised.contains(conv);
        let is_allowed = |&method: &Method| match method {
            Paired { winograd } => is_tuned && has_room && shape.has_fixed_images() && (options.winograd || !winograd),
            Winograd { .. } => is_tuned && options.winograd,
            _ if options.compact && Indirect.is_in_bf16(shape) => method.is_in_bf16(shape),
            // Every packed matrix ends in a few spare floats.
            _ if options.compact => {
                method.packed_len(conv) / conv.groups <= conv.terms().saturating_mul(conv.filters).saturating_add(PANEL)
            }
            _ => true,
        };
        let plain = [Depthwise, Indirect, Direct, Dots, Planar, Transposed];
        let all = plain.into_iter().chain([false, true].map(|winograd| Paired { winograd }));
        all.chain((2..=6).map(|tile| Winograd { tile }))
            .filter(|&method| (method == Transposed) == shape.transposed && method.suits(conv))
            .filter(is_allowed)
            .map(|method| {
                let share = if matches!(method, Paired { .. }) { 1.0 - LEAST_SAVING } else { 1.0 };
                (method, cycles(method, conv, method.is_in_bf16(shape)) / share)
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

    /// Whether it computes this layer in `bf16`. Only Winograd's smallest tile keeps the errors of that small.
    pub fn is_in_bf16(self, shape: &ConvShape) -> bool {
        let columns = match self {
            Self::Indirect | Self::Transposed => shape.filters,
            Self::Winograd { tile: 2 } if shape.axes[shape.axes.len() - 1].window.kernel.is(3) => {
                (shape.filters - 1) % STRIP + 1
            }
            _ => 0,
        };
        shape.allows_bf16 && bf16::suits(shape.channels, columns)
    }

    /// Whether its kernel applies the activation of an epilogue.
    pub fn activates(self) -> bool {
        matches!(self, Self::Depthwise | Self::Indirect)
    }

    /// The name of the method's module in the runtime.
    pub fn name(self) -> &'static str {
        match self {
            Self::Depthwise => "depthwise",
            Self::Direct => "direct",
            Self::Dots => "dots",
            Self::Indirect => "indirect",
            Self::Paired { .. } => "paired",
            Self::Planar => "planar",
            Self::Transposed => "transposed",
            Self::Winograd { .. } => "winograd",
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
