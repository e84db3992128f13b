//! Breaks each rule in turn.

use sofie_base::ElementType::{self, Bool, Complex64, F8E5M2, F16, F32, F64, I8, I32, I64};

use crate::ir::expr::{Binary, Expr, Op, Unary};
use crate::ir::fields::Operation;
use crate::ir::samples::{Draft, dims, node};
use crate::ir::*;
use crate::{Dim, ErrorKind};

#[track_caller]
fn assert_breaks(program: &Program, rule: &str) {
    let error = program.verify().expect_err(rule);
    assert!(error.to_string().contains(rule), "{rule:?} is not in: {error}");
    assert_eq!(error.kind(), ErrorKind::Internal);
}

/// Asserts that the nodes break the rule.
#[track_caller]
fn breaks(rule: &str, nodes: impl FnOnce(&Draft) -> Vec<Node>) {
    let draft = Draft::default();
    let nodes = nodes(&draft);
    assert_breaks(&draft.program(nodes), rule);
}

/// Asserts that the sample of the primitive `name` breaks the rule after a change.
#[track_caller]
fn sample_breaks(name: &str, rule: &str, change: impl FnOnce(&Draft, &mut Node)) {
    breaks(rule, |draft| {
        let mut node = draft.sample(name);
        change(draft, &mut node);
        vec![node]
    });
}

fn copy(x: &Tensor, y: &Tensor) -> Node {
    node(Map { expr: Expr::identity(x.ty), inputs: vec![x.clone()] }, std::slice::from_ref(y))
}

fn bind(draft: &Draft, parameter: impl Into<Dim>) -> Node {
    node(Bind { parameters: vec![parameter.into()], x: draft.zeros(I64, &[1]) }, &[])
}

fn block(nodes: Vec<Node>, results: &[Tensor], yields: &[(&str, i64)]) -> Block {
    Block {
        nodes,
        results: results.to_vec(),
        yields: yields.iter().map(|&(name, to)| (name.into(), to.into())).collect(),
    }
}

fn branch(then: Block, otherwise: Block, variables: &[Tensor]) -> Node {
    node(If { condition: Dim::ONE, then, otherwise }, variables)
}

/// The primitives that still pass when one of their tensors is replaced by what `other` makes of its type and shape.
fn indifferent_to(other: fn(ElementType, Vec<usize>) -> (ElementType, Vec<usize>)) -> Vec<&'static str> {
    let draft = Draft::default();
    let samples = draft.samples();
    let mut changed = Vec::new();
    for sample in samples {
        for at in 0..sample.operands().len() + sample.outputs.len() {
            let (mut node, operands) = (sample.clone(), sample.operands().len());
            let x = if at < operands { node.operands_mut().remove(at) } else { &mut node.outputs[at - operands] };
            let (ty, shape) = other(x.ty, x.fixed_shape().unwrap());
            *x = if at < operands { draft.zeros(ty, &shape) } else { draft.fresh(ty, &shape) };
            changed.push(node);
        }
    }
    let (mut program, mut names) = (draft.program(vec![]), Vec::new());
    for node in changed {
        let name = node.primitive.name();
        program.body.nodes = vec![node];
        names.extend(program.verify().is_ok().then_some(name));
    }
    names.dedup();
    names
}

#[test]
fn the_samples_are_valid() {
    let draft = Draft::default();
    let samples = draft.samples();
    draft.program(samples).verify().unwrap();
}

#[test]
fn the_type_of_every_operand_and_output_is_checked() {
    assert_eq!(
        indifferent_to(|_, shape| (ElementType::Bf16, shape)),
        ["MatMul", "Conv"],
        "only a factor may be widened"
    );
}

#[test]
fn the_rank_of_every_operand_and_output_is_checked() {
    let with_another_axis = indifferent_to(|ty, shape| (ty, [&shape[..], &[9]].concat()));
    assert_eq!(with_another_axis, ["CountTrue", "Unique", "Random"], "these take any rank");
}

#[test]
fn the_first_size_of_every_operand_and_output_is_checked() {
    let larger = |ty, shape: Vec<usize>| {
        (ty, [&[shape.first().map_or(9, |size| size + 9)], shape.get(1..).unwrap_or(&[])].concat())
    };
    // These leave it open for at least one tensor.
    let open = [
        "Iota",
        "GatherIndexed",
        "ArgReduce",
        "CountTrue",
        "TrueIndices",
        "RoiAlign",
        "MaxRoiPool",
        "KeepStrings",
        "FullMatch",
        "CountTokens",
        "Tokenize",
        "Random",
    ];
    assert_eq!(indifferent_to(larger), open);
}

