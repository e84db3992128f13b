//! How many threads a compiled model starts, as an operator counts them from inside its process.

use std::fs::{self, File};
use std::thread;

use sofie::Operator;
use sofie_runtime::npy;

use crate::harness::{Cases, model, sofie, succeeds, tensor};

const COUNT: &str = r#"
pub fn count(_: sofie_runtime::View<f32, 1>, y: &mut [f32], _: sofie_runtime::Attributes) -> Result<(), &'static str> {
    y[0] = std::fs::read_dir("/proc/self/task").map_err(|_| "there is no /proc")?.count() as f32;
    Ok(())
}
"#;

#[test]
fn a_run_has_no_more_threads_than_cores_but_verify_has_all_that_it_asks_for() {
    let (mut cases, x) = (Cases::new(), [tensor(&[1], &[0f32])]);
    let cores = thread::available_parallelism().unwrap().get();
    let (asked, pool) = (cores + 7, if cores > 1 { cores } else { 0 });
    let mut case = cases.add("count", &model(&[1], &[], [Operator::new("Neg", ["x"], ["y"])]));
    // Besides its pool, the program of `verify` has its main thread and one with a large stack.
    case.feed(&x).expect(&[tensor(&[1], &[asked as f32 + 2.0])]);
    let (source, input) = (cases.folder().join("count.rs"), cases.folder().join("x.npy"));
    fs::write(&source, COUNT).unwrap();
    npy::write(File::create(&input).unwrap(), x[0].view()).unwrap();
    let options = ["--custom-op=Neg=count", "--custom-source", source.to_str().unwrap(), &format!("--threads={asked}")];
    cases.verify(&options);
    let printed = succeeds(sofie().arg("run").arg(case.folder.join("model.onnx")).arg("-i").arg(input).args(options));
    assert_eq!(printed, format!("y: f32[1]\n  {}.0000\n", pool + 1));
}
