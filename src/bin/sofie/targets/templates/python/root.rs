//! The root of a model's Python module, written once for every [`Model`].

mod arrays;
mod model;
mod names;

use std::sync::{Mutex, MutexGuard, PoisonError};

use arrays::Input;
use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::ffi::c_str;
use pyo3::prelude::*;
use pyo3::sync::{MutexExt, PyOnceLock};
use pyo3::types::{PyDict, PyList, PyString, PyTuple};
use sofie_runtime::{Error, ErrorKind, Extent, Model, Value};

fn exception(error: Error) -> PyErr {
    match error.kind() {
        ErrorKind::Input => PyValueError::new_err(error.to_string()),
        ErrorKind::Memory => PyMemoryError::new_err(error.to_string()),
        _ => PyRuntimeError::new_err(error.to_string()),
    }
}

/// An input or output, as ONNX Runtime describes it.
#[pyclass(frozen)]
struct Port(&'static sofie_runtime::Port);

#[pymethods]
impl Port {
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    #[getter]
    fn r#type(&self) -> String {
        let tensor = format!("tensor({})", names::onnx_name(self.0.element_type()));
        let value = if self.0.is_sequence() { format!("seq({tensor})") } else { tensor };
        if self.0.is_optional() { format!("optional({value})") } else { value }
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        let shape = PyList::empty(py);
        self.0.shape().iter().try_for_each(|extent| match extent {
            Extent::Fixed(size) => shape.append(size),
            Extent::Variable { name, .. } => shape.append(name),
            _ => shape.append(extent.to_string()),
        })?;
        Ok(shape)
    }

    fn __repr__(&self) -> String {
        format!("Port({:?}: {})", self.0.name(), self.0)
    }
}

/// Runs the model. Any number of threads may call it at once, and it can be pickled.
#[pyclass(frozen)]
struct Session {
    threads: usize,
    inputs: &'static [sofie_runtime::Port],
    outputs: &'static [sofie_runtime::Port],
    /// The names of the inputs, with their hashes ready.
    keys: Vec<Py<PyString>>,
    states: &'static [sofie_runtime::Port],
    /// A call takes one of these or makes one, so there are as many as there were calls at a time. A model with states
    /// has just one, which the calls take in turn.
    idle: Mutex<Vec<Box<dyn Model>>>,
}

fn new_model(threads: usize) -> PyResult<Box<dyn Model>> {
    let mut model: Box<dyn Model> = Box::new(model::Session::new());
    model.set_threads(threads).map_err(exception)?;
    Ok(model)
}

fn no_such_port(role: &str, name: &str, ports: &[sofie_runtime::Port]) -> PyErr {
    let names: Vec<_> = ports.iter().map(|port| port.name()).collect();
    PyValueError::new_err(format!("the model has no {role} {name:?}: its {role}s are {names:?}"))
}

impl Session {
    fn of(py: Python<'_>, model: Box<dyn Model>, threads: usize) -> Self {
        let (inputs, outputs, states) = (model.inputs(), model.outputs(), model.states());
        let keys = inputs.iter().map(|port| PyString::intern(py, port.name()).unbind()).collect();
        Self { threads, inputs, outputs, keys, states, idle: Mutex::new(vec![model]) }
    }

    fn idle(&self, py: Python<'_>) -> MutexGuard<'_, Vec<Box<dyn Model>>> {
        self.idle.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner)
    }

    fn with_model<R>(&self, py: Python<'_>, work: impl FnOnce(&mut dyn Model) -> PyResult<R>) -> PyResult<R> {
        if !self.states.is_empty() {
            return work(&mut *self.idle(py)[0]);
        }
        let idle = self.idle(py).pop();
        let mut model = idle.map_or_else(|| new_model(self.threads), Ok)?;
        let result = work(&mut *model);
        self.idle(py).push(model);
        result
    }

