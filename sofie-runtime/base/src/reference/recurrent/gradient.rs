//! Backpropagation through time in one loop, for the cells with their default activations.

use super::{Activation, Arithmetic, Cell};
use crate::Fault;
use crate::element::{Number, holds, product};

/// The operands, all dense, with the steps in the order in which the layer has taken them.
#[derive(Clone, Copy, Debug)]
pub struct GradientOperands<'a, T> {
    /// An LSTM has its own forget gate, and a GRU resets after its weights.
    pub cell: Cell,
    /// `[steps, batch, hidden]`
    pub sizes: [usize; 3],
    /// `[steps, batch, parts × hidden]`: what goes into each gate. A GRU has its candidate's in two parts: what comes
    /// from the input, and what the reset gate multiplies.
    pub inputs: &'a [T],
    /// The hidden state before each step of a GRU, or the cell state before the first of an LSTM.
    pub earlier: &'a [T],
    /// `[gates × hidden, hidden]`: the recurrent weights, transposed.
    pub weights: &'a [T],
    /// `[steps, batch, hidden]`: the cotangents of the hidden states.
    pub seeds: &'a [T],
    /// `[batch, hidden]` each: those of the last hidden state and the last cell state.
    pub last: [&'a [T]; 2],
}

impl<T> GradientOperands<'_, T> {
    /// Checks the operands, and the results as [`GradientLoop::all_steps`] has them. A `k × n` matrix of weights takes
    /// `matrix(k, n)` elements.
    pub fn check(&self, results: &[&mut [T]; 4], matrix: fn(usize, usize) -> usize) -> Result<(), Fault> {
        let ([steps, batch, hidden], gates) = (self.sizes, self.cell.gates());
        let (state, all) = (product([batch, hidden]), product(self.sizes));
        let (parts, earlier) = match self.cell {
            Cell::Rnn => (1, 0),
            Cell::Gru { .. } => (4, all),
            Cell::Lstm { .. } => (4, state),
        };
        holds(self.inputs.len(), product([all, parts]))?;
        holds(self.earlier.len(), earlier)?;
        holds(self.weights.len(), matrix(product([gates, hidden]), hidden))?;
        holds(self.seeds.len(), all)?;
        holds(results[0].len(), product([all, gates]))?;
        holds(results[3].len(), product([steps.max(3), state]))?;
        [self.last[0], self.last[1], results[1], results[2]].iter().try_for_each(|x| holds(x.len(), state))
    }
}

/// Checked operands, and the arithmetic to use on them.
pub struct GradientLoop<'a, A: Arithmetic> {
    pub arithmetic: A,
    pub operands: &'a GradientOperands<'a, A::Element>,
}

