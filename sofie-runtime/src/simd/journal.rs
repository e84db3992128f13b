//! The bytes that a run has overwritten in a state, so that a run which fails can put them back.

use alloc::vec::Vec;

use sofie_base::Fault;

#[derive(Debug, Default)]
pub struct Journal {
    /// The address and the length of each run of bytes.
    runs: Vec<[usize; 2]>,
    bytes: Vec<u8>,
}

impl Journal {
    pub fn save(&mut self, old: &[u8]) -> Result<(), Fault> {
        self.reserve(1, old.len())?;
        self.runs.push([old.as_ptr().addr(), old.len()]);
        self.bytes.extend_from_slice(old);
        Ok(())
    }

    /// Makes room for as much as `other` has had.
    pub fn reserve_like(&mut self, other: &Self) -> Result<(), Fault> {
        self.reserve(other.runs.capacity(), other.bytes.capacity())
    }

    fn reserve(&mut self, runs: usize, bytes: usize) -> Result<(), Fault> {
        self.runs.try_reserve(runs).and(self.bytes.try_reserve(bytes)).map_err(|_| Fault::no_memory(bytes))
    }

    pub fn clear(&mut self) {
        self.runs.clear();
        self.bytes.clear();
    }

    /// Puts back the runs that were saved from `memory`, the earliest last.
    pub fn restore(&self, memory: &mut [u8]) {
        let mut end = self.bytes.len();
        for &[address, len] in self.runs.iter().rev() {
            let start = address.wrapping_sub(memory.as_ptr().addr());
            if let Some(run) = memory.get_mut(start..).and_then(|rest| rest.get_mut(..len)) {
                run.copy_from_slice(&self.bytes[end - len..end]);
            }
            end -= len;
        }
    }
}
