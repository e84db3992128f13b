//! Why a step failed, with its numbers and without an allocation.

use core::fmt;

use super::Counted;

/// A failure of one step. The engine adds the name of the node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    message: &'static str,
    facts: [i64; 4],
}

impl Fault {
    pub const DIVISION_BY_ZERO: Fault = Fault { message: "an integer is divided by zero", facts: [0; 4] };
    const NO_MEMORY: &str = "cannot allocate {} bytes: the tensor is too large for the memory to be had";
    const NO_ROOM: &str = "output {} needs {} bytes, but has {}";
    /// A step asks for memory that the plan does not give it, which code from the generator never does.
    pub const MISPLACED: Fault = Fault { message: "a tensor is not where the plan has it", facts: [0; 4] };
    pub const OVERFLOW: Fault = Fault { message: "a size is too large: it overflows", facts: [0; 4] };

    /// Each `{}` of `message` stands for one of up to four `facts`.
    #[cold]
    pub fn new(message: &'static str, facts: &[i64]) -> Self {
        Self { message, facts: core::array::from_fn(|i| facts.get(i).copied().unwrap_or(0)) }
    }

    /// An index outside `-size..size`.
    #[cold]
    pub fn index(index: i64, size: usize) -> Self {
        Self::new("index {} is out of range for an axis of size {}", &[index, size as i64])
    }

    #[cold]
    pub fn no_memory(bytes: usize) -> Self {
        Self::new(Self::NO_MEMORY, &[i64::try_from(bytes).unwrap_or(i64::MAX)])
    }

    /// The caller's buffer for an output is too short. The counts are in bytes.
    #[cold]
    pub fn no_room(output: usize, needed: usize, got: usize) -> Self {
        Self::new(Self::NO_ROOM, &[output, needed, got].map(|fact| fact as i64))
    }

    /// The facts of [`Fault::no_room`].
    pub fn lack_of_room(&self) -> Option<[usize; 3]> {
        (self.message == Self::NO_ROOM).then(|| core::array::from_fn(|i| self.facts[i] as usize))
    }

    pub fn is_about_memory(&self) -> bool {
        self.message == Self::NO_MEMORY || *self == Self::OVERFLOW
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut pieces = self.message.splitn(self.facts.len() + 1, "{}");
        f.write_str(pieces.next().unwrap_or_default())?;
        pieces.zip(self.facts).try_for_each(|(piece, fact)| Counted(fact, piece).fmt(f))
    }
}
