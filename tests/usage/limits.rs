//! The limits of docs/limits.md, from both sides.

use sofie::{
    Attribute, ElementType, ErrorKind, Function, Generator, Graph, InitializedTensor, Operator, RModel, ValueInfo,
};

use crate::harness::{Cases, reports, succeeds, tensor};

fn branch(operator: Operator) -> Attribute {
    let mut graph = Graph::default();
    graph.outputs.push(ValueInfo::new(&operator.outputs[0], None));
    graph.operators.push(operator);
    Attribute::Graph(graph)
}

fn assert_past_limit(model: RModel, fact: &str) {
    let error = Generator::new(model).to_tokens().unwrap_err();
    assert!(error.kind() == ErrorKind::Limit && error.to_string().contains(fact), "{error}");
}

/// `If`s inside each other, whose innermost branch negates a tensor.
fn nested(depth: usize, rank: usize) -> RModel {
    let outermost = (0..depth).fold(Operator::new("Neg", ["x"], ["inner"]), |inner, level| {
        let other = Operator::new("Abs", ["x"], [format!("else{level}").as_str()]);
        Operator::new("If", ["flag"], [format!("if{level}").as_str()])
            .with("then_branch", branch(inner))
            .with("else_branch", branch(other))
    });
    let mut model = RModel::new("nested");
    model.add_input("x", ElementType::F32, vec![1.into(); rank]).add_input("flag", ElementType::Bool, []);
    model.add_output(&outermost.outputs[0]).add_operator(outermost);
    model
}

#[test]
fn models_just_inside_the_limits_work_and_those_past_them_are_refused() {
    let (mut cases, shape) = (Cases::new(), [1; 32]);
    let mut case = cases.add("limits", &nested(30, 32));
    case.feed(&[tensor(&shape, &[3f32]), tensor(&[], &[true])]);
    case.expect(&[tensor(&shape, &[-3f32])]);
    assert_eq!(succeeds(&mut cases.command()), "1 of 1 cases pass\n");
    assert_past_limit(nested(31, 1), "30");
    assert_past_limit(nested(1, 33), "32");
}

/// Functions of which each calls the one before it `calls` times.
fn functions(depth: usize, calls: usize) -> RModel {
    let call = |level: usize, x: &str, y: &str| match level {
        0 => Operator::new("Neg", [x], [y]),
        _ => Operator::new(&format!("Level{level}"), [x], [y]).in_domain("local"),
    };
    let mut model = RModel::new("functions");
    for level in 1..=depth {
        let mut function = Function::default();
        (function.domain, function.name) = ("local".into(), format!("Level{level}"));
        (function.inputs, function.outputs) = (vec!["0".into()], vec![calls.to_string()]);
        function.operators = (0..calls).map(|at| call(level - 1, &at.to_string(), &(at + 1).to_string())).collect();
        model.functions.push(function);
    }
    model.add_input("x", ElementType::F32, []).add_operator(call(depth, "x", "y")).add_output("y");
    model
}

#[test]
fn functions_count_towards_nesting_and_nodes() {
    assert!(Generator::new(functions(30, 1)).to_tokens().is_ok());
    assert_past_limit(functions(31, 1), "30");
    assert_past_limit(functions(5000, 1), "30");
    assert_past_limit(functions(40, 2), "1000000");
}

#[test]
fn a_tensor_that_cannot_exist_fails_only_the_runs_that_need_it() {
    let fill = Operator::new("ConstantOfShape", ["shape"], ["filled"]);
    let mut model = RModel::new("huge");
    model.add_input("x", ElementType::F32, [1.into(), 1.into()]).add_input("flag", ElementType::Bool, []);
    model.add_weight(InitializedTensor::new("shape", &[2], &[1i64 << 20, 1 << 20]).unwrap());
    let mut always = model.clone();
    always.add_operator(fill.clone()).add_output("filled");
    assert_past_limit(always, "4398046511104 bytes");

    let choice = Operator::new("If", ["flag"], ["y"]).with("then_branch", branch(fill));
    model.add_operator(choice.with("else_branch", branch(Operator::new("Neg", ["x"], ["negated"])))).add_output("y");
    let mut cases = Cases::new();
    let (mut case, x) = (cases.add("huge", &model), tensor(&[1, 1], &[2f32]));
    case.feed(&[x.clone(), tensor(&[], &[false])]).expect(&[tensor(&[1, 1], &[-2f32])]);
    case.feed(&[x, tensor(&[], &[true])]);
    reports(&mut cases.command(), 1, &["test_data_set_1", "4398046511104 bytes"]);
}