#[test]
fn every_primitive_counts_its_outputs() {
    for name in Draft::default().samples().iter().map(|node| node.primitive.name()) {
        sample_breaks(name, ", but has", |draft, node| node.outputs.push(draft.fresh(F32, &[1])));
    }
}

#[test]
fn an_error_names_the_node() {
    sample_breaks("Iota", "node 0 of its block (Iota, for the sample): the output must be of i64", |draft, node| {
        node.outputs[0] = draft.fresh(F32, &[3]);
    });
}

#[test]
fn values_are_written_once_and_before_they_are_read() {
    breaks("read before it is written", |d| vec![copy(&d.fresh(F32, &[2]), &d.fresh(F32, &[2]))]);
    breaks("written twice", |d| vec![copy(&d.zeros(F32, &[2]), &d.fresh(F32, &[2])); 2]);
    breaks("writes the constant", |d| vec![copy(&d.zeros(F32, &[2]), &d.zeros(F32, &[2]))]);
    breaks("not the whole", |d| vec![copy(&d.zeros(F32, &[2]), &d.fresh(F32, &[3]).sliced(0, 0, 2))]);
    breaks("not the whole", |d| vec![copy(&d.zeros(F32, &[2]), &d.fresh(F32, &[2]).flipped(0))]);
    breaks("cannot be seen from here", |d| {
        let inner = d.fresh(F32, &[2]);
        let then = block(vec![copy(&d.zeros(F32, &[2]), &inner)], &[], &[]);
        vec![branch(then, Block::default(), &[]), copy(&inner, &d.fresh(F32, &[2]))]
    });
}

#[test]
fn views_fit_their_values() {
    let view_breaks = |rule: &str, view: fn(Tensor) -> Tensor| {
        breaks(rule, |d| vec![bind(d, "n"), copy(&view(d.zeros(F32, &[4])), &d.fresh(F32, &[4]))]);
    };
    view_breaks("another size", |x| x.reinterpreted(F64));
    view_breaks("reaches outside", |x| x.sliced(0, 1, 4));
    view_breaks("reaches outside", |x| x.stepped(0, 2, 4, -1));
    view_breaks("reaches outside", |x| x.sliced(0, Dim::param("n") + 1, 4));
    view_breaks("negative size", |x| x.sliced(0, 0, -1));
    view_breaks("has 0 strides", |x| Tensor { strides: vec![], ..x });
    breaks("no value of this program", |_| vec![node(Iota {}, &[Draft::default().fresh(I64, &[1])])]);
    breaks("has 8 bytes", |d| {
        let x = d.zeros(F32, &[2]);
        d.0.borrow_mut()[x.value].len = 3.into();
        vec![copy(&x, &d.fresh(F32, &[2]))]
    });
}

#[test]
fn sizes_that_a_check_may_equate_pass() {
    let draft = Draft::default();
    let (x, y) = (draft.zeros(F32, &[4]).sliced(0, 0, "n"), draft.fresh(F32, &[3]));
    draft.program(vec![bind(&draft, "n"), copy(&x, &y)]).verify().unwrap();
}

#[test]
fn parameters_are_bound_once_and_before_they_are_used() {
    let use_of = |d: &Draft, size: Dim| node(Sizes { sizes: vec![size] }, &[d.fresh(I64, &[1])]);
    breaks("n is not bound", |d| vec![use_of(d, Dim::param("n").min(3) + 1), bind(d, "n")]);
    breaks("n is not bound", |d| vec![copy(&d.zeros(F32, &[4]).sliced(0, "n", 2), &d.fresh(F32, &[2]))]);
    breaks("n is not bound", |d| {
        vec![branch(block(vec![bind(d, "n")], &[], &[]), Block::default(), &[]), use_of(d, "n".into())]
    });
    sample_breaks("Pool", "n is not bound", |_, node| node.get_mut::<Pool>().unwrap().windows[0].pads[1] = "n".into());
    breaks("bound twice", |d| vec![bind(d, "n"), bind(d, "n")]);
    breaks("is no parameter", |d| vec![bind(d, 3)]);
}

