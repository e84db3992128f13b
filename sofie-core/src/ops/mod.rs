//! The operators. Each is one function in the file of its family, and one line in that file's table.

mod activation;
mod arithmetic;
mod attention;
mod axes;
mod boxes;
mod cast;
mod columns;
mod constant;
mod control;
mod convolution;
mod cumulative;
mod einsum;
mod gather;
mod gguf;
mod gradient;
mod hash;
mod linalg;
mod linear;
mod loss;
mod math;
mod ml;
mod ngrams;
mod normalization;
mod optional;
mod packing;
mod pad;
mod pooling;
mod quantize_linear;
mod quantized_layers;
mod quantized_lstm;
mod quantized_matmul;
mod random;
mod recurrent;
mod reduce;
mod reshape;
mod resize;
mod sampling;
mod scatter;
mod search;
mod sequence;
mod signal;
mod skip_norm;
mod slice;
mod softmax;
mod strings;
mod weight_only;
mod windows;

use std::collections::BTreeMap;
use std::sync::LazyLock;

pub(crate) use activation::activate;

use crate::lower::{Items, Lowering};
use crate::{Error, Operator, Result};

/// Every family's table.
const FAMILIES: &[&[Entry]] = &[
    // In alphabetical order.
    activation::OPERATORS,
    arithmetic::OPERATORS,
    attention::OPERATORS,
    boxes::OPERATORS,
    cast::OPERATORS,
    columns::OPERATORS,
    constant::OPERATORS,
    control::OPERATORS,
    convolution::OPERATORS,
    cumulative::OPERATORS,
    einsum::OPERATORS,
    gather::OPERATORS,
    gguf::OPERATORS,
    gradient::OPERATORS,
    hash::OPERATORS,
    linalg::OPERATORS,
    linear::OPERATORS,
    loss::OPERATORS,
    math::OPERATORS,
    ml::OPERATORS,
    ngrams::OPERATORS,
    normalization::OPERATORS,
    optional::OPERATORS,
    packing::OPERATORS,
    pad::OPERATORS,
    pooling::OPERATORS,
    quantize_linear::OPERATORS,
    quantized_layers::OPERATORS,
    quantized_lstm::OPERATORS,
    quantized_matmul::OPERATORS,
    random::OPERATORS,
    recurrent::OPERATORS,
    reduce::OPERATORS,
    reshape::OPERATORS,
    resize::OPERATORS,
    sampling::OPERATORS,
    scatter::OPERATORS,
    search::OPERATORS,
    sequence::OPERATORS,
    signal::OPERATORS,
    skip_norm::OPERATORS,
    slice::OPERATORS,
    softmax::OPERATORS,
    strings::OPERATORS,
    weight_only::OPERATORS,
];

/// Each domain, with the oldest and the newest version that sofie knows.
pub const DOMAINS: [(&str, i64, i64); 5] = [
    ("", 1, 29),
    ("ai.onnx.ml", 1, 5),
    ("ai.onnx.preview", 1, 1),
    ("ai.onnx.preview.training", 1, 1),
    ("com.microsoft", 1, 1),
];

/// An operator that sofie compiles.
pub struct Entry {
    pub domain: &'static str,
    pub name: &'static str,
    pub lower: fn(&mut Lowering) -> Result<Items>,
}

/// Defines a family's table. A function gives a `Tensor`, an `Item`, or an array or `Vec` of either.
macro_rules! operators {
    ($($name:literal $(in $domain:literal)? => $lower:expr,)*) => {
        pub(super) const OPERATORS: &[$crate::ops::Entry] =
            &[$($crate::ops::Entry { domain: concat!($($domain)?), name: $name, lower: |op| op.with($lower) }),*];
    };
}
use operators;

/// What the file of a family needs.
#[allow(unused_imports)]
mod prelude {
    pub(super) use sofie_base::ElementType::{self, Bool, F32, F64, I8, I32, I64, U8};

    pub(super) use super::operators;
    pub(super) use crate::ir::expr::{Binary, Elem, Scalar, Unary};
    pub(super) use crate::ir::{self, Category, Class, Reduction, Tensor};
    pub(super) use crate::lower::{Item, Lowering, checked_axis};
    pub(super) use crate::{Dim, Error, Result, bail, ensure};
}

static TABLE: LazyLock<BTreeMap<[&str; 2], &Entry>> =
    LazyLock::new(|| FAMILIES.iter().copied().flatten().map(|entry| ([entry.domain, entry.name], entry)).collect());

/// Every operator, by domain and then by name.
pub fn all() -> impl Iterator<Item = &'static Entry> {
    TABLE.values().copied()
}

pub(crate) fn find(node: &Operator) -> Option<&'static Entry> {
    let table: &BTreeMap<[&str; 2], &'static Entry> = &TABLE;
    table.get(&[canonical(&node.domain), &node.op_type]).copied()
}

/// The default domain has two names.
pub(crate) fn canonical(domain: &str) -> &str {
    if domain == "ai.onnx" { "" } else { domain }
}

/// The version of a domain that a model imports, if sofie knows what its operators mean in it.
pub(crate) fn version(domain: &str, imported: Option<i64>) -> Result<i64> {
    let (_, oldest, newest) = DOMAINS.into_iter().find(|(name, ..)| *name == domain).unwrap_or_default();
    let name = if domain.is_empty() { "ai.onnx" } else { domain };
    match imported {
        Some(version) if (oldest..=newest).contains(&version) => Ok(version),
        Some(version) => Err(Error::unsupported(format!(
            "the model uses opset {version} of {name}, but sofie knows {oldest} to {newest}"
        ))
        .with_help("export the model with one of those opsets")),
        None => Err(Error::invalid(format!("the model imports no opset for {name}"))),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    #[test]
    fn no_operator_is_registered_twice() {
        let mut seen = HashSet::new();
        for entry in super::FAMILIES.iter().copied().flatten() {
            assert!(seen.insert([entry.domain, entry.name]), "{:?} has {} twice", entry.domain, entry.name);
        }
    }
}
