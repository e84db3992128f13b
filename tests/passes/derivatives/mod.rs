//! Derivatives against central differences, and what they are where those say nothing.

mod differences;
mod rules;

use sofie::{ElementType, ErrorKind, Generator, Operator};
use sofie_runtime::AnyTensor;
use sofie_runtime::exe::wire::OwnedValue;

use self::differences::{Verdict, check, in_f64, numbers, widened};
use self::rules::RULES;
use crate::graph::{Graph, Name};
use crate::harness::Cases;
use crate::suite::cases;

/// A generator whose one output, `y`, is the sine of `last`. So each element gets a cotangent of its own.
fn with_sine(g: &Graph, last: Name) -> Generator {
    let mut generator = g.generator();
    let model = generator.model_mut();
    model.graph.outputs.clear();
    model.graph.operators.push(Operator::new("Sin", [last.text().as_str()], ["y"]));
    model.add_output("y");
    generator
}

#[test]
fn every_rule_agrees_with_central_differences_to_the_second_order() {
    let mut failures = Vec::new();
    for (name, build) in RULES {
        let g = Graph::new();
        let generator = with_sine(&g, build(&g));
        let first = generator.model().inputs().map(|input| (generator.clone(), "y", input.name.as_str()));
        for (generator, output, input) in first.chain([(generator.clone().gradient("y", "t1"), "d(y)/d(t1)", "t1")]) {
            match check(&generator, &g.inputs(), output, input) {
                Ok(Verdict::Agrees) => {}
                other => failures.push(format!("{name}, {output} by {input}: {other:?}")),
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn compiled_derivatives_are_those_of_the_evaluator() {
    let mut cases = Cases::new();
    for (name, build) in RULES {
        let g = Graph::new();
        let generator = with_sine(&g, build(&g));
        let program = in_f64(&generator.clone().gradient("y", "t1").jacobian("d(y)/d(t1)", "t1")).unwrap();
        let exact = program.evaluate(&Vec::from_iter(g.inputs().iter().map(widened))).unwrap();
        let rounded =
            |y: &AnyTensor| AnyTensor::new(&Vec::from_iter(numbers(y).iter().map(|&y| y as f32)), y.shape()).unwrap();
        cases.add(name, generator.model()).feed(&g.inputs()).expect(&Vec::from_iter(exact.iter().map(rounded)));
    }
    cases.verify(&["--gradient", "y", "t1", "--jacobian", "d(y)/d(t1)", "t1", "--rtol=2e-3", "--atol=2e-3"]);
}

/// The evaluator's side has a Jacobian too, and so goes back through the layer by the general rules.
#[test]
fn usual_recurrent_layers_go_back_in_one_loop() {
    let mut cases = Cases::new();
    for (name, build) in RULES.iter().filter(|(name, _)| name.starts_with("usual_")) {
        let g = Graph::new();
        let generator = with_sine(&g, build(&g));
        let derived = generator.clone().gradient("y", "t1");
        assert!(derived.program_after("selected").unwrap().to_string().contains("RecurrentGradient"), "{name}");
        let general = derived.jacobian("y", "t1").program_after("derivatives").unwrap();
        assert!(!general.to_string().contains("RecurrentGradient"), "{name}");
        cases.add(name, generator.model()).feed(&g.inputs()).expect(&general.evaluate(&g.inputs()).unwrap()[..2]);
    }
    cases.verify(&["--gradient", "y", "t1", "--every-isa", "--rtol=1e-3", "--atol=1e-3"]);
}

/// The gradient of what `build` makes of these numbers.
fn gradient_at(x: &[f32], build: impl FnOnce(&Graph, Name) -> Name) -> Vec<f32> {
    let g = Graph::new();
    let y = build(&g, g.input(&[1, 1, x.len()]));
    let program = g.generator().gradient(y.text(), "t1").program_after("transformed").unwrap();
    program.evaluate(&[AnyTensor::new(x, &[1, 1, x.len()]).unwrap()]).unwrap()[1].view().as_slice().unwrap().to_vec()
}

/// The expected values are PyTorch's.
#[test]
fn kinks_have_the_slopes_that_pytorch_gives_them() {
    let x = [-1.0, 0.0, 1.0, 2.0];
    assert_eq!(gradient_at(&x, |g, x| g.op("Relu", &[x])), [0.0, 0.0, 1.0, 1.0]);
    assert_eq!(gradient_at(&x, |g, x| g.op("Abs", &[x])), [-1.0, 0.0, 1.0, 1.0]);
    assert_eq!(gradient_at(&x, |g, x| g.op("LeakyRelu", &[x])), [0.01, 0.01, 1.0, 1.0]);
    assert_eq!(gradient_at(&x, |g, x| g.op("Clip", &[x, g.scalar(0f32), g.scalar(1f32)])), [0.0, 1.0, 1.0, 0.0]);
    assert_eq!(gradient_at(&x, |g, x| g.op("Max", &[x, g.scalar(0f32)])), [0.0, 0.5, 1.0, 1.0]);
    assert_eq!(gradient_at(&x, |g, x| g.op("Softplus", &[x]))[1], 0.5);
    assert_eq!(gradient_at(&x, |g, x| g.op("ReduceProd", &[x])), [0.0, -2.0, 0.0, 0.0]);
    let tied = [3.0, 3.0, 1.0, 3.0];
    assert_eq!(gradient_at(&tied, |g, x| g.op("ReduceMax", &[x])), [1.0 / 3.0, 1.0 / 3.0, 0.0, 1.0 / 3.0]);
    for (stride, expected) in [(2, [1.0, 0.0, 0.0, 1.0]), (1, [1.0, 1.0, 0.0, 1.0])] {
        let window = [("kernel_shape", vec![2i64].into()), ("strides", vec![stride as i64].into())];
        assert_eq!(gradient_at(&tied, |g, x| g.op_with("MaxPool", &[x], window)), expected);
    }
}

#[test]
fn an_unused_branch_leaks_no_nan_and_an_independent_output_gives_zeros() {
    let guarded = |g: &Graph, x| {
        let unsafe_branch = g.op("Mul", &[x, g.op("Sqrt", &[x])]);
        g.op("Where", &[g.op("Greater", &[x, g.scalar(0f32)]), unsafe_branch, x])
    };
    assert_eq!(gradient_at(&[-1.0, 0.0, 4.0], guarded), [1.0, 1.0, 3.0]);
    let guarded_row = |op: &'static str| {
        move |g: &Graph, x| {
            let row = g.op(
                op,
                &[g.op("Add", &[x, g.scalar(f32::NEG_INFINITY)]), g.weights(&[2])][..1 + usize::from(op != "Softmax")],
            );
            g.op("Where", &[g.op("IsNaN", &[row]), x, row])
        }
    };
    assert_eq!(gradient_at(&[1.0, 2.0], guarded_row("Softmax")), [1.0, 1.0]);
    assert_eq!(gradient_at(&[1.0, 2.0], guarded_row("LayerNormalization")), [1.0, 1.0]);
    assert_eq!(gradient_at(&[1.0, 2.0], |g, _| g.op("Exp", &[g.weights(&[3])])), [0.0, 0.0]);
}

#[test]
fn what_has_no_derivative_is_refused_by_name() {
    let refusal = |generator: Generator| generator.program_after("transformed").unwrap_err().to_string();
    let g = Graph::new();
    let (x, indices) = (g.input(&[3]), g.input_of(&[2], |_| 1i64));
    let y = g.op_with("test.Warp", &[g.op("Gather", &[x, indices])], []).text();
    let generator = g.generator().custom_op("test", "Warp", "crate::warp", |node| Ok(vec![node.input(0)?]));
    crate::graph::has(
        &refusal(generator.clone().gradient(&y, "t1")),
        &["(Warp)", "no derivative of a custom operator"],
    );
    crate::graph::has(&refusal(generator.clone().gradient(&y, "t2")), &["input \"t2\" is i64[2]"]);
    crate::graph::has(&refusal(generator.clone().gradient(&y, "z")), &["no input \"z\"", "t1"]);
    crate::graph::has(&refusal(generator.jacobian("z", "t1")), &["no output \"z\""]);
}

#[test]
#[ignore = "needs a folder of cases in SOFIE_SUITE"]
fn every_case_has_the_derivatives_that_central_differences_give() {
    let (mut agreed, mut failures) = (0, Vec::new());
    for case in cases() {
        let Ok(generator) = Generator::from_path(case.join("model.onnx")).map(|generator| generator.verify_ir(true))
        else {
            continue;
        };
        let read = |(at, input): (usize, &sofie::ValueInfo)| match sofie::onnx::values::read(
            &case.join(format!("test_data_set_0/input_{at}.pb")),
            input.value_type.as_ref(),
        ) {
            Ok(OwnedValue::Tensor(tensor)) => Some(tensor),
            _ => None,
        };
        let Some(inputs) = generator.model().inputs().enumerate().map(read).collect::<Option<Vec<_>>>() else {
            continue;
        };
        let Ok(program) = in_f64(&generator) else { continue };
        // Differences say nothing of what is rounded to a few bits, drawn at random, or evaluated only in `f32`.
        let is_coarse = ["f16", "f8", "f4", "Random", "Quantize", "Suppression", "LinearAttention"]
            .iter()
            .any(|word| program.to_string().contains(word));
        // A view of the bits of an `f32` has no form in `f64`.
        let reads_bits = generator.model().graph.operators.iter().any(|operator| operator.op_type == "BitCast");
        if is_coarse || reads_bits || program.evaluate(&Vec::from_iter(inputs.iter().map(widened))).is_err() {
            continue;
        }
        let floats = |ports: &[sofie_core::ir::Port]| {
            let is_plain = |port: &&sofie_core::ir::Port| port.parts[0].ty == ElementType::F64 && port.rank.is_none();
            Vec::from_iter(ports.iter().filter(is_plain).map(|port| port.name.clone()))
        };
        for (output, input) in floats(&program.outputs)
            .iter()
            .rev()
            .take(2)
            .flat_map(|y| floats(&program.inputs).into_iter().map(move |x| (y, x)))
        {
            match check(&generator, &inputs, output, &input) {
                Ok(verdict) => agreed += usize::from(verdict == Verdict::Agrees),
                Err(error) if error.kind() == ErrorKind::Unsupported && error.to_string().contains("no derivative") => {
                }
                Err(error) => failures.push(format!("{}: {error}", case.display())),
            }
        }
    }
    println!("{agreed} derivatives agree");
    assert!(agreed > 0 && failures.is_empty(), "{}", failures.join("\n"));
}
