//! Packs memory whose times of use are known.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

/// A need for memory from one step to another, both included.
#[derive(Clone, Copy, Debug)]
pub struct LiveRange {
    pub first: usize,
    pub last: usize,
    pub bytes: usize,
}

enum Event {
    Start(usize),
    End(usize),
}

/// The starts and the ends in order of time. Of those that start together the largest comes first.
fn events(ranges: &[LiveRange]) -> Vec<Event> {
    let mut order: Vec<usize> = (0..ranges.len()).collect();
    order.sort_by_key(|&at| (ranges[at].first, Reverse(ranges[at].bytes)));
    let (mut events, mut ends) = (Vec::new(), BinaryHeap::new());
    for at in order {
        while let Some(&Reverse((_, ended))) = ends.peek().filter(|Reverse((last, _))| *last < ranges[at].first) {
            events.push(Event::End(ended));
            ends.pop();
        }
        events.push(Event::Start(at));
        ends.push(Reverse((ranges[at].last, at)));
    }
    events
}

/// The gaps of an arena, by their starts and by their lengths.
#[derive(Default)]
struct Gaps {
    by_start: BTreeMap<usize, usize>,
    by_len: BTreeSet<(usize, usize)>,
}

impl Gaps {
    fn add(&mut self, start: usize, len: usize) {
        if len > 0 {
            self.by_start.insert(start, len);
            self.by_len.insert((len, start));
        }
    }

    /// Removes the gap at `start`, if there is one, and gives its length.
    fn take(&mut self, start: usize) -> usize {
        let Some(len) = self.by_start.remove(&start) else { return 0 };
        self.by_len.remove(&(len, start));
        len
    }

    /// The start of the gap that ends at `end`, or else `end`.
    fn before(&self, end: usize) -> usize {
        self.by_start
            .range(..end)
            .next_back()
            .filter(|&(start, len)| start + len == end)
            .map_or(end, |(&start, _)| start)
    }
}

/// An offset for each live range, in the smallest gap that fits, and the size of the arena.
pub fn arena(ranges: &[LiveRange]) -> (Vec<usize>, usize) {
    let (mut offsets, mut gaps, mut size) = (vec![0; ranges.len()], Gaps::default(), 0);
    for event in events(ranges) {
        match event {
            Event::Start(at) | Event::End(at) if ranges[at].bytes == 0 => {}
            Event::Start(at) => {
                let bytes = ranges[at].bytes;
                let start =
                    gaps.by_len.range((bytes, 0)..).next().map_or_else(|| gaps.before(size), |&(_, start)| start);
                let left = gaps.take(start).saturating_sub(bytes);
                gaps.add(start + bytes, left);
                (offsets[at], size) = (start, size.max(start + bytes));
            }
            Event::End(at) => {
                let (start, end) = (gaps.before(offsets[at]), offsets[at] + ranges[at].bytes);
                gaps.take(start);
                let end = end + gaps.take(end);
                gaps.add(start, end - start);
            }
        }
    }
    (offsets, size)
}

/// A growing buffer for each live range, whose `bytes` are a guess, and the size that each buffer is then going to have.
pub fn buffers(ranges: &[LiveRange]) -> (Vec<usize>, Vec<usize>) {
    let (mut chosen, mut sizes, mut idle) = (vec![0; ranges.len()], Vec::new(), BTreeSet::new());
    for event in events(ranges) {
        match event {
            Event::Start(at) => {
                let best = idle.range((ranges[at].bytes, 0)..).next().or(idle.last()).copied();
                let (size, buffer) = best.and_then(|best| idle.take(&best)).unwrap_or((0, sizes.len()));
                sizes.resize(sizes.len().max(buffer + 1), 0);
                (chosen[at], sizes[buffer]) = (buffer, size.max(ranges[at].bytes));
            }
            Event::End(at) => _ = idle.insert((sizes[chosen[at]], chosen[at])),
        }
    }
    (chosen, sizes)
}
