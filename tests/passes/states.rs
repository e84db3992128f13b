//! A session with states gives what feeding them back by hand gives, and appends to its caches where they lie.

use sofie::{Dim, ElementType, Generator, InitializedTensor, Operator, RModel};
use sofie_runtime::AnyTensor;

use crate::graph::noise;
use crate::harness::{Cases, Desk, succeeds, tensor};

/// The steps that each call appends.
const STEPS: [usize; 6] = [3, 1, 1, 17, 1, 2];

/// A model whose last inputs are `past.0` and so on, and whose last outputs are `present.0` and so on.
struct Case {
    model: RModel,
    first_states: Vec<AnyTensor>,
    /// The other inputs of a call, from the steps before it and its own.
    inputs: fn(usize, usize) -> Vec<AnyTensor>,
}

fn floats(shape: &[usize], seed: usize) -> AnyTensor {
    tensor(shape, &noise(seed, shape.iter().product()))
}

/// A shape such as `"2, new"`.
fn sizes(text: &str) -> Vec<Dim> {
    text.split_terminator(", ").map(|size| size.parse::<usize>().map_or_else(|_| size.into(), Dim::from)).collect()
}

fn model(inputs: &[(&str, ElementType, &str)], nodes: impl IntoIterator<Item = Operator>) -> RModel {
    let mut model = RModel::new("model");
    model.set_opset("", 24).set_opset("com.microsoft", 1).add_output("y");
    for &(name, ty, shape) in inputs {
        model.add_input(name, ty, sizes(shape));
        name.strip_prefix("past").into_iter().for_each(|rest| _ = model.add_output(format!("present{rest}")));
    }
    model.graph.operators.extend(nodes);
    model
}

/// Four heads of queries, and two of keys and of values.
fn heads(past: usize, new: usize) -> Vec<AnyTensor> {
    Vec::from_iter([4, 2, 2].iter().zip(past..).map(|(heads, seed)| floats(&[1, new, heads * 8], seed)))
}

fn attention(op: Operator, more: &[(&str, ElementType, &str)], inputs: fn(usize, usize) -> Vec<AnyTensor>) -> Case {
    let floats = |(name, shape)| (name, ElementType::F32, shape);
    let new = [("q", "1, new, 32"), ("k", "1, new, 16"), ("v", "1, new, 16")].map(floats);
    let caches = [("past.0", "1, 2, past, 8"), ("past.1", "1, 2, past, 8")].map(floats);
    let first_states = vec![tensor::<f32>(&[1, 2, 0, 8], &[]); 2];
    Case { model: model(&[&new[..], more, &caches].concat(), [op]), first_states, inputs }
}

fn caches() -> Vec<(&'static str, Case)> {
    use ElementType::{F32, I32, I64};
    let outputs = ["y", "present.0", "present.1"];
    let standard = Operator::new("Attention", ["q", "k", "v", "", "past.0", "past.1"], outputs);
    let standard = standard.with("q_num_heads", 4i64).with("kv_num_heads", 2i64).with("is_causal", 1i64);
    let grouped = Operator::new("GroupQueryAttention", ["q", "k", "v", "past.0", "past.1", "last", "total"], outputs);
    let grouped = grouped.in_domain("com.microsoft").with("num_heads", 4i64).with("kv_num_heads", 2i64);
    let with_lengths = |past, new| {
        let total = (past + new) as i32;
        [heads(past, new), vec![tensor(&[1], &[total - 1]), tensor(&[], &[total])]].concat()
    };
    let joined = Case {
        model: model(
            &[("x", F32, "batch, 3, new, 4"), ("past.0", F32, "batch, 3, past, 4")],
            [
                Operator::new("Concat", ["past.0", "x"], ["present.0"]).with("axis", 2i64),
                Operator::new("Einsum", ["x", "present.0"], ["y"]).with("equation", "bhnd,bhtd->bhnt"),
            ],
        ),
        first_states: vec![tensor::<f32>(&[2, 3, 0, 4], &[])],
        inputs: |past, new| vec![floats(&[2, 3, new, 4], past)],
    };
    let ring = Case {
        model: model(
            &[("x", F32, "1, 2, new, 4"), ("at", I64, "1"), ("past.0", F32, "1, 2, 20, 4")],
            [
                Operator::new("TensorScatter", ["past.0", "x", "at"], ["present.0"]).with("mode", "circular"),
                Operator::new("Neg", ["present.0"], ["y"]),
            ],
        ),
        first_states: vec![tensor(&[1, 2, 20, 4], &[0f32; 160])],
        inputs: |past, new| vec![floats(&[1, 2, new, 4], past), tensor(&[1], &[past as i64])],
    };
    vec![
        ("joined", joined),
        ("ring", ring),
        ("standard", attention(standard, &[], heads)),
        ("grouped", attention(grouped, &[("last", I32, "1"), ("total", I32, "")], with_lengths)),
    ]
}

