//! A model's inputs, from files or made up.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Cursor;
use std::path::Path;
use std::prelude::rust_2024::*;
use std::{eprintln, format, fs, vec};

use sofie_base::host::split_input;

use super::Result;
use super::scalar::{self, Scalar};
use super::wire::{self, OwnedValue};
use crate::{AnyTensor, ElementType, Extent, Model, Port, npy};

/// One value for each port, from the files that `--input` names.
pub fn from_files(model: &dyn Model, arguments: &[OsString]) -> Result<Vec<OwnedValue>> {
    let ports = model.inputs();
    let required: Vec<Port> = ports.iter().copied().filter(|port| !port.is_optional()).collect();
    let mut given = BTreeMap::new();
    for argument in arguments {
        let (name, path) = split_input(argument);
        let mut found = read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        if name.is_none() {
            // A constant is refused here, before its array can be taken for the only input or be ignored.
            found.iter().try_for_each(|(key, _)| model.input_index(key).map(drop))?;
        }
        // An array without a name is for the only input that needs one.
        let is_nameless = matches!(&found[..], [(key, _)] if key.is_empty());
        match (name, found.as_mut_slice(), if is_nameless && required.len() == 1 { &required } else { ports }) {
            (Some(name), ..) if model.input_index(name)?.is_none() => {
                return Err(format!("the model has no input {name:?}; it takes {}", signature(ports)).into());
            }
            (Some(name), [(key, _)], _) => *key = name.to_owned(),
            (Some(name), arrays, _) => {
                let (path, count) = (path.display(), arrays.len());
                return Err(format!("input {name:?} needs one array, but {path} has {count}").into());
            }
            (None, [(key, _)], [port]) if !port.is_sequence() || key.is_empty() => *key = port.name().to_owned(),
            (None, [(key, _)], _) if key.is_empty() => {
                let (path, inputs) = (path.display(), signature(ports));
                return Err(format!("say which input {path} is, as NAME={path}; the model takes {inputs}").into());
            }
            _ => {}
        }
        for (key, value) in found {
            if given.insert(key.clone(), value).is_some() {
                return Err(format!("input {key:?} is given twice").into());
            }
        }
    }
    let keys: Vec<String> = given.keys().cloned().collect();
    let values = ports.iter().map(|port| take(port, &mut given, &keys)).collect::<Result<_>>()?;
    given.keys().for_each(|key| eprintln!("note: {key:?} is no input of the model, and is ignored"));
    Ok(values)
}

fn signature(ports: &[Port]) -> String {
    let described: Vec<String> = ports.iter().map(|port| format!("{:?}: {port}", port.name())).collect();
    if ports.is_empty() { "none".to_owned() } else { described.join(", ") }
}

/// The values in a file, under empty names if the format has none.
fn read(path: &Path) -> Result<Vec<(String, OwnedValue)>> {
    let bytes = fs::read(path)?;
    Ok(if bytes.starts_with(b"PK") {
        let arrays = npy::read_archive(Cursor::new(bytes))?;
        arrays.into_iter().map(|(name, tensor)| (name, OwnedValue::Tensor(tensor))).collect()
    } else if bytes.starts_with(wire::MAGIC) {
        wire::decode(&bytes)?.into_iter().map(|value| (String::new(), value)).collect()
    } else if bytes.starts_with(b"\x93NUMPY") {
        vec![(String::new(), OwnedValue::Tensor(npy::read(bytes.as_slice())?))]
    } else {
        return Err("it is neither an npz nor an npy file, and the name of a table ends in .csv, .tsv or .txt".into());
    })
}

