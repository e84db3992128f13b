//! Runs the model on samples, to find the range of each layer's input and the layers that int8 hurts most.

use std::collections::HashMap;

use sofie_base::packing::dynamic_int8::block_len;
use sofie_base::reference::quantize::activation_parameters;

use super::{Layers, Ranges, Samples, lower};
use crate::ir::expr::Scalar;
use crate::ir::{Category, Node, PortValue, Precision, Primitive, Program, Tensor, ValueId};
use crate::{Result, ensure};

/// Below this error no layer is taken out of int8.
const ACCEPTED_ERROR: f64 = 0.05;
/// More layers in `f32` are worth their time only if they leave at most this share of the error.
const WORTHWHILE_SHARE: f64 = 0.8;
/// The choice of layers is tried on the first calls, which have up to this many multiply-adds.
const TRIAL_WORK: f64 = 2e10;

/// What the samples have shown.
#[derive(Clone, Debug)]
pub struct Calibration {
    /// For each output of floats, the length of its difference from the result in `f32`, over the length of that.
    pub errors: Vec<(String, f64)>,
    /// For each other output, the share of its elements that differ.
    pub changes: Vec<(String, f64)>,
    /// The nodes that stay in `f32`, because int8 hurts too much there.
    pub kept: Vec<String>,
}

/// What has been seen of one layer.
#[derive(Default)]
struct Observed {
    origin: String,
    ranges: Ranges,
    /// The sum of the squares of the results.
    signal: f64,
    /// The same for the errors that rounding the input in steps of 1 would cause.
    unit_noise: f64,
    /// The same in the steps that each block of a matmul's input gets at run time.
    noise: Option<f64>,
}

impl Observed {
    /// Takes in a run of the layer, and gives its multiply-adds.
    fn add(&mut self, node: &Node, read: &dyn Fn(&Tensor) -> Result<Vec<f32>>) -> Result<f64> {
        let (x, weights, outputs) = match &node.primitive {
            Primitive::Conv(conv) => (&conv.x.values, &conv.weights.values, &conv.weights.values.shape[0]),
            Primitive::MatMul(matmul) => (&matmul.a.values, &matmul.b.values, &matmul.b.values.shape[1]),
            _ => return Ok(0.0),
        };
        let (x, y, outputs) = (read(x)?, read(&node.outputs[0])?, outputs.estimate() as f64);
        ensure!(x.iter().all(|x| x.is_finite()), "the input of {} is not finite", self.origin);
        let terms = (weights.count().estimate() as f64 / outputs) as usize;
        // A layer whose weights are stored in 16 bits is rated as if they were of ordinary size.
        let gain = if weights.ty.size() == 4 { squares(&read(weights)?) / outputs } else { 1.0 };
        // An error that is spread evenly over a step has a twelfth of that step's square as its variance.
        let unit_noise = gain * y.len() as f64 / 12.0;
        if matches!(node.primitive, Primitive::MatMul(_)) {
            let blocks = x.chunks(terms).flat_map(|row| row.chunks(block_len(terms)));
            let sum: f64 = blocks.map(|block| step(span([0.0; 2], block)).powi(2) * block.len() as f64).sum();
            *self.noise.get_or_insert(0.0) += unit_noise * sum / x.len().max(1) as f64;
        }
        self.ranges = Ranges { input: span(self.ranges.input, &x), output: span(self.ranges.output, &y) };
        self.signal += squares(&y);
        self.unit_noise += unit_noise;
        Ok(y.len() as f64 * terms as f64)
    }

    /// The share of the results' power that the rounding of the input adds.
    fn harm(&self) -> f64 {
        self.noise.unwrap_or(self.unit_noise * step(self.ranges.input).powi(2)) / self.signal.max(f64::MIN_POSITIVE)
    }
}

fn squares(x: &[f32]) -> f64 {
    x.iter().map(|&x| f64::from(x) * f64::from(x)).sum()
}

fn span(start: [f32; 2], x: &[f32]) -> [f32; 2] {
    x.iter().fold(start, |[low, high], &x| [low.min(x), high.max(x)])
}

fn step([low, high]: [f32; 2]) -> f64 {
    activation_parameters(low, high).0.into()
}

/// The inputs of a call, and its results in `f32`.
struct Call {
    inputs: Vec<PortValue>,
    expected: Vec<PortValue>,
}

