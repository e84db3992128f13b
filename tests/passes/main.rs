//! The passes and the choice of kernels, on small models and without rustc. The evaluator is the oracle.

#[path = "../harness/mod.rs"]
mod harness;

mod compare;
mod derivatives;
mod fusion;
mod graph;
mod kernels;
mod precision;
mod random;
mod simplification;
mod states;
mod streams;
mod suite;

#[test]
fn every_pass_has_a_test() {
    let tests = [include_str!("simplification.rs"), include_str!("fusion.rs")].concat();
    // The transforms have files of their own.
    let phases = ["lowered", "simplified", "derivatives", "precision", "stream", "transformed", "fused", "selected"];
    for pass in sofie_codegen::stages().into_iter().filter(|stage| !phases.contains(stage)) {
        assert!(tests.contains(&format!("pass({pass:?}")), "{pass} has no test");
    }
}