/// Two states that trade places, so that neither can be written where it lies.
fn swapped() -> Case {
    let inputs = ["x", "past.0", "past.1"].map(|name| (name, ElementType::F32, "batch, 5"));
    let nodes = [
        Operator::new("Add", ["past.1", "x"], ["present.0"]),
        Operator::new("Identity", ["past.0"], ["present.1"]),
        Operator::new("Sub", ["past.0", "past.1"], ["y"]),
    ];
    let first_states = vec![tensor(&[3, 5], &[0f32; 15]); 2];
    Case { model: model(&inputs, nodes), first_states, inputs: |past, _| vec![floats(&[3, 5], past)] }
}

fn with_states(model: &RModel) -> Generator {
    Generator::new(model.clone()).verify_ir(true).state("past.*", "present.*")
}

#[test]
fn a_session_feeds_back_as_a_caller_would() {
    let mut cases = Cases::new();
    for (name, case) in caches().into_iter().chain([("swapped", swapped())]) {
        let plain = Generator::new(case.model.clone()).program_after("lowered").unwrap();
        let (mut files, mut states, mut past) = (cases.add(name, &case.model), case.first_states, 0);
        for new in STEPS {
            let inputs = (case.inputs)(past, new);
            states = plain.evaluate(&[&inputs[..], &states].concat()).unwrap();
            files.feed(&inputs).expect(&[states.remove(0)]);
            past += new;
        }
    }
    cases.verify(&["--state=past.*=present.*", "--atol=1e-5"]);
}

#[test]
fn no_step_copies_a_cache() {
    for (name, case) in caches() {
        let compiled = with_states(&case.model).compile().unwrap();
        assert_eq!(compiled.summary().copied_states, [""; 0], "{name}");
    }
    assert_eq!(with_states(&swapped().model).compile().unwrap().summary().copied_states, ["past.0", "past.1"]);
}

#[test]
fn a_batch_of_another_name_is_tied_to_that_of_the_inputs() {
    let inputs = [("x", ElementType::F32, "batch, 5"), ("past.0", ElementType::F32, "unk_7, 5")];
    let nodes = [Operator::new("Add", ["past.0", "x"], ["present.0"]), Operator::new("Neg", ["present.0"], ["y"])];
    let program = with_states(&model(&inputs, nodes)).program_after("lowered").unwrap();
    assert_eq!(program.split_inputs().1[0].to_string(), "f32[batch, 5]");
}

#[test]
fn misfits_are_refused_by_name() {
    let refusal = |generator: Generator| generator.compile().unwrap_err().to_string();
    let has = |message: String, facts: &[&str]| assert!(facts.iter().all(|fact| message.contains(fact)), "{message}");
    let plain = || Generator::new(swapped().model);
    has(refusal(plain().state("cache.*", "present.*")), &["\"cache.*\" matches no input", "past.1"]);
    has(refusal(plain().state("past.*", "next.*")), &["\"past.0\" has no output \"next.0\"", "present.0"]);
    has(refusal(plain().state("past.*", "present.0")), &["one * on each side"]);

    let inputs = ["x", "past.0"].map(|name| (name, ElementType::F32, "2, 5"));
    let with_next = |next: Operator| {
        let mut model = model(&inputs, [next, Operator::new("Add", ["x", "past.0"], ["y"])]);
        model.add_weight(InitializedTensor::new("flat", &[1], &[-1i64]).unwrap());
        refusal(with_states(&model))
    };
    let names = ["state \"past.0\" is f32[2, 5]", "output \"present.0\""];
    has(with_next(Operator::new("IsNaN", ["x"], ["present.0"])), &[names[0], names[1], "bool[2, 5]"]);
    has(with_next(Operator::new("Reshape", ["x", "flat"], ["present.0"])), &[names[0], names[1], "f32[10]"]);
    has(with_next(Operator::new("Transpose", ["x"], ["present.0"])), &[names[0], names[1], "f32[5, 2]"]);
}

#[test]
fn inspect_suggests_the_option_only_where_names_and_shapes_fit() {
    let inspect = |name: &str| succeeds(&mut Desk::new().sofie(&format!("inspect models/{name}.onnx")));
    assert!(inspect("decoder").contains("--state 'past_key_values*=present*'"));
    assert!(!inspect("encoder").contains("--state"));
}
