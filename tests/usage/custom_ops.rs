//! Operators that a user supplies, through the command and through the library.

use std::fs;

use sofie::{CustomNode, Dim, ElementType, Generator, Graph, InitializedTensor, Operator, RModel, TensorType};
use sofie::{ValueInfo, ValueType};

use crate::harness::{Cases, Desk, reports, succeeds, tensor};

const FUNCTIONS: &str = r#"//! Functions with every kind of argument.
use sofie_runtime::{Attributes, View};

pub fn scale<const N: usize>(x: View<f32, N>, y: &mut [f32], attributes: Attributes) -> Result<(), &'static str> {
    let factor = attributes.float("factor").unwrap_or(2.0);
    y.iter_mut().zip(x.iter()).for_each(|(y, x)| *y = x * factor);
    if x.iter().any(|x| x.is_nan()) { Err("NaN cannot be scaled") } else { Ok(()) }
}

pub fn mix(x: View<f32, 2>, _: (), n: View<i64, 0>, y: &mut [f32], flags: &mut [u8], a: Attributes) -> Result<(), &'static str> {
    let texts = a.string("text") == Some("\"); {} \\\n") && a.strings("texts") == Some(&["", "ß"]);
    let numbers = a.ints("ints") == Some(&[i64::MIN, 3]) && a.floats("floats") == Some(&[f32::NEG_INFINITY]);
    let others = a.floats("table") == Some(&[0.5, 1.5]) && a.int("text").is_none() && a.ints("none") == Some(&[]);
    flags[..3].copy_from_slice(&[texts, numbers, others].map(|right| 7 * u8::from(right)));
    y.iter_mut().zip(x.iter()).for_each(|(y, x)| *y = x + n[[]] as f32);
    Ok(())
}
"#;

fn model(nodes: impl IntoIterator<Item = Operator>, outputs: &[(&str, ElementType)]) -> RModel {
    let mut model = RModel::new("custom");
    model.set_opset("com.acme", 1).add_input("x", ElementType::F32, ["rows".into(), 2.into()]);
    model.graph.operators.extend(nodes);
    let declared = |&(name, ty): &(&str, _)| ValueInfo::new(name, Some(ValueType::Tensor(ty, None)));
    model.graph.outputs.extend(outputs.iter().map(declared));
    model
}

fn scale(from: &str, to: &str) -> Operator {
    Operator::new("Scale", [from], [to]).in_domain("com.acme")
}

#[test]
fn functions_get_the_inputs_and_attributes_of_their_nodes() {
    let (mut cases, x) = (Cases::new(), [tensor(&[3, 2], &[1f32, 2.0, 3.0, 4.0, 5.0, 6.0])]);
    let y = [("y", ElementType::F32)];
    let twice = [scale("x", "a"), Operator::new("Transpose", ["a"], ["b"]), scale("b", "y").with("factor", -0.5)];
    let mut case = cases.add("twice", &model(twice, &y));
    case.feed(&x).expect(&[tensor(&[2, 3], &[-1f32, -3.0, -5.0, -2.0, -4.0, -6.0])]);
    case.feed(&[tensor::<f32>(&[0, 2], &[])]).expect(&[tensor::<f32>(&[2, 0], &[])]);
    let doubled = [tensor(&[3, 2], &[2f32, 4.0, 6.0, 8.0, 10.0, 12.0])];
    cases.add("replaced", &model([Operator::new("Neg", ["x"], ["y"])], &y)).feed(&x).expect(&doubled);
    cases.add("failing", &model([scale("x", "y").named("it")], &y)).feed(&[tensor(&[1, 2], &[f32::NAN; 2])]);

    let mix = Operator::new("Mix", ["x", "", "n", ""], ["y", "flags"])
        .in_domain("com.acme")
        .with("extra", 1)
        .with("text", "\"); {} \\\n")
        .with("texts", vec![String::new(), "ß".into()])
        .with("ints", vec![i64::MIN, 3])
        .with("none", Vec::<i64>::new())
        .with("floats", vec![f32::NEG_INFINITY])
        .with("table", InitializedTensor::new("", &[2, 1], &[0.5f32, 1.5]).unwrap());
    let mut mixed = model([mix], &[y[0], ("flags", ElementType::Bool)]);
    mixed.add_weight(InitializedTensor::new("n", &[], &[10i64]).unwrap());
    let expected =
        [tensor(&[7], &[11f32, 12.0, 13.0, 14.0, 15.0, 16.0, 0.0]), tensor(&[4], &[true, true, true, false])];
    cases.add("mixed", &mixed).feed(&x).expect(&expected);

    let (source, failures) = (cases.folder().join("functions.rs"), cases.folder().join("failures.txt"));
    fs::write(&source, FUNCTIONS).unwrap();
    fs::write(&failures, "failing").unwrap();
    let mut verify = cases.command();
    verify.args(["--custom-op=com.acme.Scale=scale", "--custom-op=Neg=scale", "--custom-source"]).arg(source);
    verify.args(["--custom-op", "com.acme.Mix = mix -> f32[x0[0] * x0[-1] + extra], bool[(11 - 2) / 2]"]);
    let printed = succeeds(verify.arg("--verbose").arg("--expected-failures").arg(failures));
    assert!(printed.contains("node \"it\" (Scale): NaN cannot be scaled"), "{printed}");
}