/// Takes a port's value out of `given`. The tensors of a sequence go by the names `NAME.0`, `NAME.1` and so on.
fn take(port: &Port, given: &mut BTreeMap<String, OwnedValue>, keys: &[String]) -> Result<OwnedValue> {
    let name = port.name();
    match given.remove(name) {
        Some(OwnedValue::Tensor(tensor)) => return convert(tensor, port).map(OwnedValue::Tensor),
        Some(value) => return Ok(value),
        None => {}
    }
    let mut tensors = Vec::new();
    while port.is_sequence()
        && let Some(OwnedValue::Tensor(tensor)) = given.remove(&format!("{name}.{}", tensors.len()))
    {
        tensors.push(convert(tensor, port)?);
    }
    if tensors.is_empty() && port.is_optional() {
        Ok(OwnedValue::Absent)
    } else if port.is_sequence() {
        if tensors.is_empty() {
            eprintln!("note: there is no array \"{}.0\", so that sequence is empty", name.escape_debug());
        }
        Ok(OwnedValue::Sequence(tensors))
    } else if keys.is_empty() {
        Err(format!("input {name:?} is missing: it needs {port}\n  help: pass it with --input").into())
    } else {
        Err(format!("input {name:?} is missing: it needs {port}, and the arrays given are {keys:?}").into())
    }
}

/// Converts an array of another numeric type. The model refuses the rest.
fn convert(tensor: AnyTensor, port: &Port) -> Result<AnyTensor> {
    let (name, source, target) = (port.name(), tensor.element_type(), port.element_type());
    let is_number = |ty| !matches!(ty, ElementType::String | ElementType::Complex64 | ElementType::Complex128);
    if source == target || !is_number(source) || !is_number(target) {
        return Ok(tensor);
    }
    let converted = scalar::collect(scalar::all(tensor.view()), target, tensor.shape())
        .map_err(|error| format!("input {name:?} must be {port}, but it is {source} and {error}"))?;
    eprintln!("note: input {name:?} is converted from {source} to {target}");
    Ok(converted)
}

/// The inputs of many calls: seeded floats between 0 and 1, and zeros of other types, since 0 is the index most likely to
/// be in range. With one input over and over, the CPU would learn every branch that depends on the data.
pub fn random(ports: &[Port], sizes: &[(String, usize)]) -> Result<Vec<Vec<OwnedValue>>> {
    /// All calls together have about this many elements, which stay in the second-level cache.
    const ELEMENTS: usize = 1 << 16;

    let extents = ports.iter().flat_map(Port::shape);
    let variable = |extent: &Extent| if let Extent::Variable { name, .. } = *extent { Some(name) } else { None };
    let mut chosen: BTreeMap<&str, usize> = extents.filter_map(variable).map(|name| (name, 1)).collect();
    for (name, size) in sizes {
        let known: Vec<_> = chosen.keys().copied().collect();
        *chosen.get_mut(name.as_str()).ok_or_else(|| format!("no size is called {name:?}; there are {known:?}"))? =
            *size;
    }
    let listed: String = chosen.iter().map(|(name, size)| format!(", {}={size}", name.escape_debug())).collect();
    eprintln!("note: the inputs are made up{listed}");

    let (mut calls, mut made) = (Vec::new(), 0usize);
    let mut make = |port: &Port| {
        if port.is_sequence() {
            return Err(format!("input {:?} is a sequence, which must be given with --input", port.name()).into());
        }
        let size = |extent: &Extent| match *extent {
            Extent::Fixed(size) => size,
            Extent::Variable { name, .. } => chosen[name],
            _ => 1,
        };
        let is_float = matches!(port.element_type(), ElementType::F16 | ElementType::F32 | ElementType::F64);
        let number = move |index: usize| match is_float {
            true => {
                Scalar::Float(f64::from(BuildHasherDefault::<DefaultHasher>::new().hash_one(index) as u16) / 65536.0)
            }
            false => Scalar::Int(0),
        };
        let shape: Vec<usize> = port.shape().iter().map(size).collect();
        let tensor = scalar::collect((made..).map(number), port.element_type(), &shape);
        let tensor = tensor.map_err(|error| format!("cannot make up input {:?}: {error}", port.name()))?;
        made += shape.iter().product::<usize>().max(1);
        Ok((OwnedValue::Tensor(tensor), made))
    };
    loop {
        let (values, totals): (Vec<_>, Vec<_>) = ports.iter().map(&mut make).collect::<Result<_>>()?;
        calls.push(values);
        if calls.len() > 1 && totals.last().is_none_or(|&total| total >= ELEMENTS) {
            return Ok(calls);
        }
    }
}
