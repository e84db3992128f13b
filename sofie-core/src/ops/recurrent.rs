//! RNN, GRU and LSTM. The input is multiplied by its weights for all steps at once, before the cells run.

use super::prelude::*;
use crate::ir::{Activation, Cell, Recurrence};

operators! {
    "GRU" => gru,
    "LSTM" => lstm,
    "RNN" => |op| recurrent(op, Cell::Rnn),
}

fn gru(op: &mut Lowering) -> Result<Vec<Tensor>> {
    let linear_before_reset = op.get_or("linear_before_reset", 0i64)? != 0;
    recurrent(op, Cell::Gru { linear_before_reset })
}

fn lstm(op: &mut Lowering) -> Result<Vec<Tensor>> {
    let input_forget = op.get_or("input_forget", false)?;
    recurrent(op, Cell::Lstm { input_forget })
}

fn recurrent(op: &mut Lowering, cell: Cell) -> Result<Vec<Tensor>> {
    op.ignore(&["output_sequence"]);
    let (directions, batch_first) = (directions(op, cell)?, op.get_or("layout", false)?);
    let (ty, given) = (op.input_of(0, Class::Float)?.ty, op.ranked(0, 3..=3)?);
    let x = op.widen(&if batch_first { given.swapped(0, 1) } else { given })?;
    let hidden = match op.get::<usize>("hidden_size")? {
        Some(hidden) => hidden.into(),
        None => op.ranked(2, 3..=3)?.shape[2].clone(),
    };
    let (count, width, is_lstm) = (Dim::from(directions.len()), &hidden * cell.gates(), cell.gates() == 4);
    let (steps, batch) = (&x.shape[0], &x.shape[1]);
    let state = if batch_first { [batch, &count, &hidden] } else { [&count, batch, &hidden] };

    let mut read = |at: usize, what: &str, shape: &[&Dim]| -> Result<Option<Tensor>> {
        let is_given = at < 3 || (at < 6 || is_lstm) && op.optional(at)?.is_some();
        let Some(operand) = is_given.then(|| op.input_of(at, ty)).transpose()? else { return Ok(None) };
        let operand = op.expect_shape(&operand, &shape.iter().copied().cloned().collect::<Vec<_>>(), what)?;
        op.widen(&if at > 4 && shape.len() == 3 && batch_first { operand.swapped(0, 1) } else { operand }).map(Some)
    };
    let by_direction = [
        read(1, "W", &[&count, &width, &x.shape[2]])?,
        read(2, "R", &[&count, &width, &hidden])?,
        read(3, "B", &[&count, &(&width * 2)])?,
        read(5, "initial_h", &state)?,
        read(6, "initial_c", &state)?,
        read(7, "P", &[&count, &(&hidden * 3)])?,
    ];
    let lengths = match op.optional(4)? {
        Some(_) => {
            Some(op.input_of(4, I32).and_then(|given| op.expect_shape(&given, &x.shape[1..2], "sequence_lens"))?)
        }
        None => None,
    };
    // Keras gives every sequence the whole length, which says nothing.
    let is_whole =
        |lengths: &Tensor| op.known(&lengths.unbroadcast()).is_some_and(|all| all.iter().all(|n| n == steps));
    let lengths = lengths.filter(|lengths| steps.is(0) || !is_whole(lengths));

    let mut results = [const { Vec::new() }; 3];
    for (direction, recurrence) in directions.into_iter().enumerate() {
        let [w, r, b, initial_hidden, initial_cell, peepholes] =
            by_direction.each_ref().map(|operand| operand.as_ref().map(|operand| operand.indexed(0, direction)));
        let (Some(w), Some(r)) = (w, r) else { bail!("the weights W and R are needed") };
        let mut projected = op.matmul(&x, &w.transposed())?;
        let mut candidate_bias = None;
        if let Some(b) = b {
            let (outer, mut inner) = (b.sliced(0, 0, &width), b.sliced(0, &width, &width));
            if cell == (Cell::Gru { linear_before_reset: true }) {
                candidate_bias = Some(inner.sliced(0, &hidden * 2, &hidden));
                let parts = [inner.sliced(0, 0, &hidden * 2), op.filled(x.ty, std::slice::from_ref(&hidden), 0)];
                inner = op.concat(&parts, 0)?;
            }
            let bias = op.map([&outer, &inner], |[outer, inner]| outer + inner)?;
            projected = op.map([&projected, &bias], |[projected, bias]| projected + bias)?;
        }
        let states = [batch.clone(), hidden.clone()];
        let outputs = vec![
            op.fresh(x.ty, &[steps.clone(), batch.clone(), hidden.clone()])?,
            op.fresh(x.ty, &states)?,
            op.fresh(x.ty, &[if is_lstm { batch.clone() } else { Dim::ZERO }, hidden.clone()])?,
        ];
        results.iter_mut().zip(&outputs).for_each(|(parts, output)| parts.push(output.clone()));
        let (weights, lengths) = (r.transposed(), lengths.clone());
        let layer = ir::Recurrent {
            projected,
            weights,
            candidate_bias,
            peepholes,
            lengths,
            initial_hidden,
            initial_cell,
            recurrence,
        };
        op.add_into(layer, outputs);
    }

    let outputs = join_directions(op, &results[..if is_lstm { 3 } else { 2 }], batch_first)?;
    outputs.iter().map(|y| op.cast(y, ty)).collect()
}

