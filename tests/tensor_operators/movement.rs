//! Operators that move elements. The expected values are those of ONNX Runtime, or else of ONNX's reference.

use crate::table::{Table, floats, ints, of, op, ramp};

#[test]
fn shapes_change_and_elements_repeat() {
    let mut table = Table::new(21);
    table.row(op("Reshape"), [ramp(&[2, 1, 2]), ints(&[0, -1])], [of::<f32>(&[2, 2], &[0., 1., 2., 3.])]);
    table.row(op("Reshape").with("allowzero", 1), [ramp(&[0, 3]), ints(&[3, 0])], [of::<f32>(&[3, 0], &[])]);
    table.row(op("Flatten").with("axis", -1), [ramp(&[2, 1, 2])], [of::<f32>(&[2, 2], &[0., 1., 2., 3.])]);
    table.row(op("Squeeze"), [ramp(&[1, 2, 1, 2]), ints(&[-2, 0])], [of::<f32>(&[2, 2], &[0., 1., 2., 3.])]);
    table.row(op("Unsqueeze"), [ramp(&[2, 2]), ints(&[-1, 1])], [of::<f32>(&[2, 1, 2, 1], &[0., 1., 2., 3.])]);
    table.row(op("Transpose"), [ramp(&[2, 3])], [of::<f32>(&[3, 2], &[0., 3., 1., 4., 2., 5.])]);
    table.row(
        op("Expand"),
        [ramp(&[2, 1]), ints(&[2, 1, 2])],
        [of::<f32>(&[2, 2, 2], &[0., 0., 1., 1., 0., 0., 1., 1.])],
    );
    table.row(op("Tile"), [ramp(&[1, 2]), ints(&[2, 2])], [of::<f32>(&[2, 4], &[0., 1., 0., 1., 0., 1., 0., 1.])]);
    table.row(op("Tile"), [ramp(&[2]), ints(&[0])], [floats(&[])]);
    table.row(op("Shape").with("start", -2).with("end", 9), [ramp(&[2, 3, 4])], [ints(&[3, 4])]);
    table.row(op("Size"), [ramp(&[2, 3])], [of::<i64>(&[], &[6])]);
    table.row(
        op("DepthToSpace").with("blocksize", 2),
        [ramp(&[1, 8, 1, 1])],
        [of::<f32>(&[1, 2, 2, 2], &[0., 2., 4., 6., 1., 3., 5., 7.])],
    );
    table.row(
        op("DepthToSpace").with("blocksize", 2).with("mode", "CRD"),
        [ramp(&[1, 4, 1, 2])],
        [of::<f32>(&[1, 1, 2, 4], &[0., 2., 1., 3., 4., 6., 5., 7.])],
    );
    table.row(
        op("SpaceToDepth").with("blocksize", 2),
        [ramp(&[1, 2, 2, 2])],
        [of::<f32>(&[1, 8, 1, 1], &[0., 4., 1., 5., 2., 6., 3., 7.])],
    );
    table.row(op("Range"), [of::<i64>(&[], &[10]), of::<i64>(&[], &[3]), of::<i64>(&[], &[-3])], [ints(&[10, 7, 4])]);
    table.row(
        op("Range"),
        [of::<f32>(&[], &[1.]), of::<f32>(&[], &[2.]), of::<f32>(&[], &[0.375])],
        [floats(&[1., 1.375, 1.75])],
    );
    table.row(op("Range"), [of::<i32>(&[], &[5]), of::<i32>(&[], &[1]), of::<i32>(&[], &[1])], [of::<i32>(&[0], &[])]);
    table.row(
        op("Dropout"),
        [ramp(&[2]), of::<f32>(&[], &[0.]), of(&[], &[true])],
        [floats(&[0., 1.]), of(&[2], &[true, true])],
    );
    table.verify();
}

