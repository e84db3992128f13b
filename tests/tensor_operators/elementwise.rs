//! Element-wise operators. The expected values are those of ONNX Runtime, or else of ONNX's reference.

use crate::table::{Table, floats, ints, of, op, ramp};

const INF: f32 = f32::INFINITY;
const NAN: f32 = f32::NAN;

#[test]
fn arithmetic_keeps_signs_and_wide_integers() {
    let mut table = Table::new(21);
    table.row(op("Div"), [ints(&[7, -7, 7, -7]), ints(&[2, 2, -4, -5])], [ints(&[3, -3, -1, 1])]);
    table.row(op("Mod"), [ints(&[7, -7, 7, -7]), ints(&[2, 2, -4, -5])], [ints(&[1, 1, -1, -2])]);
    table.row(op("Mod").with("fmod", 1), [ints(&[7, -7, 7, -7]), ints(&[2, 2, -4, -5])], [ints(&[1, -1, 3, -2])]);
    table.row(op("Mod").with("fmod", 1), [floats(&[5.5, -5.5]), floats(&[2.])], [floats(&[1.5, -1.5])]);
    table.row(op("Add"), [ints(&[9007199254740993]), of::<i64>(&[], &[2])], [ints(&[9007199254740995])]);
    table.row(op("Mul"), [of::<u8>(&[2], &[200, 3]), of::<u8>(&[], &[2])], [of::<u8>(&[2], &[144, 6])]);
    table.row(
        op("Sub"),
        [of::<f32>(&[2, 1], &[1., 2.]), floats(&[10., 20.])],
        [of::<f32>(&[2, 2], &[-9., -19., -8., -18.])],
    );
    table.row(op("Pow"), [ints(&[-3, 2]), of::<i32>(&[], &[3])], [ints(&[-27, 8])]);
    table.row(op("Pow"), [of::<i32>(&[2], &[9, 10]), of::<f32>(&[], &[0.5])], [of::<i32>(&[2], &[3, 3])]);
    table.row(op("Pow"), [floats(&[-2., 3.]), ints(&[5, -1])], [floats(&[-32., 0.333333])]);
    table.row(op("Pow"), [floats(&[4., -2., 0., -INF]), of::<f32>(&[], &[-2.])], [floats(&[0.0625, 0.25, INF, 0.])]);
    table.row(op("Pow"), [floats(&[4., -2., 0., -INF]), of::<f32>(&[], &[-1.])], [floats(&[0.25, -0.5, INF, -0.])]);
    table.row(op("Pow"), [floats(&[4., -2., 0., -INF]), of::<f32>(&[], &[-0.5])], [floats(&[0.5, NAN, INF, 0.])]);
    table.row(op("Pow"), [floats(&[4., -2., 0., INF]), of::<f32>(&[], &[0.5])], [floats(&[2., NAN, 0., INF])]);
    table.row(op("Pow"), [floats(&[4., -2., 0., -INF]), of::<f32>(&[], &[3.])], [floats(&[64., -8., 0., -INF])]);
    table.row(op("Pow"), [floats(&[4., -2., 0., -INF]), of::<f32>(&[], &[4.])], [floats(&[256., 16., 0., INF])]);
    table.row(op("Pow"), [floats(&[4., -2., 0., -INF]), of::<f32>(&[], &[1.5])], [floats(&[8., NAN, 0., INF])]);
    table.row(
        op("Max"),
        [floats(&[1., NAN, 3.]), of::<f32>(&[], &[2.]), floats(&[0., 0., 5.])],
        [floats(&[2., NAN, 5.])],
    );
    table.row(op("Min"), [ints(&[1, 5]), of::<i64>(&[], &[2])], [ints(&[1, 2])]);
    table.row(op("Mean"), [floats(&[1., 2.]), of::<f32>(&[], &[4.]), floats(&[1., 3.])], [floats(&[2., 3.])]);
    table.row(op("Sum"), [floats(&[1., 2.])], [floats(&[1., 2.])]);
    table.row(op("Sign"), [floats(&[-3., 0., NAN])], [floats(&[-1., 0., NAN])]);
    table.row(op("Sign"), [of::<u8>(&[2], &[0, 9])], [of::<u8>(&[2], &[0, 1])]);
    table.row(op("Abs"), [of::<i8>(&[2], &[-5, 5])], [of::<i8>(&[2], &[5, 5])]);
    table.row(op("Round"), [floats(&[0.5, 1.5, -2.5])], [floats(&[0., 2., -2.])]);
    table.verify();
}

