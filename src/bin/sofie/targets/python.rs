//! `sofie build --python`

#[path = "templates/python/names.rs"]
mod names;

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::Command;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use sofie_core::ir::Port;

use super::interface::{Interface, element_type};
use super::{Job, source, write};
use crate::cache::output_of;
use crate::progress;

/// The files of the package that are the same for every model.
pub(super) const FILES: [(&str, &str); 5] = [
    ("Cargo.toml", include_str!("templates/python/manifest.toml")),
    ("Cargo.lock", include_str!("templates/python/manifest.lock")),
    ("arrays.rs", include_str!("templates/python/arrays.rs")),
    ("tables.py", include_str!("templates/python/tables.py")),
    ("names.rs", include_str!("templates/python/names.rs")),
];

pub(super) const ROOT: &str = include_str!("templates/python/root.rs");

/// Text that can stand in TOML's quotes. maturin checks the rest.
#[derive(Clone)]
pub struct Version(String);

impl FromStr for Version {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || ".+!-_".contains(c));
        let is_version = is_plain && text.starts_with(|c: char| c.is_ascii_digit());
        is_version.then(|| Self(text.to_owned())).ok_or("it must be a version such as 1.2.0")
    }
}

pub fn build(job: &Job, version: Option<&Version>) -> Result<Vec<PathBuf>> {
    let has_maturin = output_of(Command::new("maturin").arg("--version")).is_ok();
    ensure!(has_maturin, "maturin was not found, and sofie builds wheels with it\n  help: pip install maturin");
    let runtime = job.cache.runtime_for(job.target, job.features())?;
    let _spinner = progress::spinner("Building the wheel");
    // All models take turns in one package, so that PyO3 is compiled once and nothing piles up.
    let (folder, _turn) = job.cache.shared_folder("python")?;
    let (interface, name) = (&job.interface, job.interface.name);

    job.write_crate(&folder, ROOT)?;
    FILES.iter().try_for_each(|(file, content)| write(&folder, file, content).map(drop))?;
    write(&folder, "pyproject.toml", project(job, version))?;
    if folder.join("python").exists() {
        fs::remove_dir_all(folder.join("python"))?;
    }
    write(&folder, &format!("python/{name}/__init__.py"), include_str!("templates/python/init.py.in"))?;
    write(&folder, &format!("python/{name}/__init__.pyi"), stub(interface))?;
    write(&folder, &format!("python/{name}/py.typed"), "")?;

    let mut maturin = Command::new("maturin");
    maturin.current_dir(&folder).args(["build", "--quiet", "--locked", "--profile=sofie", "--target-dir=target"]);
    maturin.args(["--target", runtime.target(), "--out"]).arg(job.work).arg("--").args(runtime.link_flags()?);
    output_of(&mut maturin).context("cannot build the wheel")?;
    Ok(fs::read_dir(job.work)?.flatten().map(|entry| entry.path()).collect())
}

fn project(job: &Job, version: Option<&Version>) -> String {
    // pip keeps what is installed if the version is the same, so a retrained model must not have the old one.
    let of_content = || {
        let mut hasher = DefaultHasher::new();
        (source(job.compiled), job.compiled.weight_pieces()).hash(&mut hasher);
        format!("0+m{:08x}", hasher.finish() >> 32)
    };
    let version = version.map_or_else(of_content, |version| version.0.clone());
    let mut ports = job.interface.inputs.iter().chain(job.interface.outputs);
    let is_plain = ports.all(|port| names::numpy_name(element_type(port)).0 == "numpy");
    let dependencies = if is_plain { r#""numpy>=1.21""# } else { r#""numpy>=1.21", "ml_dtypes>=0.5""# };
    let values = [("PACKAGE_VERSION", version.as_str()), ("DEPENDENCIES", dependencies)];
    job.interface.fill(include_str!("templates/python/project.toml"), &values)
}

fn stub(interface: &Interface) -> String {
    let argument =
        |(index, port): (usize, &Port)| format!("input{index}: {}, ", annotation(port, "Sequence", "ArrayLike"));
    let arguments: String = interface.inputs.iter().enumerate().map(argument).collect();
    let arguments = if arguments.is_empty() { arguments } else { arguments + "/" };
    let result = |port: &Port| match names::numpy_name(element_type(port)) {
        ("numpy", scalar) => annotation(port, "list", &format!("NDArray[np.{scalar}]")),
        _ => annotation(port, "list", "NDArray[Any]"),
    };
    let result = match interface.outputs {
        [] => "tuple[()]".to_owned(),
        [only] => result(only),
        several => format!("tuple[{}]", several.iter().map(result).collect::<Vec<_>>().join(", ")),
    };
    let values = [("PORTS", &*interface.comments("#")), ("ARGUMENTS", &arguments), ("RESULT", &result)];
    interface.fill(include_str!("templates/python/stub.pyi.in"), &values)
}

fn annotation(port: &Port, sequence: &str, tensor: &str) -> String {
    let value = if port.is_sequence() { format!("{sequence}[{tensor}]") } else { tensor.to_owned() };
    if port.presence.is_some() { value + " | None" } else { value }
}
