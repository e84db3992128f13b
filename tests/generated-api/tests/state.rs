//! What a session with a state promises. The oracle is a new session that gets the whole history in one call.

use generated_api::{decoder, denoiser, fixed_denoiser, ledger};
use sofie_runtime::{Error, Model, View};

/// The logits after the last of `tokens`.
fn logits(session: &mut decoder::Session, tokens: &[i64]) -> Result<Vec<f32>, Error> {
    let all = session.run(decoder::Inputs { tokens: View::new(tokens, [1, tokens.len()])? })?.logits.to_vec();
    Ok(all[all.len() - 50..].to_vec())
}

#[track_caller]
fn assert_close(got: &[f32], expected: &[f32]) {
    assert_eq!(got.len(), expected.len());
    assert!(got.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5), "{got:?}\n{expected:?}");
}

#[track_caller]
fn assert_follows(session: &mut decoder::Session, history: &[i64]) {
    let whole = logits(&mut decoder::Session::new(), &[history, &[9]].concat()).unwrap();
    assert_close(&logits(session, &[9]).unwrap(), &whole);
}

#[test]
fn a_cache_is_cut_back_and_reset() {
    let mut session = decoder::Session::new();
    logits(&mut session, &[1, 2, 3, 4]).unwrap();
    assert_follows(&mut session, &[1, 2, 3, 4]);
    assert_eq!(session.truncate(6).unwrap_err().to_string(), "a state of length 5 cannot be cut back to 6");
    session.truncate(2).unwrap();
    assert_follows(&mut session, &[1, 2]);
    session.reset();
    assert_follows(&mut session, &[]);
}

#[test]
fn a_clone_and_a_copied_state_go_their_own_ways() {
    let (mut session, mut copy) = (decoder::Session::new(), decoder::Session::new());
    logits(&mut session, &[1, 2, 3]).unwrap();
    let mut clone = session.clone();
    for name in session.states().iter().map(|port| port.name()) {
        let state = session.state(name).unwrap();
        assert_eq!(state.shape(), [1, 2, 3, 8]);
        copy.set_state(name, state.view()).unwrap();
    }
    logits(&mut session, &[7]).unwrap();
    assert_follows(&mut clone, &[1, 2, 3]);
    assert_follows(&mut copy, &[1, 2, 3]);
    assert_follows(&mut session, &[1, 2, 3, 7]);
}

#[test]
fn a_failed_run_leaves_a_cache_as_it_was() {
    let mut session = decoder::Session::new();
    logits(&mut session, &[1, 2]).unwrap();
    assert!(logits(&mut session, &[3, 977]).is_err());
    let message = session.run(decoder::Inputs { tokens: View::new(&[3, 4], [2, 1]).unwrap() }).unwrap_err().to_string();
    assert!(message.contains("past_key_values.0.key"), "{message}");
    assert_follows(&mut session, &[1, 2]);
}

#[test]
fn a_failed_run_takes_back_what_it_has_overwritten() {
    let mut session = ledger::Session::new();
    let mut run = |row: [f32; 2], write: i64, read: i64| {
        let (write, read) = ([write], [read]);
        let inputs = ledger::Inputs {
            row: View::new(&row, [1, 1, 2])?,
            write: View::new(&write, [1])?,
            read: View::new(&read, [])?,
        };
        session.run(inputs).map(|outputs| outputs.found.to_vec())
    };
    assert_eq!(run([1.0, 2.0], 3, 3).unwrap(), [1.0, 2.0]);
    assert!(run([5.0, 6.0], 3, 4).is_err());
    assert_eq!(run([7.0, 8.0], 0, 3).unwrap(), [1.0, 2.0]);
}

#[test]
fn fixed_blocks_need_no_heap() {
    let signal = Vec::from_iter((0..400).map(|at| (at as f32 / 9.0).sin()));
    let mut session = denoiser::Session::new();
    let mut whole = session.infer(&signal).unwrap().to_vec();
    whole.extend(session.finish().unwrap().clean.iter());
    assert_eq!(whole.len(), signal.len());

    use fixed_denoiser::{Buffers, Inputs, StaticSession};
    let (mut fixed, mut clean) = (const { StaticSession::new() }, [0.0; Buffers::CLEAN_LEN]);
    for _ in 0..2 {
        let mut pieces: Vec<f32> = Vec::new();
        for block in signal.chunks(16) {
            let inputs = Inputs { noisy: View::new(block, Inputs::NOISY_SHAPE).unwrap() };
            pieces.extend(fixed.run(inputs, Buffers { clean: &mut clean }).unwrap().clean.iter());
        }
        pieces.extend(fixed.finish(Buffers { clean: &mut clean }).unwrap().clean.iter());
        assert_close(&pieces, &whole);
    }
}
