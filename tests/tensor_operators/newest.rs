//! What opset 29 adds or changes. The expected values are the specification's examples, or follow from its formulas.

use sofie::ElementType;

use crate::table::{Table, floats, ints, of, op, ramp};

const INF: f32 = f32::INFINITY;

#[test]
fn opset_29_is_known() {
    let mut table = Table::new(29);
    table.row(op("Log1p"), [floats(&[1e-8, -1., 1.])], [floats(&[1e-8, -INF, std::f32::consts::LN_2])]);
    table.row(op("Expm1"), [floats(&[1e-8, -INF, 1.])], [floats(&[1e-8, -1., 1.7182818])]);
    table.row(
        op("GeGLU"),
        [floats(&[1., -1., -5.]), floats(&[2., 3., 1e6])],
        [floats(&[1.6826895, -0.4759658, -1.4332579])],
    );
    table.row(
        op("LogCumSumExp"),
        [floats(&[-INF, -200., -200., 200., INF, INF])],
        [floats(&[-INF, -200., -199.30685, 200., INF, INF])],
    );
    table.row(op("Gemm"), [floats(&[1., 2.]), ramp(&[2, 3])], [floats(&[6., 9., 12.])]);
    table.row(
        op("GroupedMatMul"),
        [ramp(&[2, 2]), ramp(&[3, 2, 1]), of::<i64>(&[2, 2], &[2, 0, 0, 0])],
        [of::<f32>(&[2, 2, 1], &[5., 1., 3., 3.])],
    );
    table.row(
        op("ScatterElements").with("reduction", "mean"),
        [floats(&[1., 2., 3., 4.]), ints(&[0, 1, 0, 1, 2, 1]), floats(&[1., 2., 3., 4., 5., 6.])],
        [floats(&[5. / 3., 3.5, 4., 4.])],
    );

    let (values, packed) = (of::<u8>(&[8], &[0, 1, 2, 3, 4, 5, 6, 7]), of::<u8>(&[3], &[136, 198, 250]));
    table.row(op("Pack").with("bits", 3), [values.clone()], [packed.clone()]);
    table.row(op("Unpack").with("bits", 3), [packed, of::<i64>(&[], &[8])], [values]);
    table.row(
        op("Unpack").with("radix", 3).with("group_size", 5),
        [of::<u8>(&[1], &[102]), of::<i64>(&[], &[5])],
        [of::<u8>(&[5], &[0, 1, 2, 0, 1])],
    );
    // The scale is 0.5, and each byte holds 3 and 10.
    let block = [&[0x00, 0x38][..], &[0xa3; 16]].concat();
    table.row(
        op("DequantizePacked").with("format", "gguf:q4_0").with("shape", vec![32]),
        [of::<u8>(&[18], &block)],
        [floats(&[[-2.5; 16], [1.; 16]].concat())],
    );
    let six_bits = [0.3, -7.2, 100.].map(|x| sofie_runtime::F6E2M3::from_f64(x, true));
    table.row(
        op("Cast").with("to", i64::from(ElementType::F32.onnx_code())),
        [of(&[3], &six_bits)],
        [floats(&[0.25, -7., 7.5])],
    );
    table.verify();
}
