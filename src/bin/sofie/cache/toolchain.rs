//! Finds and calls the user's cargo and rustc.

use std::env;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

#[derive(Hash)]
pub struct Toolchain {
    /// Where the tools run. rustup picks a toolchain by the folder, and every step must get the same one.
    folder: PathBuf,
    /// What `rustc -vV` says.
    version: String,
    /// The flags that the environment adds to each call of rustc.
    flags: Vec<String>,
}

impl Toolchain {
    pub fn find(folder: &Path) -> Result<Self> {
        let flags = match env::var("CARGO_ENCODED_RUSTFLAGS") {
            Ok(flags) => flags.split('\x1f').filter(|flag| !flag.is_empty()).map(str::to_owned).collect(),
            Err(_) => env::var("RUSTFLAGS").unwrap_or_default().split_whitespace().map(str::to_owned).collect(),
        };
        let mut toolchain = Self { folder: folder.to_owned(), version: String::new(), flags };
        toolchain.version = output_of(toolchain.tool("RUSTC", "rustc").arg("-vV"))?;
        Ok(toolchain)
    }

    fn tool(&self, variable: &str, name: &str) -> Command {
        let mut command = Command::new(env::var_os(variable).unwrap_or_else(|| name.into()));
        command.current_dir(&self.folder).stdin(Stdio::null());
        command
    }

    /// A cargo command for this machine, whatever target the user's configuration names.
    pub fn cargo(&self, subcommand: &str) -> Result<Command> {
        let host = self.version.lines().find_map(|line| line.strip_prefix("host: "));
        let mut command = self.tool("CARGO", "cargo");
        command.args([subcommand, "--target", host.context("rustc -vV names no host")?]);
        Ok(command)
    }

    /// A rustc command with the flags that cargo would add.
    pub fn rustc(&self) -> Command {
        let mut command = self.tool("RUSTC", "rustc");
        command.args(&self.flags);
        command
    }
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
