//! The generator when memory is short. A program of its own, as it replaces the allocator.

mod harness;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use harness::model;
use sofie::{ElementType, ErrorKind, Generator, InitializedTensor, OnnxFile, Operator, RModel};

/// Only the tensors of the models below are this large.
const LARGE: usize = 1 << 17;

thread_local! {
    /// How many large allocations this thread gets before one is refused. It is negative from then on.
    static GRANTS: Cell<isize> = const { Cell::new(-1) };
}

struct Stingy;

// SAFETY: it refuses, or hands the request on as it is. `realloc` and `alloc_zeroed` come here by default.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for Stingy {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let is_refused = layout.size() >= LARGE && GRANTS.replace(GRANTS.get() - 1) == 0;
        if is_refused { std::ptr::null_mut() } else { unsafe { System.alloc(layout) } }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Stingy = Stingy;

/// Refuses each large allocation in turn. One that is not fallible aborts the test.
fn assert_survives(model: &RModel) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    model.save(&path).unwrap();
    for grants in 0.. {
        GRANTS.set(grants);
        let result = Generator::from_path(&path).and_then(|generator| generator.to_parts("weights"));
        let was_refused = GRANTS.replace(-1) < 0;
        match result {
            Err(error) if was_refused => {
                assert!(matches!(error.kind(), ErrorKind::Limit | ErrorKind::Io), "{error}");
                assert!(error.to_string().contains("memory"), "{error}");
            }
            Err(error) => panic!("{error}"),
            Ok(_) if was_refused => {}
            Ok(_) => return assert!(grants > 2, "the model's tensors are too small"),
        }
    }
}

#[test]
fn scales_are_folded_into_weights() {
    let operators = [
        Operator::new("Conv", ["x", "filters"], ["filtered"]),
        Operator::new("Mul", ["filtered", "gains"], ["scaled"]),
        Operator::new("Flatten", ["scaled"], ["flat"]),
        Operator::new("Gemm", ["flat", "matrix"], ["product"]).with("transB", 1),
        Operator::new("Mul", ["product", "factors"], ["y"]),
    ];
    let weights =
        [("filters", &[64, 64, 3, 3][..]), ("gains", &[64, 1, 1]), ("matrix", &[40, 1024]), ("factors", &[40])];
    assert_survives(&model(&[1, 64, 6, 6], &weights, operators));
}

#[test]
fn projections_are_merged() {
    let mut operators = Vec::from(["q", "k", "v"].map(|to| Operator::new("MatMul", ["x", &format!("to_{to}")], [to])));
    operators.push(Operator::new("Attention", ["q", "k", "v"], ["y"]).with("q_num_heads", 2).with("kv_num_heads", 2));
    assert_survives(&model(&[1, 5, 192], &["to_q", "to_k", "to_v"].map(|name| (name, &[192, 192][..])), operators));
}

#[test]
fn constants_are_computed() {
    let operators = [
        Operator::new("Neg", ["square"], ["negated"]),
        Operator::new("Concat", ["square", "negated"], ["joined"]).with("axis", 1),
        Operator::new("Gather", ["joined", "rows"], ["picked"]),
        Operator::new("MatMul", ["picked", "narrow"], ["product"]),
        Operator::new("MatMul", ["x", "picked"], ["wide"]),
        Operator::new("MatMul", ["x", "product"], ["thin"]),
        Operator::new("Concat", ["wide", "thin"], ["y"]).with("axis", 1),
    ];
    let mut model = model(&[1, 192], &[("square", &[192, 192]), ("narrow", &[384, 2])], operators);
    model.add_weight(InitializedTensor::new("rows", &[192], &Vec::from_iter((0..192i64).rev())).unwrap());
    assert_survives(&model);
}

#[test]
fn narrow_weights_are_unpacked_and_packed() {
    for ty in [ElementType::I8, ElementType::I4] {
        let operators = [
            Operator::new("DequantizeLinear", ["codes", "step"], ["matrix"]),
            Operator::new("MatMul", ["x", "matrix"], ["y"]),
        ];
        let mut model = model(&[1, 512], &[("step", &[])], operators);
        model.add_weight(InitializedTensor::from_bytes("codes", ty, &[512, 512], vec![3; 512 * 512].into()).unwrap());
        assert_survives(&model);
    }
}

#[test]
fn a_constant_that_doubles_at_each_node_is_left_to_the_run() {
    let name = |level: usize| if level == 30 { "y".to_owned() } else { format!("level{level}") };
    let double = |level| Operator::new("Concat", [&*name(level); 2], [&*name(level + 1)]).with("axis", 0);
    let (_, weights) =
        Generator::new(model(&[], &[("level0", &[4])], (0..30).map(double))).to_parts("weights").unwrap();
    assert!(weights.len() < 1 << 20);
}
