//! Ranks that depend on a size or change in a loop.

use sofie::{Dim, ElementType, Generator, Graph, InitializedTensor, Operator, RModel, ValueInfo};
use sofie_runtime::AnyTensor;

use crate::harness::{Cases, reports, tensor};

/// A model from `x`, whose sizes are numbers or names, to `y`.
fn model(shape: &[&str], operators: impl IntoIterator<Item = Operator>) -> RModel {
    let sizes = shape.iter().map(|&size| size.parse::<i64>().map_or(size.into(), Dim::from));
    let mut model = RModel::new("ranks");
    model.add_input("x", ElementType::F32, sizes).add_output("y");
    model.graph.operators.extend(operators);
    model
}

fn node<const N: usize>(op_type: &str, inputs: [&str; N], output: &str) -> Operator {
    Operator::new(op_type, inputs, [output])
}

fn ints(name: &str, values: &[i64]) -> Operator {
    node("Constant", [], name).with("value_ints", values.to_vec())
}

fn graph(inputs: &[&str], operators: impl IntoIterator<Item = Operator>, outputs: &[&str]) -> Graph {
    let mut graph = Graph::default();
    [graph.inputs, graph.outputs] =
        [inputs, outputs].map(|names| names.iter().map(|&name| ValueInfo::new(name, None)).collect());
    graph.operators.extend(operators);
    graph
}

/// `0, step, 2 * step, …`
fn ramp(shape: &[usize], step: f32) -> AnyTensor {
    tensor(shape, &(0..shape.iter().product()).map(|at: usize| at as f32 * step).collect::<Vec<_>>())
}

fn steps(model: RModel) -> usize {
    Generator::new(model).compile().unwrap().summary().steps.len()
}

#[test]
fn squeeze_drops_whichever_open_sizes_are_1() {
    let mut cases = Cases::new();
    // The shape of the result, and the result itself after a reshape to that shape.
    let mut squeeze = model(&["a", "1", "b", "2", "c"], [node("Squeeze", ["x"], "s"), node("Shape", ["s"], "y")]);
    squeeze.add_operator(node("Neg", ["s"], "negated")).add_operator(node("Reshape", ["negated", "y"], "same"));
    squeeze.add_operator(ints("all", &[-1])).add_operator(node("Reshape", ["same", "all"], "flat")).add_output("flat");
    let mut case = cases.add("any_of_three", &squeeze);
    for ones in 0..8 {
        let size = |bit: usize| if ones >> bit & 1 == 1 { 1 } else { 3 + bit };
        let shape = [size(0), 1, size(1), 2, size(2)];
        let kept: Vec<i64> = shape.iter().filter(|&&size| size != 1).map(|&size| size as i64).collect();
        case.feed(&[ramp(&shape, 1.0)]).expect(&[tensor(&[kept.len()], &kept), ramp(&[shape.iter().product()], -1.0)]);
    }

    // A constant between the Squeeze and the end of its branches stays one, and so does a shape.
    let nodes = [
        node("Squeeze", ["x"], "s"),
        ints("axes", &[1]),
        node("Shape", ["x"], "shape"),
        ints("target", &[-1, 2]),
        node("Reshape", ["s", "target"], "rows"),
        node("Reshape", ["rows", "shape"], "again"),
        node("ReduceSum", ["again", "axes"], "y"),
    ];
    let mut case = cases.add("constants", &model(&["n", "2"], nodes));
    case.feed(&[ramp(&[1, 2], 1.0)]).expect(&[tensor(&[1, 1], &[1f32])]);
    case.feed(&[ramp(&[2, 2], 1.0)]).expect(&[tensor(&[2, 1], &[1f32, 5.0])]);

    // Only a batch of 1 gives the one axis that the Concat needs.
    let nodes = [node("Squeeze", ["x"], "s"), node("Constant", [], "end").with("value_floats", vec![2f32])];
    let mut only_one = model(&["n", "2"], nodes);
    only_one.add_operator(node("Concat", ["s", "end"], "y").with("axis", 0));
    cases.add("only_one", &only_one).feed(&[ramp(&[1, 2], 1.0)]).expect(&[ramp(&[3], 1.0)]);
    cases.verify(&[]);
}

