//! The equations of the cells, and the loop over the steps.

use super::{Activation, Cell, Operands, Recurrence};
use crate::element::Number;

/// What the cells compute with. Every method is `#[inline(always)]`.
pub trait Arithmetic: Copy {
    type Element: Number;
    type Vector: Copy;
    const LANES: usize;

    /// As many elements as there are, and zeros after them.
    fn load(self, from: &[Self::Element]) -> Self::Vector;
    /// As many lanes as there is room for.
    fn store(self, to: &mut [Self::Element], x: Self::Vector);
    fn one(self) -> Self::Vector;
    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn mul_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `usual` is a constant, which `activation` mostly is.
    fn activate(self, usual: Activation, activation: Activation, clip: Option<f32>, x: Self::Vector) -> Self::Vector;
    /// `y = a × weights`, where `a` is `m × k` and the weights are `k × n`. `step` counts the earlier calls with them.
    fn matmul(
        self,
        step: usize,
        sizes: [usize; 3],
        a: &[Self::Element],
        weights: &[Self::Element],
        y: &mut [Self::Element],
    );
}

/// Checked operands, and the arithmetic to use on them.
pub struct CellLoop<'a, A: Arithmetic> {
    pub arithmetic: A,
    pub how: &'a Recurrence,
    pub operands: &'a Operands<'a, A::Element>,
}

/// One step of one sequence.
struct GateInputs<'a, T> {
    projected: &'a [T],
    /// The hidden state times the weights.
    sums: &'a [T],
}