#[test]
fn logic_compares_and_selects() {
    let mut table = Table::new(21);
    table.row(
        op("Greater"),
        [floats(&[1., 2., 3., NAN]), of::<f32>(&[], &[2.])],
        [of(&[4], &[false, false, true, false])],
    );
    table.row(
        op("LessOrEqual"),
        [floats(&[1., 2., 3., NAN]), of::<f32>(&[], &[2.])],
        [of(&[4], &[true, true, false, false])],
    );
    table.row(
        op("Equal"),
        [floats(&[1., 2., 3., NAN]), of::<f32>(&[], &[2.])],
        [of(&[4], &[false, true, false, false])],
    );
    table.row(
        op("Xor"),
        [of(&[3], &[true, true, false]), of(&[3], &[true, false, false])],
        [of(&[3], &[false, true, false])],
    );
    table.row(op("Not"), [of(&[2], &[true, false])], [of(&[2], &[false, true])]);
    table.row(op("BitwiseNot"), [of::<i8>(&[2], &[0, -3])], [of::<i8>(&[2], &[-1, 2])]);
    table.row(op("BitwiseAnd"), [of::<u8>(&[2], &[12, 7]), of::<u8>(&[], &[6])], [of::<u8>(&[2], &[4, 6])]);
    table.row(
        op("BitShift").with("direction", "LEFT"),
        [of::<u8>(&[2], &[129, 1]), of::<u8>(&[2], &[1, 3])],
        [of::<u8>(&[2], &[2, 8])],
    );
    table.row(
        op("Where"),
        [of(&[2, 1], &[true, false]), ints(&[1, 2]), of::<i64>(&[], &[-1])],
        [of::<i64>(&[2, 2], &[1, 2, -1, -1])],
    );
    table.row(op("IsInf").with("detect_negative", 0), [floats(&[INF, -INF, NAN])], [of(&[3], &[true, false, false])]);
    table.row(op("IsNaN"), [floats(&[INF, NAN])], [of(&[2], &[false, true])]);
    table.verify();
}