#[test]
fn an_output_has_the_rank_of_its_run() {
    let mut cases = Cases::new();
    let mut case =
        cases.add("output", &model(&["a", "1", "b"], [node("Squeeze", ["x"], "s"), node("Neg", ["s"], "y")]));
    for (a, b, kept) in [(2, 3, &[2, 3][..]), (1, 3, &[3]), (2, 1, &[2]), (1, 1, &[]), (0, 1, &[0])] {
        case.feed(&[ramp(&[a, 1, b], 1.0)]).expect(&[ramp(kept, -1.0)]);
    }
    cases.verify(&[]);
}

#[test]
fn a_size_that_is_1_in_one_branch_keeps_its_name() {
    let nodes = [node("Squeeze", ["x"], "s"), ints("target", &[-1, 6]), node("Reshape", ["s", "target"], "y")];
    let compiled = Generator::new(model(&["batch", "6", "1"], nodes)).compile().unwrap();
    assert_eq!(compiled.ports().1[0].to_string(), "f32[batch, 6]");
}

#[test]
fn many_open_sizes_and_many_squeezes_add_few_branches() {
    let names: Vec<String> = (0..20).map(|axis| format!("size{axis}")).collect();
    let nodes = [node("Squeeze", ["x"], "s"), node("ReduceSum", ["s"], "y").with("keepdims", 0)];
    assert!(steps(model(&Vec::from_iter(names.iter().map(String::as_str)), nodes)) < 10 * 20);

    // All thirty results are needed at once, but they share one condition.
    let parts: Vec<String> = (0..30).map(|at| format!("part{at}")).collect();
    let mut heads = model(&["n", "2"], parts.iter().map(|part| node("Squeeze", ["x"], part)));
    heads.add_operator(Operator::new("Sum", parts.iter().map(String::as_str), ["sum"]));
    heads.add_operator(node("ReduceSum", ["sum"], "y").with("keepdims", 0));
    assert!(steps(heads.clone()) < 100);
    let mut cases = Cases::new();
    cases.add("heads", &heads).feed(&[ramp(&[1, 2], 1.0)]).expect(&[tensor(&[], &[30f32])]);
    cases.verify(&[]);
}

#[test]
fn a_squeeze_whose_ranks_never_agree_fails_only_the_runs_with_a_1() {
    let body = graph(&["i", "on"], [node("Squeeze", ["x"], "row")], &["on", "row"]);
    let mut stack = model(&["n"], [node("Loop", ["count", ""], "y").with("body", body)]);
    stack.add_weight(InitializedTensor::new("count", &[], &[1i64]).unwrap());
    let mut cases = Cases::new();
    let mut case = cases.add("stack", &stack);
    case.feed(&[ramp(&[3], 1.0)]).expect(&[ramp(&[1, 3], 1.0)]);
    cases.verify(&[]);
    case.feed(&[ramp(&[1], 1.0)]);
    reports(&mut cases.command(), 1, &["test_data_set_1", "(Squeeze)", "changes the rank", "--dim"]);
}

/// A loop of `count` iterations that adds `x` to a scalar 0, and collects each sum.
fn running_sum() -> RModel {
    let body = graph(&["i", "on", "term", "old"], [node("Add", ["old", "term"], "new")], &["on", "term", "new", "new"]);
    let sum = Operator::new("Loop", ["count", "", "x", "zero"], ["unchanged", "total", "sums"]).with("body", body);
    let mut model = model(&["n"], [sum, node("Shape", ["total"], "y"), ints("all", &[-1])]);
    model.add_input("count", ElementType::I64, []).add_weight(InitializedTensor::new("zero", &[], &[0f32]).unwrap());
    model.add_operator(node("Reshape", ["total", "all"], "flat")).add_output("flat").add_output("sums");
    model.add_output("unchanged");
    model
}

