//! The functions of the custom operators.

use sofie_runtime::{Attributes, View};

/// The positions of the `k` largest numbers of each row.
pub fn top(scores: View<f32, 2>, best: &mut [i64], attributes: Attributes) -> Result<(), &'static str> {
    let columns = scores.shape()[1] as i64;
    let k = attributes.int("k").filter(|k| (1..=columns).contains(k)).ok_or("k does not fit a row")?;
    for (row, best) in best.chunks_mut(k as usize).enumerate() {
        let mut order: Vec<i64> = (0..columns).collect();
        order.sort_by(|&a, &b| scores[[row, b as usize]].total_cmp(&scores[[row, a as usize]]));
        best.copy_from_slice(&order[..best.len()]);
    }
    Ok(())
}
