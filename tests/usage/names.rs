//! A model's text stays text, whatever it contains.

use std::fs;

use sofie::{ElementType, Generator, InitializedTensor, OnnxFile, Operator, RModel};

use crate::harness::{Cases, Desk, succeeds, tensor};

/// Each would break the build, or be run, if it were taken for code. Some become one identifier, or one that is in use.
const TEXTS: &[&str] = &[
    "\"); compile_error!(\"string\"); (\"",
    "a\ncompile_error!(\"line\");\r\n",
    "*/ compile_error!(\"block\"); /*",
    "\"# \\",
    "```\ncompile_error!(\"doctest\");\n```",
    "[dependencies]\n<script>",
    "{} {0} {x:?} ##",
    "¶ \u{202e}\u{2028}\0",
    "../../escaped",
    "模型 🦀",
    "_",
    "0",
    "self",
    "Self",
    "r#fn",
    "gen",
    "graph",
    "weights",
    "forward",
    "chain",
    "x0",
    "None",
];

/// For each text, an input, a size, a node, a weight, a string and two outputs that have it as their name or value.
fn model() -> RModel {
    let mut model = RModel::new(TEXTS.concat());
    model.doc = TEXTS.concat();
    for &text in TEXTS {
        let [weight, string, sum, joined] = ["!", "?", ".", ","].map(|mark| format!("{text}{mark}"));
        model.add_input(text, ElementType::F32, [text.into(), 2.into()]).add_output(&sum).add_output(&joined);
        model.add_weight(InitializedTensor::new(&weight, &[2], &[1f32, 2.0]).unwrap());
        model.add_weight(InitializedTensor::new(&string, &[1], &[text.to_owned()]).unwrap());
        model.add_operator(Operator::new("Add", [text, &weight], [sum.as_str()]).named(text));
        model
            .add_operator(Operator::new("Concat", [string.as_str(); 2], [joined.as_str()]).with("axis", 0).named(text));
    }
    model
}

#[test]
fn any_names_compile_and_come_back_unchanged() {
    let outputs = |&text: &&str| [tensor(&[1, 2], &[11f32, 22.0]), tensor(&[2], &[text.to_owned(), text.to_owned()])];
    let mut cases = Cases::new();
    let mut case = cases.add("names", &model());
    case.feed(&vec![tensor(&[1, 2], &[10f32, 20.0]); TEXTS.len()]);
    case.expect(&TEXTS.iter().flat_map(outputs).collect::<Vec<_>>());
    cases.verify(&[]);
}

#[test]
fn no_text_starts_a_line_of_the_source() {
    let desk = Desk::new();
    Generator::new(model()).write(desk.path("names.rs")).unwrap();
    let source = fs::read_to_string(desk.path("names.rs")).unwrap();
    assert!(!source.contains(['\r', '\0', '\u{202e}', '\u{2028}']));
    for line in source.lines().map(|line| line.trim_start_matches([' ', '/'])) {
        assert!(!["compile_error!", "```", "<script>"].iter().any(|start| line.starts_with(start)), "{line}");
    }
}

#[test]
fn no_text_reaches_a_manifest_or_the_name_of_a_file() {
    let desk = Desk::new();
    model().save(desk.path("a\"]\nb.onnx")).unwrap();
    succeeds(desk.sofie("generate --crate deep").arg("a\"]\nb.onnx"));
    let manifest = fs::read_to_string(desk.path("deep/Cargo.toml")).unwrap();
    assert!(manifest.contains("name = \"a_b\"") && !manifest.contains("compile_error"), "{manifest}");
    assert_eq!(fs::read_dir(desk.path("")).unwrap().count(), 3, "the models, the file and the crate");
}
