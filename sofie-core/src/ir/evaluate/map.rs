//! Element-wise expressions, an operation at a time over a chunk of elements.

use bytes::Bytes;
use sofie_base::ElementType;

use super::Evaluator;
use super::numbers::{Numbers, each};
use crate::ir::expr::{Binary, Op, apply, real_unary};
use crate::ir::{Map, Tensor};
use crate::{Error, Result};

/// The results of all the operations on this many elements stay in a cache.
const CHUNK: usize = 2048;

impl Evaluator<'_> {
    pub(super) fn map(&mut self, Map { expr, inputs }: &Map, y: &Tensor) -> Result<()> {
        // In the order of the output's memory, operands that lie as it does need no copy.
        let order = y.axis_order();
        let y = &y.permuted(&order);
        let inputs: Vec<Bytes> = inputs.iter().map(|x| self.bytes(&x.permuted(&order))).collect::<Result<_>>()?;
        if expr.is_identity() {
            return self.write_bytes(y, inputs[0].clone());
        }
        let mut bytes = self.zero_bytes(y)?;
        for (chunk, written) in bytes.chunks_mut(CHUNK * y.ty.size()).enumerate() {
            let (count, mut results) = (written.len() / y.ty.size(), Vec::new());
            for &(op, ty) in expr.ops() {
                results.push(match op {
                    Op::Input(input) => {
                        Numbers::read(ty, &inputs[input][chunk * CHUNK * ty.size()..][..count * ty.size()])
                    }
                    Op::Const(value) => Numbers::filled(ty, value, count),
                    _ => operation(op, ty, &results, count),
                }?);
            }
            written.copy_from_slice(&results[expr.root()].to_bytes(y.ty)?);
        }
        self.write(y, bytes)
    }
}

/// A new vector with the result of an expression for each pair of elements of two slices.
macro_rules! each_pair {
    ($left:expr, $right:expr, |$a:ident, $b:ident| $result:expr) => {{
        let (right, mut at) = (&$right[..], $right.len());
        // `each!` goes from the last element to the first.
        each!($left, |$a| {
            at -= 1;
            let $b = right[at];
            $result
        })
    }};
}

/// The results of `op`, given those of the operations before it.
fn operation(op: Op, ty: ElementType, earlier: &[Numbers], count: usize) -> Result<Numbers> {
    match op {
        Op::Cast(a) => return earlier[a].cast(ty),
        Op::Select(condition, a, b) => {
            let chosen = |at: usize| if earlier[condition].get(at).to_i128() == 0 { b } else { a };
            return Numbers::from_fn(ty, count, &|at| Ok(earlier[chosen(at)].get(at)));
        }
        Op::Unary(op, a) => {
            if let Numbers::Reals(all) = &earlier[a] {
                return Numbers::Reals(each!(all, |x| real_unary(op, x))).cast(ty);
            }
        }
        Op::Binary(op, a, b) => {
            if let Some(exact) = arithmetic(op, &earlier[a], &earlier[b])? {
                return exact.cast(ty);
            }
        }
        _ => {}
    }
    let divides_by_zero = || Error::invalid("an integer is divided by zero");
    Numbers::from_fn(ty, count, &|at| {
        apply(op, ty, |operand| Some(earlier[operand].get(at))).ok_or_else(divides_by_zero)
    })
}

/// The operations that scale, shift and dequantise weights, before their results are rounded or wrapped.
fn arithmetic(op: Binary, left: &Numbers, right: &Numbers) -> Result<Option<Numbers>> {
    use Numbers::{Integers, Reals};
    Ok(Some(match (op, left, right) {
        (Binary::Add, Reals(left), Reals(right)) => Reals(each_pair!(left, right, |a, b| a + b)),
        (Binary::Sub, Reals(left), Reals(right)) => Reals(each_pair!(left, right, |a, b| a - b)),
        (Binary::Mul, Reals(left), Reals(right)) => Reals(each_pair!(left, right, |a, b| a * b)),
        (Binary::Div, Reals(left), Reals(right)) => Reals(each_pair!(left, right, |a, b| a / b)),
        (Binary::Add, Integers(left), Integers(right)) => Integers(each_pair!(left, right, |a, b| a + b)),
        (Binary::Sub, Integers(left), Integers(right)) => Integers(each_pair!(left, right, |a, b| a - b)),
        _ => return Ok(None),
    }))
}
