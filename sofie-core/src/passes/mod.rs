//! Passes that simplify a program and keep its meaning. Each takes time in proportion to the program.

mod affine;
mod atan2;
mod attention;
mod band;
mod conv_padding;
mod conv_scales;
mod dense_scales;
mod duplicates;
mod fold;
mod half_floats;
mod invariants;
mod normalization;
mod quantized_conv;
mod quantized_matmul;
mod rotary;
mod term;

use crate::Result;
use crate::ir::Program;

/// A named step from one program to the next.
#[derive(Clone, Copy, Debug)]
pub struct Pass {
    pub name: &'static str,
    pub run: fn(&mut Program) -> Result<()>,
}

/// Those that restore a meaning which an exporter has lost. They run first, with or without optimisation.
pub const REQUIRED: &[Pass] = &[Pass { name: "recognize-atan2", run: atan2::recognize_atan2 }];

/// In the order in which they run.
pub const PASSES: &[Pass] = &[
    Pass { name: "widen-half-floats", run: half_floats::widen_half_floats },
    Pass { name: "merge-duplicates", run: duplicates::merge_duplicates },
    // These come before folding, which would dequantise the weights for good.
    Pass { name: "keep-matmuls-quantized", run: quantized_matmul::keep_matmuls_quantized },
    Pass { name: "fold-conv-padding", run: conv_padding::fold_conv_padding },
    Pass { name: "keep-convs-quantized", run: quantized_conv::keep_convs_quantized },
    Pass { name: "fold-constants", run: fold::fold_constants },
    Pass { name: "recognize-normalization", run: normalization::recognize_normalization },
    Pass { name: "recognize-attention", run: attention::recognize_attention },
    Pass { name: "recognize-rotary", run: rotary::recognize_rotary },
    Pass { name: "fold-conv-scales", run: conv_scales::fold_conv_scales },
    Pass { name: "fold-dense-scales", run: dense_scales::fold_dense_scales },
    Pass { name: "hoist-invariants", run: invariants::hoist_invariants },
];
