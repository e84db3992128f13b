//! Seeded choices for the tests that make up graphs.

pub struct Random(u64);

impl Random {
    pub fn new(seed: usize) -> Self {
        Self(seed as u64)
    }

    /// A number from `low` to `high`, both included, by SplitMix64.
    pub fn between(&mut self, low: usize, high: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        low + ((mixed ^ mixed >> 31) % (high - low + 1) as u64) as usize
    }

    pub fn int(&mut self, low: usize, high: usize) -> i64 {
        self.between(low, high) as i64
    }

    pub fn flag(&mut self) -> bool {
        self.between(0, 1) == 1
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.between(0, choices.len() - 1)]
    }
}

/// The seeds of a test: `count` of them, or `SOFIE_TEST_SCALE` times as many.
pub fn seeds(count: usize) -> std::ops::Range<usize> {
    0..count * std::env::var("SOFIE_TEST_SCALE").map_or(1, |scale| scale.parse().unwrap())
}