impl<A: Arithmetic> GradientLoop<'_, A> {
    /// Writes the cotangents of the gates' inputs at every step, of the first hidden state and of the first cell state.
    /// `work` has room for a state for each step, and for three at least.
    #[inline(always)]
    pub fn all_steps(&self, [gates, h, c, work]: [&mut [A::Element]; 4]) {
        let GradientOperands { cell, sizes: [steps, batch, hidden], weights, last, .. } = *self.operands;
        let (a, state, width) = (self.arithmetic, batch * hidden, cell.gates() * hidden);
        if state == 0 {
            return;
        }
        let (h, c) = (&mut h[..state], &mut c[..state]);
        h.copy_from_slice(&last[0][..state]);
        c.copy_from_slice(&last[1][..state]);
        if let Cell::Lstm { .. } = cell {
            self.lstm_again(gates, work);
        }
        for step in (0..steps).rev() {
            let gates = &mut gates[step * batch * width..][..batch * width];
            for (i, gates) in gates.chunks_exact_mut(width).enumerate() {
                let (row, h, c) = (step * batch + i, &h[i * hidden..][..hidden], &mut c[i * hidden..][..hidden]);
                match cell {
                    Cell::Rnn => self.rnn(row, h, gates),
                    Cell::Gru { .. } => self.gru(row, h, gates, &mut work[i * width..][..width], c),
                    Cell::Lstm { .. } => self.lstm(row, h, gates, work, c),
                }
            }
            if let Cell::Gru { .. } = cell {
                a.matmul(step, [batch, width, hidden], work, weights, h);
                h.iter_mut().zip(&*c).for_each(|(h, &kept)| *h = h.plus(kept));
            } else {
                a.matmul(step, [batch, width, hidden], gates, weights, h);
            }
        }
    }

    /// The vector at `unit` of part number `part`, each part being one hidden state long.
    #[inline(always)]
    fn part(&self, values: &[A::Element], part: usize, unit: usize) -> A::Vector {
        let hidden = self.operands.sizes[2];
        self.arithmetic.load(&values[part * hidden + unit..][..hidden - unit])
    }

    #[inline(always)]
    fn set_part(&self, values: &mut [A::Element], part: usize, unit: usize, x: A::Vector) {
        let hidden = self.operands.sizes[2];
        self.arithmetic.store(&mut values[part * hidden + unit..][..hidden - unit], x);
    }

    #[inline(always)]
    fn sigmoid(&self, x: A::Vector) -> A::Vector {
        self.arithmetic.activate(Activation::Sigmoid, Activation::Sigmoid, None, x)
    }

    #[inline(always)]
    fn tanh(&self, x: A::Vector) -> A::Vector {
        self.arithmetic.activate(Activation::Tanh, Activation::Tanh, None, x)
    }

    /// `g` times the slope of the sigmoid where that is `y`.
    #[inline(always)]
    fn through_sigmoid(&self, g: A::Vector, y: A::Vector) -> A::Vector {
        let a = self.arithmetic;
        a.mul(g, a.mul(y, a.sub(a.one(), y)))
    }

    #[inline(always)]
    fn through_tanh(&self, g: A::Vector, y: A::Vector) -> A::Vector {
        let a = self.arithmetic;
        a.mul(g, a.sub(a.one(), a.mul(y, y)))
    }

    /// The cotangent of a hidden state: its seed, and what the later steps add.
    #[inline(always)]
    fn cotangent(&self, row: usize, later: &[A::Element], unit: usize) -> A::Vector {
        self.arithmetic.add(self.part(self.operands.seeds, row, unit), self.part(later, 0, unit))
    }

    #[inline(always)]
    fn rnn(&self, row: usize, h: &[A::Element], gates: &mut [A::Element]) {
        for unit in (0..h.len()).step_by(A::LANES) {
            let y = self.tanh(self.part(self.operands.inputs, row, unit));
            self.set_part(gates, 0, unit, self.through_tanh(self.cotangent(row, h, unit), y));
        }
    }

    /// Also writes what goes back through the weights, and what the update gate lets pass.
    #[inline(always)]
    fn gru(
        &self,
        row: usize,
        h: &[A::Element],
        gates: &mut [A::Element],
        back: &mut [A::Element],
        kept: &mut [A::Element],
    ) {
        let (a, inputs) = (self.arithmetic, &self.operands.inputs[4 * row * h.len()..]);
        for unit in (0..h.len()).step_by(A::LANES) {
            let (update, reset) = (self.sigmoid(self.part(inputs, 0, unit)), self.sigmoid(self.part(inputs, 1, unit)));
            let (recalled, g) = (self.part(inputs, 3, unit), self.cotangent(row, h, unit));
            let fresh = self.tanh(a.mul_add(recalled, reset, self.part(inputs, 2, unit)));
            let of_fresh = self.through_tanh(a.mul(g, a.sub(a.one(), update)), fresh);
            let change = a.sub(self.part(self.operands.earlier, row, unit), fresh);
            let of_update = self.through_sigmoid(a.mul(g, change), update);
            let of_reset = self.through_sigmoid(a.mul(of_fresh, recalled), reset);
            for (to, of_candidate) in [(&mut *gates, of_fresh), (&mut *back, a.mul(of_fresh, reset))] {
                self.set_part(to, 0, unit, of_update);
                self.set_part(to, 1, unit, of_reset);
                self.set_part(to, 2, unit, of_candidate);
            }
            self.set_part(kept, 0, unit, a.mul(g, update));
        }
    }

    /// Writes the gates and the cell states of all steps.
    #[inline(always)]
    fn lstm_again(&self, gates: &mut [A::Element], cells: &mut [A::Element]) {
        let (a, GradientOperands { sizes: [steps, batch, hidden], inputs, .. }) = (self.arithmetic, *self.operands);
        for row in 0..steps * batch {
            let (inputs, gates) = (&inputs[4 * row * hidden..], &mut gates[4 * row * hidden..]);
            for gate in 0..3 {
                for unit in (0..hidden).step_by(A::LANES) {
                    self.set_part(gates, gate, unit, self.sigmoid(self.part(inputs, gate, unit)));
                }
            }
            for unit in (0..hidden).step_by(A::LANES) {
                let (input, forget) = (self.part(gates, 0, unit), self.part(gates, 2, unit));
                let fresh = self.tanh(self.part(inputs, 3, unit));
                let cell = a.mul_add(forget, self.cell_before(cells, row, unit), a.mul(input, fresh));
                self.set_part(gates, 3, unit, fresh);
                self.set_part(cells, row, unit, cell);
            }
        }
    }

    #[inline(always)]
    fn cell_before(&self, cells: &[A::Element], row: usize, unit: usize) -> A::Vector {
        match row.checked_sub(self.operands.sizes[1]) {
            Some(before) => self.part(cells, before, unit),
            None => self.part(self.operands.earlier, row, unit),
        }
    }

    /// Replaces the gates by the cotangents of their inputs, and takes that of the cell state `c` one step back.
    #[inline(always)]
    fn lstm(&self, row: usize, h: &[A::Element], gates: &mut [A::Element], cells: &[A::Element], c: &mut [A::Element]) {
        let a = self.arithmetic;
        for unit in (0..h.len()).step_by(A::LANES) {
            let (input, output) = (self.part(gates, 0, unit), self.part(gates, 1, unit));
            let (forget, fresh) = (self.part(gates, 2, unit), self.part(gates, 3, unit));
            let (g, squashed) = (self.cotangent(row, h, unit), self.tanh(self.part(cells, row, unit)));
            let of_cell = a.add(self.part(c, 0, unit), self.through_tanh(a.mul(g, output), squashed));
            let before = self.cell_before(cells, row, unit);
            self.set_part(gates, 0, unit, self.through_sigmoid(a.mul(of_cell, fresh), input));
            self.set_part(gates, 1, unit, self.through_sigmoid(a.mul(g, squashed), output));
            self.set_part(gates, 2, unit, self.through_sigmoid(a.mul(of_cell, before), forget));
            self.set_part(gates, 3, unit, self.through_tanh(a.mul(of_cell, input), fresh));
            self.set_part(c, 0, unit, a.mul(of_cell, forget));
        }
    }
}
