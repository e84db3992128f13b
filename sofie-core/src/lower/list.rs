//! The tensors of a sequence that are known one by one.

use std::cell::RefCell;
use std::rc::Rc;

use crate::ir::Tensor;

/// A persistent list: appending shares the storage of the old list, which stays valid. So a chain of nodes that each
/// append or read one tensor takes linear time.
#[derive(Clone, Debug, Default)]
pub struct List {
    /// Only ever grows. This list is its first `len` tensors.
    shared: Rc<RefCell<Vec<Tensor>>>,
    len: usize,
}

impl List {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn get(&self, at: usize) -> Tensor {
        self.shared.borrow()[..self.len][at].clone()
    }

    pub fn to_vec(&self) -> Vec<Tensor> {
        self.shared.borrow()[..self.len].to_vec()
    }

    pub fn insert(&mut self, at: usize, x: Tensor) {
        if at < self.len || self.len < self.shared.borrow().len() {
            *self = self.to_vec().into();
        }
        self.shared.borrow_mut().insert(at, x);
        self.len += 1;
    }

    pub fn remove(&mut self, at: usize) {
        if at + 1 < self.len {
            *self = self.to_vec().into();
            self.shared.borrow_mut().remove(at);
        }
        self.len -= 1;
    }
}

impl From<Vec<Tensor>> for List {
    fn from(tensors: Vec<Tensor>) -> Self {
        Self { len: tensors.len(), shared: Rc::new(tensors.into()) }
    }
}

impl PartialEq for List {
    fn eq(&self, other: &Self) -> bool {
        self.shared.borrow()[..self.len] == other.shared.borrow()[..other.len]
    }
}
