//! NumPy arrays to a model's values and back.

use std::ffi::c_int;
use std::{ptr, slice};

use numpy::npyffi::PY_ARRAY_API;
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyList;
use sofie_runtime::{AnyTensor, AnyView, ElementType, Port, Value};

use crate::{exception, names};

/// The dtype of each element type by its number in ONNX, looked up when first needed.
static DTYPES: [PyOnceLock<Py<PyArrayDescr>>; 64] = [const { PyOnceLock::new() }; 64];

pub fn dtype(py: Python<'_>, element_type: ElementType) -> PyResult<&Bound<'_, PyArrayDescr>> {
    let found = DTYPES[element_type.onnx_code() as usize].get_or_try_init(py, || {
        let (module, name) = names::numpy_name(element_type);
        PyArrayDescr::new(py, py.import(module)?.getattr(name)?).map(Bound::unbind)
    });
    Ok(found?.bind(py))
}

/// The type whose bytes a session uses. It extends the sign of a small integer, which `ml_dtypes` does not.
fn stored_as(element_type: ElementType) -> ElementType {
    match element_type {
        ElementType::I4 | ElementType::I2 => ElementType::I8,
        ElementType::U4 | ElementType::U2 => ElementType::U8,
        other => other,
    }
}

/// What keeps an input alive during a run.
pub enum Input<'py> {
    /// The array is aligned and in row-major order. The shape is a copy, since another thread may set the array's.
    InPlace {
        element_type: ElementType,
        array: Bound<'py, PyUntypedArray>,
        shape: Vec<usize>,
    },
    Strings(AnyTensor),
    Sequence(Vec<AnyTensor>),
    Absent,
}

impl<'py> Input<'py> {
    pub fn new(port: &Port, object: Bound<'py, PyAny>) -> PyResult<Self> {
        if object.is_none() {
            return Ok(Self::Absent);
        }
        if !port.is_sequence() {
            return Self::tensor(port, object);
        }
        let copy = |item: PyResult<Bound<'py, PyAny>>| match Self::tensor(port, item?)? {
            Self::InPlace { element_type, array, shape } => {
                AnyTensor::from_bytes(element_type, bytes(&array), &shape).map_err(exception)
            }
            Self::Strings(tensor) => Ok(tensor),
            Self::Sequence(_) | Self::Absent => unreachable!("`tensor` gives a tensor"),
        };
        object.try_iter()?.map(copy).collect::<PyResult<_>>().map(Self::Sequence)
    }

    fn tensor(port: &Port, object: Bound<'py, PyAny>) -> PyResult<Self> {
        let (py, element_type) = (object.py(), port.element_type());
        let wanted = dtype(py, element_type)?;
        let mut array = object.cast_into::<PyUntypedArray>().or_else(|other| convert(port, other.into_inner()))?;
        let shape = array.shape().to_vec();
        if element_type == ElementType::String {
            let texts = array.call_method0("ravel")?.call_method0("tolist")?.extract::<Vec<String>>();
            let texts = texts.map_err(|_| refusal(port, "not all its elements are str"))?;
            return AnyTensor::new(&texts, &shape).map(Self::Strings).map_err(exception);
        }
        let given = array.dtype();
        let is_native = given.is_equiv_to(wanted);
        if !is_native && !given.call_method1("newbyteorder", ("=",))?.eq(wanted)? {
            let help = format!("its elements are {given}: convert them with .astype({:?})", wanted.to_string());
            return Err(refusal(port, &help));
        }
        if !(is_native && array.is_c_contiguous() && array.is_aligned() && stored_as(element_type) == element_type) {
            array = array.call_method1("astype", (dtype(py, stored_as(element_type))?, "C"))?.cast_into()?;
        }
        Ok(Self::InPlace { element_type, array, shape })
    }

    pub fn value(&self) -> PyResult<Value<'_>> {
        Ok(match self {
            Self::InPlace { element_type, array, shape } => {
                AnyView::from_bytes(*element_type, bytes(array), shape).map_err(exception)?.into()
            }
            Self::Strings(tensor) => tensor.view().into(),
            Self::Sequence(tensors) => Value::Sequence(tensors),
            Self::Absent => Value::Absent,
        })
    }
}

