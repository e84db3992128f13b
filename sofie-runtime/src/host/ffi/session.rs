//! A session behind a pointer, and the functions that C calls on it. No panic leaves any of them.
//!
//! Each unsafe function demands that `session` be null or a live result of [`create`] that no other thread is using.

#![allow(clippy::missing_safety_doc)]

use core::ffi::c_char;
use core::ptr;
use std::ffi::CString;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::prelude::rust_2024::*;
use std::{format, vec};

use sofie_base::element::Counted;

use super::tensor::{ABSENT, InputCopy, Port, SEQUENCE, Tables, Tensor, c_string, elements};
use crate::{AnyTensor, Error, ErrorKind, Model, Value};

/// Up to this many inputs are listed on the stack.
const FEW_INPUTS: usize = 16;

/// `sofie_status`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum Status {
    Ok = 0,
    Input = 1,
    Node = 2,
    Memory = 3,
    Setup = 4,
    Internal = 5,
}

pub(super) struct Failure(Status, String);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Node => Status::Node,
            ErrorKind::Memory => Status::Memory,
            ErrorKind::Setup => Status::Setup,
            _ => Status::Input,
        };
        Self(status, error.to_string())
    }
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self(Status::Input, message)
    }
}

/// What C knows only by its address.
pub struct Session {
    pub(super) model: Box<dyn Model>,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    pub(super) states: Vec<Port>,
    /// What the last call of `get_state` points to.
    pub(super) state_copy: Option<AnyTensor>,
    tables: Tables,
    /// One for each input, for when it is an output of the last run.
    fed_back: Vec<InputCopy>,
    /// Why the last call failed, if it did.
    message: Option<CString>,
}

pub fn create(new: fn() -> Box<dyn Model>) -> *mut Session {
    catch_unwind(|| Session::new(new())).map_or(ptr::null_mut(), Box::into_raw)
}

pub unsafe fn destroy(session: *mut Session) {
    if !session.is_null() {
        // SAFETY: `create` made the box, and the caller gives it up.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(unsafe { Box::from_raw(session) })));
    }
}

pub unsafe fn error(session: *const Session) -> *const c_char {
    // SAFETY: the header requires `session` to be null, which is handled here, or a live result of `create`.
    let session = unsafe { session.as_ref() };
    session.map_or(c"the session is null", |session| session.message.as_deref().unwrap_or_default()).as_ptr()
}

pub unsafe fn input(session: *const Session, index: usize) -> *const Port {
    // SAFETY: the header requires `session` to be null, which is handled here, or a live result of `create`.
    unsafe { session.as_ref() }.and_then(|session| session.inputs.get(index)).map_or(ptr::null(), ptr::from_ref)
}

pub unsafe fn output(session: *const Session, index: usize) -> *const Port {
    // SAFETY: the header requires `session` to be null, which is handled here, or a live result of `create`.
    unsafe { session.as_ref() }.and_then(|session| session.outputs.get(index)).map_or(ptr::null(), ptr::from_ref)
}

pub unsafe fn set_threads(session: *mut Session, threads: usize) -> Status {
    // SAFETY: the header requires `session` to be null or a live result of `create`, as `guarded` does.
    unsafe { guarded(session, |session| Ok(session.model.set_threads(threads)?)) }
}

/// Also demands that `inputs` lead to `given` valid tensors, and `outputs` to `room` writable ones.
pub unsafe fn run(
    session: *mut Session,
    inputs: *const Tensor,
    given: usize,
    outputs: *mut Tensor,
    room: usize,
) -> Status {
    // SAFETY: the header requires a live or null session, `given` valid inputs and `room` writable outputs.
    unsafe {
        guarded(session, |session| {
            session.with_outputs(outputs, room, |session| session.run(elements(inputs, given, "the inputs")?))
        })
    }
}

/// Does `work`, and turns its error or its panic into a status and a message.
#[inline]
pub(super) unsafe fn guarded(session: *mut Session, work: impl FnOnce(&mut Session) -> Result<(), Failure>) -> Status {
    // SAFETY: `session` is null, which is handled here, or a live result of `create` that no other thread is using.
    let Some(session) = (unsafe { session.as_mut() }) else { return Status::Input };
    let result = catch_unwind(AssertUnwindSafe(|| work(session))).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Failure(Status::Internal, format!("internal error: {}", text.unwrap_or("a panic"))))
    });
    session.message = result.as_ref().err().map(|failure| c_string(&failure.1));
    result.map_or_else(|failure| failure.0, |()| Status::Ok)
}

impl Session {
    pub(super) fn new(model: Box<dyn Model>) -> Box<Self> {
        let [inputs, outputs, states] =
            [model.inputs(), model.outputs(), model.states()].map(|ports| ports.iter().map(Port::from).collect());
        let fed_back = model.inputs().iter().map(|_| InputCopy::default()).collect();
        let tables = Tables::new(model.outputs().len());
        Box::new(Self { model, inputs, outputs, states, state_copy: None, tables, fed_back, message: None })
    }

    /// Does `work` and writes the model's outputs. Demands that `outputs` be null or lead to `room` writable tensors.
    #[inline]
    pub(super) unsafe fn with_outputs(
        &mut self,
        outputs: *mut Tensor,
        room: usize,
        work: impl FnOnce(&mut Self) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let count = self.outputs.len();
        if room != count || (count > 0 && outputs.is_null()) {
            let (room, count) = (if outputs.is_null() { 0 } else { room }, Counted(count, " outputs"));
            return Err(format!("the model has {count}, but there is room for {room}").into());
        }
        let result = work(self);
        self.tables.clear();
        for index in 0..count {
            let value = self.model.output(index).filter(|_| result.is_ok());
            // SAFETY: `index` is below `room`, as checked above.
            unsafe { outputs.add(index).write(value.map_or(Tensor::ABSENT, |value| self.tables.export(value))) };
        }
        result
    }

    /// Demands that the pointers of each input lead to what the header says.
    #[inline]
    unsafe fn run(&mut self, inputs: &[Tensor]) -> Result<(), Failure> {
        let ports = self.model.inputs();
        self.model.check_input_count(inputs.len())?;
        let named = |index: usize, message: String| format!("input {:?}: {message}", ports[index].name());
        let mut copies = Vec::new();
        if inputs.iter().any(Tensor::needs_copy) {
            for (index, input) in inputs.iter().enumerate() {
                // SAFETY: the header requires the pointers of each input to lead to what its kind and shape say, during
                // the call.
                copies.push(unsafe { input.copies() }.map_err(|message| named(index, message))?);
            }
        }
        let (mut few, mut many);
        let values = if inputs.len() <= FEW_INPUTS {
            few = [Value::Absent; FEW_INPUTS];
            &mut few[..inputs.len()]
        } else {
            many = vec![Value::Absent; inputs.len()];
            &mut many[..]
        };
        for (index, ((input, value), fed_back)) in inputs.iter().zip(&mut *values).zip(&mut self.fed_back).enumerate() {
            *value = match input.kind {
                ABSENT => Value::Absent,
                SEQUENCE => Value::Sequence(&copies[index]),
                _ if input.needs_copy() => copies[index][0].view().into(),
                _ => {
                    // SAFETY: the header requires the pointers of each input to lead to what its kind and shape say.
                    // They stay valid during the call unless they are an output's, and that is copied before the run.
                    let view = unsafe { input.view() }.map_err(|message| named(index, message))?;
                    if self.tables.overlaps(input) { fed_back.of(view)? } else { view }.into()
                }
            };
        }
        Ok(self.model.run_values(values)?)
    }
}