    /// One output by itself, and several as a tuple.
    fn results<'py>(&self, py: Python<'py>, model: &dyn Model) -> PyResult<Bound<'py, PyAny>> {
        match self.outputs.len() {
            1 => output(py, model, 0),
            count => {
                let outputs = (0..count).map(|index| output(py, model, index)).collect::<PyResult<Vec<_>>>()?;
                Ok(PyTuple::new(py, outputs)?.into_any())
            }
        }
    }

    /// Runs the model without the GIL, and lets `collect` read the outputs.
    fn call<R>(&self, py: Python<'_>, inputs: &[Input], collect: impl FnOnce(&dyn Model) -> PyResult<R>) -> PyResult<R> {
        let values = inputs.iter().map(Input::value).collect::<PyResult<Vec<_>>>()?;
        self.with_model(py, |model| py.detach(|| model.run_values(&values)).map_err(exception).and_then(|()| collect(model)))
    }
}

fn output<'py>(py: Python<'py>, model: &dyn Model, index: usize) -> PyResult<Bound<'py, PyAny>> {
    arrays::to_python(py, model.output(index).unwrap_or(Value::Absent))
}

#[pymethods]
impl Session {
    #[new]
    #[pyo3(signature = (threads = 1))]
    fn new(py: Python<'_>, threads: usize) -> PyResult<Self> {
        Ok(Self::of(py, new_model(threads)?, threads))
    }

    /// Runs the model on its inputs in order. Several outputs come as a tuple.
    #[pyo3(signature = (*inputs))]
    fn infer<'py>(&self, py: Python<'py>, inputs: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyAny>> {
        if inputs.len() == 1 && let Some(feed) = self.table_feed(&inputs.get_item(0)?)? {
            return self.call(py, &self.by_name(&feed)?, |model| self.results(py, model));
        }
        if inputs.len() != self.inputs.len() {
            new_model(1)?.check_input_count(inputs.len()).map_err(|error| PyTypeError::new_err(error.to_string()))?;
        }
        let inputs = self.inputs.iter().zip(inputs).map(|(port, object)| Input::new(port, object));
        self.call(py, &inputs.collect::<PyResult<Vec<_>>>()?, |model| self.results(py, model))
    }

    /// ONNX Runtime's call: the named outputs, or all of them, for inputs by name or a table.
    #[pyo3(signature = (output_names, input_feed, run_options = None))]
    fn run<'py>(
        &self,
        py: Python<'py>,
        output_names: Option<Vec<Bound<'py, PyString>>>,
        input_feed: Bound<'py, PyAny>,
        run_options: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyList>> {
        if run_options.is_some() {
            return Err(PyTypeError::new_err("a compiled model has no run options: pass None"));
        }
        let position = |name: &Bound<'py, PyString>| {
            let name = name.to_cow()?;
            let found = self.outputs.iter().position(|port| port.name() == name);
            found.ok_or_else(|| no_such_port("output", &name, self.outputs))
        };
        let chosen = output_names.iter().flatten().map(position).collect::<PyResult<Vec<_>>>()?;
        let feed = match input_feed.cast_into::<PyDict>() {
            Ok(feed) => feed,
            Err(other) => {
                let other = other.into_inner();
                match self.table_feed(&other)? {
                    Some(feed) => feed,
                    None => py.get_type::<PyDict>().call1((other,))?.cast_into()?,
                }
            }
        };
        self.call(py, &self.by_name(&feed)?, |model| {
            let outputs = PyList::empty(py);
            let all = 0..if chosen.is_empty() { self.outputs.len() } else { 0 };
            all.chain(chosen).try_for_each(|index| outputs.append(output(py, model, index)?))?;
            Ok(outputs)
        })
    }

    fn get_inputs(&self) -> Vec<Port> {
        self.inputs.iter().map(Port).collect()
    }

    fn get_outputs(&self) -> Vec<Port> {
        self.outputs.iter().map(Port).collect()
    }

    /// Forgets all earlier calls.
    fn reset(&self, py: Python<'_>) {
        self.idle(py).iter_mut().for_each(|model| model.reset());
    }

    /// Ends a stream, and gives the frames that were still missing as `infer` would.
    fn finish<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.with_model(py, |model| py.detach(|| model.finish()).map_err(exception).and_then(|()| self.results(py, model)))
    }

    /// A copy of each state, by its name.
    fn get_state<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let copies = self.with_model(py, |model| {
            self.states.iter().map(|port| model.state(port.name()).map_err(exception)).collect::<PyResult<Vec<_>>>()
        })?;
        let states = PyDict::new(py);
        for (port, copy) in self.states.iter().zip(copies) {
            states.set_item(port.name(), arrays::to_python(py, copy.view().into())?)?;
        }
        Ok(states)
    }

    /// Replaces the states that are named. After an error all are as they were.
    fn set_state(&self, py: Python<'_>, states: &Bound<'_, PyDict>) -> PyResult<()> {
        let mut inputs = Vec::new();
        for (name, object) in states {
            let name = name.str()?.to_string();
            let port = self.states.iter().find(|port| port.name() == name);
            let port = port.ok_or_else(|| no_such_port("state", &name, self.states))?;
            inputs.push((port.name(), Input::new(port, object)?));
        }
        let set_all = |model: &mut dyn Model| {
            inputs.iter().try_for_each(|(name, input)| match input.value()? {
                Value::Tensor(view) => model.set_state(name, view).map_err(exception),
                _ => Err(PyValueError::new_err(format!("state {name:?} must be an array"))),
            })
        };
        set_all(&mut *new_model(1)?)?;
        self.with_model(py, set_all)
    }

    /// Cuts each state that grows back to its first steps.
    fn truncate(&self, py: Python<'_>, length: usize) -> PyResult<()> {
        self.with_model(py, |model| model.truncate(length).map_err(exception))
    }

    /// Sets memory aside for a cache of this length, or for a stream's block of this length.
    fn reserve(&self, py: Python<'_>, length: usize) -> PyResult<()> {
        self.with_model(py, |model| py.detach(|| model.reserve(length)).map_err(exception))
    }

    /// Another session that has the same state.
    fn clone(&self, py: Python<'_>) -> PyResult<Self> {
        Ok(Self::of(py, self.with_model(py, |model| model.try_clone().map_err(exception))?, self.threads))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        (py.get_type::<Self>(), (self.threads,), self.get_state(py)?).into_pyobject(py)
    }

    fn __setstate__(&self, py: Python<'_>, states: &Bound<'_, PyDict>) -> PyResult<()> {
        self.set_state(py, states)
    }
}

