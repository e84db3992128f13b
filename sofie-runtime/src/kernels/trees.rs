//! Ensembles of decision trees, on a run's scratch memory.

use sofie_base::Fault;
use sofie_base::reference::trees::{self as plain, Forest, Score};

use crate::simd::Context;

/// [`plain::score`]
pub fn score<T: Score>(
    cx: &mut Context,
    forest: Forest<T>,
    sizes @ [_, targets]: [usize; 2],
    x: &[T],
    scores: &mut [T],
) -> Result<(), Fault> {
    let scratch = cx.scratch(plain::score_scratch(&forest, scores.len() / targets.max(1)))?;
    plain::score(forest, sizes, x, scores, scratch);
    Ok(())
}
