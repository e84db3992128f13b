//! `sofie build --wasm`

use std::path::PathBuf;

use anyhow::Result;
use sofie_base::ElementType;
use sofie_core::ir::Port;

use super::interface::{element_type, element_types, lines, one_line};
use super::{Job, write};

pub fn build(job: &Job) -> Result<Vec<PathBuf>> {
    let (interface, name) = (&job.interface, job.interface.name);
    let runtime = job.cache.runtime_for(Some(crate::cache::WASM), job.features())?;
    let flags = ["--crate-type=cdylib", "-Cpanic=abort", "-Cstrip=symbols"];
    let states = interface.for_states("\nsofie_runtime::export_c!(states \"sofie_\");\n");
    job.compile(&runtime, &(include_str!("templates/wasm/root.rs").to_owned() + &states), &flags)?;

    let numbers = element_types().filter(|&ty| ty != ElementType::String);
    let arrays = lines(numbers.map(|ty| format!("  {}: {}, // {ty}", ty.onnx_code(), array(ty))));
    let constants = serde_json::Value::from(job.compiled.constant_inputs()).to_string();
    let wrapper = interface.fill(
        include_str!("templates/wasm/wrapper.mjs"),
        &[
            ("ARRAYS", &arrays),
            ("CONSTANT_INPUTS", &constants),
            ("STATE_METHODS", &interface.for_states(include_str!("templates/wasm/state_methods.mjs"))),
        ],
    );
    let declarations = interface.fill(
        include_str!("templates/wasm/wrapper.d.mts"),
        &[
            ("INPUTS", &fields(interface.inputs, "?")),
            ("OUTPUTS", &fields(interface.outputs, "")),
            ("STATE_METHODS", &interface.for_states(include_str!("templates/wasm/state_methods.d.mts"))),
        ],
    );
    Ok(vec![
        job.work.join(format!("{name}.wasm")),
        write(job.work, &format!("{name}.mjs"), wrapper)?,
        write(job.work, &format!("{name}.d.mts"), declarations)?,
    ])
}

/// The JavaScript type that holds such elements.
fn array(ty: ElementType) -> &'static str {
    use ElementType::*;
    match ty {
        F32 | Complex64 => "Float32Array",
        F64 | Complex128 => "Float64Array",
        I8 | I4 | I2 => "Int8Array",
        I16 => "Int16Array",
        U16 | F16 | Bf16 => "Uint16Array",
        I32 => "Int32Array",
        U32 => "Uint32Array",
        I64 => "BigInt64Array",
        U64 => "BigUint64Array",
        String => "string[]",
        _ => "Uint8Array",
    }
}

/// The fields of a TypeScript interface. `omissible` follows the name of an optional.
fn fields(ports: &[Port], omissible: &str) -> String {
    lines(ports.iter().map(|port| {
        let (mark, null) = if port.presence.is_some() { (omissible, " | null") } else { ("", "") };
        let (key, many) = (serde_json::Value::from(port.name.as_str()), if port.is_sequence() { "[]" } else { "" });
        let (data, comment) = (array(element_type(port)), one_line(&port.to_string()));
        format!("  {key}{mark}: Tensor<{data}>{many}{null}; // {comment}")
    }))
}
