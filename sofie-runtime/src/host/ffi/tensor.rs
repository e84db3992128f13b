//! Values and ports as C sees them.

use core::ffi::{c_char, c_void};
use core::ops::Range;
use core::{ptr, slice};
use std::ffi::CString;
use std::prelude::rust_2024::*;
use std::{format, vec};

use sofie_base::MAX_RANK;
use sofie_base::element::{Buffer, element_count};

use crate::{AnyTensor, AnyView, ElementType, Error, Extent, Value};

/// The `kind` of an optional that holds nothing. Tensors have the number of their element type in ONNX.
pub(super) const ABSENT: i32 = 0;
/// The `kind` of a sequence, whose elements are [`Tensor`]s.
pub(super) const SEQUENCE: i32 = -1;

/// `sofie_tensor`
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Tensor {
    pub(super) kind: i32,
    pub(super) rank: usize,
    pub(super) shape: *const usize,
    pub(super) data: *const c_void,
}

/// `sofie_string`
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(super) struct Text {
    pub(super) bytes: *const u8,
    pub(super) len: usize,
}

/// `sofie_port`, followed by what its pointers lead to.
#[derive(Debug)]
#[repr(C)]
pub struct Port {
    name: *const c_char,
    element_type: i32,
    rank: usize,
    shape: *const isize,
    is_sequence: bool,
    is_optional: bool,
    _owned: (CString, Vec<isize>),
}

impl From<&crate::Port> for Port {
    fn from(port: &crate::Port) -> Self {
        let name = c_string(port.name());
        let size = |extent: &Extent| if let Extent::Fixed(size) = extent { size.cast_signed() } else { -1 };
        let shape: Vec<_> = port.shape().iter().map(size).collect();
        Self {
            name: name.as_ptr(),
            element_type: port.element_type().onnx_code(),
            rank: shape.len(),
            shape: shape.as_ptr(),
            is_sequence: port.is_sequence(),
            is_optional: port.is_optional(),
            _owned: (name, shape),
        }
    }
}

pub(super) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// The `len` elements at `first`, unless the pointer or the length is plainly wrong.
///
/// # Safety
/// Otherwise the elements are readable for `'a`.
#[inline]
pub(super) unsafe fn elements<'a, T>(first: *const T, len: usize, what: &str) -> Result<&'a [T], String> {
    if len == 0 {
        return Ok(&[]);
    }
    if first.is_null() || !first.is_aligned() {
        return Err(format!("the pointer to {what} is {}", if first.is_null() { "null" } else { "not aligned" }));
    }
    if len > isize::MAX.cast_unsigned() / size_of::<T>() {
        return Err(format!("{what} would be larger than any memory"));
    }
    // SAFETY: the pointer is aligned and not null, and the length fits an `isize`, as checked above. The contract of
    // this function makes the elements readable.
    Ok(unsafe { slice::from_raw_parts(first, len) })
}

/// Each method demands that the pointers be null or lead to what the header says, for as long as the result lives.
impl Tensor {
    pub(super) const ABSENT: Self = Self { kind: ABSENT, rank: 0, shape: ptr::null(), data: ptr::null() };

    /// Whether Rust's form of the value differs from C's, so that it needs [`Tensor::copies`].
    #[inline]
    pub(super) fn needs_copy(&self) -> bool {
        self.kind == SEQUENCE || self.kind == ElementType::String.onnx_code()
    }

