//! Finds and calls the user's cargo and rustc.

use std::env;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

/// The target of `sofie build --wasm`.
pub const WASM: &str = "wasm32-unknown-unknown";

#[derive(Hash)]
pub struct Toolchain {
    /// Where the tools run. rustup picks a toolchain by the folder, and every step must get the same one.
    folder: PathBuf,
    /// What `rustc -vV` says.
    version: String,
    /// The flags that the environment adds to each call of rustc.
    flags: Vec<String>,
    /// The triple of the machine to compile for.
    pub target: String,
}

impl Toolchain {
    /// The tools for `target`, or else for this machine, whatever target the user's configuration names.
    pub fn find(folder: &Path, target: Option<&str>) -> Result<Self> {
        let flags = match env::var("CARGO_ENCODED_RUSTFLAGS") {
            Ok(flags) => flags.split('\x1f').filter(|flag| !flag.is_empty()).map(str::to_owned).collect(),
            Err(_) => env::var("RUSTFLAGS").unwrap_or_default().split_whitespace().map(str::to_owned).collect(),
        };
        let mut toolchain = Self { folder: folder.to_owned(), version: String::new(), flags, target: String::new() };
        toolchain.version = output_of(toolchain.tool("RUSTC", "rustc").arg("-vV"))?;
        let host = toolchain.version.lines().find_map(|line| line.strip_prefix("host: "));
        toolchain.target = target.or(host).context("rustc -vV names no host")?.to_owned();
        if let Some(target) = target {
            let libraries = output_of(toolchain.rustc().arg("--print=target-libdir"))?;
            let is_installed = Path::new(libraries.trim_end()).is_dir();
            ensure!(is_installed, "Rust's target {target} is not installed\n  help: rustup target add {target}");
        }
        if toolchain.target == WASM {
            toolchain.flags.push("-Ctarget-feature=+simd128".to_owned());
        }
        Ok(toolchain)
    }

    fn tool(&self, variable: &str, name: &str) -> Command {
        let mut command = Command::new(env::var_os(variable).unwrap_or_else(|| name.into()));
        command.current_dir(&self.folder).stdin(Stdio::null());
        command
    }

    pub fn cargo(&self, subcommand: &str) -> Command {
        let mut command = self.tool("CARGO", "cargo");
        command.args([subcommand, "--target", &self.target]);
        if !self.flags.is_empty() {
            command.env("CARGO_ENCODED_RUSTFLAGS", self.flags.join("\x1f"));
        }
        command
    }

    /// A rustc command with the flags that cargo would add.
    pub fn rustc(&self) -> Command {
        let mut command = self.tool("RUSTC", "rustc");
        command.args(["--target", &self.target]).args(&self.flags);
        if let Some(linker) = env::var_os(variable_of(&self.target, "LINKER")) {
            command.arg("-C").arg(OsString::from_iter(["linker=".into(), linker]));
        }
        command
    }
}

/// The name of the variable in which cargo looks for this setting of a target.
fn variable_of(target: &str, setting: &str) -> String {
    format!("CARGO_TARGET_{}_{setting}", target.to_uppercase().replace(['-', '.'], "_"))
}

/// The command that starts a program for `target`, or else for this machine. As with cargo, a runner may come first.
pub fn command_for(program: &Path, target: Option<&str>) -> Command {
    let runner = target.and_then(|target| env::var(variable_of(target, "RUNNER")).ok()).unwrap_or_default();
    let mut words = runner.split_whitespace().map(Path::new).chain([program]);
    let mut command = Command::new(words.next().unwrap_or(program));
    command.args(words);
    command
}

/// What a tool prints on stdout. If it fails, the error has what it printed on stderr.
pub fn output_of(command: &mut Command) -> Result<String> {
    let tool = Path::new(command.get_program()).file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let output = match command.output() {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!(
            "{tool} was not found, and sofie compiles models with cargo and rustc\n  \
             help: install Rust {} or newer from https://rustup.rs; `sofie generate` and `sofie inspect` work without it",
            env!("CARGO_PKG_RUST_VERSION")
        ),
        output => output.with_context(|| format!("cannot start {tool}"))?,
    };
    if !output.status.success() {
        bail!("{tool} failed with {}:\n{}", output.status, String::from_utf8_lossy(&output.stderr).trim_end());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
