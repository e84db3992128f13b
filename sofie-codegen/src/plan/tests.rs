use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::allocate::{LiveRange, arena, buffers};

fn ranges() -> impl Strategy<Value = Vec<LiveRange>> {
    let range = (0..30usize, 0..8usize, 0..200usize).prop_map(|(first, span, bytes)| LiveRange {
        first,
        last: first + span,
        bytes,
    });
    prop::collection::vec(range, 0..40)
}

/// Each pair of live ranges that overlap in time.
fn rivals(ranges: &[LiveRange]) -> impl Iterator<Item = (usize, usize)> {
    let pairs = (0..ranges.len()).flat_map(|a| (0..a).map(move |b| (a, b)));
    pairs.filter(|&(a, b)| ranges[a].first <= ranges[b].last && ranges[b].first <= ranges[a].last)
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_two_live_tensors_overlap_in_the_arena(ranges in ranges()) {
        let (offsets, size) = arena(&ranges);
        let end = |at: usize| offsets[at] + ranges[at].bytes;
        prop_assert!((0..ranges.len()).all(|at| end(at) <= size));
        for (a, b) in rivals(&ranges) {
            prop_assert!(end(a).min(end(b)) <= offsets[a].max(offsets[b]), "{a} and {b} overlap");
        }
    }

    #[test]
    fn no_two_live_tensors_share_a_buffer_and_none_is_spare(ranges in ranges()) {
        let (chosen, sizes) = buffers(&ranges);
        prop_assert!(rivals(&ranges).all(|(a, b)| chosen[a] != chosen[b]));
        let live_at = |step| ranges.iter().filter(|range| (range.first..=range.last).contains(&step)).count();
        prop_assert_eq!(Some(sizes.len()), (0..40).map(live_at).max());
    }
}

#[test]
fn a_chain_needs_room_for_two_tensors() {
    let chain: Vec<LiveRange> = (0..100).map(|step| LiveRange { first: step, last: step + 1, bytes: 64 }).collect();
    assert_eq!(arena(&chain).1, 128);
}