fn refusal(port: &Port, why: &str) -> PyErr {
    PyValueError::new_err(format!("input {:?} must be {port}, but {why}", port.name()))
}

/// An array of the port's type from a list, a number or anything else that NumPy can read. No fraction is cut off.
fn convert<'py>(port: &Port, object: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyUntypedArray>> {
    let (numpy, wanted) = (object.py().import("numpy")?, dtype(object.py(), port.element_type())?);
    let as_array = |arguments| PyResult::Ok(numpy.call_method1("asarray", arguments)?.cast_into::<PyUntypedArray>()?);
    if port.element_type() == ElementType::String {
        return as_array((&object, Some(wanted)));
    }
    let found = as_array((&object, None))?;
    let refused = || refusal(port, &format!("its elements are {}", found.dtype()));
    if !b"biufc".contains(&found.dtype().kind()) || (found.dtype().kind() == b'c' && wanted.kind() != b'c') {
        return Err(refused());
    }
    let converted = found.call_method1("astype", (wanted, "C", "unsafe", true, false))?;
    let must_be_exact = b"biu".contains(&dtype(object.py(), stored_as(port.element_type()))?.kind());
    if must_be_exact && !numpy.call_method1("array_equal", (&converted, &found))?.is_truthy()? {
        return Err(refusal(port, "not all its values fit that type"));
    }
    Ok(converted.cast_into()?)
}

/// The memory of an array of numbers in row-major order.
fn bytes<'a>(array: &'a Bound<'_, PyUntypedArray>) -> &'a [u8] {
    match array.len() * array.dtype().itemsize() {
        0 => &[],
        // SAFETY: a contiguous array has this many bytes, and keeps them while it is referred to.
        len => unsafe { slice::from_raw_parts((*array.as_array_ptr()).fields.data.cast(), len) },
    }
}

/// A copy of an output, which the caller may keep.
pub fn to_python<'py>(py: Python<'py>, value: Value<'_>) -> PyResult<Bound<'py, PyAny>> {
    match value {
        Value::Tensor(view) => to_array(py, view),
        Value::Sequence(tensors) => {
            let arrays = tensors.iter().map(|tensor| to_array(py, tensor.view())).collect::<PyResult<Vec<_>>>()?;
            Ok(PyList::new(py, arrays)?.into_any())
        }
        Value::Absent => Ok(py.None().into_bound(py)),
        _ => Err(PyTypeError::new_err("Python has no form of this output")),
    }
}

fn to_array<'py>(py: Python<'py>, view: AnyView<'_>) -> PyResult<Bound<'py, PyAny>> {
    let (element_type, shape) = (view.element_type(), view.shape());
    if let Some(texts) = view.as_slice::<String>() {
        let flat = py.import("numpy")?.call_method1("array", (texts, dtype(py, element_type)?))?;
        return flat.call_method1("reshape", (shape,));
    }
    let (stored, bytes) = (dtype(py, stored_as(element_type))?, view.as_bytes().unwrap_or_default());
    // SAFETY: NumPy takes over the reference to the dtype and only reads the sizes. The new array has as many bytes as
    // the view, since both have the same shape and size of element.
    let array = unsafe {
        let (rank, sizes) = (shape.len() as c_int, shape.as_ptr().cast_mut().cast());
        let array = PY_ARRAY_API.PyArray_Empty(py, rank, sizes, stored.clone().into_dtype_ptr(), 0);
        let array = Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked::<PyUntypedArray>();
        ptr::copy_nonoverlapping(bytes.as_ptr(), (*array.as_array_ptr()).fields.data.cast(), bytes.len());
        array.into_any()
    };
    if stored_as(element_type) == element_type {
        Ok(array)
    } else {
        array.call_method1("astype", (dtype(py, element_type)?,))
    }
}
