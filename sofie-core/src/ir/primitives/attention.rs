//! The layers that relate the steps of a sequence: attention, and recurrent cells.

pub use sofie_base::reference::recurrent::{Activation, Cell, Recurrence};

use crate::ir::{Precision, Tensor};
use crate::{Dim, attributes, records};

records! {
    /// `softmax(scale · Q Kᵀ + mask) V` in `f32`. The output's last axis is its innermost.
    pub struct Attention {
        /// `[batch…, queries, depth]`. The heads are among the batch's axes.
        queries: Tensor,
        /// `[batch…, keys, depth]`
        keys: Tensor,
        /// `[batch…, keys, width]`
        values: Tensor,
        /// `[batch…, queries, keys]`
        mask: Option<Tensor>,
        scale: f32,
        /// The keys that each query sees. The others count as if `-∞` were added to their scores.
        band: Band,
        /// How many heads of queries share a head of keys and values, if several do. Those two are broadcast views.
        group: Option<Dim>,
        /// Whether the mask takes the place of the score wherever it is not 0, and is not added.
        mask_replaces: bool,
        /// Whether weights that are NaN count as 0.
        nan_to_zero: bool,
        /// It is never `Int8`.
        precision: Precision,
    }

    /// Bounds on `key - query`, both included. Causal attention has the upper one, and a sliding window both.
    #[derive(Default)]
    pub struct Band {
        lowest: Option<Dim>,
        /// It is never below `lowest`.
        highest: Option<Dim>,
    }

    /// One direction of an RNN, a GRU or an LSTM. The outputs are the hidden states of all steps, the last hidden state,
    /// and the last cell state, which only an LSTM does not leave empty.
    pub struct Recurrent {
        /// `[steps, batch, gates × hidden]`: the input times its weights, with the biases.
        projected: Tensor,
        /// `[hidden, gates × hidden]`
        weights: Tensor,
        /// `[hidden]`, for a GRU that applies its reset gate after the weights.
        candidate_bias: Option<Tensor>,
        /// `[3 × hidden]`
        peepholes: Option<Tensor>,
        /// The steps of each row of the batch, as `i32`.
        lengths: Option<Tensor>,
        /// `[batch, hidden]`. Without it the state starts as zeros, and so does the cell's.
        initial_hidden: Option<Tensor>,
        initial_cell: Option<Tensor>,
        recurrence: Recurrence,
    }
}

attributes!(Recurrence);

impl Attention {
    /// Sets `group` from the strides of the keys and the values.
    pub fn find_group(&mut self) {
        let is_shared = |&axis: &usize| self.keys.strides[axis].is(0) && self.values.strides[axis].is(0);
        let heads: Dim = (0..self.keys.rank() - 2).filter(is_shared).map(|axis| &self.keys.shape[axis]).product();
        self.group = (!heads.is(1)).then_some(heads);
    }
}