#[test]
fn a_carried_value_may_enter_with_another_rank() {
    let (mut cases, x) = (Cases::new(), tensor(&[2], &[1f32, 10.0]));
    let mut case = cases.add("read", &running_sum());
    let sums = [1f32, 10.0, 2.0, 20.0, 3.0, 30.0];
    for count in [3, 1] {
        let (last, all) = (tensor(&[2], &sums[2 * count - 2..][..2]), tensor(&[count, 2], &sums[..2 * count]));
        case.feed(&[x.clone(), tensor(&[], &[count as i64])]).expect(&[tensor(&[1], &[2i64]), last, all, x.clone()]);
    }
    let without_iterations = [tensor::<i64>(&[0], &[]), tensor(&[1], &[0f32]), ramp(&[0, 2], 1.0), x.clone()];
    case.feed(&[x.clone(), tensor(&[], &[0i64])]).expect(&without_iterations);

    // A dummy that the body never reads. The loop ends by its condition, after the iteration with the index 2.
    let nodes = [
        node("Constant", [], "last").with("value_int", 2),
        node("Less", ["i", "last"], "more"),
        node("CastLike", ["i", "x"], "factor"),
        node("Mul", ["x", "factor"], "new"),
    ];
    let body = graph(&["i", "on", "dummy"], nodes, &["more", "new"]);
    let mut dummy = model(&["n"], [node("Loop", ["", "", "zero"], "y").with("body", body)]);
    dummy.add_weight(InitializedTensor::new("zero", &[1, 1, 1], &[0f32]).unwrap());
    cases.add("dummy", &dummy).feed(&[x]).expect(&[tensor(&[2], &[2f32, 20.0])]);
    cases.verify(&[]);
}

#[test]
fn a_rank_that_keeps_changing_needs_a_constant_trip_count() {
    let nodes = [ints("front", &[0]), node("Unsqueeze", ["old", "front"], "new")];
    let body = graph(&["i", "on", "old"], nodes, &["on", "new"]);
    let mut open = model(&["n"], [node("Loop", ["count", "", "x"], "y").with("body", body)]);
    let mut constant = open.clone();
    constant.add_weight(InitializedTensor::new("count", &[], &[3i64]).unwrap());
    assert_eq!(Generator::new(constant).compile().unwrap().ports().1[0].to_string(), "f32[1, 1, 1, n]");
    open.add_input("count", ElementType::I64, []);
    let error = Generator::new(open).compile().unwrap_err().to_string();
    assert!(error.contains("changes from f32[n] to f32[1, n]") && error.contains("trip count"), "{error}");
}

#[test]
fn a_failed_reshape_shows_the_target_that_the_model_gave() {
    let reshape = |shape| model(shape, [ints("target", &[-1, 7]), node("Reshape", ["x", "target"], "y")]);
    let error = Generator::new(reshape(&["3", "4"])).compile().unwrap_err().to_string();
    assert!(error.contains("cannot reshape to [-1, 7]: the input has shape [3, 4] and 12 elements"), "{error}");

    let mut cases = Cases::new();
    cases.add("open", &reshape(&["n", "4"])).feed(&[ramp(&[3, 4], 1.0)]);
    let mut fed = model(&["n"], [node("Reshape", ["x", "target"], "y")]);
    fed.add_input("target", ElementType::I64, [3.into()]);
    cases.add("fed", &fed).feed(&[ramp(&[10], 1.0), tensor(&[3], &[3i64, -1, 2])]);
    let facts = ["to [-1, 7]: the input has 12 elements", "to [3, -1, 2]: the input has 10 elements"];
    reports(&mut cases.command(), 1, &facts);
}