impl Session {
    /// The inputs by name, if `object` is a table of pandas, Polars or Arrow.
    fn table_feed<'py>(&self, object: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyDict>>> {
        static TABLES: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
        let py = object.py();
        if object.is_instance_of::<numpy::PyUntypedArray>() || object.is_instance_of::<PyList>() {
            return Ok(None);
        }
        let tables = TABLES.get_or_try_init(py, || {
            PyModule::from_code(py, c_str!(include_str!("tables.py")), c"tables.py", c"_sofie_tables").map(Bound::unbind)
        })?;
        let dtypes = self.inputs.iter().map(|port| arrays::dtype(py, port.element_type())).collect::<PyResult<Vec<_>>>()?;
        let feed = tables.bind(py).call_method1("to_feed", (object, self.get_inputs(), dtypes))?;
        Ok(feed.cast_into().ok())
    }

    fn by_name<'py>(&self, feed: &Bound<'py, PyDict>) -> PyResult<Vec<Input<'py>>> {
        let found = self.keys.iter().map(|key| feed.get_item(key)).collect::<PyResult<Vec<_>>>()?;
        if found.iter().flatten().count() < feed.len() {
            let model = new_model(1)?;
            for key in feed.keys() {
                let name = key.str()?.to_string();
                if model.input_index(&name).map_err(exception)?.is_none() {
                    return Err(no_such_port("input", &name, self.inputs));
                }
            }
        }
        let input = |(port, object): (&sofie_runtime::Port, Option<_>)| match object {
            Some(object) => Input::new(port, object),
            None if port.is_optional() => Ok(Input::Absent),
            None => Err(PyValueError::new_err(format!("input {:?} is missing: it must be {port}", port.name()))),
        };
        self.inputs.iter().zip(found).map(input).collect()
    }
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Port>()?;
    module.add_class::<Session>()?;
    // `pickle` finds a class through the name of its module.
    let name = module.name()?.to_string();
    let package = name.rsplit_once('.').map_or(name.as_str(), |(package, _)| package);
    ["Port", "Session"].into_iter().try_for_each(|class| module.getattr(class)?.setattr("__module__", package))
}
