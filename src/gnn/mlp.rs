//! A stack of dense layers, as a model.

use crate::{Dim, ElementType, InitializedTensor, Operator, RModel, Result};

/// What follows a dense layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activation {
    /// Nothing.
    Identity,
    /// `max(x, 0)`
    Relu,
    /// `1 / (1 + e⁻ˣ)`
    Sigmoid,
    /// The hyperbolic tangent.
    Tanh,
    /// `x Φ(x)`, with the exact normal distribution.
    Gelu,
}

/// Dense layers and layer norms over rows of `f32`, in the order in which they are added.
#[derive(Clone, Debug, PartialEq)]
pub struct Mlp {
    model: RModel,
    width: usize,
}

impl Mlp {
    /// The identity on rows of this width.
    pub fn new(width: usize) -> Self {
        let mut model = RModel::new("mlp");
        model.add_input("x0", ElementType::F32, [Dim::param("rows"), width.into()]);
        Self { model, width }
    }

    /// Adds `activation(x × weights + bias)`. The weights have a row for each input, of a number for each of `bias`.
    pub fn layer(self, weights: &[f32], bias: &[f32], activation: Activation) -> Result<Self> {
        let (shape, width) = ([self.width, bias.len()], bias.len());
        let dense = Self { width, ..self }.then("Gemm", &[("weights", &shape, weights), ("bias", &[width], bias)])?;
        match activation {
            Activation::Identity => Ok(dense),
            Activation::Relu => dense.then("Relu", &[]),
            Activation::Sigmoid => dense.then("Sigmoid", &[]),
            Activation::Tanh => dense.then("Tanh", &[]),
            Activation::Gelu => dense.then("Gelu", &[]),
        }
    }

    /// Adds `(x - mean) / √(variance + epsilon) · scale + bias` over each row.
    pub fn layer_norm(self, scale: &[f32], bias: &[f32], epsilon: f32) -> Result<Self> {
        let shape = [self.width];
        let mut normed = self.then("LayerNormalization", &[("scale", &shape, scale), ("bias", &shape, bias)])?;
        let last = normed.model.graph.operators.pop();
        normed.model.graph.operators.extend(last.map(|norm| norm.with("epsilon", epsilon)));
        Ok(normed)
    }

    /// Adds an operator on the last result and on these weights.
    fn then(mut self, op_type: &str, weights: &[(&str, &[usize], &[f32])]) -> Result<Self> {
        let step = self.model.graph.operators.len();
        let mut inputs = vec![format!("x{step}")];
        for &(role, shape, elements) in weights {
            inputs.push(format!("{role}{step}"));
            self.model.add_weight(InitializedTensor::new(format!("{role}{step}"), shape, elements)?);
        }
        let output = format!("x{}", step + 1);
        self.model.add_operator(Operator::new(op_type, inputs.iter().map(String::as_str), [output.as_str()]));
        Ok(self)
    }
}

impl From<Mlp> for RModel {
    fn from(Mlp { mut model, .. }: Mlp) -> Self {
        if model.graph.operators.is_empty() {
            model.add_operator(Operator::new("Identity", ["x0"], ["x1"]));
        }
        model.add_output(format!("x{}", model.graph.operators.len()));
        model
    }
}
