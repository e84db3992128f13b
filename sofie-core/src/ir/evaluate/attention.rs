//! The layers that relate the steps of a sequence, and their caches.

use sofie_base::reference::{attention, cache, linear_attention, recurrent};

use super::Evaluator;
use crate::Result;
use crate::fallible::{joined, zeros};
use crate::ir::{Attention, Band, Cell, Fixed, LinearAttention, Recurrent, RecurrentGradient, Tensor, WriteCache};

impl Evaluator<'_> {
    pub(super) fn attention(&mut self, layer: &Attention, y: &Tensor) -> Result<()> {
        let read = |x: &Tensor| -> Result<(Vec<f64>, Fixed)> {
            Ok((self.numbers(x)?, self.layout(&Tensor::dense(x.value, x.ty, &x.shape))?))
        };
        let (operands, mask) = (
            [read(&layer.queries)?, read(&layer.keys)?, read(&layer.values)?],
            layer.mask.as_ref().map(read).transpose()?,
        );
        let ([queries, depth], [keys, width]) = (self.last_sizes(&layer.queries)?, self.last_sizes(&layer.values)?);
        let how = attention::Attention {
            batch: &self.sizes(&y.shape[..y.rank() - 2])?,
            queries,
            keys,
            depth,
            width,
            scale: layer.scale,
            band: self.band(&layer.band)?,
            mask_replaces: layer.mask_replaces,
            nan_to_zero: layer.nan_to_zero,
            interleaved: 0,
        };
        let operands = operands.each_ref().map(|(numbers, layout)| layout.over(numbers));
        let (mask, mut results) = (mask.as_ref().map(|(numbers, layout)| layout.over(numbers)), self.zeros(y)?);
        attention::attention(&how, operands, mask, &mut results)?;
        self.write_numbers(y, results)
    }

    /// The reference counts from one of the two bounds.
    fn band(&self, Band { lowest, highest }: &Band) -> Result<attention::Band> {
        let Some(first) = highest.as_ref().or(lowest.as_ref()) else { return Ok(attention::Band::ALL) };
        let before = lowest.as_ref().map(|lowest| self.size(&(first - lowest))).transpose()?;
        Ok(attention::Band { first: self.signed(first)?, before, after: highest.as_ref().map(|_| 0) })
    }

    pub(super) fn recurrent(&mut self, layer: &Recurrent, outputs: &[Tensor]) -> Result<()> {
        let (cell, hidden) = (layer.recurrence.cell, &outputs[0].shape[2]);
        let gates = layer.weights.sliced(1, 0, hidden * cell.joint_gates());
        let candidate = matches!(cell, Cell::Gru { .. }).then(|| layer.weights.sliced(1, hidden * 2, hidden));
        let or_empty = |x: &Option<Tensor>| self.optional_numbers::<f64>(x.as_ref()).map(Option::unwrap_or_default);
        let sizes @ [_, batch, hidden] = self.last_sizes(&outputs[0])?;
        let operands = recurrent::Operands {
            sizes,
            projected: &self.numbers(&layer.projected)?,
            weights: &self.numbers(&gates)?,
            candidate_weights: &or_empty(&candidate)?,
            candidate_bias: &or_empty(&layer.candidate_bias)?,
            peepholes: &or_empty(&layer.peepholes)?,
            lengths: &self.optional_elements(layer.lengths.as_ref())?.unwrap_or_default(),
            initial_hidden: &or_empty(&layer.initial_hidden)?,
            initial_cell: &or_empty(&layer.initial_cell)?,
        };
        let mut results = [self.zeros(&outputs[0])?, self.zeros(&outputs[1])?, self.zeros(&outputs[2])?];
        let mut scratch = zeros(recurrent::recurrent_scratch(batch, hidden))?;
        recurrent::recurrent(&layer.recurrence, &operands, results.each_mut().map(Vec::as_mut_slice), &mut scratch)?;
        outputs.iter().zip(results).try_for_each(|(y, numbers)| self.write_numbers(y, numbers))
    }

    pub(super) fn recurrent_gradient(&mut self, op: &RecurrentGradient, outputs: &[Tensor]) -> Result<()> {
        let operands = recurrent::GradientOperands {
            cell: op.recurrence.cell,
            sizes: self.last_sizes(&op.seeds)?,
            inputs: &self.numbers(&op.inputs)?,
            earlier: &self.numbers(&op.earlier)?,
            weights: &self.numbers(&op.weights)?,
            seeds: &self.numbers(&op.seeds)?,
            last: [&self.numbers(&op.last_hidden)?, &self.numbers(&op.last_cell)?],
        };
        let zeros = |at: usize| self.zeros(&outputs[at]);
        let mut results = [zeros(0)?, zeros(1)?, zeros(2)?, zeros(3)?];
        recurrent::gradient(&operands, results.each_mut().map(Vec::as_mut_slice))?;
        outputs.iter().zip(results).try_for_each(|(y, numbers)| self.write_numbers(y, numbers))
    }

    pub(super) fn write_cache(
        &mut self,
        WriteCache { cache, new, starts, wraps }: &WriteCache,
        y: &Tensor,
    ) -> Result<()> {
        let ([heads, steps, width], [room, _]) = (self.last_sizes(new)?, self.last_sizes(y)?);
        let (width, mut bytes) = (width * y.ty.size(), joined(&[self.bytes(cache)?])?);
        let strides = [heads * room * width, room * width, width];
        let how = cache::Steps { sizes: [heads, steps, room, width], strides, wraps: *wraps };
        cache::write_steps(&self.bytes(new)?, &self.elements(starts)?, how, &mut bytes, |_| Ok(()))?;
        self.write(y, bytes)
    }

    pub(super) fn linear_attention(&mut self, op: &LinearAttention, outputs: &[Tensor]) -> Result<()> {
        let ([steps, group, depth], [width]) = (self.last_sizes(&op.queries)?, self.last_sizes(&op.values)?);
        let (decays, rates) = (self.optional_elements(op.decays.as_ref())?, self.optional_elements(op.rates.as_ref())?);
        let how = linear_attention::Steps {
            steps,
            group,
            depth,
            width,
            queries: &self.elements(&op.queries)?,
            keys: &self.elements(&op.keys)?,
            values: &self.elements(&op.values)?,
            decays: decays.as_deref(),
            rates: rates.as_deref(),
        };
        let (mut state, mut results) = (self.elements(&op.state)?, self.zeros(&outputs[1])?);
        linear_attention::recur(&how, &mut state, &mut results);
        self.write_floats(&outputs[0], &state)?;
        self.write_floats(&outputs[1], &results)
    }
}
