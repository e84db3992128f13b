//! What a session promises besides its numbers.

use generated_api::{encoder, iris, one_iris};
use sofie_runtime::tensors::Layout;
use sofie_runtime::{Model, View, at};

const FLOWER: [f32; 4] = [5.9, 2.8, 4.3, 1.3];

#[test]
fn a_refused_input_leaves_the_session_usable() {
    let mut session = encoder::Session::new();
    let mut run = |tokens: &[i64], mask: &[f32]| {
        let (tokens, mask) = (View::new(tokens, [1, tokens.len()])?, View::new(mask, [1, mask.len()])?);
        session.run(encoder::Inputs { tokens, mask }).map(|outputs| outputs.embedding[[0, 0]])
    };
    let before = run(&[1, 2, 3], &[1.0; 3]).unwrap();
    let message = run(&[1, 2, 3], &[1.0; 7]).unwrap_err().to_string();
    assert!(["mask", "3", "7"].iter().all(|fact| message.contains(fact)), "{message}");
    let message = run(&[1, 977, 3], &[1.0; 3]).unwrap_err().to_string();
    assert!(["embed", "977", "50"].iter().all(|fact| message.contains(fact)), "{message}");
    assert_eq!(run(&[1, 2, 3], &[1.0; 3]).unwrap(), before);
}

#[test]
fn a_slice_must_fill_whole_rows() {
    let message = iris::infer(&[1.0; 7]).unwrap_err().to_string();
    assert!(["flowers", "7"].iter().all(|fact| message.contains(fact)), "{message}");
    assert!(one_iris::infer(&[1.0; 8]).is_err());
}

#[test]
fn fixing_a_size_changes_no_answer() {
    let (open, fixed) = (iris::infer(&FLOWER).unwrap(), one_iris::infer(&FLOWER).unwrap());
    assert!(open.as_slice().iter().zip(fixed.as_slice()).all(|(a, b)| (a - b).abs() < 1e-6));
    assert!(open[[0, 1]] > 0.9);
}

#[test]
fn a_strided_view_is_an_input() {
    let flowers = [FLOWER, [5.0, 3.4, 1.5, 0.25], [6.6, 3.0, 5.6, 2.05]];
    let columns = View::from(&flowers[..]).to_layout(Layout::ColumnMajor).unwrap();
    let mut session = iris::Session::new();
    let species = session.run(iris::Inputs { flowers: columns.view().select(at![..;-2]).unwrap() }).unwrap().species;
    assert_eq!(species.to_tensor(), iris::infer([flowers[2], flowers[0]].as_flattened()).unwrap());
}

#[test]
fn a_fixed_model_runs_in_the_memory_of_its_caller() {
    let (mut arena, mut species) = ([0; one_iris::ARENA_BYTES], [0.0; 3]);
    let inputs = one_iris::Inputs { flowers: View::new(&FLOWER, one_iris::Inputs::FLOWERS_SHAPE).unwrap() };
    one_iris::run_in(&mut arena, inputs, one_iris::Buffers { species: &mut species }).unwrap();
    assert_eq!(species, one_iris::infer(&FLOWER).unwrap().as_slice());

    let mut session = one_iris::Session::new();
    let message = session.run_into(inputs, one_iris::Buffers { species: &mut [0.0; 2] }).unwrap_err().to_string();
    assert_eq!(message, "output \"species\" needs room for 3 elements, but its buffer has 2");
}

#[test]
fn a_session_moves_to_another_thread() {
    let mut session = iris::Session::new();
    assert_eq!(session.inputs()[0].to_string(), "f32[batch, 4]");
    assert!(std::thread::spawn(move || session.infer(&FLOWER).unwrap()[[0, 1]]).join().unwrap() > 0.9);
}