#[test]
fn blocks_fit_their_variables() {
    let with_results = |d: &Draft, results: &[Tensor]| {
        vec![branch(block(vec![], &[d.zeros(F32, &[2])], &[]), block(vec![], results, &[]), &[d.fresh(F32, &[2])])]
    };
    breaks("0 results for 1 variables", |d| with_results(d, &[]));
    breaks("result must be of f32", |d| with_results(d, &[d.zeros(I32, &[2])]));
    breaks("result must have shape [2]", |d| with_results(d, &[d.zeros(F32, &[3])]));
    breaks("result must have shape [5]", |d| {
        let (side, y) =
            (block(vec![], &[d.zeros(F32, &[2])], &[("n", 5)]), d.0.borrow_mut().add(F32, &["n".into()], None));
        vec![branch(side.clone(), side, &[y])]
    });
    breaks("row-major", |d| {
        let side = block(vec![], &[d.zeros(F32, &[2, 2])], &[]);
        vec![branch(side.clone(), side, &[d.fresh(F32, &[2, 2]).transposed()])]
    });
    breaks("the other yields", |_| vec![branch(block(vec![], &[], &[("n", 1)]), Block::default(), &[])]);
    let looping = |condition: &str, start: &[Tensor], y: &[Tensor]| {
        let (start, body) = (block(vec![], start, &[("runs", 1)]), block(vec![], y, &[("runs", 0)]));
        vec![node(Loop { condition: condition.into(), start, body }, y)]
    };
    breaks("a parameter that the blocks yield", |_| looping("other", &[], &[]));
    breaks("read before it is written", |d| {
        let variables = [d.fresh(F32, &[2])];
        looping("runs", &variables, &variables)
    });
}

#[test]
fn results_fit_the_outputs() {
    let draft = Draft::default();
    let [floats, integers] = [F32, I32].map(|ty| draft.zeros(ty, &[2]));
    let mut program = draft.program(vec![]);
    program.outputs.push(Port::new("y", vec![floats.clone()]));
    assert_breaks(&program, "the body gives 0");
    program.body.results = vec![integers];
    assert_breaks(&program, "output \"y\": its result must be of f32");
    (program.body.results, program.outputs[0].rank) = (vec![floats], Some("n".into()));
    assert_breaks(&program, "n is not bound");
}

#[test]
fn expressions_are_well_typed() {
    let wrong = [
        (F32, Op::Input(0), I32),
        (F32, Op::Input(1), F32),
        (I32, Op::Const(0.5.into()), I32),
        (I32, Op::Const(300.into()), I8),
        (I32, Op::Unary(Unary::Exp, 0), I32),
        (F32, Op::Unary(Unary::Not, 0), F32),
        (F16, Op::Unary(Unary::Neg, 0), F16),
        (F32, Op::Unary(Unary::Exp, 0), F64),
        (F16, Op::Binary(Binary::Add, 0, 0), F16),
        (F32, Op::Binary(Binary::And, 0, 0), F32),
        (Bool, Op::Binary(Binary::Shl, 0, 0), Bool),
        (I32, Op::Binary(Binary::Atan2, 0, 0), I32),
        (F32, Op::Binary(Binary::Less, 0, 0), F32),
        (Complex64, Op::Binary(Binary::Equal, 0, 0), Bool),
        (F32, Op::Select(0, 0, 0), F32),
        (Complex64, Op::Cast(0), F32),
        (F32, Op::Saturate(0), F16),
        (Complex64, Op::Saturate(0), F8E5M2),
    ];
    let map = |d: &Draft, from, ops: Vec<(Op, ElementType)>, to| {
        vec![node(Map { expr: Expr::of_ops(ops), inputs: vec![d.zeros(from, &[])] }, &[d.fresh(to, &[])])]
    };
    for (from, op, to) in wrong {
        breaks("at 1 cannot make", |d| map(d, from, vec![(Op::Input(0), from), (op, to)], to));
    }
    breaks("reads a later operation", |d| map(d, F32, vec![(Op::Cast(0), F32)], F32));
    breaks("is empty", |d| map(d, F32, vec![], F32));
}

