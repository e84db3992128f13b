//! Lets formulas that differ only in their numbers share their code, which then takes the numbers as data.

use std::collections::{HashMap, HashSet};

use sofie_core::Dim;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::expr::{Expr, Op, Scalar};
use sofie_core::ir::{Map, Program};

/// Up to this many variants of a formula are compiled apart, as a number in the code is a little faster.
const MOST_VARIANTS: usize = 4;

/// A formula with 0 for each of its numbers.
type Template = Expr;

/// The templates that have many variants, each with the positions of the numbers in which those differ.
#[derive(Default)]
pub struct SharedFormulas(HashMap<Template, HashSet<usize>>);

fn template(expr: &Expr) -> Template {
    let blank = |op: Op| if let Op::Const(_) = op { Op::Const(Scalar::Int(0)) } else { op };
    Expr::of_ops(expr.ops().iter().map(|&(op, ty)| (blank(op), ty)).collect())
}

impl SharedFormulas {
    pub fn of(program: &Program) -> Self {
        let mut variants: HashMap<Template, HashSet<&Expr>> = HashMap::new();
        program.body.visit_nodes(&mut |node| {
            if let Some(Map { expr, .. }) = node.get() {
                variants.entry(template(expr)).or_default().insert(expr);
            }
        });
        let differences = |(template, variants): (Template, HashSet<&Expr>)| {
            let differs = |&at: &usize| variants.iter().map(|expr| expr.op(at)).collect::<HashSet<_>>().len() > 1;
            let positions = (0..template.ops().len()).filter(differs).collect();
            (template, positions)
        };
        Self(variants.into_iter().filter(|(_, variants)| variants.len() > MOST_VARIANTS).map(differences).collect())
    }

    /// Whether the formula is one of many variants.
    pub fn has(&self, expr: &Expr) -> bool {
        self.0.contains_key(&template(expr))
    }

    /// The map, with a constant of this shape as one more input for each number that is not the same in all variants.
    pub fn with_constants_as_inputs(&self, b: &mut Builder, map: &Map, shape: &[Dim]) -> Map {
        let Some(positions) = self.0.get(&template(&map.expr)) else { return map.clone() };
        let (mut ops, mut inputs) = (map.expr.ops().to_vec(), map.inputs[..map.expr.arity()].to_vec());
        for (at, (op, ty)) in ops.iter_mut().enumerate() {
            if let Op::Const(number) = *op
                && positions.contains(&at)
            {
                *op = Op::Input(inputs.len());
                inputs.push(b.filled(*ty, shape, number));
            }
        }
        Map { expr: Expr::of_ops(ops), inputs }
    }
}
