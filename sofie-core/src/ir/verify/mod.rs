//! Checks that a program keeps the rules of the IR. Tests run it after lowering and after every pass.
//!
//! Two sizes may be equal only because a `Check` makes them so. So a rule on sizes fails only if it is provably broken.

mod expect;
mod expr;
mod layers;
mod primitives;
mod scope;
mod special;
#[cfg(test)]
mod tests;

use self::expect::{shaped, typed};
use self::scope::Scope;
use super::fields::{Fields, Operation};
use super::{Block, Node, Primitive, Program, Tensor};
use crate::{Dim, Error, Result, ensure};

impl Program {
    /// Fails with the first node that breaks a rule, and that rule.
    pub fn verify(&self) -> Result<()> {
        Scope::new(&self.values).program(self).map_err(|error| Error::internal(error.to_string()))
    }
}

impl Scope<'_> {
    fn program(&mut self, program: &Program) -> Result<()> {
        for port in &program.inputs {
            // Inputs share the names of their sizes.
            let sizes = port.parts.iter().flat_map(|x| &x.shape).chain(&port.presence);
            sizes.filter(|size| size.param_name().is_some()).for_each(|size| self.bind_input(size));
            let written = port.parts.iter().try_for_each(|x| self.write(x));
            written.map_err(|error| error.within(format!("input {:?}", port.name)))?;
        }
        self.block(&program.body)?;
        let (results, parts) =
            (&program.body.results, program.outputs.iter().map(|port| port.parts.len()).sum::<usize>());
        ensure!(results.len() == parts, "the outputs have {parts} tensors, but the body gives {}", results.len());
        let mut results = results.iter();
        for port in &program.outputs {
            let mut check = || {
                port.presence.iter().chain(&port.rank).try_for_each(|size| self.use_size(size))?;
                port.parts.iter().zip(&mut results).try_for_each(|(y, x)| {
                    y.shape.iter().try_for_each(|size| self.use_size(size))?;
                    fits("its result", x, y, &[])
                })
            };
            check().map_err(|error| error.within(format!("output {:?}", port.name)))?;
        }
        Ok(())
    }

    fn block(&mut self, block: &Block) -> Result<()> {
        for (position, node) in block.nodes.iter().enumerate() {
            self.node(node).map_err(|error| {
                let origin = node.origins.first().map_or(String::new(), |origin| format!(", for {origin}"));
                error.within(format!("node {position} of its block ({}{origin})", node.primitive.name()))
            })?;
        }
        block.results.iter().try_for_each(|x| self.read(x)).map_err(|error| error.within("a result"))?;
        block.yields.iter().try_for_each(|(_, size)| self.use_size(size))
    }

    fn node(&mut self, node: &Node) -> Result<()> {
        node.operands().into_iter().try_for_each(|x| self.read(x))?;
        match &node.primitive {
            Primitive::If(branch) => {
                self.use_size(&branch.condition)?;
                self.inner_block(&branch.then, &node.outputs)?;
                self.inner_block(&branch.otherwise, &node.outputs)?;
                self.define_variables([&branch.then, &branch.otherwise], &node.outputs)
            }
            Primitive::Loop(repeat) => {
                self.inner_block(&repeat.start, &node.outputs)?;
                self.define_variables([&repeat.start, &repeat.body], &node.outputs)?;
                let is_yielded = parameters(&repeat.body).contains(&&repeat.condition);
                ensure!(is_yielded, "the condition {} must be a parameter that the blocks yield", repeat.condition);
                self.inner_block(&repeat.body, &node.outputs)
            }
            Primitive::Bind(bind) => {
                primitives::check(node)?;
                bind.parameters.iter().try_for_each(|parameter| self.bind(parameter))
            }
            primitive => {
                let mut sizes = Vec::new();
                primitive.visit_sizes(&mut |size| sizes.push(size.clone()));
                sizes.iter().try_for_each(|size| self.use_size(size))?;
                node.outputs.iter().try_for_each(|y| self.write(y))?;
                primitives::check(node)
            }
        }
    }

    /// Checks a block of an `If` or a `Loop`, whose results replace `variables`.
    fn inner_block(&mut self, block: &Block, variables: &[Tensor]) -> Result<()> {
        let mark = self.enter();
        self.block(block)?;
        self.leave(mark);
        let (given, needed) = (block.results.len(), variables.len());
        ensure!(given == needed, "a block has {given} results for {needed} variables");
        block.results.iter().zip(variables).try_for_each(|(x, y)| fits("a block's result", x, y, &block.yields))
    }

    fn define_variables(&mut self, blocks: [&Block; 2], variables: &[Tensor]) -> Result<()> {
        let [first, second] = blocks.map(parameters);
        ensure!(first == second, "one block yields {first:?}, but the other yields {second:?}");
        first.into_iter().try_for_each(|parameter| self.bind(parameter))?;
        variables.iter().try_for_each(|y| {
            self.write(y)?;
            expect::row_major(y)
        })
    }
}

fn parameters(block: &Block) -> Vec<&Dim> {
    block.yields.iter().map(|(parameter, _)| parameter).collect()
}

/// Checks that `x` has the type and the shape that `variable` has once the parameters have their new values.
fn fits(what: &str, x: &Tensor, variable: &Tensor, yields: &[(Dim, Dim)]) -> Result<()> {
    let new_size =
        |size: &Dim| yields.iter().find(|(parameter, _)| parameter == size).map_or(size, |(_, new)| new).clone();
    typed(what, x, &[variable.ty])?;
    shaped(what, x, &variable.shape.iter().map(new_size).collect::<Vec<_>>())
}