#[test]
fn a_wrong_rule_or_path_is_refused() {
    type Rule = fn(&CustomNode) -> Result<Vec<TensorType>, String>;
    let same: Rule = |node| Ok(vec![node.input(0)?]);
    let table: [(&str, Rule, Operator, &str); 8] = [
        ("crate::f", |node| Ok(vec![node.input(1)?]), scale("x", "y"), "its shape rule: input 1 is missing"),
        ("crate::f", |_| Ok(Vec::new()), scale("x", "y"), "has 1 output, but gives only 0"),
        (
            "crate::f",
            |_| Ok(vec![TensorType::new(ElementType::F32, [Dim::param("n").max(2)])]),
            scale("x", "y"),
            "\"n\"",
        ),
        ("crate::f", |_| Ok(vec![TensorType::new(ElementType::String, [])]), scale("x", "y"), "strings"),
        ("crate::f", |node| Ok(vec![node.input(0)?; 17]), scale("x", "y"), "17 outputs, but the limit is 16"),
        ("crate::f", same, scale("x", "y").with("body", Graph::default()), "\"body\" cannot be passed"),
        ("f", same, scale("x", "y"), "not the full path"),
        ("crate::f(); g", same, scale("x", "y"), "not the full path"),
    ];
    for (function, rule, node, fact) in table {
        let generator = Generator::new(model([node], &[("y", ElementType::F32)]));
        let message = generator.custom_op("com.acme", "Scale", function, rule).to_tokens().unwrap_err().to_string();
        assert!(message.starts_with("node \"y\" (Scale): ") && message.contains(fact), "{message}");
    }
}

#[test]
fn the_command_says_what_is_missing() {
    let desk = Desk::new();
    for (arguments, status, fact) in [
        ("run --custom-op com.acme.Top=top", 1, "--custom-source"),
        ("generate --custom-op com.acme.Top=top --custom-source gone.rs", 1, "cannot read gone.rs"),
        ("generate --custom-op com.acme.Top=crate::top->i64[x0[2]]", 1, "axis 2 is out of range for rank 2"),
        ("generate --custom-op com.acme.Top=crate::top->i64[m]", 1, "no integer attribute \"m\""),
        ("generate --custom-op com.acme.Top=crate::top->i64[k/0]", 1, "a divisor must be"),
        ("generate --custom-op com.acme.Top=crate::top->i64[1-k]", 1, "negative"),
        ("generate --custom-op com.acme.Top=crate::top->int[k]", 2, "int is neither"),
        ("generate --custom-op com.acme.Top", 2, "OPERATOR=FUNCTION"),
    ] {
        reports(&mut desk.sofie(&format!("{arguments} models/custom.onnx")), status, &[fact]);
    }
}