#[test]
fn attributes_agree_with_the_operands() {
    /// The rule that the sample of a primitive breaks after these statements.
    macro_rules! cases {
        ($($name:ident, $rule:literal, |$d:pat_param, $op:ident| $change:expr;)*) => {$(
            sample_breaks(stringify!($name), $rule, |$d, node| {
                let $op = match &mut node.primitive {
                    Primitive::Special(special) => special.inner_mut(),
                    primitive => primitive.inner_mut(),
                };
                let $op = ($op as &mut dyn std::any::Any).downcast_mut::<$name>().unwrap();
                $change;
            });
        )*};
    }
    cases! {
        Concat, "has no axis 2", |_, op| op.axis = 2;
        Concat, "the output must have shape [2, 3]", |_, op| op.parts.truncate(1);
        Gather, "has no axis 2", |_, op| op.axis = 2;
        GatherIndexed, "do not lie within", |d, op| op.x = d.zeros(F32, &[1, 3]);
        Scatter, "does not fit", |_, op| op.index.mode = IndexMode::Slices { batch: 3 };
        Scatter, "share their first 2 axes", |_, op| op.index.mode = IndexMode::Slices { batch: 2 };
        Scatter, "not defined for f16", |d, op| op.x = d.zeros(F16, &[2, 3, 4]);
        Pad, "must have shape [2, 5]", |_, op| op.pads[1][0] = Dim::ZERO;
        Pad, "a pair of pads for each axis", |_, op| op.pads.truncate(1);
        Cumulative, "no running Max", |_, op| op.reduction = Reduction::Max;
        TopK, "takes 2 of 1", |d, op| op.x = d.zeros(F32, &[2, 1]);
        Norm, "a bias without a scale", |_, op| op.scale = None;
        Dft, "no signal along axis 2", |_, op| op.axis = 2;
        Dft, "cannot have 3 parts", |d, op| op.x = d.zeros(F32, &[2, 5, 3]);
        Dft, "must have shape [2, 6, 2]", |_, op| op.onesided = false;
        MatMul, "nothing can be summed in f16", |_, op| op.accumulator = F16;
        MatMul, "not computed in f64", |_, op| op.accumulator = F64;
        MatMul, "cannot be summed in i32", |d, op| (op.a, op.accumulator) = (d.zeros(I32, &[2, 7]).into(), I32);
        MatMul, "no blocks of 0 rows", |_, op| op.b.quantization.as_mut().unwrap().block = Some(0);
        MatMul, "zero point must have shape [7, 3]", |_, op| op.b.quantization.as_mut().unwrap().block = None;
        Conv, "does not split into 4 groups", |_, op| op.geometry.groups = 4;
        Conv, "x must have shape [1, 6, 5]", |_, op| op.geometry.transposed = true;
        Conv, "weights must have shape [6, 2, 3]", |_, op| op.geometry.windows[0].kernel = 3.into();
        Conv, "must have shape [1, 6, 2]", |_, op| op.geometry.windows[0].stride = 2;
        Pool, "a stride or a dilation of 0", |_, op| op.windows[0].stride = 0;
        Pool, "must have shape [1, 2, 3]", |_, op| op.windows[0].dilation = 2;
        Attention, "out of order", |_, op| op.band = Band { lowest: Some(1.into()), highest: Some(0.into()) };
        Attention, "the strides make it None", |_, op| op.group = Some(2.into());
        Attention, "the strides make it Some(2)", |_, op| for x in [&mut op.keys, &mut op.values] { x.strides[0] = Dim::ZERO };
        Recurrent, "does not take", |d, op| op.candidate_bias = Some(d.zeros(F32, &[2]));
        GridSample, "3 taps", |_, op| op.taps = 3;
        Trees, "reads feature 2 of 2", |d, op| op.x = d.zeros(F32, &[4, 2]);
        Trees, "leads to no node", |_, op| op.ensemble = Ensemble { roots: vec![0], nodes: vec![] }.into();
        Trees, "vote for 3 targets", |_, op| op.ensemble = Ensemble { roots: vec![0], nodes: vec![TreeNode::Leaf(vec![(2, 1.0)])] }.into();
        Bind, "have 0 elements", |_, op| op.parameters.clear();
        Check, "up to 4 facts", |_, op| op.facts = dims(&[1; 5]);
        MaxUnpool, "for 1 windows", |_, op| op.covered.clear();
        Tokenize, "does not take 1 patterns", |_, op| op.tokenizer.rule = TokenRule::Character;
    }
    sample_breaks("MatMul", "row-major", |d, node| node.outputs[0] = d.fresh(F32, &[3, 2]).transposed());
    sample_breaks("Attention", "innermost", |d, node| node.outputs[0] = d.fresh(F32, &[2, 6, 3]).transposed());
}

#[test]
fn the_operation_of_a_target_gets_the_general_checks() {
    let target = |x: Tensor, most: Dim| Target::new(CheckRange { x, most, message: "" });
    breaks("read before it is written", |d| vec![node(target(d.fresh(I64, &[1]), Dim::ONE), &[])]);
    breaks("n is not bound", |d| vec![node(target(d.zeros(I64, &[1]), "n".into()), &[])]);
}
