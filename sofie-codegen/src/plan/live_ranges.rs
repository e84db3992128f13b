//! How long each value must be kept.

use std::collections::HashMap;
use std::ops::Range;

use sofie_core::ir::ValueId;

use crate::schedule::Schedule;

/// The last use of each value. Step `i` is at `2 * i`, and the end of a loop is just after its last step: a value from
/// before a loop that the loop uses is needed until then.
pub fn last_uses(schedule: &Schedule) -> HashMap<ValueId, usize> {
    let mut ranges: HashMap<ValueId, [usize; 2]> = HashMap::new();
    let (mut loops, mut open) = (schedule.loops.iter().peekable(), Vec::<&Range<usize>>::new());
    for (at, step) in schedule.steps.iter().enumerate() {
        open.retain(|steps| steps.contains(&at));
        open.extend(loops.next_if(|steps| steps.start == at));
        for x in step.tensors() {
            let [first, last] = ranges.entry(x.value).or_insert([at, 0]);
            *last = open.iter().find(|steps| steps.start > *first).map_or(2 * at, |steps| 2 * steps.end - 1).max(*last);
        }
    }
    ranges.into_iter().map(|(value, [_, last])| (value, last)).collect()
}
