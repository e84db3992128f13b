//! Builds and runs the example packages from a copy outside the workspace, as their users do.
//!
//! Each is tested as it is now, and as release 0.1.0 had it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::harness::{copy_folder, reports, repository, sofie, succeeds};
use sofie::{InitializedTensor, OnnxFile, RModel};
use tempfile::TempDir;

/// The frozen programs of the release, at the paths that they had in it.
const RELEASE: &str = "tests/release-0.1.0";

/// A copy of a package and of the models, which still depends on this checkout's crates.
struct Package {
    root: TempDir,
    folder: PathBuf,
}

impl Package {
    fn copy(path: &str) -> Self {
        Self::copy_from("", path)
    }

    /// The package of today, and that of the release. Their programs have one name in the shared target folder, so
    /// they must run in turn, and the second is copied late enough for cargo to see its files as new.
    fn in_both_versions(path: &str) -> impl Iterator<Item = Self> {
        ["", RELEASE].into_iter().map(move |tree| Self::copy_from(tree, path))
    }

    fn copy_from(tree: &str, path: &str) -> Self {
        let root = TempDir::new().unwrap();
        let folder = root.path().join(path);
        copy_folder(&repository(tree).join(path), &folder);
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
    for package in Package::in_both_versions("examples/build-script") {
        let first = succeeds(&mut package.cargo("run"));
        assert!(first.starts_with("[0.99, 0.01, 0.00]\n[2, 3]: "), "{first}");

        fs::write(package.folder.join("notes.txt"), "a file that the script does not read").unwrap();
        let log = String::from_utf8(package.cargo("build").arg("--verbose").output().unwrap().stderr).unwrap();
        assert!(log.contains("Fresh build-script-example"), "{log}");

        let path = package.root.path().join("models/iris.onnx");
        untrain(&path, &path);
        assert_eq!(succeeds(&mut package.cargo("run")), "[0.33, 0.33, 0.33]\n[2, 3]: 0.33 and 0.33\n");
    }
}

#[test]
fn a_macro_expands_to_the_tokens() {
    let expected = crate::harness::archive(&repository("models/encoder.expected.npz"));
    let first = expected[0].1.view().as_slice::<f32>().unwrap()[0];
    let by_name = ["embedding is f32[batch, 16], and now [1, 16]\n", ""];
    for (package, more) in Package::in_both_versions("examples/macro").zip(by_name) {
        let printed = succeeds(&mut package.cargo("run"));
        assert_eq!(printed, format!("[1, 16], starting with {first:.3}\n{more}"));
    }
}

#[test]
fn generated_source_needs_only_the_runtime() {
    for package in Package::in_both_versions("examples/generated") {
        succeeds(sofie().current_dir(&package.folder).args([
            "generate",
            "../../models/digits.onnx",
            "-o",
            "src/digits.rs",
        ]));
        assert_eq!(succeeds(&mut package.cargo("run")), "that is a 7\n");
    }
}

#[test]
fn a_graph_network_agrees_with_numpy() {
    let numbers = |text: &str| Vec::from_iter(text.split_whitespace().map(|word| word.parse::<f32>().unwrap()));
    let expected = numbers(&fs::read_to_string(repository("examples/graph-network/expected.txt")).unwrap());
    for package in Package::in_both_versions("examples/graph-network") {
        let got = numbers(&succeeds(&mut package.cargo("run")));
        assert_eq!((got.len(), expected.len()), (22, 22));
        assert!(got.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 2e-4), "{got:?}\n{expected:?}");
    }
}

#[test]
fn an_audio_effect_in_blocks_agrees_with_onnx_runtime_on_the_whole_file() {
    let package = Package::copy("examples/audio-effect");
    succeeds(package.cargo("run").args(["../../models/denoiser.wav", "clean.wav"]));
    let samples = hound::WavReader::open(package.folder.join("clean.wav")).unwrap().into_samples::<i16>();
    let got = Vec::from_iter(samples.map(|sample| f32::from(sample.unwrap())));
    let (_, expected) = crate::harness::archive(&repository("models/denoiser.expected.npz")).remove(0);
    let expected = expected.view().as_slice::<f32>().unwrap();
    assert_eq!(got.len(), expected.len());
    assert!(got.iter().zip(expected).all(|(got, expected)| (got - expected * 32768.0).abs() < 0.6));
}

#[test]
fn a_build_script_supplies_an_operator() {
    for package in Package::in_both_versions("examples/custom-op") {
        assert_eq!(succeeds(&mut package.cargo("run")), "[2, 1]\n");
    }
}

#[test]
fn a_program_takes_the_weights_of_a_retrained_model() {
    for package in Package::in_both_versions("examples/weights-file") {
        untrain(&package.root.path().join("models/iris.onnx"), &package.folder.join("zeros.onnx"));
        succeeds(sofie().current_dir(&package.folder).args(["generate", "--weights=file", "zeros.onnx"]));
        assert_eq!(succeeds(&mut package.cargo("run")), "[0.99, 0.01, 0.00]\n");
        assert_eq!(succeeds(package.cargo("run").arg("zeros.weights")), "[0.33, 0.33, 0.33]\n");
        let stale = repository(RELEASE).join("generated/iris.weights");
        reports(package.cargo("run").arg(stale), 1, &["the weights are for another layout", "version of sofie"]);
    }
}

#[test]
fn sessions_keep_their_promises() {
    for package in Package::in_both_versions("tests/generated-api") {
        let log = succeeds(&mut package.cargo("test"));
        assert!(log.contains("test attention ... ok"), "{log}");
    }
}

#[test]
fn the_single_files_of_the_release_run() {
    let package = Package::copy_from(RELEASE, "examples");
    let run = |name: &str, argument: &str| succeeds(package.cargo("run").args(["--example", name, argument]));
    assert!(run("model_in_code", "line.onnx").contains("y = Sigmoid(score)"));
    assert_eq!(RModel::load(package.folder.join("line.onnx")).unwrap().weights()[0].to_vec(), Some(vec![2f32, -1.0]));
    assert!(run("numpy_files", "../models/encoder.npz").contains("tokens: i64["));
    // This one asserts its own results.
    run("tensors", "--");
}

#[test]
fn source_that_the_release_generated_is_first_told_to_be_regenerated() {
    let package = Package::copy("examples/generated");
    copy_folder(&repository(RELEASE).join("generated"), &package.folder.join("src"));
    fs::write(package.folder.join("src/main.rs"), "mod iris;\nfn main() {}").unwrap();
    let log = String::from_utf8(package.cargo("build").output().unwrap().stderr).unwrap();
    let first = log.lines().find(|line| line.starts_with("error")).unwrap_or_default();
    assert!(first.contains("generated for sofie-runtime 0.1.0: regenerate it"), "{log}");
}

#[test]
#[ignore = "needs clippy"]
fn generated_code_passes_clippy() {
    succeeds(Package::copy("tests/generated-api").cargo("clippy").args(["--no-deps", "--", "-Dwarnings"]));
}

#[test]
#[ignore = "downloads ndarray, and compiles the runtime once more"]
fn arrays_of_ndarray_convert() {
    for package in Package::in_both_versions("tests/generated-api") {
        let mut test = package.cargo("test");
        let log = succeeds(test.env_remove("CARGO_NET_OFFLINE").args(["--features=ndarray", "--test=ndarray"]));
        assert!(log.contains("2 passed"), "{log}");
    }
}
