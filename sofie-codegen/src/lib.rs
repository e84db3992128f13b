//! Turns a lowered program into Rust source and packed weights.
