//! Blocks, branches and loops, and the primitives that connect sizes with tensors.

use std::collections::HashMap;

use bytes::Bytes;

use super::Evaluator;
use crate::ir::{Bind, Block, Check, If, Loop, Node, Sizes, Tensor};
use crate::{Error, Result};

impl Evaluator<'_> {
    pub(super) fn write_sizes(&mut self, Sizes { sizes }: &Sizes, y: &Tensor) -> Result<()> {
        let numbers = sizes.iter().map(|size| self.long(size)).collect::<Result<Vec<i64>>>()?;
        self.write(y, numbers)
    }

    pub(super) fn bind(&mut self, Bind { parameters, x }: &Bind) -> Result<()> {
        parameters.iter().zip(self.elements(x)?).try_for_each(|(name, number)| self.parameters.set(name, number))
    }

    pub(super) fn check(&mut self, Check { condition, message, facts, is_warning }: &Check) -> Result<()> {
        if *is_warning || self.long(condition)? != 0 {
            return Ok(());
        }
        let mut message = message.clone();
        for fact in facts {
            message = message.replacen("{}", &self.long(fact)?.to_string(), 1);
        }
        Err(Error::invalid(message))
    }

    pub(super) fn branch(&mut self, If { condition, then, otherwise }: &If, variables: &[Tensor]) -> Result<()> {
        self.block(if self.long(condition)? != 0 { then } else { otherwise }, variables)
    }

    pub(super) fn repeat(&mut self, Loop { condition, start, body }: &Loop, variables: &[Tensor]) -> Result<()> {
        self.block(start, variables)?;
        while self.long(condition)? != 0 {
            self.block(body, variables)?;
        }
        Ok(())
    }

    /// Runs the body of a program, and forgets each value after the last node that reads it.
    pub(super) fn body(&mut self, body: &Block) -> Result<()> {
        let mut last_reads = HashMap::new();
        for (at, node) in body.nodes.iter().enumerate() {
            last_reads.extend(node.operands().into_iter().map(|x| (x.value, at)));
            for block in node.blocks() {
                block.visit_reads(&mut |x| last_reads.extend([(x.value, at)]));
            }
        }
        last_reads.extend(body.results.iter().map(|x| (x.value, usize::MAX)));
        for (at, node) in body.nodes.iter().enumerate() {
            self.watched(node)?;
            for x in node.operands().into_iter().filter(|x| last_reads[&x.value] == at) {
                self.written.remove(&x.value);
            }
        }
        Ok(())
    }

    fn watched(&mut self, node: &Node) -> Result<()> {
        self.node(node).map_err(|error| error.within(node.origins.first().map_or("the model", |origin| origin)))?;
        if let Some(watcher) = self.watcher.take() {
            watcher(node, &|x| self.elements(x))?;
            self.watcher = Some(watcher);
        }
        Ok(())
    }

    /// Runs a block whose results replace `variables`. All of those and all its parameters change at once.
    fn block(&mut self, block: &Block, variables: &[Tensor]) -> Result<()> {
        block.nodes.iter().try_for_each(|node| self.watched(node))?;
        let results: Vec<Bytes> = block.results.iter().map(|x| self.bytes(x)).collect::<Result<_>>()?;
        let numbers: Vec<i64> = block.yields.iter().map(|(_, size)| self.long(size)).collect::<Result<_>>()?;
        for ((parameter, _), number) in block.yields.iter().zip(numbers) {
            self.parameters.set(parameter, number)?;
        }
        variables.iter().zip(results).try_for_each(|(y, bytes)| self.write_bytes(y, bytes))
    }
}
