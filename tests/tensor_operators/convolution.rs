//! Convolutions in types that ONNX Runtime lacks. The expected values are those of PyTorch.

use crate::table::{Table, of, op};

#[test]
fn doubles_in_groups_with_strides_and_padding() {
    let mut table = Table::new(21);
    table.row(
        op("Conv").with("group", 2).with("strides", vec![2]).with("pads", vec![1, 1]),
        [
            of::<f64>(&[1, 2, 5], &[1., 2., 3., 4., 5., 6., 7., 8., 9., 10.]),
            of::<f64>(&[2, 1, 3], &[1., -2., 3., 0.5, 0.25, -1.]),
        ],
        [of::<f64>(&[1, 2, 3], &[4., 8., -6., -5.5, -3.5, 7.])],
    );
    table.verify();
}
