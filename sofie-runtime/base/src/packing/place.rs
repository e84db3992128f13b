//! Where the generator puts the tensors and the sizes of a model.

use crate::MAX_RANK;

/// The most tensors that one step writes.
pub const MOST_WRITTEN: usize = 16;

/// The columns of a sequence's table. A row is where a tensor's elements start, its rank, and its sizes.
pub const TABLE_WIDTH: usize = 2 + MAX_RANK;

/// Where the elements of a tensor are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// From this byte of the arena on.
    Arena(usize),
    /// In a buffer that grows to fit.
    Buffer(usize),
    /// From this byte of the weights on.
    Weights(usize),
    Input(usize),
    /// The table of an input that is a sequence.
    InputTable(usize),
    Output(usize),
    /// The table of an output that is a sequence.
    OutputTable(usize),
}

/// The slot of one size.
#[derive(Clone, Copy, Debug)]
pub struct Size(pub usize);
