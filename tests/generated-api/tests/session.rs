//! What a session promises besides its numbers.

use generated_api::{encoder, iris, one_iris};
use sofie_runtime::{Model, View};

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
fn a_session_moves_to_another_thread() {
    let mut session = iris::Session::new();
    assert_eq!(session.inputs()[0].to_string(), "f32[batch, 4]");
    assert!(std::thread::spawn(move || session.infer(&FLOWER).unwrap()[[0, 1]]).join().unwrap() > 0.9);
}