#[test]
fn activations_hold_in_their_tails() {
    let mut table = Table::new(21);
    table.row(op("Softplus"), [floats(&[-100., -3., 0.25, 100.])], [floats(&[3.78351e-44, 0.0485874, 0.825939, 100.])]);
    table.row(op("Softsign"), [floats(&[-100., -3., 0.25, 100.])], [floats(&[-0.990099, -0.75, 0.2, 0.990099])]);
    table.row(op("Mish"), [floats(&[-100., -3., 0.25, 100.])], [floats(&[-0., -0.145647, 0.169572, 100.])]);
    table.row(op("HardSwish"), [floats(&[-100., -3., 0.25, 100.])], [floats(&[-0., -0., 0.135417, 100.])]);
    table.row(op("Selu"), [floats(&[-100., -3., 0.25, 100.])], [floats(&[-1.7581, -1.67057, 0.262675, 105.07])]);
    table.row(op("Gelu"), [floats(&[-2., 0.25, 100.])], [floats(&[-0.0455003, 0.149677, 100.])]);
    table.row(op("Softplus"), [floats(&[-20., -12.])], [floats(&[2.06115e-09, 6.14419e-06])]);
    table.row(op("Softplus"), [of::<f64>(&[2], &[-1., 800.])], [of::<f64>(&[2], &[0.313262, 800.])]);
    table.row(
        op("Elu").with("alpha", 0.5),
        [floats(&[-100., -3., 0.25, 100.])],
        [floats(&[-0.5, -0.475106, 0.25, 100.])],
    );
    table.row(
        op("Celu").with("alpha", 0.5),
        [floats(&[-100., -3., 0.25, 100.])],
        [floats(&[-0.5, -0.498761, 0.25, 100.])],
    );
    table.row(
        op("LeakyRelu").with("alpha", 0.5),
        [floats(&[-100., -3., 0.25, 100.])],
        [floats(&[-50., -1.5, 0.25, 100.])],
    );
    table.row(
        op("ThresholdedRelu").with("alpha", 0.5),
        [floats(&[-100., -3., 0.25, 100.])],
        [floats(&[0., 0., 0., 100.])],
    );
    table.row(
        op("HardSigmoid").with("alpha", 0.5),
        [floats(&[-100., -3., 0.25, 100.])],
        [floats(&[0., 0., 0.625, 1.])],
    );
    table.row(
        op("Gelu").with("approximate", "tanh"),
        [floats(&[-2., 0.25, 9.])],
        [floats(&[-0.0454023, 0.149675, 9.])],
    );
    table.row(
        op("Shrink").with("bias", 1.5).with("lambd", 1.0),
        [floats(&[-2., 0.25, 9.])],
        [floats(&[-0.5, 0., 7.5])],
    );
    table.row(
        op("PRelu"),
        [of::<f32>(&[2, 2], &[-1., 2., -3., -4.]), floats(&[0.5, 2.])],
        [of::<f32>(&[2, 2], &[-0.5, 2., -1.5, -8.])],
    );
    table.row(
        op("Clip"),
        [floats(&[-2., 0.25, 9.]), of::<f32>(&[], &[0.]), of::<f32>(&[], &[1.])],
        [floats(&[0., 0.25, 1.])],
    );
    table.row(op("Clip"), [ints(&[-5, 5]), of::<i64>(&[], &[3]), of::<i64>(&[], &[1])], [ints(&[1, 1])]);
    table.row(
        op("QuickGelu").in_domain("com.microsoft"),
        [floats(&[-2., 0.25, 9.])],
        [floats(&[-0.0643414, 0.1512, 9.])],
    );
    table.row(
        op("BiasGelu").in_domain("com.microsoft"),
        [floats(&[-2., 0.25, 9.]), floats(&[1., 0., -8.])],
        [floats(&[-0.158655, 0.149677, 0.841345])],
    );
    table.row(
        op("FastGelu").in_domain("com.microsoft"),
        [floats(&[-2., 0.25, 9.]), floats(&[1., 0., -8.])],
        [floats(&[-0.158808, 0.149675, 0.841192])],
    );
    table.verify();
}

#[test]
fn casts_truncate_and_wrap() {
    let mut table = Table::new(26);
    table.row(op("Cast").with("to", 6), [floats(&[2.7, -2.7])], [of::<i32>(&[2], &[2, -2])]);
    table.row(op("Cast").with("to", 3), [ints(&[200, -129])], [of::<i8>(&[2], &[-56, 127])]);
    table.row(op("Cast").with("to", 9), [floats(&[0., -0., 0.1, NAN])], [of(&[4], &[false, false, true, true])]);
    table.row(op("CastLike"), [of(&[2], &[true, false]), of::<f64>(&[], &[0.])], [of::<f64>(&[2], &[1., 0.])]);
    table.row(op("BitCast").with("to", 6), [floats(&[1., -2.])], [of::<i32>(&[2], &[1065353216, -1073741824])]);
    table.row(op("BitCast").with("to", 2), [of::<i8>(&[2], &[-1, 5])], [of::<u8>(&[2], &[255, 5])]);
    table.verify();
}

#[test]
fn opset_6_takes_attributes() {
    let mut table = Table::new(6);
    table.row(op("Clip").with("min", 0.0), [floats(&[-2., 0.25, 9.])], [floats(&[0., 0.25, 9.])]);
    let (add, columns) = (op("Add").with("broadcast", 1).with("axis", 0), floats(&[10., 20.]));
    table.row(add, [ramp(&[2, 2]), columns], [of::<f32>(&[2, 2], &[10., 11., 22., 23.])]);
    table.row(op("Slice").with("starts", vec![-3]).with("ends", vec![1000]), [ramp(&[5])], [floats(&[2., 3., 4.])]);
    table.row(op("Pad").with("pads", vec![1, 0]).with("value", 1.5), [ramp(&[2])], [floats(&[1.5, 0., 1.])]);
    table.row(op("Unsqueeze").with("axes", vec![0]), [ramp(&[2])], [of::<f32>(&[1, 2], &[0., 1.])]);
    table.row(op("Split").with("split", vec![2, 1]), [ramp(&[3])], [floats(&[0., 1.]), floats(&[2.])]);
    table.verify();
}