pub(super) fn calibrate(program: &mut Program, mut layers: Layers, samples: &[Samples]) -> Result<()> {
    let (mut observed, mut calls) = (HashMap::<ValueId, Observed>::new(), Vec::new());
    let (mut work, mut trials) = (0.0, 0);
    for file in samples {
        let in_file = |error: crate::Error| error.within(format!("cannot calibrate with {}", file.file));
        for inputs in file.calls(program).map_err(in_file)? {
            let expected = program.evaluate_watching(&inputs, &mut |node, read| {
                if let Some(output) = node.outputs.first().filter(|output| layers.contains_key(&output.value)) {
                    let origin = node.origins.first().map_or("a layer", |origin| origin).to_owned();
                    work += observed
                        .entry(output.value)
                        .or_insert(Observed { origin, ..Observed::default() })
                        .add(node, read)?;
                }
                Ok(())
            });
            calls.push(Call { inputs, expected: expected.map_err(in_file)? });
            trials += usize::from(trials == 0 || work <= TRIAL_WORK);
        }
    }
    // A layer that no sample has reached finds its scales at run time.
    observed.retain(|_, layer| layer.unit_noise > 0.0);
    layers.extend(observed.iter().map(|(&value, layer)| (value, Some(layer.ranges))));
    let mut ranked: Vec<(&ValueId, &Observed)> = observed.iter().collect();
    ranked.sort_by(|a, b| b.1.harm().total_cmp(&a.1.harm()).then(a.0.cmp(b.0)));

    let without = |count: usize| -> Result<Program> {
        let (mut lowered, mut layers) = (program.clone(), layers.clone());
        for (value, _) in &ranked[..count] {
            layers.remove(value);
        }
        lower(&mut lowered, Precision::Int8, &layers)?;
        let kept = ranked[..count].iter().map(|(_, layer)| layer.origin.clone()).collect();
        lowered.calibration = Some(Calibration { kept, ..compared(&lowered, &calls[..trials])? });
        Ok(lowered)
    };
    let error = |program: &Program| {
        program.calibration.iter().flat_map(|found| &found.errors).fold(0.0, |worst, (_, error)| error.max(worst))
    };
    let (mut best, mut count) = (without(0)?, 1);
    while error(&best) > ACCEPTED_ERROR && count <= ranked.len().div_ceil(4) {
        let trial = without(count)?;
        if error(&trial) <= WORTHWHILE_SHARE * error(&best) {
            best = trial;
        }
        count *= 2;
    }
    if let Some(Calibration { kept, .. }) = best.calibration.take_if(|_| trials < calls.len()) {
        best.calibration = Some(Calibration { kept, ..compared(&best, &calls)? });
    }
    *program = best;
    Ok(())
}

/// How far the results of `program` are from those that the calls expect.
fn compared(program: &Program, calls: &[Call]) -> Result<Calibration> {
    let outputs = program.split_outputs().0;
    // For each output, the squares of the differences and those of the expected values, or else two counts.
    let mut sums = vec![[0.0; 2]; outputs.len()];
    for Call { inputs, expected } in calls {
        for ((actual, expected), [wrong, all]) in program.evaluate_ports(inputs)?.iter().zip(expected).zip(&mut sums) {
            let (PortValue::Tensor(actual), PortValue::Tensor(expected)) = (actual, expected) else { continue };
            let ty = expected.element_type();
            let [actual, expected] = [actual, expected].map(|x| {
                let elements = x.view().as_bytes().unwrap_or_default().chunks(ty.size());
                Vec::from_iter(elements.filter_map(|element| Scalar::read(ty, element)).map(Scalar::to_f64))
            });
            for (at, &expected) in expected.iter().enumerate().filter(|(_, expected)| expected.is_finite()) {
                let actual = actual.get(at).copied().filter(|actual| !actual.is_nan()).unwrap_or(0.0);
                *wrong += if ty.is_float() { (actual - expected).powi(2) } else { f64::from(actual != expected) };
                *all += if ty.is_float() { expected.powi(2) } else { 1.0 };
            }
        }
    }
    let mut found = Calibration { errors: Vec::new(), changes: Vec::new(), kept: Vec::new() };
    for (port, [wrong, all]) in outputs.iter().zip(sums).filter(|(_, [_, all])| *all > 0.0) {
        match port.parts[0].ty.is_float() {
            true => found.errors.push((port.name.clone(), (wrong / all).sqrt())),
            false => found.changes.push((port.name.clone(), wrong / all)),
        }
    }
    Ok(found)
}
