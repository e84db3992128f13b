//! One direction of an RNN, a GRU or an LSTM, whose input has already been multiplied by its weights.
//!
//! The cells are written once, over `Arithmetic`: here for single numbers, and in the kernels for vectors.

mod cells;
mod gradient;
mod plain;

pub use cells::{Arithmetic, CellLoop};
pub use gradient::{GradientLoop, GradientOperands};
pub use plain::{gradient, recurrent};

use crate::Fault;

/// The function of a gate, with the `alpha` and the `beta` that it takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activation {
    Relu,
    Tanh,
    Sigmoid,
    Affine(f32, f32),
    LeakyRelu(f32),
    ThresholdedRelu(f32),
    ScaledTanh(f32, f32),
    HardSigmoid(f32, f32),
    Elu(f32),
    Softsign,
    Softplus,
}

/// The kind of cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cell {
    Rnn,
    /// The gates are in the order update, reset, candidate.
    Gru {
        linear_before_reset: bool,
    },
    /// The gates are in the order input, output, forget, candidate.
    Lstm {
        input_forget: bool,
    },
}

impl Cell {
    #[inline]
    pub const fn gates(self) -> usize {
        match self {
            Self::Rnn => 1,
            Self::Gru { .. } => 3,
            Self::Lstm { .. } => 4,
        }
    }

    /// The gates that [`Operands::weights`] serves.
    #[inline]
    pub const fn joint_gates(self) -> usize {
        if matches!(self, Self::Gru { .. }) { 2 } else { self.gates() }
    }

    /// The defaults of ONNX's `f`, `g` and `h`. An RNN uses one, and a GRU two.
    #[inline]
    pub const fn activations(self) -> [Activation; 3] {
        let first = if matches!(self, Self::Rnn) { Activation::Tanh } else { Activation::Sigmoid };
        [first, Activation::Tanh, Activation::Tanh]
    }
}

/// All that the attributes of the operator say about one direction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Recurrence {
    pub cell: Cell,
    pub activations: [Activation; 3],
    /// Bounds what goes into each gate.
    pub clip: Option<f32>,
    pub reverse: bool,
}

impl Recurrence {
    /// Forward, with the default activations.
    pub const fn new(cell: Cell) -> Self {
        Self { cell, activations: cell.activations(), clip: None, reverse: false }
    }
}

/// The operands, all dense. An operand that the cell does not have, or that is left out, is empty.
#[derive(Clone, Copy, Debug, Default)]
pub struct Operands<'a, T> {
    /// `[steps, batch, hidden]`.
    pub sizes: [usize; 3],
    /// `[steps, batch, gates × hidden]`: the input times its weights, plus the biases.
    pub projected: &'a [T],
    /// `[hidden, joint gates × hidden]`.
    pub weights: &'a [T],
    /// `[hidden, hidden]`, for the candidate of a GRU.
    pub candidate_weights: &'a [T],
    /// `[hidden]`: the bias that a GRU adds before its reset gate applies.
    pub candidate_bias: &'a [T],
    /// `[3 × hidden]`, for an LSTM.
    pub peepholes: &'a [T],
    /// `[batch]`: the steps of each sequence. Its later results are zero, and so is the state of an empty one.
    pub lengths: &'a [i32],
    /// `[batch, hidden]` each.
    pub initial_hidden: &'a [T],
    pub initial_cell: &'a [T],
}

/// The elements of scratch memory that a run takes.
#[inline]
pub const fn recurrent_scratch(batch: usize, hidden: usize) -> usize {
    batch.saturating_mul(hidden).saturating_mul(4)
}

impl<T> Operands<'_, T> {
    /// Checks the operands, and the results `[all steps, last hidden state, last cell state]`. A `k × n` matrix of
    /// weights takes `matrix(k, n)` elements.
    pub fn check(&self, cell: Cell, results: &[&mut [T]; 3], matrix: fn(usize, usize) -> usize) -> Result<(), Fault> {
        let [steps, batch, hidden] = self.sizes;
        let state = batch.saturating_mul(hidden);
        let all = state.saturating_mul(steps);
        let required = [
            (self.projected.len(), all.saturating_mul(cell.gates())),
            (self.weights.len(), matrix(hidden, hidden.saturating_mul(cell.joint_gates()))),
            (self.candidate_weights.len(), if matches!(cell, Cell::Gru { .. }) { matrix(hidden, hidden) } else { 0 }),
            (results[0].len(), all),
            (results[1].len(), state),
            (results[2].len(), if matches!(cell, Cell::Lstm { .. }) { state } else { 0 }),
        ];
        let optional = [
            (self.candidate_bias.len(), hidden),
            (self.peepholes.len(), hidden.saturating_mul(3)),
            (self.lengths.len(), batch),
            (self.initial_hidden.len(), state),
            (self.initial_cell.len(), state),
        ];
        if required.iter().chain(optional.iter().filter(|(len, _)| *len > 0)).any(|(len, needed)| len < needed) {
            let sizes = self.sizes.map(|size| size as i64);
            return Err(Fault::new("an operand does not fit {} steps of {} sequences with hidden size {}", &sizes));
        }
        match self
            .lengths
            .iter()
            .take(batch)
            .find(|&&length| !usize::try_from(length).is_ok_and(|length| length <= steps))
        {
            Some(&length) => {
                Err(Fault::new("sequence_lens has {}, but the input has {} steps", &[length.into(), steps as i64]))
            }
            None => Ok(()),
        }
    }
}
