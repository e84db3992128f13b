//! Generated code, so that a change to it shows in review. `INSTA_UPDATE=always cargo test snapshots` accepts one.

use std::fs;

use sofie::{ElementType, Generator, Graph, Operator, RModel, ValueInfo};

use crate::harness::repository;

/// The source, which must come out the same twice, as must the weights.
fn source(generator: &Generator) -> String {
    let [first, second] = [(); 2].map(|()| {
        let folder = tempfile::tempdir().unwrap();
        generator.write(folder.path().join("model.rs")).unwrap();
        ["model.rs", "model.weights"].map(|name| fs::read(folder.path().join(name)).unwrap())
    });
    assert!(first == second);
    let [source, _] = first;
    String::from_utf8(source).unwrap()
}

#[test]
fn dense_layers_of_fixed_sizes() {
    insta::assert_snapshot!(source(&Generator::from_path(repository("models/iris.onnx")).unwrap().dim("batch", 1)));
}

#[test]
fn a_branch_on_open_sizes() {
    let branch = |op_type: &str| {
        let mut graph = Graph::default();
        graph.operators.push(Operator::new(op_type, ["sum"], [op_type]));
        graph.outputs.push(ValueInfo::new(op_type, None));
        graph
    };
    let mut model = RModel::new("branch");
    model.add_input("x", ElementType::F32, ["rows".into(), 3.into()]).add_input("bias", ElementType::F32, [3.into()]);
    model.add_input("if", ElementType::Bool, []).add_operator(Operator::new("Add", ["x", "bias"], ["sum"]));
    let choice =
        Operator::new("If", ["if"], ["y"]).with("then_branch", branch("Tanh")).with("else_branch", branch("Neg"));
    model.add_operator(choice).add_output("y");
    insta::assert_snapshot!(source(&Generator::new(model)));
}
