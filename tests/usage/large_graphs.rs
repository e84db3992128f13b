//! Graphs that are wide or deep enough for their steps to share code through arguments.

use sofie::{Dim, ElementType, Generator, InitializedTensor, Operator, RModel};

use crate::harness::{Cases, tensor};

const PARTS: usize = 200;

fn names(stem: &str) -> Vec<String> {
    (0..PARTS).map(|part| format!("{stem}{part}")).collect()
}

fn all(names: &[String]) -> impl DoubleEndedIterator<Item = &str> {
    names.iter().map(String::as_str)
}

fn step_functions(model: &RModel) -> usize {
    Generator::new(model.clone()).to_tokens().unwrap().to_string().matches("& mut Frame").count()
}

fn ramp(len: usize) -> Vec<f32> {
    (0..len).map(|at| at as f32).collect()
}

#[test]
fn the_parts_of_a_split_and_a_concat_share_functions() {
    let (mut model, parts, negated) = (RModel::new("wide"), names("part"), names("negated"));
    model.set_opset("", 21).add_input("x", ElementType::F32, [Dim::param("batch"), PARTS.into()]).add_output("y");
    model.add_operator(Operator::new("Split", ["x"], all(&parts)).with("axis", 1).with("num_outputs", PARTS as i64));
    model.graph.operators.extend(all(&parts).zip(all(&negated)).map(|(x, y)| Operator::new("Neg", [x], [y])));
    model.add_operator(Operator::new("Concat", all(&negated).rev(), ["y"]).with("axis", 1));
    assert!((1..10).contains(&step_functions(&model)));

    let (mut cases, x) = (Cases::new(), ramp(2 * PARTS));
    let y: Vec<f32> = x.chunks(PARTS).flat_map(|row| row.iter().rev().map(|x| -x)).collect();
    cases.add("wide", &model).feed(&[tensor(&[2, PARTS], &x)]).expect(&[tensor(&[2, PARTS], &y)]);
    cases.verify(&[]);
}

#[test]
fn layers_with_sizes_of_their_own_share_functions() {
    let (mut model, inputs) = (RModel::new("ragged"), names("x"));
    for name in &inputs {
        model.add_input(name, ElementType::F32, [Dim::param(&format!("{name}_rows"))]);
    }
    model.add_operator(Operator::new("Concat", all(&inputs), ["y"]).with("axis", 0)).add_output("y");
    assert!(step_functions(&model) < PARTS / 2);

    let (mut cases, parts) = (Cases::new(), (0..PARTS).map(|part| ramp(part % 5)));
    let fed: Vec<_> = parts.clone().map(|part| tensor(&[part.len()], &part)).collect();
    let y: Vec<f32> = parts.flatten().collect();
    cases.add("ragged", &model).feed(&fed).expect(&[tensor(&[y.len()], &y)]);
    cases.verify(&[]);
}

#[test]
fn sequences_that_grow_from_one_stay_apart() {
    let mut model = RModel::new("sequences");
    model.set_opset("", 21).add_input("a", ElementType::F32, [1.into()]).add_input("b", ElementType::F32, [1.into()]);
    model.add_weight(InitializedTensor::new("first", &[], &[0i64]).unwrap());
    model.graph.operators.extend([
        Operator::new("SequenceConstruct", ["a"], ["stem"]),
        Operator::new("SequenceInsert", ["stem", "b"], ["ab"]),
        Operator::new("SequenceInsert", ["stem", "a"], ["aa"]),
        Operator::new("SequenceInsert", ["ab", "b", "first"], ["bab"]),
        Operator::new("SequenceErase", ["bab"], ["ba"]),
        Operator::new("SequenceInsert", ["ba", "a"], ["baa"]),
        Operator::new("SequenceErase", ["bab", "first"], ["ab_again"]),
    ]);
    let expected: [(&str, &[f32]); 6] = [
        ("stem", &[1.]),
        ("ab", &[1., 2.]),
        ("aa", &[1., 1.]),
        ("bab", &[2., 1., 2.]),
        ("baa", &[2., 1., 1.]),
        ("ab_again", &[1., 2.]),
    ];
    for (name, _) in expected {
        let joined = format!("{name}_joined");
        model.add_operator(Operator::new("ConcatFromSequence", [name], [&*joined]).with("axis", 0)).add_output(joined);
    }
    let mut cases = Cases::new();
    let mut case = cases.add("sequences", &model);
    case.feed(&[tensor(&[1], &[1f32]), tensor(&[1], &[2f32])]).expect(&expected.map(|(_, y)| tensor(&[y.len()], y)));
    cases.verify(&[]);
}
