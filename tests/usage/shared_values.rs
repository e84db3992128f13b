//! Nodes that read one value twice, which passes and the plan must not take for its only reader.

use sofie::{Generator, Operator};

use crate::harness::{Cases, model, tensor};

#[test]
fn a_part_is_joined_twice() {
    let operators = [
        Operator::new("Neg", ["x"], ["part"]),
        Operator::new("Concat", ["part", "x", "part"], ["joined"]).with("axis", 0),
        Operator::new("ReduceSum", ["joined"], ["y"]),
    ];
    let mut cases = Cases::new();
    cases
        .add("twice", &model(&[2], &[], operators))
        .feed(&[tensor(&[2], &[1f32, 2.0])])
        .expect(&[tensor(&[1], &[-3f32])]);
    cases.verify(&[]);
}

#[test]
fn a_product_is_added_to_itself() {
    let operators = [Operator::new("MatMul", ["x", "w"], ["product"]), Operator::new("Add", ["product"; 2], ["y"])];
    let mut cases = Cases::new();
    let mut case = cases.add("doubled", &model(&[2, 2], &[("w", &[2, 2])], operators));
    case.feed(&[tensor(&[2, 2], &[1f32, 2.0, 3.0, 4.0])]).expect(&[tensor(&[2, 2], &[14f32, 20.0, 30.0, 44.0])]);
    cases.verify(&[]);
}

#[test]
fn the_queries_are_the_keys() {
    let operators = [
        Operator::new("MatMul", ["x", "first"], ["keys"]),
        Operator::new("MatMul", ["x", "second"], ["values"]),
        Operator::new("Attention", ["keys", "keys", "values"], ["y"]).with("q_num_heads", 1).with("kv_num_heads", 1),
    ];
    Generator::new(model(&[2, 5, 3], &[("first", &[3, 8]), ("second", &[3, 6])], operators)).to_tokens().unwrap();
}

#[test]
fn an_inner_layer_of_a_separable_block_is_its_residual() {
    for residual in ["expanded", "filtered"] {
        let weights = [("first", &[64, 8, 1, 1][..]), ("middle", &[64, 1, 3, 3]), ("last", &[64, 64, 1, 1])];
        let operators = [
            Operator::new("Conv", ["x", "first"], ["expanded"]),
            Operator::new("Conv", ["expanded", "middle"], ["filtered"]).with("group", 64).with("pads", vec![1; 4]),
            Operator::new("Conv", ["filtered", "last"], ["projected"]),
            Operator::new("Add", ["projected", residual], ["y"]),
        ];
        Generator::new(model(&[1, 8, 32, 32], &weights, operators)).to_tokens().unwrap();
    }
}
