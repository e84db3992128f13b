//! Builds and runs the example packages from a copy outside the workspace, as their users do.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::harness::{copy_folder, repository, sofie, succeeds};
use sofie::{InitializedTensor, OnnxFile, RModel};
use tempfile::TempDir;

/// A copy of a package and of the models, which still depends on this checkout's crates.
struct Package {
    root: TempDir,
    folder: PathBuf,
}

impl Package {
    fn copy(path: &str) -> Self {
        let root = TempDir::new().unwrap();
        let folder = root.path().join(path);
        copy_folder(&repository(path), &folder);
        copy_folder(&repository("models"), &root.path().join("models"));
        fs::copy(repository("Cargo.lock"), folder.join("Cargo.lock")).unwrap();
        let checkout = format!("path = \"{}", env!("CARGO_MANIFEST_DIR").replace('\\', "/"));
        let manifest = fs::read_to_string(folder.join("Cargo.toml")).unwrap();
        fs::write(folder.join("Cargo.toml"), manifest.replace("path = \"../..", &checkout)).unwrap();
        Self { root, folder }
    }

    fn cargo(&self, subcommand: &str) -> Command {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(&self.folder).arg(subcommand).env("CARGO_NET_OFFLINE", "true");
        cargo.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("outside"));
        // With these, build scripts and programs share one build of each crate.
        cargo.envs([("CARGO_PROFILE_DEV_DEBUG", "false"), ("CARGO_INCREMENTAL", "0")]);
        cargo
    }
}

/// Saves a model with all weights 0. For the iris model, the three species are then equally likely.
fn untrain(from: &Path, to: &Path) {
    let mut model = RModel::load(from).unwrap();
    for weight in model.weights().to_vec() {
        let zeros = vec![0f32; weight.shape().iter().product()];
        model.replace_weight(InitializedTensor::new(weight.name(), weight.shape(), &zeros).unwrap()).unwrap();
    }
    model.save(to).unwrap();
}

#[test]
fn a_build_script_runs_again_only_when_the_model_changes() {
    let package = Package::copy("examples/build-script");
    let first = succeeds(&mut package.cargo("run"));
    assert!(first.starts_with("[0.99, 0.01, 0.00]\n[2, 3]: "), "{first}");

    fs::write(package.folder.join("notes.txt"), "a file that the script does not read").unwrap();
    let log = String::from_utf8(package.cargo("build").arg("--verbose").output().unwrap().stderr).unwrap();
    assert!(log.contains("Fresh build-script-example"), "{log}");

    let path = package.root.path().join("models/iris.onnx");
    untrain(&path, &path);
    assert_eq!(succeeds(&mut package.cargo("run")), "[0.33, 0.33, 0.33]\n[2, 3]: 0.33 and 0.33\n");
}

#[test]
fn a_macro_expands_to_the_tokens() {
    let expected = crate::harness::archive(&repository("models/encoder.expected.npz"));
    let first = expected[0].1.view().as_slice::<f32>().unwrap()[0];
    let printed = succeeds(&mut Package::copy("examples/macro").cargo("run"));
    assert_eq!(printed, format!("[1, 16], starting with {first:.3}\n"));
}

#[test]
fn generated_source_needs_only_the_runtime() {
    let package = Package::copy("examples/generated");
    succeeds(sofie().current_dir(&package.folder).args([
        "generate",
        "../../models/digits.onnx",
        "-o",
        "src/digits.rs",
    ]));
    assert_eq!(succeeds(&mut package.cargo("run")), "that is a 7\n");
}

#[test]
fn a_graph_network_agrees_with_numpy() {
    let numbers = |text: &str| Vec::from_iter(text.split_whitespace().map(|word| word.parse::<f32>().unwrap()));
    let got = numbers(&succeeds(&mut Package::copy("examples/graph-network").cargo("run")));
    let expected = numbers(&fs::read_to_string(repository("examples/graph-network/expected.txt")).unwrap());
    assert_eq!((got.len(), expected.len()), (22, 22));
    assert!(got.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 2e-4), "{got:?}\n{expected:?}");
}

#[test]
fn a_build_script_supplies_an_operator() {
    assert_eq!(succeeds(&mut Package::copy("examples/custom-op").cargo("run")), "[2, 1]\n");
}

#[test]
fn a_program_takes_the_weights_of_a_retrained_model() {
    let package = Package::copy("examples/weights-file");
    untrain(&package.root.path().join("models/iris.onnx"), &package.folder.join("zeros.onnx"));
    succeeds(sofie().current_dir(&package.folder).args(["generate", "--weights=file", "zeros.onnx"]));
    assert_eq!(succeeds(&mut package.cargo("run")), "[0.99, 0.01, 0.00]\n");
    assert_eq!(succeeds(package.cargo("run").arg("zeros.weights")), "[0.33, 0.33, 0.33]\n");
}

#[test]
fn sessions_keep_their_promises() {
    let log = succeeds(&mut Package::copy("tests/generated-api").cargo("test"));
    assert!(log.contains("test attention ... ok"), "{log}");
}

#[test]
#[ignore = "needs clippy"]
fn generated_code_passes_clippy() {
    succeeds(Package::copy("tests/generated-api").cargo("clippy").args(["--no-deps", "--", "-Dwarnings"]));
}

#[test]
#[ignore = "downloads ndarray, and compiles the runtime once more"]
fn arrays_of_ndarray_convert() {
    let package = Package::copy("tests/generated-api");
    let mut test = package.cargo("test");
    let log = succeeds(test.env_remove("CARGO_NET_OFFLINE").args(["--features=ndarray", "--test=ndarray"]));
    assert!(log.contains("2 passed"), "{log}");
}