/// The operator's outputs. `results` has the hidden states of all steps and then the last states, each by direction.
pub(super) fn join_directions(op: &mut Lowering, results: &[Vec<Tensor>], batch_first: bool) -> Result<Vec<Tensor>> {
    let mut outputs = Vec::new();
    for (at, parts) in results.iter().enumerate() {
        // The directions are side by side, which is how the next layer reads them.
        let y = op.stack(parts, parts[0].rank() - 1)?;
        let order: &[usize] = match (at, batch_first) {
            (0, false) => &[0, 2, 1, 3],
            (0, true) => &[1, 0, 2, 3],
            (_, false) => &[1, 0, 2],
            (_, true) => &[0, 1, 2],
        };
        outputs.push(y.permuted(order));
    }
    Ok(outputs)
}

/// What the attributes say of each direction.
pub(super) fn directions(op: &mut Lowering, cell: Cell) -> Result<Vec<Recurrence>> {
    let choices = [("forward", &[false][..]), ("reverse", &[true]), ("bidirectional", &[false, true])];
    let (reversed, clip) = (op.choice("direction", &choices)?, op.get::<f32>("clip")?);
    ensure!(
        clip.is_none_or(|bound| bound > 0.0),
        "attribute \"clip\" must be positive, but is {}",
        clip.unwrap_or(0.0)
    );
    let mut directions: Vec<_> =
        reversed.iter().map(|&reverse| Recurrence { clip, reverse, ..Recurrence::new(cell) }).collect();

    let names: &[String] = op.get_or("activations", &[][..])?;
    let mut alphas = op.get_or("activation_alpha", Vec::<f32>::new())?.into_iter();
    let mut betas = op.get_or("activation_beta", Vec::<f32>::new())?.into_iter();
    let each = (cell.gates() - 1).max(1);
    // The default of an RNN names two, whatever its direction.
    let fits = names.is_empty() || names.len() == each * directions.len() || cell == Cell::Rnn && names.len() == 2;
    ensure!(fits, "attribute \"activations\" must have {} names, but has {}", each * directions.len(), names.len());
    for (name, slot) in names.iter().zip(directions.iter_mut().flat_map(|how| &mut how.activations[..each])) {
        // Only the functions that have a parameter take the next of its list.
        let (mut alpha, mut beta) = (|usual| alphas.next().unwrap_or(usual), |usual| betas.next().unwrap_or(usual));
        *slot = match name.to_ascii_lowercase().as_str() {
            "relu" => Activation::Relu,
            "tanh" => Activation::Tanh,
            "sigmoid" => Activation::Sigmoid,
            "affine" => Activation::Affine(alpha(1.0), beta(0.0)),
            "leakyrelu" => Activation::LeakyRelu(alpha(0.01)),
            "thresholdedrelu" => Activation::ThresholdedRelu(alpha(1.0)),
            "scaledtanh" => Activation::ScaledTanh(alpha(1.0), beta(1.0)),
            "hardsigmoid" => Activation::HardSigmoid(alpha(0.2), beta(0.5)),
            "elu" => Activation::Elu(alpha(1.0)),
            "softsign" => Activation::Softsign,
            "softplus" => Activation::Softplus,
            _ => bail!("attribute \"activations\" has {name:?}, which is no activation of ONNX"),
        };
    }
    Ok(directions)
}