#[test]
fn slices_clamp_their_bounds() {
    let mut table = Table::new(21);
    table.row(op("Slice"), [ramp(&[5]), ints(&[1]), ints(&[i64::MAX]), ints(&[0]), ints(&[2])], [floats(&[1., 3.])]);
    table.row(op("Slice"), [ramp(&[5]), ints(&[-9]), ints(&[-1]), ints(&[0]), ints(&[1])], [floats(&[0., 1., 2., 3.])]);
    table.row(op("Slice"), [ramp(&[5]), ints(&[4]), ints(&[2]), ints(&[0]), ints(&[1])], [floats(&[])]);
    table.row(
        op("Slice"),
        [ramp(&[5]), ints(&[i64::MAX]), ints(&[i64::MIN]), ints(&[0]), ints(&[-2])],
        [floats(&[4., 2., 0.])],
    );
    table.row(op("Slice"), [ramp(&[5]), ints(&[-2]), ints(&[0]), ints(&[0]), ints(&[-1])], [floats(&[3., 2., 1.])]);
    table.row(op("Slice"), [ramp(&[5]), ints(&[-9]), ints(&[i64::MIN]), ints(&[0]), ints(&[-1])], [floats(&[0.])]);
    table.row(op("Slice"), [ramp(&[5]), ints(&[1]), ints(&[9]), ints(&[0]), ints(&[i64::MAX])], [floats(&[1.])]);
    table.row(op("Slice"), [ramp(&[5]), ints(&[i64::MIN]), ints(&[2]), ints(&[0]), ints(&[1])], [floats(&[0., 1.])]);
    table.row(
        op("Slice"),
        [ramp(&[2, 3]), ints(&[1]), ints(&[3]), ints(&[-1])],
        [of::<f32>(&[2, 2], &[1., 2., 4., 5.])],
    );
    table.row(op("Slice"), [ramp(&[0]), ints(&[-1]), ints(&[i64::MIN]), ints(&[0]), ints(&[-1])], [floats(&[])]);
    table.row(op("Split").with("num_outputs", 2), [ramp(&[5])], [floats(&[0., 1., 2.]), floats(&[3., 4.])]);
    table.row(op("Split"), [ramp(&[3]), ints(&[0, 3])], [floats(&[]), floats(&[0., 1., 2.])]);
    table.row(
        op("Concat").with("axis", -1),
        [ramp(&[2, 1]), ramp(&[2, 0]), ramp(&[2, 2])],
        [of::<f32>(&[2, 3], &[0., 0., 1., 1., 2., 3.])],
    );
    table.verify();
}

#[test]
fn borders_grow_and_shrink() {
    let mut table = Table::new(21);
    table.row(
        op("Pad"),
        [ramp(&[2, 2]), ints(&[0, 1, -1, 1]), of::<f32>(&[], &[9.])],
        [of::<f32>(&[1, 4], &[9., 0., 1., 9.])],
    );
    table.row(
        op("Pad"),
        [ramp(&[2, 2]), ints(&[1, 0]), of::<f32>(&[], &[9.]), ints(&[-1])],
        [of::<f32>(&[2, 3], &[9., 0., 1., 9., 2., 3.])],
    );
    table.row(op("Pad"), [ramp(&[0]), ints(&[1, 1])], [floats(&[0., 0.])]);
    table.row(
        op("Pad").with("mode", "edge"),
        [ramp(&[3]), ints(&[4, 5])],
        [floats(&[0., 0., 0., 0., 0., 1., 2., 2., 2., 2., 2., 2.])],
    );
    table.row(
        op("Pad").with("mode", "edge"),
        [ramp(&[2, 2]), ints(&[1, 0, 0, 1])],
        [of::<f32>(&[3, 3], &[0., 1., 1., 0., 1., 1., 2., 3., 3.])],
    );
    table.row(op("Pad").with("mode", "reflect"), [ramp(&[3]), ints(&[2, 1])], [floats(&[2., 1., 0., 1., 2., 1.])]);
    table.row(
        op("Pad").with("mode", "reflect"),
        [ramp(&[2, 2]), ints(&[1, 0, 0, 1])],
        [of::<f32>(&[3, 3], &[2., 3., 2., 0., 1., 0., 2., 3., 2.])],
    );
    table.row(
        op("Pad").with("mode", "wrap"),
        [ramp(&[3]), ints(&[4, 5])],
        [floats(&[2., 0., 1., 2., 0., 1., 2., 0., 1., 2., 0., 1.])],
    );
    table.row(
        op("Pad").with("mode", "wrap"),
        [ramp(&[2, 2]), ints(&[1, 0, 0, 1])],
        [of::<f32>(&[3, 3], &[2., 3., 2., 0., 1., 0., 2., 3., 2.])],
    );
    table.row(op("CenterCropPad"), [ramp(&[1, 5]), ints(&[2, 2])], [of::<f32>(&[2, 2], &[1., 2., 0., 0.])]);
    table.row(op("Trilu"), [ramp(&[2, 3]), of::<i64>(&[], &[1])], [of::<f32>(&[2, 3], &[0., 1., 2., 0., 0., 5.])]);
    table.row(op("Trilu").with("upper", 0), [ramp(&[2, 3])], [of::<f32>(&[2, 3], &[0., 0., 0., 3., 4., 0.])]);
    table.row(op("EyeLike").with("k", 1).with("dtype", 7), [ramp(&[2, 3])], [of::<i64>(&[2, 3], &[0, 1, 0, 0, 0, 1])]);
    table.verify();
}

