//! The functions that C calls on a session with states. Each demands what those of [`session`](super::session) do.

#![allow(clippy::missing_safety_doc)]

use core::ptr;
use std::format;
use std::prelude::rust_2024::*;

use super::session::{Failure, Session, Status, guarded};
use super::tensor::{Port, Tables, Tensor, elements};

impl Session {
    fn state_name(&self, index: usize) -> Result<&'static str, Failure> {
        let states = self.model.states();
        Ok(states
            .get(index)
            .ok_or_else(|| format!("there is no state {index}: the last is {}", states.len() - 1))?
            .name())
    }
}

pub unsafe fn state(session: *const Session, index: usize) -> *const Port {
    // SAFETY: the header requires `session` to be null, which is handled here, or a live result of `create`.
    unsafe { session.as_ref() }.and_then(|session| session.states.get(index)).map_or(ptr::null(), ptr::from_ref)
}

pub unsafe fn clone(session: *mut Session) -> *mut Session {
    let mut clone = ptr::null_mut();
    let work = |session: &mut Session| {
        clone = Box::into_raw(Session::new(session.model.try_clone()?));
        Ok(())
    };
    // SAFETY: the header requires `session` to be null or a live result of `create`, as `guarded` does.
    unsafe { guarded(session, work) };
    clone
}

pub unsafe fn reset(session: *mut Session) -> Status {
    let work = |session: &mut Session| {
        session.model.reset();
        Ok(())
    };
    // SAFETY: the header requires `session` to be null or a live result of `create`, as `guarded` does.
    unsafe { guarded(session, work) }
}

pub unsafe fn truncate(session: *mut Session, length: usize) -> Status {
    // SAFETY: the header requires `session` to be null or a live result of `create`, as `guarded` does.
    unsafe { guarded(session, |session| Ok(session.model.truncate(length)?)) }
}

pub unsafe fn reserve(session: *mut Session, length: usize) -> Status {
    // SAFETY: the header requires `session` to be null or a live result of `create`, as `guarded` does.
    unsafe { guarded(session, |session| Ok(session.model.reserve(length)?)) }
}

/// Also demands that `outputs` lead to `room` writable tensors.
pub unsafe fn finish(session: *mut Session, outputs: *mut Tensor, room: usize) -> Status {
    // SAFETY: the header requires a live or null session, and `room` writable outputs.
    unsafe { guarded(session, |session| session.with_outputs(outputs, room, |session| Ok(session.model.finish()?))) }
}

/// Also demands that `value` be null or writable.
pub unsafe fn get_state(session: *mut Session, index: usize, value: *mut Tensor) -> Status {
    let work = |session: &mut Session| {
        let name = session.state_name(index)?;
        // SAFETY: the header requires `value` to be null, which is handled here, or to lead to a writable tensor.
        let value = unsafe { value.as_mut() }.ok_or_else(|| "the pointer to the value is null".to_owned())?;
        let copy = session.state_copy.insert(session.model.state(name)?);
        // A tensor of numbers points into no table.
        *value = Tables::default().export(copy.view().into());
        Ok(())
    };
    // SAFETY: the header requires `session` to be null or a live result of `create`, as `guarded` does.
    unsafe { guarded(session, work) }
}

/// Also demands that `value` be null or a valid tensor.
pub unsafe fn set_state(session: *mut Session, index: usize, value: *const Tensor) -> Status {
    let work = |session: &mut Session| {
        let name = session.state_name(index)?;
        // SAFETY: the header requires the pointers of the tensor to lead to what its kind and shape say. It is copied
        // first, as it may be an output of this session.
        let copy = unsafe { elements(value, 1, "the value").and_then(|value| value[0].copy()) }?;
        Ok(session.model.set_state(name, copy.view())?)
    };
    // SAFETY: the header requires `session` to be null or a live result of `create`, as `guarded` does.
    unsafe { guarded(session, work) }
}
