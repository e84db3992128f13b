//! Runs a stream on a whole signal.

use std::prelude::rust_2024::*;
use std::{format, vec};

use super::Result;
use super::wire::OwnedValue;
use crate::{AnyTensor, AnyView, Extent, Model, Port, Value};

pub fn is_stream(model: &dyn Model) -> bool {
    model.inputs().iter().any(|port| port.stream_axis().is_some())
}

/// The outputs of all blocks and the tail, end to end.
pub fn run_whole(model: &mut dyn Model, inputs: &[Value<'_>]) -> Result<Vec<OwnedValue>> {
    let mut pieces = vec![Vec::new(); model.outputs().len()];
    let mut collect = |model: &dyn Model| -> Result<()> {
        for (index, pieces) in pieces.iter_mut().enumerate() {
            if let Some(Value::Tensor(view)) = model.output(index) {
                pieces.push(AnyTensor::copy_of(view.element_type(), view.storage().0, view.shape())?);
            }
        }
        Ok(())
    };
    match fixed_blocks(model.inputs(), inputs)? {
        None => {
            model.run_values(inputs)?;
            collect(model)?;
        }
        Some([count, length]) => {
            for start in (0..count).map(|block| block * length) {
                let cut = |(port, input): (&Port, &Value<'_>)| match (port.stream_axis(), input) {
                    (Some(axis), Value::Tensor(view)) => joined(&[(*view, start, length)], axis).map(Some),
                    _ => Ok(None),
                };
                let blocks = model.inputs().iter().zip(inputs).map(cut).collect::<Result<Vec<_>>>()?;
                let values = blocks
                    .iter()
                    .zip(inputs)
                    .map(|(block, &input)| block.as_ref().map_or(input, |block| block.view().into()));
                model.run_values(&values.collect::<Vec<_>>())?;
                collect(model)?;
            }
        }
    }
    model.finish()?;
    collect(model)?;
    let whole = |(port, pieces): (&Port, &Vec<AnyTensor>)| {
        let axis = port.stream_axis().unwrap_or(0);
        let parts: Vec<_> = pieces.iter().map(|piece| (piece.view(), 0, piece.shape()[axis])).collect();
        joined(&parts, axis).map(OwnedValue::Tensor)
    };
    model.outputs().iter().zip(&pieces).map(whole).collect()
}

/// The number of blocks and their length, if the model's blocks are fixed. Inputs that fit no better in blocks are left
/// for the model to refuse.
fn fixed_blocks(ports: &[Port], inputs: &[Value<'_>]) -> Result<Option<[usize; 2]>> {
    let mut found = None;
    for (port, input) in ports.iter().zip(inputs) {
        let Some(axis) = port.stream_axis() else { continue };
        let (Extent::Fixed(block), Value::Tensor(view)) = (port.shape()[axis], input) else { return Ok(None) };
        let Some(&frames) = view.shape().get(axis).filter(|_| view.shape().len() == port.shape().len()) else {
            return Ok(None);
        };
        if !frames.is_multiple_of(block) || found.is_some_and(|other| other != [frames / block, block]) {
            let (name, rule) = (port.name(), "all signals must have the same whole number of blocks");
            return Err(format!("input {name:?} has {frames} frames, but a block has {block}, and {rule}").into());
        }
        found = Some([frames / block, block]);
    }
    Ok(found)
}

/// Parts of tensors in row-major order, end to end along `axis`. Each part has a start and a length, and there is one.
fn joined(parts: &[(AnyView<'_>, usize, usize)], axis: usize) -> Result<AnyTensor> {
    fn elements<'a, T: Clone + 'a>(
        parts: &[(AnyView<'a>, usize, usize)],
        axis: usize,
        of: impl Fn(&AnyView<'a>) -> &'a [T],
    ) -> Vec<T> {
        let mut all = Vec::new();
        for outer in 0..parts[0].0.shape()[..axis].iter().product() {
            for (view, start, length) in parts {
                let frame = of(view).len() / view.shape()[..=axis].iter().product::<usize>().max(1);
                all.extend_from_slice(&of(view)[(outer * view.shape()[axis] + start) * frame..][..length * frame]);
            }
        }
        all
    }
    let (first, mut shape) = (parts[0].0, parts[0].0.shape().to_vec());
    shape[axis] = parts.iter().map(|(.., length)| length).sum();
    Ok(match first.as_bytes() {
        Some(_) => AnyTensor::from_bytes(
            first.element_type(),
            &elements(parts, axis, |view| view.as_bytes().unwrap_or_default()),
            &shape,
        )?,
        None => AnyTensor::new(&elements(parts, axis, |view| view.as_slice::<String>().unwrap_or_default()), &shape)?,
    })
}
