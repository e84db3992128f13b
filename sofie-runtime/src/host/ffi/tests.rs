//! The C interface on a model that returns its input, and panics when told to.

use core::ffi::CStr;
use core::{panic, ptr, slice};
use std::prelude::rust_2024::*;

use super::tensor::{SEQUENCE, Text};
use super::*;
use crate::{AnyTensor, ElementType, Error, Model, Value};

#[derive(Default)]
struct Echo {
    tensors: Vec<AnyTensor>,
    is_sequence: bool,
}

const PORTS: &[crate::Port] = &[crate::Port::tensor("x", ElementType::F32, &[])];

impl Model for Echo {
    fn inputs(&self) -> &'static [crate::Port] {
        PORTS
    }

    fn outputs(&self) -> &'static [crate::Port] {
        PORTS
    }

    fn run_values(&mut self, inputs: &[Value<'_>]) -> Result<(), Error> {
        (self.tensors, self.is_sequence) = match inputs[0] {
            Value::Tensor(view) => {
                (std::vec![AnyTensor::copy_of(view.element_type(), view.storage().0, view.shape())?], false)
            }
            Value::Sequence(tensors) => (tensors.to_vec(), true),
            _ => panic!("told\0to"),
        };
        Ok(())
    }

    fn output(&self, _: usize) -> Option<Value<'_>> {
        if self.is_sequence { Some(Value::Sequence(&self.tensors)) } else { Some(self.tensors.first()?.view().into()) }
    }

    fn set_threads(&mut self, _: usize) -> Result<(), Error> {
        Ok(())
    }
}

struct Caller(*mut Session);

impl Caller {
    fn new() -> Self {
        Self(create(|| Box::new(Echo::default())))
    }

    fn run(&mut self, input: Tensor) -> Result<Tensor, (Status, String)> {
        let mut output = Tensor::ABSENT;
        // SAFETY: each test's pointers are valid, or wrong in a way that is checked.
        unsafe {
            match run(self.0, &input, 1, &mut output, 1) {
                Status::Ok => Ok(output),
                status => Err((status, CStr::from_ptr(error(self.0)).to_string_lossy().into_owned())),
            }
        }
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        // SAFETY: the session is not used again.
        unsafe { destroy(self.0) }
    }
}

fn tensor<T>(kind: i32, shape: &[usize], data: *const T) -> Tensor {
    Tensor { kind, rank: shape.len(), shape: shape.as_ptr(), data: data.cast() }
}

#[test]
fn a_panic_becomes_a_status_and_the_session_goes_on() {
    let mut caller = Caller::new();
    assert_eq!(caller.run(Tensor::ABSENT).unwrap_err(), (Status::Internal, "internal error: told\\0to".into()));
    let output = caller.run(tensor(1, &[], &2.5f32)).unwrap();
    // SAFETY: the output is one float.
    assert_eq!(unsafe { *output.data.cast::<f32>() }, 2.5);
    assert!(create(|| panic!("no session")).is_null());
}

#[test]
fn malformed_tensors_are_refused() {
    let data = [2u32; 4];
    let cases = [
        (tensor(99, &[1], &data), "99 is not an element type"),
        (tensor(1, &[1], ptr::null::<f32>()), "the pointer to its data is null"),
        (tensor(1, &[1], data.as_ptr().wrapping_byte_add(1)), "the data is not aligned to 4 bytes"),
        (tensor(1, &[usize::MAX, 2], &data), "its data would be larger than any memory"),
        (tensor(1, &[1; 33], &data), "it has 33 axes, and at most 32 are possible"),
        (Tensor { rank: 2, ..Tensor { kind: 1, ..Tensor::ABSENT } }, "the pointer to its shape is null"),
        (tensor(9, &[4], &data), "a bool must be 0 or 1, but one is 2"),
    ];
    for (input, message) in cases {
        assert_eq!(Caller::new().run(input).unwrap_err(), (Status::Input, std::format!("input \"x\": {message}")));
    }
    assert_eq!(Caller(ptr::null_mut()).run(cases[0].0).unwrap_err(), (Status::Input, "the session is null".into()));
}

#[test]
fn a_sequence_of_strings_crosses_both_ways() {
    let texts = ["", "na\0ïve"].map(|text| Text { bytes: text.as_ptr(), len: text.len() });
    let tensors = [tensor(8, &[2], &texts), tensor(8, &[0, 3], ptr::null::<Text>())];
    let mut caller = Caller::new();
    let output = caller.run(tensor(SEQUENCE, &[2], &tensors)).unwrap();
    // SAFETY: the output has the form of the input.
    unsafe {
        assert_eq!((output.kind, *output.shape), (SEQUENCE, 2));
        let [first, second] = *output.data.cast::<[Tensor; 2]>();
        let texts = (*first.data.cast::<[Text; 2]>()).map(|text| slice::from_raw_parts(text.bytes, text.len));
        assert_eq!(texts, [b"", "na\0ïve".as_bytes()]);
        assert_eq!(slice::from_raw_parts(second.shape, second.rank), [0, 3]);
    }
}

/// Reverses its input. Like generated code, it writes over its last output while the input is still to be read.
#[derive(Default)]
struct Reverse {
    output: Vec<f32>,
    shape: [usize; 1],
}

impl Model for Reverse {
    fn inputs(&self) -> &'static [crate::Port] {
        PORTS
    }

    fn outputs(&self) -> &'static [crate::Port] {
        PORTS
    }

    fn run_values(&mut self, inputs: &[Value<'_>]) -> Result<(), Error> {
        let Value::Tensor(x) = inputs[0] else { panic!("the input is a tensor") };
        self.shape = [0];
        self.output.clear();
        for &element in x.as_slice::<f32>().unwrap().iter().rev() {
            self.output.push(element);
        }
        self.shape = [core::hint::black_box(x.shape())[0]];
        Ok(())
    }

    fn output(&self, _: usize) -> Option<Value<'_>> {
        let bytes = bytemuck::cast_slice(&self.output);
        Some(crate::AnyView::from_bytes(ElementType::F32, bytes, &self.shape).unwrap().into())
    }

    fn set_threads(&mut self, _: usize) -> Result<(), Error> {
        Ok(())
    }
}

#[test]
fn an_output_or_a_part_of_it_can_be_the_next_input() {
    let mut caller = Caller(create(|| Box::new(Reverse::default())));
    // SAFETY: each output is read before the next run, and is floats along one axis.
    let read = |y: Tensor| unsafe { slice::from_raw_parts(y.data.cast::<f32>(), *y.shape).to_vec() };
    let reversed = caller.run(tensor(1, &[4], &[1f32, 2.0, 3.0, 4.0])).unwrap();
    let whole = caller.run(reversed).unwrap();
    assert_eq!(read(whole), [1.0, 2.0, 3.0, 4.0]);
    let part = caller.run(tensor(1, &[3], whole.data.cast::<f32>().wrapping_add(1))).unwrap();
    assert_eq!(read(part), [4.0, 3.0, 2.0]);
    let own = [5f32, 6.0, 7.0];
    assert_eq!(read(caller.run(Tensor { data: own.as_ptr().cast(), ..part }).unwrap()), [7.0, 6.0, 5.0]);
}