#[test]
fn indices_read_and_write() {
    let mut table = Table::new(24);
    table.row(
        op("Gather").with("axis", 1),
        [ramp(&[2, 3]), of::<i32>(&[1, 2], &[-1, 0])],
        [of::<f32>(&[2, 1, 2], &[2., 0., 5., 3.])],
    );
    table.row(
        op("GatherElements"),
        [ramp(&[3, 3]), of::<i64>(&[2, 2], &[2, 0, -1, 1])],
        [of::<f32>(&[2, 2], &[6., 1., 6., 4.])],
    );
    table.row(
        op("GatherElements").with("axis", 1),
        [ramp(&[2, 3]), of::<i64>(&[2, 1], &[2, 0])],
        [of::<f32>(&[2, 1], &[2., 3.])],
    );
    table.row(op("GatherND"), [ramp(&[2, 3]), of::<i64>(&[2, 2], &[1, -1, 0, 1])], [floats(&[5., 1.])]);
    table.row(
        op("GatherND").with("batch_dims", 1),
        [ramp(&[2, 2, 2]), of::<i64>(&[2, 1], &[1, 0])],
        [of::<f32>(&[2, 2], &[2., 3., 4., 5.])],
    );
    table.row(op("GatherND"), [ramp(&[3, 2]), of::<i64>(&[1, 1], &[2])], [of::<f32>(&[1, 2], &[4., 5.])]);
    table.row(
        op("ScatterElements"),
        [ramp(&[2, 3]), of::<i64>(&[1, 2], &[1, 0]), of::<f32>(&[1, 2], &[7., 8.])],
        [of::<f32>(&[2, 3], &[0., 8., 2., 7., 4., 5.])],
    );
    table.row(
        op("ScatterElements").with("reduction", "add"),
        [ramp(&[3]), ints(&[2, -1, 1]), floats(&[3., -4., 5.])],
        [floats(&[0., 6., 1.])],
    );
    table.row(
        op("ScatterElements").with("reduction", "mul"),
        [ramp(&[3]), ints(&[2, -1, 1]), floats(&[3., -4., 5.])],
        [floats(&[0., 5., -24.])],
    );
    table.row(
        op("ScatterElements").with("reduction", "max"),
        [ramp(&[3]), ints(&[2, -1, 1]), floats(&[3., -4., 5.])],
        [floats(&[0., 5., 3.])],
    );
    table.row(
        op("ScatterElements").with("reduction", "min"),
        [ramp(&[3]), ints(&[2, -1, 1]), floats(&[3., -4., 5.])],
        [floats(&[0., 1., -4.])],
    );
    table.row(
        op("ScatterND").with("reduction", "add"),
        [ramp(&[2, 2]), of::<i64>(&[2, 1], &[1, 1]), ramp(&[2, 2])],
        [of::<f32>(&[2, 2], &[0., 1., 4., 7.])],
    );
    table.row(
        op("ScatterND"),
        [ramp(&[2, 2]), of::<i64>(&[1, 2], &[0, -1]), floats(&[9.])],
        [of::<f32>(&[2, 2], &[0., 9., 2., 3.])],
    );
    table.row(
        op("TensorScatter").with("mode", "circular"),
        [ramp(&[2, 3, 1]), of::<f32>(&[2, 2, 1], &[7., 8., 7., 8.]), ints(&[2, 0])],
        [of::<f32>(&[2, 3, 1], &[8., 1., 7., 7., 8., 5.])],
    );
    table.row(
        op("TensorScatter"),
        [ramp(&[1, 3, 1]), of::<f32>(&[1, 1, 1], &[7.]), ints(&[2])],
        [of::<f32>(&[1, 3, 1], &[0., 1., 7.])],
    );
    table.row(op("ReverseSequence"), [ramp(&[3, 2]), ints(&[2, 3])], [of::<f32>(&[3, 2], &[2., 5., 0., 3., 4., 1.])]);
    table.row(
        op("OneHot").with("axis", 0),
        [ints(&[-1, 0, 3]), of::<i64>(&[], &[3]), floats(&[2., 5.])],
        [of::<f32>(&[3, 3], &[2., 5., 2., 2., 2., 2., 5., 2., 2.])],
    );
    table.verify();
}

