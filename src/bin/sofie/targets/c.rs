//! `sofie build --c`

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use super::interface::{Interface, element_types, lines};
use super::{Job, write};

/// What rustc makes of a `staticlib` and a `cdylib` on any system. Windows has import libraries too.
const EXTENSIONS: [&str; 5] = ["a", "so", "dylib", "dll", "lib"];

pub fn build(job: &Job) -> Result<Vec<PathBuf>> {
    let name = job.interface.name;
    let runtime = job.cache.runtime_for(job.target, job.features())?;
    let root = format!("mod model;\n\nsofie_runtime::export_c!(\"{name}_\", model::Session);\n");
    // Without a name of its own, a shared library is recorded in programs by the path that they were linked with.
    let own_name = match runtime.target() {
        target if target.contains("apple") => Some(format!("-Clink-arg=-Wl,-install_name,@rpath/lib{name}.dylib")),
        target if target.contains("windows") => None,
        _ => Some(format!("-Clink-arg=-Wl,-soname,lib{name}.so")),
    };
    let flags = ["--crate-type=staticlib,cdylib", "-Cpanic=unwind"].into_iter().chain(own_name.as_deref());
    job.compile(&runtime, &root, &Vec::from_iter(flags))?;

    let made = fs::read_dir(job.work)?.flatten().map(|entry| entry.path());
    let mut files: Vec<_> =
        made.filter(|file| EXTENSIONS.iter().any(|end| file.extension() == Some(end.as_ref()))).collect();
    files.sort();
    files.push(write(job.work, &format!("{name}.h"), header(&job.interface))?);
    Ok(files)
}

fn header(interface: &Interface) -> String {
    let types =
        lines(element_types().map(|ty| format!("    SOFIE_{} = {},", ty.name().to_uppercase(), ty.onnx_code())));
    let shared = interface.fill(include_str!("templates/c/shared.h"), &[("TYPES", &types)]);
    let [inputs, outputs] = [interface.inputs, interface.outputs].map(|ports| ports.len().to_string());
    interface.fill(
        include_str!("templates/c/model.h"),
        &[("PORTS", &interface.comments("//")), ("SHARED", &shared), ("INPUTS", &inputs), ("OUTPUTS", &outputs)],
    )
}
