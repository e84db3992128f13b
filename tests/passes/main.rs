//! The passes and the choice of kernels, on small models and without rustc. The evaluator is the oracle.

#[path = "../harness/mod.rs"]
mod harness;

mod compare;
mod fusion;
mod graph;
mod kernels;
mod simplification;
mod suite;

#[test]
fn every_pass_has_a_test() {
    let tests = [include_str!("simplification.rs"), include_str!("fusion.rs")].concat();
    let phases = ["lowered", "simplified", "fused", "selected"];
    for pass in sofie_codegen::stages().into_iter().filter(|stage| !phases.contains(stage)) {
        assert!(tests.contains(&format!("pass({pass:?}")), "{pass} has no test");
    }
}
