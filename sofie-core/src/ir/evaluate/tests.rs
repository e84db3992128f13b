//! The evaluator on single nodes. `tests/passes` and `tests/tensor_operators` run it on whole models.

use indexmap::IndexSet;
use sofie_base::ElementType::{self, *};

use super::outputs_of;
use crate::ir::builder::Builder;
use crate::ir::expr::{Binary, Expr, Op, Scalar, apply};
use crate::ir::fields::Operation;
use crate::ir::samples::{Draft, node};
use crate::ir::{Category, Custom, Map, Reduction, Tensor};

#[test]
fn every_primitive_is_evaluated_and_the_deterministic_ones_fold() {
    let draft = Draft::default();
    let (samples, mut b) = (draft.samples(), Builder::default());
    b.values = draft.0.take();
    for node in samples {
        let name = node.primitive.name();
        let results =
            outputs_of(&node, &b.values, &mut IndexSet::new()).unwrap_or_else(|error| panic!("{name}: {error}"));
        for (y, bytes) in node.outputs.iter().zip(results) {
            assert_eq!(y.count() * y.ty.size(), bytes.len().into(), "{name}");
        }
        assert_eq!(b.fold(&node), !["Bind", "Check", "Random", "Multinomial"].contains(&name), "{name}");
    }
}

#[test]
fn a_custom_operator_is_refused_by_name() {
    let custom = node(Custom { function: "crate::warp".into(), inputs: vec![], attributes: vec![] }, &[]);
    let error = outputs_of(&custom, &Default::default(), &mut IndexSet::new()).unwrap_err();
    assert_eq!(error.to_string(), "the custom operator \"crate::warp\" runs only in compiled code");
}

/// The elements of what `op` makes of constants of these types and numbers, if it folds.
fn folded(op: Op, ty: ElementType, operands: &[(ElementType, Vec<Scalar>)]) -> Option<Vec<Scalar>> {
    let b = &mut Builder::default();
    let inputs: Vec<Tensor> = operands.iter().map(|(ty, numbers)| b.numbers(*ty, numbers.iter().copied())).collect();
    let expr = Expr::of_ops(inputs.iter().enumerate().map(|(at, x)| (Op::Input(at), x.ty)).chain([(op, ty)]).collect());
    let y = b.fresh(ty, &inputs[0].shape).unwrap();
    b.fold(&node(Map { expr, inputs }, std::slice::from_ref(&y))).then(|| b.values.scalars(&y).unwrap())
}

#[test]
fn runs_of_elements_give_what_single_ones_do() {
    let floats = [0.0, -0.0, 0.3, -1.5, 2.5, 300.7, -7e4, 3e9, 1e30, f64::INFINITY].map(Scalar::from);
    let integers = [1, -1, 7, -128, 255, 40_000, i64::MAX.into(), i64::MIN.into(), u64::MAX.into()].map(Scalar::Int);
    let of_type = |ty: ElementType| floats.iter().chain(&integers).map(|x| x.cast(ty)).collect::<Vec<_>>();
    let assert_agrees = |op: Op, ty: ElementType, operands: &[(ElementType, Vec<Scalar>)]| {
        for (at, got) in folded(op, ty, operands).unwrap().into_iter().enumerate() {
            let wanted = apply(op, ty, |operand| Some(operands[operand].1[at])).unwrap();
            assert!(
                got == wanted || got.to_f64().is_nan() && wanted.to_f64().is_nan(),
                "{op:?} to {ty} of {operands:?} at {at}"
            );
        }
    };
    let all = (1..).map_while(ElementType::from_onnx).filter(|ty| !matches!(ty, String | Complex64 | Complex128));
    for from in all.clone() {
        all.clone().for_each(|to| assert_agrees(Op::Cast(0), to, &[(from, of_type(from))]));
        let operands = [(from, of_type(from)), (from, of_type(from).into_iter().rev().collect())];
        if from != Bool && from.widened() == from {
            [Binary::Add, Binary::Sub, Binary::Mul]
                .into_iter()
                .for_each(|op| assert_agrees(Op::Binary(op, 0, 1), from, &operands));
        }
    }
}

#[test]
fn a_map_of_several_chunks_keeps_each_element_in_its_place() {
    let steps = |factor: i64| (0..5000).map(|step: i64| Scalar::from(step * factor)).collect::<Vec<_>>();
    assert_eq!(folded(Op::Binary(Binary::Sub, 0, 1), I32, &[(I32, steps(5)), (I32, steps(2))]), Some(steps(3)));
}

#[test]
fn a_float_just_past_a_tie_rounds_up_to_f16() {
    // Half a step above 1, and one more bit.
    let x = 1.0 + 2f32.powi(-11) + f32::EPSILON;
    assert_eq!(folded(Op::Cast(0), F16, &[(F32, vec![x.into()])]), Some(vec![(1.0 + 2f32.powi(-10)).into()]));
}

#[test]
fn a_nan_has_the_same_bits_on_every_host() {
    let zeros = [(F32, vec![0.0.into()]), (F32, vec![0.0.into()])];
    assert_eq!(folded(Op::Binary(Binary::Div, 0, 1), F32, &zeros), Some(vec![f32::NAN.into()]));
}

#[test]
fn a_node_that_would_fail_is_left_to_the_run() {
    assert_eq!(folded(Op::Binary(Binary::Div, 0, 1), I32, &[(I32, vec![1.into()]), (I32, vec![0.into()])]), None);
}

#[test]
fn the_extreme_of_nothing_is_that_of_the_type() {
    let b = &mut Builder::default();
    let nothing = b.vector(Vec::<i16>::new());
    let y = b.reduce(&nothing, Reduction::Max, &[0]).unwrap();
    assert_eq!(b.constant_ints(&y), Some(vec![i16::MIN.into()]));
}

#[test]
fn work_out_of_proportion_to_the_constants_is_left_to_the_run() {
    let b = &mut Builder::default();
    for (depth, folds) in [(100, true), (100_000, false)] {
        let rows = b.filled(F32, &[16.into(), depth.into()], 1.0);
        let y = b.matmul(&rows, &rows.transposed()).unwrap();
        assert_eq!(b.values.floats(&y).as_deref(), folds.then_some(&[depth as f32; 256][..]));
    }
}

#[test]
fn indices_that_follow_from_replaceable_weights_stay_out_of_the_code() {
    for is_replaceable in [false, true] {
        let b = &mut Builder::default();
        b.values.replaceable_weights = is_replaceable;
        let weights = b.vector(vec![1f32, 3.0, 2.0]);
        let best = b.arg_extreme(&weights, 0, true, false).unwrap();
        assert_eq!(b.constant_ints(&best), (!is_replaceable).then_some(vec![1]));
    }
}
