//! Where ONNX Runtime settles what an operator means, and where sofie keeps to the specification against it.

use sofie::{InitializedTensor, Operator};

use crate::table::{Known, Table, floats, ints, of, op};

fn microsoft(op_type: &str) -> Operator {
    op(op_type).in_domain("com.microsoft")
}

/// One tree that sends 0 to leaf 1, and 1 to leaf 2. A vote is a leaf, a class or target, and a weight.
fn stump(op_type: &str, prefix: &str, votes: &[(i64, i64, f32)]) -> Operator {
    op(op_type)
        .in_domain("ai.onnx.ml")
        .with("nodes_treeids", vec![0, 0, 0])
        .with("nodes_nodeids", vec![0, 1, 2])
        .with("nodes_featureids", vec![0, 0, 0])
        .with("nodes_modes", ["BRANCH_LEQ", "LEAF", "LEAF"].map(String::from).to_vec())
        .with("nodes_values", vec![0.5f32, 0., 0.])
        .with("nodes_truenodeids", vec![1, 0, 0])
        .with("nodes_falsenodeids", vec![2, 0, 0])
        .with(format!("{prefix}_treeids"), vec![0; votes.len()])
        .with(format!("{prefix}_nodeids"), votes.iter().map(|vote| vote.0).collect::<Vec<_>>())
        .with(format!("{prefix}_ids"), votes.iter().map(|vote| vote.1).collect::<Vec<_>>())
        .with(format!("{prefix}_weights"), votes.iter().map(|vote| vote.2).collect::<Vec<_>>())
}

fn classifier(labels: &[i64], votes: &[(i64, i64, f32)]) -> Operator {
    stump("TreeEnsembleClassifier", "class", votes).with("classlabels_int64s", labels.to_vec())
}

fn column(first: f32, second: f32) -> InitializedTensor {
    of(&[2, 1], &[first, second])
}

#[test]
fn results_are_those_of_onnx_runtime() {
    let mut table = Table::new(18);
    let repeated = stump("TreeEnsembleRegressor", "target", &[(1, 0, 0.3), (1, 0, 0.1), (2, 0, 0.8)]);
    table.row(repeated.with("n_targets", 1), [column(0., 1.)], [column(0.3, 0.8)]);
    table.row(
        classifier(&[5, 7], &[(1, 1, 0.3), (2, 1, 0.8)]),
        [column(0., 1.)],
        [ints(&[5, 7]), of::<f32>(&[2, 2], &[0., 0.3, 0., 0.8])],
    );
    table.row(
        classifier(&[5, 7, 9], &[(1, 1, -0.3), (2, 0, -0.2), (2, 2, -0.1)]),
        [column(0., 1.)],
        [ints(&[7, 9]), of::<f32>(&[2, 3], &[0., -0.3, 0., -0.2, 0., -0.1])],
    );
    table.row(op("Clip"), [floats(&[f32::INFINITY, f32::NEG_INFINITY])], [floats(&[f32::MAX, f32::MIN])]);
    table.row(op("ArgMax"), [of::<f32>(&[], &[3.])], [of::<i64>(&[], &[0])]);

    let (scale, zero) = (|scale: f32| of(&[], &[scale]), || of::<u8>(&[], &[0]));
    let pool = microsoft("QLinearAveragePool").with("kernel_shape", vec![2, 2]).with("strides", vec![2, 2]);
    table.row(
        pool.with("ceil_mode", 1).with("count_include_pad", 1),
        [of::<u8>(&[1, 1, 3, 3], &[100; 9]), scale(0.125), zero(), scale(0.125), zero()],
        [of::<u8>(&[1, 1, 2, 2], &[100, 50, 50, 25])],
    );
    table.row(
        microsoft("QLinearSoftmax").with("opset", 13),
        [of::<u8>(&[1, 3], &[0, 40, 80]), scale(0.05), zero(), scale(1. / 255.), zero()],
        [of::<u8>(&[1, 3], &[4, 30, 220])],
    );
    table.row(
        microsoft("MurmurHash3").with("seed", 314),
        [of::<i32>(&[2], &[3, -4])],
        [of::<u32>(&[2], &[771286824, 1426083116])],
    );
    table.row(
        microsoft("MurmurHash3").with("positive", 0),
        [of(&[3], &["", "abc", "größer als"].map(String::from))],
        [of::<i32>(&[3], &[0, -1277324294, -1024117568])],
    );
    table.row(
        microsoft("Inverse"),
        [of::<f32>(&[2, 2], &[0., 2., 4., 1.])],
        [of::<f32>(&[2, 2], &[-0.125, 0.25, 0.5, 0.])],
    );
    table.verify();
}

#[test]
fn results_are_those_of_the_specification() {
    let mut table = Table::new(10);
    let backwards = [floats(&[0., 1., 2., 3.]), ints(&[2]), ints(&[i64::MAX]), ints(&[0]), ints(&[-1])];
    table.row(op("Slice"), backwards, [floats(&[])]);
    table.row(
        op("Resize").with("mode", "linear"),
        [of::<i32>(&[2], &[0, 7]), floats(&[1.5])],
        [of::<i32>(&[3], &[0, 5, 7])],
    );
    table.row(op("Resize").with("mode", "linear"), [floats(&[0., 10.]), floats(&[1.25])], [floats(&[0., 8.])]);
    let regressor = stump("TreeEnsembleRegressor", "target", &[(1, 0, 0.3), (2, 0, 0.8)]).with("n_targets", 1);
    table.row(regressor.with("post_transform", "LOGISTIC"), [column(0., 1.)], [column(0.574_442_5, 0.689_974_5)]);
    table.row(
        classifier(&[5, 7], &[(1, 0, 0.7), (1, 1, 0.3), (2, 0, 0.2), (2, 1, 0.8)]),
        [column(0., 1.)],
        [ints(&[5, 7]), of::<f32>(&[2, 2], &[0.7, 0.3, 0.2, 0.8])],
    );
    table.verify();
}

#[test]
fn a_model_laid_out_for_one_processor_is_told_to_be_saved_again() {
    let mut table = Table::new(18);
    table.row(op("ReorderInput").in_domain("com.microsoft.nchwc"), [floats(&[1.])], [floats(&[1.])]);
    let (model, _) = table.model(Known::Shapes);
    let error = sofie_core::lower::lower(&model, &Default::default()).expect_err("it is refused");
    assert!(error.to_string().contains("lower level of optimisation, ORT_ENABLE_EXTENDED"), "{error}");
}
