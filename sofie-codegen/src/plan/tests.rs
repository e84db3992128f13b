use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::allocate::{Life, arena, buffers};

fn lives() -> impl Strategy<Value = Vec<Life>> {
    let life =
        (0..30usize, 0..8usize, 0..200usize).prop_map(|(first, span, bytes)| Life { first, last: first + span, bytes });
    prop::collection::vec(life, 0..40)
}

/// Each pair of lives that overlap in time.
fn rivals(lives: &[Life]) -> impl Iterator<Item = (usize, usize)> {
    let pairs = (0..lives.len()).flat_map(|a| (0..a).map(move |b| (a, b)));
    pairs.filter(|&(a, b)| lives[a].first <= lives[b].last && lives[b].first <= lives[a].last)
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_two_live_tensors_overlap_in_the_arena(lives in lives()) {
        let (offsets, size) = arena(&lives);
        let end = |at: usize| offsets[at] + lives[at].bytes;
        prop_assert!((0..lives.len()).all(|at| end(at) <= size));
        for (a, b) in rivals(&lives) {
            prop_assert!(end(a).min(end(b)) <= offsets[a].max(offsets[b]), "{a} and {b} overlap");
        }
    }

    #[test]
    fn no_two_live_tensors_share_a_buffer_and_none_is_spare(lives in lives()) {
        let (chosen, count) = buffers(&lives);
        prop_assert!(rivals(&lives).all(|(a, b)| chosen[a] != chosen[b]));
        let live_at = |step| lives.iter().filter(|life| (life.first..=life.last).contains(&step)).count();
        prop_assert_eq!(Some(count), (0..40).map(live_at).max());
    }
}

#[test]
fn a_chain_needs_room_for_two_tensors() {
    let chain: Vec<Life> = (0..100).map(|step| Life { first: step, last: step + 1, bytes: 64 }).collect();
    assert_eq!(arena(&chain).1, 128);
}
