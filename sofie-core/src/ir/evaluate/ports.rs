//! Runs a whole program, from the tensors that a caller gives to those that it gets.

use bytes::Bytes;
use sofie_base::{AnyTensor, ElementType};

use super::{Evaluator, Watcher, handle_of, text_of};
use crate::fallible::{aligned, into_bytes, joined};
use crate::ir::{Node, Port, Program, TABLE_WIDTH, Tensor};
use crate::{Dim, Error, Result, bail, ensure};

/// What an input or an output is in one run.
#[derive(Clone, Debug)]
pub enum PortValue {
    Tensor(AnyTensor),
    Sequence(Vec<AnyTensor>),
    /// An optional without a value.
    Absent,
}

impl Program {
    /// The outputs for these inputs, if all are tensors. The program must be of core's primitives alone.
    pub fn evaluate(&self, inputs: &[AnyTensor]) -> Result<Vec<AnyTensor>> {
        let inputs: Vec<PortValue> = inputs.iter().cloned().map(PortValue::Tensor).collect();
        let tensor = |(output, port): (PortValue, &Port)| match output {
            PortValue::Tensor(tensor) => Ok(tensor),
            _ => bail!("output {:?} is no tensor", port.name),
        };
        self.evaluate_ports(&inputs)?.into_iter().zip(&self.outputs).map(tensor).collect()
    }

    /// [`Program::evaluate`] with sequences and optionals too.
    pub fn evaluate_ports(&self, inputs: &[PortValue]) -> Result<Vec<PortValue>> {
        self.evaluate_watching(inputs, &mut |_, _| Ok(()))
    }

    pub(crate) fn evaluate_watching(&self, inputs: &[PortValue], watcher: Watcher) -> Result<Vec<PortValue>> {
        ensure!(
            inputs.len() == self.inputs.len(),
            "the model has {} inputs, but got {}",
            self.inputs.len(),
            inputs.len()
        );
        let mut strings = self.strings.clone();
        let mut watcher = |node: &Node, read: &dyn Fn(&Tensor) -> Result<Vec<f32>>| watcher(node, read);
        let mut evaluator = Evaluator { watcher: Some(&mut watcher), ..Evaluator::new(&self.values, &mut strings) };
        for (port, input) in self.inputs.iter().zip(inputs) {
            evaluator.feed(port, input).map_err(|error| error.within(format!("input {:?}", port.name)))?;
        }
        // The sizes that only absent inputs have are 0.
        for size in self.inputs.iter().flat_map(|port| &port.parts).flat_map(|x| &x.shape) {
            if size.param_name().is_some_and(|name| evaluator.parameters.get(name).is_none()) {
                evaluator.parameters.set(size, 0)?;
            }
        }
        evaluator.body(&self.body)?;
        let (mut results, mut outputs) = (&self.body.results[..], Vec::new());
        for port in &self.outputs {
            let parts;
            (parts, results) = results.split_at(port.parts.len());
            outputs.push(evaluator.output(port, parts)?);
        }
        Ok(outputs)
    }
}

impl Evaluator<'_> {
    fn feed(&mut self, port: &Port, input: &PortValue) -> Result<()> {
        if let Some(presence) = &port.presence {
            self.parameters.set(presence, i64::from(!matches!(input, PortValue::Absent)))?;
        }
        match (input, &port.parts[..]) {
            (PortValue::Absent, _) if port.presence.is_some() => Ok(()),
            (PortValue::Tensor(tensor), [x]) => {
                let bytes = self.stored_form(x.ty, tensor)?;
                self.feed_part(x, tensor.shape(), bytes)
            }
            (PortValue::Sequence(tensors), [data, table]) => {
                let (mut parts, mut rows, mut start) = (Vec::new(), Vec::new(), 0);
                for tensor in tensors {
                    let bytes = self.stored_form(data.ty, tensor)?;
                    rows.extend([start, tensor.shape().len()].iter().chain(tensor.shape()).map(|&size| size as i64));
                    rows.resize(rows.len().next_multiple_of(TABLE_WIDTH), 0);
                    start += bytes.len() / data.ty.size();
                    parts.push(bytes);
                }
                self.feed_part(data, &[start], joined(&parts)?.into())?;
                self.feed_part(table, &[tensors.len(), TABLE_WIDTH], into_bytes(rows))
            }
            _ => bail!("it must be {port}"),
        }
    }

    /// Writes `x`, and gives the parameters among its sizes their values.
    fn feed_part(&mut self, x: &Tensor, shape: &[usize], bytes: Bytes) -> Result<()> {
        ensure!(x.rank() == shape.len(), "it must be {x}, but has shape {shape:?}");
        for (size, &given) in x.shape.iter().zip(shape) {
            if size.param_name().is_some_and(|name| self.parameters.get(name).is_none()) {
                self.parameters.set(size, self.long(&Dim::from(given))?)?;
            }
        }
        ensure!(self.sizes(&x.shape)? == shape, "it must be {x}, but has shape {shape:?}");
        self.write_bytes(x, bytes)
    }

    fn stored_form(&mut self, ty: ElementType, tensor: &AnyTensor) -> Result<Bytes> {
        ensure!(tensor.element_type() == ty, "it must be of {ty}, but is of {}", tensor.element_type());
        Ok(match tensor.view().as_slice::<String>() {
            Some(texts) => into_bytes(texts.iter().map(|text| handle_of(self.strings, text)).collect()),
            None => joined(&[tensor.view().as_bytes().unwrap_or_default()])?.into(),
        })
    }

    fn output(&self, port: &Port, parts: &[Tensor]) -> Result<PortValue> {
        if port.presence.as_ref().map(|presence| self.long(presence)).transpose()? == Some(0) {
            return Ok(PortValue::Absent);
        }
        let (x, bytes) = (&parts[0], self.bytes(&parts[0])?);
        let Some(table) = parts.get(1) else {
            let rank = port.rank.as_ref().map_or(Ok(x.rank()), |rank| self.size(rank))?;
            return self.tensor(x.ty, &bytes, &self.sizes(&x.shape[x.rank() - rank..])?).map(PortValue::Tensor);
        };
        let mut tensors = Vec::new();
        for row in self.elements::<i64>(table)?.as_chunks::<TABLE_WIDTH>().0 {
            let [start, rank, sizes @ ..] = row.map(|number| number as usize);
            let (shape, size) = (&sizes[..rank], x.ty.size());
            tensors.push(self.tensor(x.ty, &bytes[start * size..][..shape.iter().product::<usize>() * size], shape)?);
        }
        Ok(PortValue::Sequence(tensors))
    }

    fn tensor(&self, ty: ElementType, bytes: &[u8], shape: &[usize]) -> Result<AnyTensor> {
        let tensor = if ty == ElementType::String {
            let texts: Vec<String> =
                aligned(bytes)?.iter().map(|&handle| text_of(self.strings, handle).into()).collect();
            AnyTensor::new(&texts, shape)
        } else {
            AnyTensor::from_bytes(ty, bytes, shape)
        };
        tensor.map_err(|error| Error::limit(error.to_string()))
    }
}
