//! Arguments that make no sense are refused with their numbers, whether they are constants or are fed.

use sofie::{ElementType, ValueType};

use crate::harness::Cases;
use crate::table::{Known, Table, floats, ints, of, op, ramp};

#[test]
fn bad_arguments_are_refused_with_the_facts() {
    let (zero, one) = (|| of::<i64>(&[], &[0]), || of::<i64>(&[], &[1]));
    let rows = [
        (op("Reshape"), vec![ramp(&[2, 3]), ints(&[4, 2])], "6 elements"),
        (op("Reshape"), vec![ramp(&[2, 3]), ints(&[-1, -1])], "-1 on 2 axes"),
        (op("Reshape"), vec![ramp(&[2, 3]), ints(&[-2, 3])], "size -2 on axis 0"),
        (op("Squeeze"), vec![ramp(&[1, 3]), ints(&[1])], "axis 1, which has size 3"),
        (op("Unsqueeze"), vec![ramp(&[3]), ints(&[0, -3])], "axis -3 is given twice"),
        (op("Expand"), vec![ramp(&[1]), ints(&[-4])], "is -4"),
        (op("Slice"), vec![ramp(&[3]), ints(&[0]), ints(&[1]), ints(&[5])], "axis 5 is out of range for rank 1"),
        (op("Slice"), vec![ramp(&[3]), ints(&[0]), ints(&[1]), ints(&[0]), ints(&[0])], "a step is 0"),
        (op("Split"), vec![ramp(&[3]), ints(&[2])], "add up to 2, but axis 0 has size 3"),
        (op("Range"), vec![zero(), one(), zero()], "the step is 0"),
        (op("Pad"), vec![ramp(&[3]), ints(&[-2, -2])], "more than the 3 elements"),
        (op("Pad").with("mode", "edge"), vec![ramp(&[0]), ints(&[1, 1])], "an axis of size 0"),
        (op("GatherElements"), vec![ramp(&[3]), ints(&[0, -4])], "index -4 is out of range for an axis of size 3"),
        (op("ScatterND"), vec![ramp(&[3]), of::<i64>(&[1, 1], &[3]), floats(&[1.])], "index 3 is out of range"),
        (
            op("TensorScatter"),
            vec![ramp(&[1, 3, 1]), ramp(&[1, 2, 1]), ints(&[2])],
            "is 2, but must be between 0 and 1",
        ),
        (op("ReverseSequence"), vec![ramp(&[3, 1]), ints(&[-1])], "a length is -1"),
        (op("TopK"), vec![ramp(&[3]), ints(&[4])], "k is 4, but the axis has 3"),
        (op("ReduceSum").with("keepdims", 2), vec![ramp(&[3])], "must be 0 or 1, but is the integer 2"),
        (
            op("MaxPool").with("kernel_shape", vec![2]).with("strides", vec![2]),
            vec![ramp(&[1, 1, 1])],
            "spans 2 does not fit an axis of size 1",
        ),
        (op("Div"), vec![ints(&[1]), zero()], "divided by zero"),
    ];
    let (mut cases, mut wanted) = (Cases::new(), Vec::new());
    for (row, (node, inputs, facts)) in rows.into_iter().enumerate() {
        let mut table = Table::new(24);
        table.row(node, inputs, [floats(&[])]);
        for known in [Known::Everything, Known::Shapes] {
            let ((mut model, fed), name) = (table.model(known), format!("row_{row}_{known:?}"));
            // Saving would infer a type that is not declared, and so meet the fault first.
            model.graph.outputs[0].value_type = Some(ValueType::Tensor(ElementType::F32, Some(vec![])));
            cases.add(&name, &model).feed(&fed);
            wanted.push((name, facts));
        }
    }
    let output = cases.command().output().unwrap();
    let report = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(1), "{report}");
    for (name, facts) in wanted {
        let is_reported = report.lines().any(|line| line.contains(&name) && line.contains(facts));
        assert!(is_reported, "{name} does not report {facts:?}:\n{report}");
    }
}
