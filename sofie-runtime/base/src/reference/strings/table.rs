//! The texts of a run, each under a handle, so that tensors of strings are plain numbers to every kernel.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::borrow::Borrow;

use crate::Fault;

/// Equal texts have equal handles. The empty text is 0.
#[derive(Debug, Default)]
pub struct Strings {
    texts: Vec<Text>,
    handles: BTreeMap<Text, u32>,
    constants: usize,
}

/// An `Arc<str>` cannot be allocated fallibly.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Text(Arc<String>);

impl Borrow<str> for Text {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl Strings {
    /// A table whose first handles, from 1 on, are those of `constants`.
    pub fn of_constants(constants: &[&str]) -> Result<Self, Fault> {
        let mut strings = Self { constants: constants.len(), ..Self::default() };
        for text in constants {
            strings.intern(text)?;
        }
        Ok(strings)
    }

    /// Forgets every text but the constants.
    #[inline]
    pub fn keep_constants(&mut self) {
        while self.texts.len() > self.constants
            && let Some(text) = self.texts.pop()
        {
            self.handles.remove(&text);
        }
    }

    /// The text of a handle.
    #[inline]
    pub fn get(&self, handle: u32) -> &str {
        self.texts.get((handle as usize).wrapping_sub(1)).map_or("", |text| &text.0)
    }

    /// The handle of a text.
    pub fn intern(&mut self, text: &str) -> Result<u32, Fault> {
        if let Some(handle) = if text.is_empty() { Some(0) } else { self.handles.get(text).copied() } {
            return Ok(handle);
        }
        let handle = u32::try_from(self.texts.len() + 1).map_err(|_| Fault::OVERFLOW)?;
        self.texts.try_reserve(1).map_err(|_| Fault::no_memory(size_of_val(&self.texts[..])))?;
        let text = Text(crate::element::text(text)?.into());
        self.texts.push(text.clone());
        self.handles.insert(text, handle);
        Ok(handle)
    }
}
