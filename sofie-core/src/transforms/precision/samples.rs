//! Turns the arrays of a file into the inputs of calls.

use std::collections::HashMap;

use sofie_base::{AnyTensor, ElementType};

use crate::ir::expr::Scalar;
use crate::ir::{Category, Port, PortValue, Program};
use crate::{Dim, Error, Result, bail, ensure, fallible};

/// Sample inputs, by name.
#[derive(Clone, Debug)]
pub struct Samples {
    /// Where they come from.
    pub file: String,
    pub arrays: Vec<(String, AnyTensor)>,
}

impl Samples {
    /// The inputs of each call. Arrays that are several times as long as a fixed first size make several. A state that
    /// is not given is as it starts.
    pub(super) fn calls(&self, program: &Program) -> Result<Vec<Vec<PortValue>>> {
        let names: Vec<&String> = program.split_inputs().0.iter().map(|port| &port.name).collect();
        let mut given = HashMap::new();
        for (name, array) in &self.arrays {
            // NumPy names an array so if it is saved without a name.
            let name = if name == "arr_0" && names.len() == 1 { names[0] } else { name };
            let Some(port) = program.inputs.iter().find(|port| port.name == *name) else {
                bail!("{name:?} is no input: the inputs are {names:?}");
            };
            let array = converted(array, port.parts[0].ty).map_err(|error| error.within(format!("sample {name:?}")))?;
            given.insert(name, (repeats(port, &array), array));
        }
        let count = given.values().map(|&(repeats, _)| repeats).max().unwrap_or(1);
        (0..count).map(|call| inputs_of(program, &given, [call, count])).collect()
    }
}

fn repeats(port: &Port, array: &AnyTensor) -> usize {
    match (port.parts[0].shape.first().and_then(Dim::to_usize), array.shape().first()) {
        (Some(batch @ 1..), Some(&rows)) if rows.is_multiple_of(batch) => (rows / batch).max(1),
        _ => 1,
    }
}

fn inputs_of(
    program: &Program,
    given: &HashMap<&String, (usize, AnyTensor)>,
    [call, count]: [usize; 2],
) -> Result<Vec<PortValue>> {
    let (mut inputs, mut sizes) = (Vec::new(), HashMap::new());
    for (at, port) in program.inputs.iter().enumerate() {
        let (name, x) = (&port.name, &port.parts[0]);
        let tensor = match given.get(name) {
            Some((1, array)) => Ok(array.clone()),
            Some((repeats, array)) => {
                ensure!(*repeats == count, "sample {name:?} has rows for {repeats} calls, and another for {count}");
                let (bytes, mut shape) = (array.view().as_bytes().unwrap_or_default(), array.shape().to_vec());
                shape[0] /= count;
                AnyTensor::from_bytes(x.ty, &bytes[bytes.len() / count * call..][..bytes.len() / count], &shape)
            }
            None if port.presence.is_some() => {
                inputs.push(PortValue::Absent);
                continue;
            }
            None if at >= program.split_inputs().0.len() => {
                let size = |size: &Dim| size.to_usize().or(sizes.get(size).copied()).unwrap_or(0);
                let shape: Vec<usize> = x.shape.iter().map(size).collect();
                AnyTensor::from_bytes(
                    x.ty,
                    &fallible::zeros::<u8>(shape.iter().product::<usize>() * x.ty.size())?,
                    &shape,
                )
            }
            None => bail!("there is no sample of the input {name:?}"),
        };
        let tensor = tensor.map_err(|error| Error::invalid(format!("sample {name:?}: {error}")))?;
        sizes.extend(x.shape.iter().zip(tensor.shape().iter().copied()));
        inputs.push(PortValue::Tensor(tensor));
    }
    Ok(inputs)
}

/// The array in the type of its input. Only floats may be rounded.
fn converted(array: &AnyTensor, ty: ElementType) -> Result<AnyTensor> {
    let (own, mut bytes) = (array.element_type(), Vec::new());
    ensure!(!array.shape().contains(&0) || array.shape().first() != Some(&0), "it has no rows");
    if !(ty.is_float() || ty.is_integer()) || !(own.is_float() || own.is_integer()) {
        return Ok(array.clone());
    }
    for (at, element) in array.view().as_bytes().unwrap_or_default().chunks(own.size()).enumerate() {
        let number = Scalar::read(own, element).unwrap_or(0.into());
        let is_kept = number.cast(ty).to_f64() == number.to_f64() || ty.is_float() && own.is_float();
        ensure!(!number.to_f64().is_nan(), "element {at} is NaN");
        ensure!(is_kept, "element {at} is {}, but the input is of {ty}", number.to_f64());
        number.write(ty, &mut bytes);
    }
    AnyTensor::from_bytes(ty, &bytes, array.shape()).map_err(|error| Error::limit(error.to_string()))
}
