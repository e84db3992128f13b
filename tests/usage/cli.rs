//! `sofie build`, `run` and `bench`, and the executables that they make.

use std::fs::{self, File};
use std::process::Command;

use crate::harness::{Desk, archive, assert_close, reports, succeeds, tensor};
use serde_json::Value;
use sofie_runtime::{AnyTensor, f16, npy};

fn save(desk: &Desk, name: &str, array: &AnyTensor) {
    npy::write(File::create(desk.path(name)).unwrap(), array.view()).unwrap();
}

#[test]
fn the_example_models_agree_with_onnx_runtime() {
    let desk = Desk::new();
    for (name, input) in [("digits", "digits.npy"), ("iris", "iris.npy"), ("encoder", "encoder.npz")] {
        succeeds(&mut desk.sofie(&format!("build models/{name}.onnx -o {name}.exe")));
        for (isa, threads) in [(None, "1"), (None, "3"), (Some("portable"), "1")] {
            let mut program = Command::new(desk.path(&format!("{name}.exe")));
            program.arg("--input").arg(desk.path("models").join(input)).arg("--output").arg(desk.path("out.npz"));
            succeeds(
                program
                    .args(["--threads", threads])
                    .env("SOFIE_OVERSUBSCRIBE", "1")
                    .envs(isa.map(|isa| ("SOFIE_ISA", isa))),
            );
            assert_close(&desk.path("out.npz"), &desk.path(&format!("models/{name}.expected.npz")));
        }
    }
}

#[test]
fn a_lone_input_comes_in_any_form() {
    let desk = Desk::new();
    let flowers = npy::read(File::open(desk.path("models/iris.npy")).unwrap()).unwrap();
    npy::write_archive(File::create(desk.path("unnamed.npz")).unwrap(), [("arr_0", flowers.view())]).unwrap();
    save(&desk, "a=b.npy", &flowers);
    let wide: Vec<f64> = flowers.view().as_slice::<f32>().unwrap().iter().map(|&x| x.into()).collect();
    save(&desk, "wide.npy", &tensor(flowers.shape(), &wide));
    let pb = "models/iris_case/test_data_set_0/input_0.pb";
    for input in ["flowers=models/iris.npy", "unnamed.npz", "a=b.npy", pb, &format!("flowers={pb}"), "wide.npy"] {
        let notice = if input == "wide.npy" { "converted from f64 to f32" } else { "" };
        reports(&mut desk.sofie(&format!("run models/iris.onnx -i {input} -o out.npz")), 0, &[notice]);
        assert_close(&desk.path("out.npz"), &desk.path("models/iris.expected.npz"));
        fs::remove_file(desk.path("out.npz")).unwrap();
    }
}

#[test]
fn any_numeric_type_is_converted_and_an_odd_output_name_gets_a_notice() {
    let (desk, flower) = (Desk::new(), [1u8, 0, 1, 1]);
    let run = |x: &AnyTensor, output: &str, notice: &str| {
        save(&desk, "x.npy", x);
        reports(&mut desk.sofie(&format!("run models/iris.onnx -i x.npy -o {output}")), 0, &[notice]);
    };
    run(&tensor(&[1, 4], &flower.map(f32::from)), "out.txt", "out.txt is written as an npz");
    for x in [
        tensor(&[1, 4], &flower.map(f16::from)),
        tensor(&[1, 4], &flower.map(i32::from)),
        tensor(&[1, 4], &flower.map(|x| x == 1)),
    ] {
        run(&x, "out.npz", &format!("converted from {} to f32", x.element_type()));
        assert_close(&desk.path("out.npz"), &desk.path("out.txt"));
    }
    std::fs::copy(desk.path("x.npy"), desk.path("x.txt")).unwrap();
    reports(&mut desk.sofie("run models/iris.onnx -i x.txt"), 0, &["converted from bool to f32"]);
    save(&desk, "flat.npy", &tensor(&[4], &flower.map(f32::from)));
    reports(&mut desk.sofie("run models/iris.onnx -i flat.npy"), 1, &["it has 1 axis instead of 2"]);
}

