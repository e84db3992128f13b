//! Models that are built, changed, printed and saved in code.

use std::process::Command;

use crate::harness::{Cases, repository, succeeds, tensor};
use sofie::{Attribute, ElementType, Function, Generator, Graph, InitializedTensor, OnnxFile, Operator, RModel};
use sofie::{ValueInfo, ValueType};

fn weight(name: &str, shape: &[usize], elements: &[f32]) -> InitializedTensor {
    InitializedTensor::new(name, shape, elements).unwrap()
}

/// `y = relu(x · w) + offset`
fn layer() -> RModel {
    let mut model = RModel::new("layer");
    model
        .add_input("x", ElementType::F32, ["batch".into(), 2.into()])
        .add_input("offset", ElementType::F32, [])
        .add_weight(weight("w", &[2, 2], &[1.0, 2.0, 3.0, -4.0]))
        .add_operator(Operator::new("Gemm", ["x", "w"], ["product"]).with("alpha", 1.0).named("dense"))
        .add_operator(Operator::new("Relu", ["product"], ["positive"]))
        .add_operator(Operator::new("Add", ["positive", "offset"], ["y"]))
        .add_output("y");
    model
}

/// Calls a local function within a branch, which reads a value of the main graph.
fn nested() -> RModel {
    let mut leak = Function::default();
    (leak.domain, leak.name, leak.inputs, leak.outputs) =
        ("local".into(), "Leak".into(), vec!["a".into()], vec!["b".into()]);
    leak.attributes.insert("slope".into(), None);
    leak.opsets.insert(String::new(), 21);
    leak.operators
        .push(Operator::new("LeakyRelu", ["a"], ["b"]).with("alpha", Attribute::Reference("slope".into(), 1)));
    let branch = |operator: Operator| {
        let mut graph = Graph::default();
        graph.outputs.push(ValueInfo::new(&operator.outputs[0], None));
        graph.operators.push(operator);
        graph
    };
    let choice = Operator::new("If", ["flag"], ["y"])
        .with(
            "then_branch",
            branch(Operator::new("Leak", ["flipped"], ["leaked"]).in_domain("local").with("slope", 0.5)),
        )
        .with("else_branch", branch(Operator::new("Abs", ["x"], ["size"])));
    let mut model = RModel::new("nested");
    model.functions.push(leak);
    model.set_opset("local", 1).add_input("x", ElementType::F32, [2.into()]).add_input("flag", ElementType::Bool, []);
    model.add_operator(Operator::new("Neg", ["x"], ["flipped"])).add_operator(choice).add_output("y");
    model
}

/// Five elements of each type, which leaves a packed byte part empty.
fn every_type() -> RModel {
    let mut model = RModel::new("every_type");
    model.set_opset("", 25);
    for element_type in (1..64).filter_map(ElementType::from_onnx) {
        let name = element_type.to_string();
        let bytes = [1, 0, 1, 1, 0].iter().flat_map(|&byte| vec![byte; element_type.size()]);
        let weight = match element_type {
            ElementType::String => InitializedTensor::new(&name, &[5], &["a", "", "ß", "b c", "d"].map(String::from)),
            _ => InitializedTensor::from_bytes(&name, element_type, &[5], bytes.collect()),
        };
        let declared = ValueType::Tensor(element_type, Some(vec![Some(5.into())]));
        model.add_weight(weight.unwrap()).graph.outputs.push(ValueInfo::new(name, Some(declared)));
    }
    model
}

fn saved_and_loaded(model: &RModel) -> RModel {
    let folder = tempfile::tempdir().unwrap();
    model.save(folder.path().join("model.onnx")).unwrap();
    RModel::load(folder.path().join("model.onnx")).unwrap()
}

