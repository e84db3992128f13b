//! The evaluator itself, against the expected outputs of a folder of cases such as ONNX's backend tests.

use std::path::{Path, PathBuf};
use std::{env, fs};

use sofie::onnx::values;
use sofie::{Error, Generator, Result};
use sofie_core::ir::PortValue;
use sofie_runtime::exe::wire::OwnedValue;

use crate::compare::difference;
use crate::harness::repository;

fn agrees(actual: &PortValue, expected: &OwnedValue) -> Result<()> {
    let (actual, expected) = match (actual, expected) {
        (PortValue::Tensor(actual), OwnedValue::Tensor(expected)) => {
            (std::slice::from_ref(actual), std::slice::from_ref(expected))
        }
        (PortValue::Sequence(actual), OwnedValue::Sequence(expected)) if actual.len() == expected.len() => {
            (&actual[..], &expected[..])
        }
        (PortValue::Absent, OwnedValue::Absent) => return Ok(()),
        _ => return Err(Error::invalid("an output is of another kind or length")),
    };
    // The expected outputs have the rounding errors of `f32`, also where the evaluator finds an exact 0.
    let atol = env::var("SOFIE_SUITE_ATOL").map_or(1e-6, |atol| atol.parse().unwrap());
    let found = actual.iter().zip(expected).find_map(|(actual, expected)| difference(actual, expected, atol));
    found.map_or(Ok(()), |found| Err(Error::invalid(found)))
}

fn check(case: &Path) -> Result<()> {
    let generator = Generator::from_path(case.join("model.onnx"))?.verify_ir(true);
    let (model, file) =
        (generator.model(), |role: &str, at: usize| case.join(format!("test_data_set_0/{role}_{at}.pb")));
    let mut inputs = Vec::new();
    for (at, input) in model.inputs().enumerate() {
        inputs.extend(values::read_input(&file("input", at), input.value_type.as_ref())?.into_iter().map(|value| {
            match value {
                OwnedValue::Tensor(tensor) => PortValue::Tensor(tensor),
                OwnedValue::Sequence(tensors) => PortValue::Sequence(tensors),
                OwnedValue::Absent => PortValue::Absent,
            }
        }));
    }
    for phase in ["lowered", "simplified"] {
        for (at, actual) in generator.program_after(phase)?.evaluate_ports(&inputs)?.iter().enumerate() {
            let expected = values::read(&file("output", at), model.graph.outputs[at].value_type.as_ref())?;
            agrees(actual, &expected).map_err(|error| error.within(format!("{phase}, output {at}")))?;
        }
    }
    generator.program_after("selected").map(drop)
}

fn find_cases(folder: &Path, cases: &mut Vec<PathBuf>) {
    if folder.join("model.onnx").exists() {
        return cases.push(folder.to_owned());
    }
    fs::read_dir(folder).into_iter().flatten().for_each(|entry| find_cases(&entry.unwrap().path(), cases));
}

/// The cases in the folder that `SOFIE_SUITE` names.
pub fn cases() -> Vec<PathBuf> {
    let mut cases = Vec::new();
    find_cases(Path::new(&env::var_os("SOFIE_SUITE").expect("SOFIE_SUITE names a folder")), &mut cases);
    cases.sort();
    cases
}

#[test]
#[ignore = "needs a folder of cases in SOFIE_SUITE"]
fn the_evaluator_gives_the_expected_outputs() {
    let cases = cases();
    let known = fs::read_to_string(repository("tests/expected-failures.txt")).unwrap();
    let (mut passed, mut surprises) = (0, Vec::new());
    for case in &cases {
        let name = case.file_name().unwrap().to_string_lossy();
        match check(case) {
            Ok(()) => passed += 1,
            Err(_) if known.lines().any(|line| line.split_whitespace().next() == Some(&name)) => {}
            Err(error) => surprises.push(format!("{name}: {error}")),
        }
    }
    println!("{passed} of {} cases pass", cases.len());
    assert!(passed > 0 && surprises.is_empty(), "{}", surprises.join("\n"));
}