#[test]
fn a_bad_input_is_refused_and_the_output_is_left_alone() {
    let desk = Desk::new();
    save(&desk, "tokens.npy", &tensor(&[1, 2], &[3i64, 4]));
    save(&desk, "mask.npy", &tensor(&[1, 2], &[1f32, 1.0]));
    save(&desk, "long.npy", &tensor(&[1, 7], &[1f32; 7]));
    save(&desk, "huge.npy", &tensor(&[1, 2], &[1.0, 1e300]));
    save(&desk, "halves.npy", &tensor(&[1, 2], &[1.0, 2.5]));
    fs::write(desk.path("out.npz"), "earlier").unwrap();
    succeeds(&mut desk.sofie("build models/encoder.onnx -o encoder.exe"));
    let run = |inputs: &[&str]| {
        let mut program = Command::new(desk.path("encoder.exe"));
        program.current_dir(desk.path("")).args(inputs.iter().flat_map(|input| ["-i", input])).args(["-o", "out.npz"]);
        program
    };
    let table: [(&[&str], &[&str]); 9] = [
        (&[], &["\"tokens\" is missing", "--input"]),
        (&["tokens=tokens.npy"], &["\"mask\" is missing", "f32[batch, length]"]),
        (&["tokens.npy"], &["NAME=tokens.npy", "\"mask\""]),
        (&["ids=tokens.npy"], &["no input \"ids\"", "\"tokens\""]),
        (&["models/encoder.npz", "mask=mask.npy"], &["\"mask\" is given twice"]),
        (&["tokens=tokens.npy", "mask=long.npy"], &["mask", "2", "7"]),
        (&["tokens=tokens.npy", "mask=huge.npy"], &["mask", "1e300", "[0, 1]", "f32"]),
        (&["tokens=halves.npy", "mask=mask.npy"], &["tokens", "2.5", "i64"]),
        (&["models/encoder.onnx"], &["neither an npz nor an npy"]),
    ];
    table.iter().for_each(|(inputs, facts)| reports(&mut run(inputs), 1, facts));
    reports(run(&[]).arg("--fast"), 2, &["--fast"]);
    assert_eq!(fs::read(desk.path("out.npz")).unwrap(), b"earlier");
    succeeds(&mut run(&["mask=mask.npy", "tokens=tokens.npy"]));
    assert_eq!(archive(&desk.path("out.npz"))[0].1.shape(), [1, 16]);
}

#[test]
fn inner_tensors_are_kept_or_end_the_model() {
    let desk = Desk::new();
    let inner = archive(&desk.path("models/iris_case/inner.npz"));
    let (name, hidden) = inner.iter().find(|(name, _)| name.contains("Tanh")).unwrap();
    let species = inner.last().unwrap().1.view();
    for (option, arrays) in [
        ("--keep", vec![("species", species), (name, hidden.view())]),
        ("--only", vec![(name.as_str(), hidden.view())]),
    ] {
        npy::write_archive(File::create(desk.path("expected.npz")).unwrap(), arrays).unwrap();
        succeeds(&mut desk.sofie(&format!("run models/iris.onnx -i models/iris.npy -o out.npz {option} {name}")));
        assert_close(&desk.path("out.npz"), &desk.path("expected.npz"));
    }
}

#[test]
fn a_benchmark_reports_ordered_times_and_the_work_of_each_step() {
    let desk = Desk::new();
    let printed = succeeds(&mut desk.sofie("bench models/iris.onnx --size batch=5 --seconds 0.01 --profile --json"));
    let report: Value = serde_json::from_str(&printed).unwrap();
    let [min, median, p99] = ["min_us", "median_us", "p99_us"].map(|key| report[key].as_f64().unwrap());
    assert!(0.0 < min && min <= median && median <= p99, "{report}");
    let total =
        |key: &str| report["steps"].as_array().unwrap().iter().map(|step| step[key].as_f64().unwrap()).sum::<f64>();
    assert!((total("share") - 1.0).abs() < 1e-6, "{report}");
    let products = f64::from(5 * 2 * (4 * 16 + 16 * 3));
    assert!((products..2.0 * products).contains(&total("flops")), "{report}");
}

#[test]
fn wrong_usage_has_status_2() {
    let desk = Desk::new();
    for line in ["frobnicate", "run", "run models/iris.onnx --threads 0", "build models/iris.onnx --dim batch=-1"] {
        reports(&mut desk.sofie(line), 2, &["error"]);
    }
}

#[test]
fn help_has_examples_and_shells_have_completions() {
    let desk = Desk::new();
    for command in ["run", "generate", "build", "inspect", "verify", "bench"] {
        assert!(
            succeeds(&mut desk.sofie(&format!("{command} --help"))).contains(&format!("Examples:\n  sofie {command} "))
        );
    }
    for shell in ["bash", "zsh", "fish", "powershell"] {
        assert!(succeeds(&mut desk.sofie(&format!("completions {shell}"))).contains("no-winograd"));
    }
}
