//! Several calls of `Generator::build` in one build script.

use std::process::Command;
use std::{env, fs};

use sofie::Generator;

use crate::harness::{Desk, succeeds};

#[test]
fn two_models_of_one_name_are_refused() {
    // `build` reads `OUT_DIR`, which only a process of its own can have set.
    const IS_SCRIPT: &str = "SOFIE_TEST_IS_BUILD_SCRIPT";
    if env::var_os(IS_SCRIPT).is_some() {
        return build_script();
    }
    let desk = Desk::new();
    for name in ["iris", "digits"] {
        fs::create_dir(desk.path(name)).unwrap();
        fs::copy(desk.path(&format!("models/{name}.onnx")), desk.path(&format!("{name}/model.onnx"))).unwrap();
    }
    let mut script = Command::new(env::current_exe().unwrap());
    script.arg("two_models_of_one_name_are_refused").current_dir(desk.path(""));
    // Cargo runs a script again in the folder that it has written before.
    for _ in 0..2 {
        succeeds(script.env(IS_SCRIPT, "1").env("OUT_DIR", desk.path("")));
    }
    assert!(fs::read_to_string(desk.path("model.rs")).unwrap().contains("flowers"));
    assert!(fs::read_to_string(desk.path("other.rs")).unwrap().contains("images"));
}

#[test]
fn a_large_model_without_optimisation_gets_one_warning() {
    const IS_SCRIPT: &str = "SOFIE_TEST_IS_WARNED_SCRIPT";
    if let Ok(batch) = env::var(IS_SCRIPT) {
        let generator = Generator::from_path("models/digits.onnx").unwrap().dim("batch", batch.parse().unwrap());
        return ["a", "b"].into_iter().for_each(|name| generator.clone().name(name).build().unwrap());
    }
    let (desk, mut script) = (Desk::new(), Command::new(env::current_exe().unwrap()));
    script.args(["gets_one_warning", "--nocapture"]).current_dir(desk.path("")).env("OUT_DIR", desk.path(""));
    for (batch, level, warnings) in [("100", "0", 1), ("100", "1", 0), ("1", "0", 0)] {
        let printed = succeeds(script.env(IS_SCRIPT, batch).env("OPT_LEVEL", level));
        assert_eq!(printed.matches("cargo::warning=").count(), warnings, "{printed}");
    }
}

fn build_script() {
    let [iris, same, digits] = ["iris", "digits/../iris", "digits"]
        .map(|folder| Generator::from_path(format!("{folder}/model.onnx")).unwrap());
    iris.build().unwrap();
    same.dim("batch", 1).build().unwrap();
    let error = digits.build().unwrap_err().to_string();
    assert!(["iris", "digits", "Generator::name"].iter().all(|fact| error.contains(fact)), "{error}");
    digits.clone().name("other").build().unwrap();

    let [first, second] = [iris, digits].map(|generator| Generator::new(generator.model().clone()).name("memory"));
    first.build().unwrap();
    first.build().unwrap();
    assert!(second.build().is_err());
}