#[test]
fn a_saved_model_loads_back_equal() {
    assert_eq!(every_type().weights().len(), 28);
    for model in [every_type(), RModel::load(repository("models/encoder.onnx")).unwrap()] {
        assert_eq!(saved_and_loaded(&model), model);
    }
    for (model, output) in [(layer(), "y: f32[batch, 2]"), (nested(), "y: f32[2]")] {
        let mut loaded = saved_and_loaded(&model);
        assert_eq!(loaded.graph.outputs[0].to_string(), output);
        loaded.graph.outputs[0].value_type = None;
        assert_eq!(loaded, model);
    }
}

#[test]
fn saving_puts_the_operators_in_order() {
    let mut model = layer();
    model.graph.operators.reverse();
    assert_eq!(saved_and_loaded(&model).graph.operators, layer().graph.operators);
}

#[test]
fn a_model_prints_one_node_to_a_line() {
    let expected = "\
model \"layer\", opset 21
  input x: f32[batch, 2]
  input offset: f32[]
  weight w: f32[2, 2]
  product = Gemm(x, w) alpha=1.0  # dense
  positive = Relu(product)
  y = Add(positive, offset)
  output y";
    assert_eq!(layer().to_string(), expected);
    assert!(nested().to_string().contains("\n    then_branch:\n      leaked = local.Leak(flipped) slope=0.5\n"));
}

#[test]
fn a_wrong_change_is_refused() {
    let mut model = layer();
    let error = model.replace_weight(weight("w", &[4], &[0.0; 4])).unwrap_err();
    assert_eq!(error.to_string(), "weight \"w\" is f32[2, 2], but its replacement is f32[4]");
    assert!(model.replace_weight(weight("v", &[], &[0.0])).unwrap_err().to_string().contains("\"v\""));
    assert!(model.cut_at(["dense"]).unwrap_err().to_string().contains("outputs are [\"product\"]"));
    assert!(model.keep(["product", ""]).is_err());
    assert_eq!(model, layer());
}

#[test]
fn cutting_removes_operators_that_are_not_supported() {
    let mut model = layer();
    model.add_operator(Operator::new("Mystery", ["y"], ["z"])).add_output("z");
    assert!(Generator::new(model.clone()).to_tokens().is_err());
    model.cut_at(["y"]).unwrap();
    assert_eq!(model, layer());
}

fn cases() -> Cases {
    let x = tensor(&[1, 2], &[1f32, 1.0]);
    let both = [x.clone(), tensor(&[], &[0.5f32])];
    let (product, y) = (tensor(&[1, 2], &[4f32, -2.0]), tensor(&[1, 2], &[4.5f32, 0.5]));
    let [mut replaced, mut kept, mut cut] = [layer(), layer(), layer()];
    replaced.replace_weight(weight("w", &[2, 2], &[0.0, 1.0, 0.0, 1.0])).unwrap();
    kept.keep(["product", "y"]).unwrap();
    cut.cut_at(["product"]).unwrap();
    let mut nested = nested();
    nested.cut_at(["y"]).unwrap();

    let mut cases = Cases::new();
    cases.add("replaced", &replaced).feed(&both).expect(&[tensor(&[1, 2], &[0.5f32, 2.5])]);
    cases.add("kept", &kept).feed(&both).expect(&[y, product.clone()]);
    cases.add("cut", &cut).feed(&[x]).expect(&[product]);
    let mut case = cases.add("nested", &nested);
    for (flag, y) in [(true, [-2f32, 6.0]), (false, [4.0, 6.0])] {
        case.feed(&[tensor(&[2], &[4f32, -6.0]), tensor(&[], &[flag])]).expect(&[tensor(&[2], &y)]);
    }
    cases
}

#[test]
fn changed_models_compute_what_they_should() {
    assert_eq!(succeeds(&mut cases().command()), "4 of 4 cases pass\n");
}

#[test]
#[ignore = "needs Python with onnx and onnxruntime"]
fn other_tools_take_saved_models() {
    let mut cases = cases();
    cases.add("every_type", &every_type());
    let log = succeeds(Command::new("python3").arg(repository("tests/check_saved.py")).arg(cases.folder()));
    assert_eq!(log, "5 models, 5 runs\n");
}
