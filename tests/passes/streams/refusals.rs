//! What cannot be streamed is refused, with the node and the reason.

use sofie::{Dim, ErrorKind};

use crate::graph::{Graph, Name};

#[track_caller]
fn is_refused(build: impl FnOnce(&Graph, Name) -> Name, facts: &[&str]) {
    let g = Graph::new();
    build(&g, g.input_along(&[(Dim::param("time"), 8), (1.into(), 1), (4.into(), 4)], |x| x));
    let error = g.generator().stream("time").compile().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
    facts.iter().for_each(|fact| assert!(error.to_string().contains(fact), "{fact:?} is not in: {error}"));
}

#[test]
fn layers_that_need_the_whole_signal() {
    is_refused(
        |g, x| g.op("Sub", &[x, g.op("ReduceMean", &[x, g.ints(&[0])])]),
        &["(ReduceMean)", "reduces over time"],
    );
    is_refused(|g, x| g.op_with("Softmax", &[x], [("axis", 0i64.into())]), &["(Softmax)", "normalises over time"]);
    for direction in ["reverse", "bidirectional"] {
        let shape = [1 + usize::from(direction == "bidirectional"), 16, 4];
        let lstm = |g: &Graph, x| {
            g.op_with("LSTM", &[x, g.weights(&shape), g.weights(&shape)], [("direction", direction.into())])
        };
        is_refused(lstm, &["(LSTM)", "backwards"]);
    }
    is_refused(
        |g, x| g.op_with("CumSum", &[x, g.scalar(0i64)], [("reverse", 1i64.into())]),
        &["(CumSum)", "backwards"],
    );
    is_refused(|g, x| g.op("Sub", &[x, g.op("Gather", &[x, g.scalar(-1i64)])]), &["(Sub)", "fixed place"]);
    is_refused(|g, x| g.op_with("Concat", &[x, x], [("axis", 0i64.into())]), &["(Concat)", "depends on the signal"]);
    let reversed = |g: &Graph, x| {
        g.op("Relu", &[g.op("Slice", &[x, g.ints(&[-1]), g.ints(&[i64::MIN]), g.ints(&[0]), g.ints(&[-1])])])
    };
    is_refused(reversed, &["(Relu)", "cannot be streamed"]);
    let attention = |g: &Graph, x| {
        let rows = g.transposed(x, &[1, 0, 2]);
        g.op("MatMul", &[g.op("Softmax", &[g.op("MatMul", &[rows, g.transposed(x, &[1, 2, 0])])]), rows])
    };
    is_refused(attention, &["(MatMul)", "--state"]);
    is_refused(|g, x| g.op("Shape", &[x]), &["(Shape)", "length of the whole signal"]);
    is_refused(|g, x| g.op("DynamicQuantizeLinear", &[x]), &["spans the whole signal"]);
}

#[test]
fn an_unknown_size_is_refused_with_the_known_ones() {
    let g = Graph::new();
    g.op("Relu", &[g.input(&[crate::graph::OPEN])]);
    let error = g.generator().stream("time").compile().unwrap_err().to_string();
    assert!(error.contains(r#""time" to stream: the names are ["n"]"#), "{error}");
}