    /// The shape and its number of elements.
    #[inline]
    unsafe fn shape<'a>(&self) -> Result<(&'a [usize], usize), String> {
        if self.rank > MAX_RANK {
            return Err(format!("it has {} axes, and at most {MAX_RANK} are possible", self.rank));
        }
        // SAFETY: the header requires `shape` to lead to `rank` sizes.
        let shape = unsafe { elements(self.shape, self.rank, "its shape") }?;
        Ok((shape, element_count(shape).unwrap_or(usize::MAX)))
    }

    /// A tensor of numbers, in place.
    #[inline]
    pub(super) unsafe fn view<'a>(&self) -> Result<AnyView<'a>, String> {
        let element_type = ElementType::from_onnx(self.kind.into());
        let element_type = element_type.ok_or_else(|| format!("{} is not an element type", self.kind))?;
        // SAFETY: the header requires `shape` to lead to `rank` sizes, and `data` to as many elements as they make.
        unsafe {
            let (shape, count) = self.shape()?;
            let bytes = elements(self.data.cast(), count.saturating_mul(element_type.size()), "its data")?;
            AnyView::from_bytes(element_type, bytes, shape).map_err(|error| error.to_string())
        }
    }

    pub(super) unsafe fn copy(&self) -> Result<AnyTensor, String> {
        // SAFETY: the header requires `data` to lead to the elements of the shape, and each string to `len` bytes.
        let copy = unsafe {
            if self.kind == ElementType::String.onnx_code() {
                let (shape, count) = self.shape()?;
                let read = |text: &Text| {
                    let bytes = elements(text.bytes, text.len, "a string")?;
                    String::from_utf8(bytes.to_vec()).map_err(|error| format!("a string is not UTF-8: {error}"))
                };
                let texts = elements(self.data.cast::<Text>(), count, "its data")?;
                AnyTensor::new(&texts.iter().map(read).collect::<Result<Vec<_>, _>>()?, shape)
            } else {
                let view = self.view()?;
                AnyTensor::copy_of(view.element_type(), view.storage().0, view.shape())
            }
        };
        copy.map_err(|error| error.to_string())
    }

    /// The tensors of a sequence, or one tensor of strings, or else none.
    pub(super) unsafe fn copies(&self) -> Result<Vec<AnyTensor>, String> {
        // SAFETY: the header requires the `data` of a sequence to lead to as many valid tensors as its shape says.
        unsafe {
            match self.kind {
                SEQUENCE => {
                    let tensors = elements(self.data.cast::<Tensor>(), self.shape()?.1, "its tensors")?;
                    tensors.iter().map(|tensor| tensor.copy()).collect()
                }
                _ if self.needs_copy() => Ok(vec![self.copy()?]),
                _ => Ok(Vec::new()),
            }
        }
    }
}

/// Memory for a copy of one input, which later runs reuse.
#[derive(Default)]
pub(super) struct InputCopy {
    data: Buffer,
    shape: Vec<usize>,
}

impl InputCopy {
    pub(super) fn of<'a>(&'a mut self, view: AnyView<'_>) -> Result<AnyView<'a>, Error> {
        let bytes = view.as_bytes().unwrap_or_default();
        let data = self.data.grown(bytes.len()).map_err(Error::refused)?;
        data.copy_from_slice(bytes);
        view.shape().clone_into(&mut self.shape);
        AnyView::from_bytes(view.element_type(), data, &self.shape)
    }
}

/// Where the outputs lie, and the tables that they point to where C's form of a value differs from Rust's.
#[derive(Default)]
pub(super) struct Tables {
    /// The addresses of the outputs' data and shapes, which the next run overwrites or frees.
    exported: Vec<Range<usize>>,
    texts: Vec<Vec<Text>>,
    /// Each sequence's length, which is its shape, and its tensors.
    sequences: Vec<(Vec<usize>, Vec<Tensor>)>,
}

impl Tables {
    /// With room for the tensors of so many outputs, so that no run allocates for them.
    pub(super) fn new(outputs: usize) -> Self {
        Self { exported: Vec::with_capacity(2 * outputs), ..Self::default() }
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.exported.clear();
        self.texts.clear();
        self.sequences.clear();
    }

    /// Whether the data or the shape of `input` is that of an output, or a part of it.
    #[inline]
    pub(super) fn overlaps(&self, input: &Tensor) -> bool {
        self.exported.iter().any(|range| range.contains(&input.data.addr()) || range.contains(&input.shape.addr()))
    }

    /// `value` for C. It lasts as long as `value` does, and until these tables are cleared.
    #[inline]
    pub(super) fn export(&mut self, value: Value<'_>) -> Tensor {
        match value {
            Value::Tensor(view) => self.export_tensor(view),
            Value::Sequence(tensors) => {
                let tensors: Vec<_> = tensors.iter().map(|tensor| self.export_tensor(tensor.view())).collect();
                let shape = vec![tensors.len()];
                let sequence = Tensor { kind: SEQUENCE, rank: 1, shape: shape.as_ptr(), data: tensors.as_ptr().cast() };
                self.sequences.push((shape, tensors));
                sequence
            }
            _ => Tensor::ABSENT,
        }
    }

    #[inline]
    fn export_tensor(&mut self, view: AnyView<'_>) -> Tensor {
        self.exported.extend([addresses(view.as_bytes().unwrap_or_default()), addresses(view.shape())]);
        let data = match view.storage().0.strings() {
            None => view.as_bytes().unwrap_or_default().as_ptr().cast(),
            Some(strings) => {
                let texts: Vec<_> = strings.iter().map(|text| Text { bytes: text.as_ptr(), len: text.len() }).collect();
                let first = texts.as_ptr().cast();
                self.texts.push(texts);
                first
            }
        };
        Tensor { kind: view.element_type().onnx_code(), rank: view.shape().len(), shape: view.shape().as_ptr(), data }
    }
}

fn addresses<T>(elements: &[T]) -> Range<usize> {
    let Range { start, end } = elements.as_ptr_range();
    start.addr()..end.addr()
}
