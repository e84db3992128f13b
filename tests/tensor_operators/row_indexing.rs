//! Gathering and scattering whole rows through an index that an `Expand` repeats, against plain loops.

use sofie::{Dim, Operator, RModel, ValueInfo, ValueType};
use sofie_runtime::ElementType::{F32, I64};

use crate::harness::{Cases, tensor};

/// Sums `rows` into `table` at `index`, and reads the rows of the result at `index` again.
fn model(width: Dim) -> RModel {
    let mut model = RModel::default();
    model.opsets.insert(String::new(), 18);
    let inputs =
        [("table", F32, "nodes", width.clone()), ("rows", F32, "edges", width), ("index", I64, "edges", 1.into())];
    for (name, ty, rows, width) in inputs {
        let shape = vec![Some("batch".into()), Some(rows.into()), Some(width)];
        model.graph.inputs.push(ValueInfo::new(name, Some(ValueType::Tensor(ty, Some(shape)))));
    }
    model.graph.operators = vec![
        Operator::new("Shape", ["rows"], ["shape"]),
        Operator::new("Expand", ["index", "shape"], ["wide"]),
        Operator::new("ScatterElements", ["table", "wide", "rows"], ["sums"]).with("axis", 1).with("reduction", "add"),
        Operator::new("GatherElements", ["sums", "wide"], ["read"]).with("axis", 1),
    ];
    model.graph.outputs = ["sums", "read"].map(|name| ValueInfo::new(name, None)).into();
    model
}

#[test]
fn rows_of_any_width_are_summed_and_read() {
    let mut cases = Cases::new();
    for (name, declared, widths) in [("fixed", 37.into(), &[37][..]), ("free", "width".into(), &[0, 1, 7, 16, 70])] {
        let mut case = cases.add(name, &model(declared));
        for (&width, [batch, nodes, edges]) in widths.iter().flat_map(|width| [(width, [2, 3, 5]), (width, [1, 4, 0])])
        {
            let table: Vec<f32> = (0..batch * nodes * width).map(|at| at as f32).collect();
            let rows: Vec<f32> = (0..batch * edges * width).map(|at| (at % 11) as f32).collect();
            let index: Vec<i64> = (0..batch * edges).map(|edge| (edge * edge % nodes) as i64).collect();
            let position = |at: usize| (at / width / edges * nodes + index[at / width] as usize) * width + at % width;
            let mut sums = table.clone();
            rows.iter().enumerate().for_each(|(at, update)| sums[position(at)] += update);
            let read: Vec<f32> = (0..rows.len()).map(|at| sums[position(at)]).collect();
            let (large, small) = ([batch, nodes, width], [batch, edges, width]);
            case.feed(&[tensor(&large, &table), tensor(&small, &rows), tensor(&[batch, edges, 1], &index)]);
            case.expect(&[tensor(&large, &sums), tensor(&small, &read)]);
        }
    }
    cases.verify(&[]);
}
