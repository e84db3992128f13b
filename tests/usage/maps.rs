//! Map inputs, and the operators that take them. Where the specification is silent, the rules are ONNX Runtime's.

use std::fs;

use sofie::{ElementType, Generator, OnnxFile, Operator, RModel, ValueInfo, ValueType};
use sofie_runtime::{AnyTensor, Element};

use crate::harness::{Cases, Desk, archive, reports, succeeds, tensor};

fn model(keys: ElementType, values: ElementType, node: Operator) -> RModel {
    let (mut model, map) = (RModel::new("map"), ValueType::Map(keys, ValueType::Tensor(values, None).into()));
    model.graph.inputs.push(ValueInfo::new("X", Some(map)));
    model.set_opset("ai.onnx.ml", 1).add_operator(node.in_domain("ai.onnx.ml")).add_output("y");
    model
}

fn node(op_type: &str) -> Operator {
    Operator::new(op_type, ["X"], ["y"])
}

fn texts(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|&text| text.to_owned()).collect()
}

fn row<T: Element>(elements: &[T]) -> AnyTensor {
    tensor(&[1, elements.len()], elements)
}

/// The fields of ONNX's `MapProto`, `SequenceProto` and `TensorProto` that these tests write.
#[derive(prost::Message)]
struct Map {
    #[prost(int32, tag = "2")]
    key_type: i32,
    #[prost(int64, repeated, tag = "3")]
    keys: Vec<i64>,
    #[prost(string, repeated, tag = "4")]
    string_keys: Vec<String>,
    #[prost(message, optional, tag = "5")]
    values: Option<Sequence>,
}

#[derive(prost::Message)]
struct Sequence {
    #[prost(message, repeated, tag = "3")]
    tensors: Vec<Scalar>,
}

#[derive(prost::Message)]
struct Scalar {
    #[prost(int32, tag = "2")]
    data_type: i32,
    #[prost(float, repeated, tag = "4")]
    floats: Vec<f32>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
}

/// The file of a map. Its keys are `i64` or strings, and its values `f32` or strings.
fn map(key_type: ElementType, entries: &[(&str, &str)], value_type: ElementType) -> Vec<u8> {
    let mut map = Map { key_type: key_type.onnx_code(), ..Map::default() };
    for &(key, value) in entries {
        match key_type {
            ElementType::I64 => map.keys.push(key.parse().unwrap()),
            _ => map.string_keys.push(key.to_owned()),
        }
        let mut scalar = Scalar { data_type: value_type.onnx_code(), ..Scalar::default() };
        match value_type {
            ElementType::F32 => scalar.floats.push(value.parse().unwrap()),
            _ => scalar.strings.push(value.to_owned()),
        }
        map.values.get_or_insert_default().tensors.push(scalar);
    }
    prost::Message::encode_to_vec(&map)
}

/// Adds a case with a run for each list of entries.
fn add(cases: &mut Cases, name: &str, types: [ElementType; 2], node: Operator, runs: &[(&[(&str, &str)], AnyTensor)]) {
    let mut case = cases.add(name, &model(types[0], types[1], node));
    for (run, (entries, expected)) in runs.iter().enumerate() {
        case.feed(&[]).expect(std::slice::from_ref(expected));
        let file = case.folder.join(format!("test_data_set_{run}/input_0.pb"));
        fs::write(file, map(types[0], entries, types[1])).unwrap();
    }
}

#[test]
fn maps_become_rows() {
    use ElementType::{F32, I64, String as Text};
    let cases = &mut Cases::new();
    let words = node("DictVectorizer").with("string_vocabulary", texts(&["a", "c", "b", "c"]));
    let entries = [("c", "8"), ("unknown", "1"), ("a", "4")];
    add(cases, "words", [Text, F32], words, &[(&entries, row(&[4f32, 8.0, 0.0, 8.0])), (&[], row(&[0f32; 4]))]);
    let numbers = node("DictVectorizer").with("int64_vocabulary", vec![7i64, -1]);
    add(cases, "numbers", [I64, Text], numbers, &[(&[("-1", "x")], row(&texts(&["", "x"])))]);

    let entries = [("9", "-2.5"), ("0", "1.5"), ("2", "4")];
    let runs = [(&entries[..], row(&[1.5f32, 4.0, -2.5])), (&[], row::<f32>(&[]))];
    add(cases, "dense", [I64, F32], node("CastMap"), &runs);
    let sparse = |to| node("CastMap").with("cast_to", to).with("map_form", "SPARSE").with("max_map", 4);
    let runs = [(&entries[..], row(&[1i64, 0, 4, 0])), (&[], row(&[0i64; 4]))];
    add(cases, "sparse", [I64, F32], sparse("TO_INT64"), &runs);
    add(cases, "parsed", [I64, Text], sparse("TO_FLOAT"), &[(&entries, row(&[1.5f32, 0.0, 4.0, 0.0]))]);
    add(cases, "padded", [I64, Text], sparse("TO_STRING"), &[(&entries, row(&texts(&["1.5", "0.f", "4", "0.f"])))]);
    cases.verify(&[]);

    let cases = &mut Cases::new();
    add(cases, "negative", [I64, F32], sparse("TO_FLOAT"), &[(&[("-3", "1")], row(&[0f32; 4]))]);
    reports(&mut cases.command(), 1, &["a key is -3"]);
}

#[test]
fn a_map_is_fed_as_its_keys_and_its_values() {
    let (desk, model) = (Desk::new(), model(ElementType::I64, ElementType::F32, node("CastMap")));
    model.save(desk.path("map.onnx")).unwrap();
    let compiled = Generator::new(model).compile().unwrap();
    let ports: Vec<String> = compiled.ports().0.iter().map(|port| format!("{}: {port}", port.name)).collect();
    assert_eq!(ports, ["X.keys: i64[X:0]", "X.values: f32[X:0]"]);

    // The last value of a repeated key counts.
    let (keys, values) = (tensor(&[3], &[5i64, 2, 5]), tensor(&[3], &[9f32, 1.0, 3.0]));
    let arrays = [("X.keys", keys.view()), ("X.values", values.view())];
    sofie_runtime::npy::write_archive(fs::File::create(desk.path("x.npz")).unwrap(), arrays).unwrap();
    fs::write(desk.path("x.pb"), map(ElementType::I64, &[("5", "3"), ("2", "1")], ElementType::F32)).unwrap();
    for file in ["x.npz", "x.pb"] {
        succeeds(&mut desk.sofie(&format!("run map.onnx -i {file} -o y.npz")));
        assert_eq!(archive(&desk.path("y.npz"))[0].1.view().as_slice::<f32>().unwrap(), [1.0, 3.0]);
    }
}
