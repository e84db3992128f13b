//! Runs the `sofie` command, and compiles and runs models that a test builds in code, many to a crate.
//!
//! ```ignore
//! let mut cases = Cases::new();
//! cases.add("relu", &model).feed(&[tensor(&[2], &[-1f32, 1.0])]).expect(&[tensor(&[2], &[0f32, 1.0])]);
//! cases.verify(&["--atol=1e-5"]);
//! ```

// Each test program uses its own part of this module.
#![allow(dead_code)]

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs};

use sofie::onnx::values;
use sofie::{ElementType, InitializedTensor, OnnxFile, Operator, RModel};
use sofie_runtime::exe::wire::OwnedValue;
use sofie_runtime::{AnyTensor, Element};
use tempfile::TempDir;

/// A path within the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The `sofie` command. All tests share one compiled runtime, under `target` unless `SOFIE_BUILD_DIR` is set.
pub fn sofie() -> Command {
    let under_target = || Path::new(env!("CARGO_TARGET_TMPDIR")).join("build").into();
    let mut command = Command::new(env!("CARGO_BIN_EXE_sofie"));
    command.env("SOFIE_BUILD_DIR", env::var_os("SOFIE_BUILD_DIR").unwrap_or_else(under_target));
    command.env("SOFIE_VERIFY_IR", "1");
    command
}

fn finish(command: &mut Command, status: i32) -> [String; 2] {
    let Output { status: got, stdout, stderr } =
        command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert_eq!(got.code(), Some(status), "{command:?}\n{stdout}\n{stderr}");
    [stdout, stderr]
}

/// What a command that must succeed prints on stdout.
pub fn succeeds(command: &mut Command) -> String {
    let [stdout, _] = finish(command, 0);
    stdout
}

/// Asserts that a command ends with `status`, and that what it prints on stderr has each of `facts`.
pub fn reports(command: &mut Command, status: i32, facts: &[&str]) {
    let [_, stderr] = finish(command, status);
    facts.iter().for_each(|fact| assert!(stderr.contains(fact), "{fact:?} is not in:\n{stderr}"));
}

/// A temporary folder to run commands in, with a copy of `models/`.
pub struct Desk(TempDir);