#[test]
fn values_are_found_and_ranked() {
    let mut table = Table::new(26);
    table.row(op("NonZero"), [of::<f32>(&[2, 2], &[0., 1., 2., 0.])], [of::<i64>(&[2, 2], &[0, 1, 1, 0])]);
    table.row(op("NonZero"), [floats(&[0., 0.])], [of::<i64>(&[1, 0], &[])]);
    table.row(
        op("Compress").with("axis", 1),
        [ramp(&[2, 3]), of(&[2], &[false, true])],
        [of::<f32>(&[2, 1], &[1., 4.])],
    );
    table.row(op("Compress"), [ramp(&[2, 2]), of(&[4], &[true, false, false, true])], [floats(&[0., 3.])]);
    table.row(op("TopK"), [floats(&[1., 3., 3., -2.]), ints(&[2])], [floats(&[3., 3.]), ints(&[1, 2])]);
    table.row(
        op("TopK").with("axis", 0).with("largest", 0),
        [of::<i64>(&[2, 2], &[4, 1, 2, 1]), ints(&[1])],
        [of::<i64>(&[1, 2], &[2, 1]), of::<i64>(&[1, 2], &[1, 0])],
    );
    table.row(op("TopK"), [ramp(&[40]), ints(&[3])], [floats(&[39., 38., 37.]), ints(&[39, 38, 37])]);
    table.row(
        op("Unique"),
        [floats(&[2., 1., 2., -3.])],
        [floats(&[-3., 1., 2.]), ints(&[3, 1, 0]), ints(&[2, 1, 2, 0]), ints(&[1, 1, 2])],
    );
    table.row(
        op("Unique").with("sorted", 0),
        [floats(&[2., 1., 2., -3.])],
        [floats(&[2., 1., -3.]), ints(&[0, 1, 3]), ints(&[0, 1, 0, 2]), ints(&[2, 1, 1])],
    );
    table.row(
        op("Unique").with("axis", 1),
        [of::<f32>(&[2, 3], &[1., 0., 1., 2., 5., 2.])],
        [of::<f32>(&[2, 2], &[0., 1., 5., 2.]), ints(&[1, 0]), ints(&[1, 0, 1]), ints(&[1, 2])],
    );
    table.row(
        op("CumSum").with("exclusive", 1),
        [ramp(&[2, 3]), of::<i64>(&[], &[-1])],
        [of::<f32>(&[2, 3], &[0., 0., 1., 0., 3., 7.])],
    );
    table.row(
        op("CumSum").with("reverse", 1),
        [ramp(&[3, 2]), of::<i64>(&[], &[0])],
        [of::<f32>(&[3, 2], &[6., 9., 6., 8., 4., 5.])],
    );
    table.row(
        op("CumProd").with("exclusive", 1).with("reverse", 1),
        [ints(&[2, 3, 4]), of::<i64>(&[], &[0])],
        [ints(&[12, 4, 1])],
    );
    table.verify();
}
