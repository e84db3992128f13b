//! Cuts a formula into stages, each of which is one loop that compiles to vectors.
//!
//! The functions of `f32` are written for explicit vectors, and all other types in plain code that the compiler
//! vectorises. One loop cannot hold both, so the results in between pass through the first-level cache.

use std::collections::HashMap;

use sofie_base::ElementType::{self, Bool, F16, F32, F64, I8, U8};
use sofie_core::ir::Category;
use sofie_core::ir::expr::{Binary, Expr, Op, Unary};
use sofie_core::{attributes, records};

records! {
    /// One loop of a region.
    pub struct Stage {
        kind: StageKind,
        expr: Expr,
        /// For each input of the expression: an input of the region, or after those, the result of a stage.
        operands: Vec<usize>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StageKind {
    /// On vectors of `f32`, which may be read from bytes and written to them.
    Lanes,
    /// On single elements of any types.
    Scalars,
    /// One operation for which the runtime has a loop of its own.
    Library,
}

attributes!(StageKind);

/// What is known of one operation of the formula.
#[derive(Clone, Copy)]
struct Facts {
    /// The only kind of stage that can hold it. Inputs, constants, masks and plain arithmetic of `f32` have none.
    required: Option<StageKind>,
    /// Whether it, or the plain arithmetic that leads to it, has an operation that requires each kind.
    follows_lanes: bool,
    follows_scalars: bool,
    /// Whether it, or that arithmetic, touches an `f32`.
    has_floats: bool,
}

/// The stages of `expr`, which has this many inputs. The last gives its result.
pub fn stages(expr: &Expr, inputs: usize) -> Vec<Stage> {
    let mut cutter = Cutter { expr, facts: facts(expr), inputs, stages: Vec::new(), stored: HashMap::new() };
    cutter.add_stage(expr.root());
    cutter.stages
}

/// Whether all of it is one stage on vectors.
pub fn runs_on_vectors(expr: &Expr) -> bool {
    matches!(stages(expr, expr.arity())[..], [Stage { kind: StageKind::Lanes, .. }])
}

fn facts(expr: &Expr) -> Vec<Facts> {
    let mut all: Vec<Facts> = Vec::new();
    for (at, &(op, ty)) in expr.ops().iter().enumerate() {
        let required = required(expr, at);
        let inherits =
            |fact: fn(&Facts) -> bool| required.is_none() && op.operands().iter().any(|&operand| fact(&all[operand]));
        all.push(Facts {
            required,
            follows_lanes: required == Some(StageKind::Lanes) || inherits(|facts| facts.follows_lanes),
            follows_scalars: required == Some(StageKind::Scalars) || inherits(|facts| facts.follows_scalars),
            has_floats: ty == F32 || inherits(|facts| facts.has_floats),
        });
    }
    all
}

fn required(expr: &Expr, at: usize) -> Option<StageKind> {
    use Binary::{Add, And, Div, Max, Min, Mul, Or, Sub};
    use Unary::*;
    let type_of = |operand: usize| expr.ops()[operand].1;
    match expr.ops()[at] {
        (Op::Input(_) | Op::Const(_), _) => None,
        (Op::Unary(Neg | Abs, _) | Op::Select(..), F32) => None,
        (Op::Binary(Add | Sub | Mul | Div | Min | Max, ..), F32) => None,
        (Op::Unary(Not, _) | Op::Binary(And | Or, ..), Bool) => None,
        (Op::Binary(op, a, _), Bool) if op.compares() && type_of(a) == F32 => None,
        (Op::Cast(a), F32) if matches!(type_of(a), Bool | U8 | I8) => None,
        (Op::Cast(a), ty @ (U8 | I8)) if type_of(a) == F32 && is_clamped_to(expr, a, ty) => None,
        (
            Op::Unary(
                Floor | Ceil | Round | Sqrt | Exp | Expm1 | Ln | Ln1p | Tanh | Erf | Sigmoid | Sin | Cos | Tan | Asin
                | Acos | Atan,
                _,
            ),
            F32,
        ) => Some(StageKind::Lanes),
        (Op::Unary(Sin | Cos | Tan, _), F64) => Some(StageKind::Library),
        (Op::Cast(a), ty) if matches!((type_of(a), ty), (F16, F32) | (F32, F16)) => Some(StageKind::Library),
        _ => Some(StageKind::Scalars),
    }
}

/// Whether the operation at `at` is a clamp to bounds that the integer type `ty` holds.
fn is_clamped_to(expr: &Expr, at: usize, ty: ElementType) -> bool {
    let Op::Binary(Binary::Min, inner, high) = expr.op(at) else { return false };
    let Op::Binary(Binary::Max, _, low) = expr.op(inner) else { return false };
    let range = ty.range().0 as f64..=ty.range().1 as f64;
    [low, high].into_iter().all(|bound| expr.constant(bound).is_some_and(|bound| range.contains(&bound)))
}

struct Cutter<'e> {
    expr: &'e Expr,
    facts: Vec<Facts>,
    inputs: usize,
    stages: Vec<Stage>,
    /// The number of the value that holds the result of an operation.
    stored: HashMap<usize, usize>,
}

impl Cutter<'_> {
    /// The number of the value with the result of the operation at `at`, after the stages that it needs.
    fn value(&mut self, at: usize) -> usize {
        if let Op::Input(input) = self.expr.op(at) {
            return input;
        }
        self.stored.get(&at).copied().unwrap_or_else(|| self.add_stage(at))
    }

    /// Adds a stage that ends in the operation at `root`, and takes in all before it that it can hold.
    fn add_stage(&mut self, root: usize) -> usize {
        let Facts { required, follows_lanes, follows_scalars, has_floats } = self.facts[root];
        let is_arithmetic = has_floats && !self.expr.op(root).operands().is_empty();
        let prefers_lanes = is_arithmetic && (follows_lanes || !follows_scalars);
        let kind = required.unwrap_or(if prefers_lanes { StageKind::Lanes } else { StageKind::Scalars });
        let is_outside = |at: usize| {
            let is_foreign = kind == StageKind::Library || self.facts[at].required.is_some_and(|other| other != kind);
            is_foreign || self.stored.contains_key(&at)
        };
        let (expr, operands) = self.expr.part(root, is_outside);
        let operands = operands.into_iter().map(|at| self.value(at)).collect();
        self.stages.push(Stage { kind, expr, operands });
        self.stored.insert(root, self.inputs + self.stages.len() - 1);
        self.inputs + self.stages.len() - 1
    }
}