impl Desk {
    pub fn new() -> Self {
        let desk = Self(TempDir::new().unwrap());
        copy_folder(&repository("models"), &desk.path("models"));
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// `sofie` in this folder, with arguments that spaces separate.
    pub fn sofie(&self, arguments: &str) -> Command {
        let mut command = sofie();
        command.current_dir(self.0.path()).args(arguments.split_whitespace());
        command
    }
}

/// Copies a folder, but for what a build has left in it.
pub fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap).filter(|entry| entry.file_name() != "target") {
        match entry.file_type().unwrap().is_dir() {
            true => copy_folder(&entry.path(), &to.join(entry.file_name())),
            false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

/// The arrays of an npz.
pub fn archive(path: &Path) -> Vec<(String, AnyTensor)> {
    sofie_runtime::npy::read_archive(fs::File::open(path).unwrap()).unwrap()
}

/// Asserts that two npz files have the same arrays, with floats within 0.0001.
pub fn assert_close(actual: &Path, expected: &Path) {
    let (actual, expected) = (archive(actual), archive(expected));
    assert_eq!(actual.len(), expected.len());
    for ((name, got), (key, wanted)) in actual.iter().zip(&expected) {
        assert_eq!((name, got.element_type(), got.shape()), (key, wanted.element_type(), wanted.shape()));
        match got.view().as_slice::<f32>().zip(wanted.view().as_slice::<f32>()) {
            Some((got, wanted)) => {
                assert!(got.iter().zip(wanted).all(|(a, b)| (a - b).abs() < 1e-4), "{got:?} {wanted:?}")
            }
            None => assert_eq!(got.view().as_bytes(), wanted.view().as_bytes()),
        }
    }
}

pub fn tensor<T: Element>(shape: &[usize], elements: &[T]) -> AnyTensor {
    AnyTensor::new(elements, shape).unwrap()
}

/// A model from `x` to `y`, whose weights count from 1 to 7 over and over.
pub fn model(shape: &[usize], weights: &[(&str, &[usize])], operators: impl IntoIterator<Item = Operator>) -> RModel {
    let mut model = RModel::new("model");
    model.set_opset("", 23).add_input("x", ElementType::F32, shape.iter().map(|&size| size.into())).add_output("y");
    for &(name, shape) in weights {
        let elements: Vec<f32> = (0..shape.iter().product()).map(|at: usize| (at % 7 + 1) as f32).collect();
        model.add_weight(InitializedTensor::new(name, shape, &elements).unwrap());
    }
    model.graph.operators.extend(operators);
    model
}

/// Models with their inputs, laid out as `sofie verify` takes them.
pub struct Cases(TempDir);

/// One model of [`Cases`].
pub struct Case {
    pub folder: PathBuf,
    data_sets: usize,
}

/// The outputs that [`Cases::run`] gave.
pub struct Results(TempDir);

impl Cases {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    pub fn add(&mut self, name: &str, model: &RModel) -> Case {
        let folder = self.0.path().join(name);
        fs::create_dir(&folder).unwrap_or_else(|error| panic!("case {name}: {error}"));
        model.save(folder.join("model.onnx")).unwrap_or_else(|error| panic!("case {name}: {error}\n{model}"));
        Case { folder, data_sets: 0 }
    }

    /// `sofie verify` on all the cases, for a test that sets its environment or expects it to fail.
    pub fn command(&self) -> Command {
        let mut command = sofie();
        command.arg("verify").arg(self.0.path());
        command
    }

    /// Asserts that every case runs and gives what it expects. `options` are those of `sofie verify`.
    pub fn verify(&self, options: &[&str]) {
        succeeds(self.command().args(options));
    }

    /// Does the same with these environment variables, and returns the outputs.
    pub fn run(&self, options: &[&str], variables: &[(&str, &str)]) -> Results {
        let saved = TempDir::new().unwrap();
        succeeds(self.command().args(options).envs(variables.iter().copied()).arg("--save").arg(saved.path()));
        Results(saved)
    }
}

impl Case {
    /// Adds a run on these inputs. The runs of a case share one session.
    pub fn feed(&mut self, inputs: &[AnyTensor]) -> &mut Self {
        self.data_sets += 1;
        self.write("input", inputs)
    }

    /// Sets the outputs that the last run must give.
    pub fn expect(&mut self, outputs: &[AnyTensor]) -> &mut Self {
        self.write("output", outputs)
    }

    fn write(&mut self, role: &str, tensors: &[AnyTensor]) -> &mut Self {
        let folder = self.folder.join(format!("test_data_set_{}", self.data_sets - 1));
        fs::create_dir_all(&folder).unwrap();
        for (index, tensor) in tensors.iter().enumerate() {
            let encoded = values::encode(&OwnedValue::Tensor(tensor.clone()), "", None).unwrap();
            fs::write(folder.join(format!("{role}_{index}.pb")), encoded).unwrap();
        }
        self
    }
}

impl Results {
    /// The outputs of a case's run, which must all be tensors. Runs count from 0.
    pub fn outputs(&self, case: &str, run: usize) -> Vec<AnyTensor> {
        let folder = self.0.path().join(case).join(format!("test_data_set_{run}"));
        assert!(folder.is_dir(), "case {case} has no run {run}");
        let files = (0..).map(|index| folder.join(format!("output_{index}.pb"))).take_while(|file| file.exists());
        let read = |file: PathBuf| match values::read(&file, None).unwrap() {
            OwnedValue::Tensor(tensor) => tensor,
            other => panic!("{other:?} is no tensor"),
        };
        files.map(read).collect()
    }
}
