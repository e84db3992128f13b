//! Adds derivatives of outputs by inputs, as more outputs.
//!
//! All of it is reverse mode. A cotangent has one axis more than its tensor, the first, along which several directions
//! go through the kernels together. Forward mode needs no rules of its own: a backward pass is linear in its seed, so the
//! backward pass of that is the product with the Jacobian from the other side.

mod backward;
mod control;
mod copies;
mod indexing;
mod layers;
mod maps;
mod pools;
mod recurrent;
mod reductions;
mod sampling;
mod special;
mod views;

use self::backward::Backward;
use crate::ir::builder::{Builder, OpenBlock};
use crate::ir::{Category, Node, Port, Program, Tensor};
use crate::{Dim, Error, Result, ensure};

/// One derivative that the user asks for.
#[derive(Clone, Debug)]
pub struct Derivative {
    pub kind: DerivativeKind,
    pub output: String,
    pub input: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DerivativeKind {
    /// That of the sum of the output's elements.
    Gradient,
    /// That of their sum with weights, which are one more input.
    Vjp,
    Jacobian,
}

impl Derivative {
    /// The name of the output that it adds.
    pub fn name(&self) -> String {
        let letter = if self.kind == DerivativeKind::Jacobian { 'J' } else { 'd' };
        format!("{letter}({})/{letter}({})", self.output, self.input)
    }
}

/// `is_last` promises that no other derivative follows.
pub fn differentiate(program: &mut Program, derivative: &Derivative, is_last: bool) -> Result<()> {
    add_output(program, derivative, is_last)
        .map_err(|error| error.within(format!("cannot make {:?}", derivative.name())))
}

fn add_output(program: &mut Program, derivative: &Derivative, is_last: bool) -> Result<()> {
    let (name, (inputs, outputs)) = (derivative.name(), (program.split_inputs().0, program.split_outputs().0));
    ensure!(outputs.iter().all(|port| port.name != name), "the model already has an output of that name");
    if program.constant_inputs.contains(&derivative.input) {
        let message = format!("input {:?} has a default, and so is a constant", derivative.input);
        return Err(Error::invalid(message).with_help("make it an input with --feed"));
    }
    let x = inputs[position(inputs, &derivative.input, "input")?].parts[0].clone();
    let results_before = |at: usize| outputs[..at].iter().map(|port| port.parts.len()).sum::<usize>();
    let y = program.body.results[results_before(position(outputs, &derivative.output, "output")?)].clone();
    let (places, end) = ([inputs.len(), outputs.len()], results_before(outputs.len()));
    let seed_name = format!("d({})", derivative.output);
    let given_seed = inputs.iter().find(|port| port.name == seed_name).map(|port| port.parts[0].clone());
    let known_sizes: Vec<Dim> = inputs.iter().flat_map(|port| port.parts[0].shape.clone()).collect();

    let (result, new_seed) = program.rebuild(|b, mut body| {
        body.nodes.iter().for_each(|node| b.push(node.clone()));
        b.origins = vec![format!("output {name:?}").into()];
        let mut new_seed = None;
        let result = match derivative.kind {
            DerivativeKind::Gradient => gradients(b, &body.nodes, &y, std::slice::from_ref(&x), is_last)?.remove(0),
            DerivativeKind::Jacobian => jacobian(b, &body.nodes, &y, &x)?,
            DerivativeKind::Vjp => {
                let seed = match given_seed {
                    Some(seed) => seed,
                    None => new_seed.insert(new_input(b, &y, &known_sizes)?).clone(),
                };
                b.name(&seed, &seed_name);
                ensure!(seed.ty == y.ty, "the model has an input {seed_name:?} of another type than {y}");
                let seed = b.expect_shape(&seed, &y.shape, &format!("input {seed_name:?}"))?;
                let seed = b.widen(&seed)?.unsqueezed(0);
                pull_back(b, &body.nodes, [&y, &seed], std::slice::from_ref(&x), is_last)?[0].indexed(0, 0)
            }
        };
        let result = b.cast(&result, x.ty)?;
        body.results.insert(end, result.clone());
        Ok((body.results, (result, new_seed)))
    })?;
    program.outputs.insert(places[1], Port::new(&name, vec![result]));
    if let Some(seed) = new_seed {
        program.inputs.insert(places[0], Port::new(&seed_name, vec![seed]));
    }
    program.drop_dead_code();
    Ok(())
}

/// Where among `ports` the tensor of floats with this name is.
fn position(ports: &[Port], name: &str, what: &str) -> Result<usize> {
    let Some(at) = ports.iter().position(|port| port.name == name) else {
        let names: Vec<&String> = ports.iter().map(|port| &port.name).collect();
        return Err(Error::invalid(format!("there is no {what} {name:?}: the {what}s are {names:?}")));
    };
    let port = &ports[at];
    let is_plain = !port.is_sequence() && port.rank.is_none() && (what == "input" || port.presence.is_none());
    ensure!(is_plain && port.parts[0].ty.is_float(), "{what} {name:?} is {port}, but must be a tensor of floats");
    Ok(at)
}

/// An input for the weights of `y`. It has a size of its own wherever the other inputs have none like that of `y`.
fn new_input(b: &mut Builder, y: &Tensor, known_sizes: &[Dim]) -> Result<Tensor> {
    let is_declarable = |size: &Dim| size.fixed().is_some() || known_sizes.contains(size);
    let shape = Vec::from_iter(
        y.shape.iter().map(|size| if is_declarable(size) { size.clone() } else { b.new_param("d", false) }),
    );
    b.fresh(y.ty, &shape)
}

/// The gradient of the sum of `y` by each of `variables`. Those are whole values, from which `nodes` make `y`.
pub(crate) fn gradients(
    b: &mut Builder,
    nodes: &[Node],
    y: &Tensor,
    variables: &[Tensor],
    is_last: bool,
) -> Result<Vec<Tensor>> {
    ensure!(y.ty.is_float(), "{y} has no derivative");
    let ones = b.filled(y.ty.widened(), &y.shape, 1).unsqueezed(0);
    let cotangents = pull_back(b, nodes, [y, &ones], variables, is_last)?;
    cotangents.iter().zip(variables).map(|(cotangent, x)| b.cast(&cotangent.indexed(0, 0), x.ty)).collect()
}

/// The cotangent of each of `variables`, given that of `y`.
fn pull_back(
    b: &mut Builder,
    nodes: &[Node],
    [y, seed]: [&Tensor; 2],
    variables: &[Tensor],
    is_last: bool,
) -> Result<Vec<Tensor>> {
    let mut backward = Backward::new(b, seed.shape[0].clone(), variables, is_last);
    backward.through(nodes, &[(y.clone(), seed.clone())])?;
    variables.iter().map(|x| backward.take_or_zeros(x)).collect()
}

/// It takes as many directions as the smaller of `x` and `y` is likely to have elements.
fn jacobian(b: &mut Builder, nodes: &[Node], y: &Tensor, x: &Tensor) -> Result<Tensor> {
    if y.count().estimate() <= x.count().estimate() {
        let seed = unit_vectors(b, y)?;
        return Ok(pull_back(b, nodes, [y, &seed], std::slice::from_ref(x), false)?[0].unflattened(0, &y.shape));
    }
    // No result depends on the numbers in this seed.
    let zeros = b.filled(y.ty.widened(), &y.shape, 0).unsqueezed(0);
    let weights = b.opaque_copy(&zeros)?;
    b.open(OpenBlock::default());
    let (product, block) = (pull_back(b, nodes, [y, &weights], std::slice::from_ref(x), false), b.close());
    let (product, linear) = (product?.remove(0), block.finish(vec![], vec![]).nodes);
    linear.iter().for_each(|node| b.push(node.clone()));
    let seed = unit_vectors(b, x)?.unsqueezed(1);
    let columns = pull_back(b, &linear, [&product, &seed], &[weights], false)?[0].indexed(1, 0);
    Ok(columns.moved(0, y.rank()).unflattened(y.rank(), &x.shape))
}

/// A cotangent for `x` with a direction for each of its elements.
fn unit_vectors(b: &mut Builder, x: &Tensor) -> Result<Tensor> {
    let positions = b.iota(x.count())?;
    let identity =
        b.map([&positions.unsqueezed(1), &positions], |[row, column]| row.equals(column).cast(x.ty.widened()))?;
    Ok(identity.unflattened(1, &x.shape))
}