impl<A: Arithmetic> CellLoop<'_, A> {
    #[inline(always)]
    pub fn all_steps(&self, [y, h, c]: [&mut [A::Element]; 3], scratch: &mut [A::Element]) {
        let Operands { sizes: [steps, batch, hidden], projected, weights, lengths, .. } = *self.operands;
        let (a, cell, state) = (self.arithmetic, self.how.cell, batch * hidden);
        if state == 0 {
            return;
        }
        self.start(self.operands.initial_hidden, h);
        if let Cell::Lstm { .. } = cell {
            self.start(self.operands.initial_cell, c);
        }
        let (width, joint) = (cell.gates() * hidden, cell.joint_gates() * hidden);
        let (sums, spare) = scratch.split_at_mut(batch * joint);
        for step in 0..steps {
            let time = if self.how.reverse { steps - 1 - step } else { step };
            let projected = &projected[time * batch * width..];
            a.matmul(step, [batch, hidden, joint], h, weights, sums);
            if let Cell::Gru { linear_before_reset } = cell {
                let (candidate, reset) = spare.split_at_mut(state);
                for i in 0..if linear_before_reset { 0 } else { batch } {
                    let row = GateInputs { projected: &projected[i * width..], sums: &sums[i * joint..] };
                    self.reset(&row, &h[i * hidden..], &mut reset[i * hidden..][..hidden]);
                }
                let source = if linear_before_reset { &*h } else { &*reset };
                a.matmul(step, [batch, hidden, hidden], source, self.operands.candidate_weights, candidate);
            }
            for i in 0..batch {
                let (y, h) = (&mut y[time * state + i * hidden..][..hidden], &mut h[i * hidden..][..hidden]);
                if lengths.get(i).is_some_and(|&length| time >= length as usize) {
                    y.fill(A::Element::ZERO);
                    continue;
                }
                let row = GateInputs { projected: &projected[i * width..], sums: &sums[i * joint..] };
                match cell {
                    Cell::Rnn => self.rnn(&row, h, y),
                    Cell::Gru { linear_before_reset } => {
                        self.gru(&row, linear_before_reset, &spare[i * hidden..], h, y)
                    }
                    Cell::Lstm { input_forget } => self.lstm(&row, input_forget, &mut c[i * hidden..][..hidden], h, y),
                }
            }
        }
    }

    #[inline]
    fn start(&self, initial: &[A::Element], state: &mut [A::Element]) {
        let [_, batch, hidden] = self.operands.sizes;
        for (i, state) in state.chunks_exact_mut(hidden).take(batch).enumerate() {
            if initial.is_empty() || self.operands.lengths.get(i) == Some(&0) {
                state.fill(A::Element::ZERO);
            } else {
                state.copy_from_slice(&initial[i * hidden..][..hidden]);
            }
        }
    }

    /// The vector at `unit` of part number `part`, each part being one hidden state long.
    #[inline(always)]
    fn part(&self, values: &[A::Element], part: usize, unit: usize) -> A::Vector {
        let hidden = self.operands.sizes[2];
        self.arithmetic.load(&values[part * hidden + unit..][..hidden - unit])
    }

    /// What goes into a gate.
    #[inline(always)]
    fn input(&self, row: &GateInputs<A::Element>, gate: usize, unit: usize) -> A::Vector {
        self.arithmetic.add(self.part(row.projected, gate, unit), self.part(row.sums, gate, unit))
    }

    #[inline(always)]
    fn gate(&self, x: A::Vector) -> A::Vector {
        self.arithmetic.activate(Activation::Sigmoid, self.how.activations[0], self.how.clip, x)
    }

    #[inline(always)]
    fn squash(&self, which: usize, clip: Option<f32>, x: A::Vector) -> A::Vector {
        self.arithmetic.activate(Activation::Tanh, self.how.activations[which], clip, x)
    }

    #[inline(always)]
    fn emit(&self, unit: usize, x: A::Vector, h: &mut [A::Element], y: &mut [A::Element]) {
        self.arithmetic.store(&mut h[unit..], x);
        self.arithmetic.store(&mut y[unit..], x);
    }

    #[inline(always)]
    fn rnn(&self, row: &GateInputs<A::Element>, h: &mut [A::Element], y: &mut [A::Element]) {
        for unit in (0..h.len()).step_by(A::LANES) {
            self.emit(unit, self.squash(0, self.how.clip, self.input(row, 0, unit)), h, y);
        }
    }

    /// The hidden state of a GRU times its reset gate.
    #[inline(always)]
    fn reset(&self, row: &GateInputs<A::Element>, h: &[A::Element], reset: &mut [A::Element]) {
        let a = self.arithmetic;
        for unit in (0..reset.len()).step_by(A::LANES) {
            a.store(&mut reset[unit..], a.mul(self.gate(self.input(row, 1, unit)), self.part(h, 0, unit)));
        }
    }

    #[inline(always)]
    fn gru(
        &self,
        row: &GateInputs<A::Element>,
        resets: bool,
        candidate: &[A::Element],
        h: &mut [A::Element],
        y: &mut [A::Element],
    ) {
        let (a, bias) = (self.arithmetic, self.operands.candidate_bias);
        for unit in (0..h.len()).step_by(A::LANES) {
            let mut recalled = self.part(candidate, 0, unit);
            if !bias.is_empty() {
                recalled = a.add(recalled, self.part(bias, 0, unit));
            }
            if resets {
                recalled = a.mul(recalled, self.gate(self.input(row, 1, unit)));
            }
            let fresh = self.squash(1, self.how.clip, a.add(recalled, self.part(row.projected, 2, unit)));
            let update = self.gate(self.input(row, 0, unit));
            self.emit(unit, a.mul_add(a.sub(a.one(), update), fresh, a.mul(update, self.part(h, 0, unit))), h, y);
        }
    }

    /// A gate of an LSTM, which may look at the cell state `c`.
    #[inline(always)]
    fn peeping(&self, row: &GateInputs<A::Element>, gate: usize, unit: usize, c: A::Vector) -> A::Vector {
        let (x, peepholes) = (self.input(row, gate, unit), self.operands.peepholes);
        self.gate(if peepholes.is_empty() {
            x
        } else {
            self.arithmetic.mul_add(self.part(peepholes, gate, unit), c, x)
        })
    }

    /// There are two short loops, because the CPU overlaps their iterations better than those of one long loop.
    #[inline(always)]
    fn lstm(
        &self,
        row: &GateInputs<A::Element>,
        coupled: bool,
        c: &mut [A::Element],
        h: &mut [A::Element],
        y: &mut [A::Element],
    ) {
        let a = self.arithmetic;
        for unit in (0..c.len()).step_by(A::LANES) {
            let (old, fresh) = (a.load(&c[unit..]), self.squash(1, self.how.clip, self.input(row, 3, unit)));
            let input = self.peeping(row, 0, unit, old);
            let forget = if coupled { a.sub(a.one(), input) } else { self.peeping(row, 2, unit, old) };
            a.store(&mut c[unit..], a.mul_add(forget, old, a.mul(input, fresh)));
        }
        for unit in (0..c.len()).step_by(A::LANES) {
            let new = a.load(&c[unit..]);
            self.emit(unit, a.mul(self.peeping(row, 1, unit, new), self.squash(2, None, new)), h, y);
        }
    }
}
