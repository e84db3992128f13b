//! Attention as a recurrence: each head keeps a matrix that maps keys to values.

/// Every operand is `[batch, heads, steps, …]`, with the rest of its shape as noted.
#[derive(Clone, Copy, Debug)]
pub struct Steps<'a> {
    pub steps: usize,
    /// The queries that read each head's state.
    pub group: usize,
    pub depth: usize,
    pub width: usize,
    /// `[group, depth]`, already scaled.
    pub queries: &'a [f32],
    /// `[depth]`
    pub keys: &'a [f32],
    /// `[width]`
    pub values: &'a [f32],
    /// `[depth]`: the factor of each row of the state.
    pub decays: Option<&'a [f32]>,
    /// `[]`: with a rate, a step writes only that share of what the state gets wrong for its key.
    pub rates: Option<&'a [f32]>,
}

/// Updates `states`, which is `[batch, heads, depth, width]`. `y` is `[batch, heads, steps, group, width]`.
pub fn recur(how: &Steps, states: &mut [f32], y: &mut [f32]) {
    let &Steps { steps, group, depth, width, .. } = how;
    if states.is_empty() || y.is_empty() {
        return y.fill(0.0);
    }
    for (step, y) in y.chunks_exact_mut(group * width).enumerate() {
        let state = &mut states[step / steps * depth * width..][..depth * width];
        let key = &how.keys[step * depth..][..depth];
        // The columns of the state are independent.
        for column in 0..width {
            let read =
                |state: &[f32], by: &[f32]| (0..depth).map(|row| by[row] * state[row * width + column]).sum::<f32>();
            for row in 0..depth {
                state[row * width + column] *= how.decays.map_or(1.0, |decays| decays[step * depth + row]);
            }
            let value = how.values[step * width + column];
            let written = how.rates.map_or(value, |rates| rates[step] * (value - read(state, key)));
            for row in 0..depth {
                state[row * width + column] += key[row] * written;
            }
            for query in 0..group {
                y[query * width + column] = read(state, &how.queries[(step * group + query) * depth..]);
            }
        }
    }
}
