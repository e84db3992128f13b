//! Finds and calls the user's cargo and rustc.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::hash::Hash;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use cargo_config2::Config;

/// The target of `sofie build --wasm`.
pub const WASM: &str = "wasm32-unknown-unknown";

const BAD_CONFIGURATION: &str = "cannot read cargo's configuration";

/// The compiler, with the settings that the environment and cargo's configuration give it.
#[derive(Default)]
pub struct Toolchain {
    /// Where the tools run. rustup and cargo find their settings by the folder, and every step must get the same.
    folder: PathBuf,
    rustc: PathBuf,
    /// What `rustc -vV` says.
    version: String,
    /// The flags that the environment or cargo's configuration adds to each call of rustc.
    flags: Vec<String>,
    linker: Option<PathBuf>,
    /// What starts a program for another machine, such as an emulator and its arguments. It may be empty.
    pub runner: Vec<OsString>,
    /// The settings of `cfg` under those flags. They tell what `target-cpu=native` means on this machine.
    cfg: Vec<String>,
    /// The triple of the machine to compile for.
    pub target: String,
    /// How the name of an executable ends on that machine, such as `.exe`.
    executable_suffix: String,
}

impl Toolchain {
    /// The tools for `target`, or else for this machine, whatever target the user's configuration names.
    pub fn find(folder: &Path, target: Option<&str>) -> Result<Self> {
        let config = Config::load_with_cwd(folder).context(BAD_CONFIGURATION)?;
        let rustc = config.build.rustc.clone().unwrap_or_else(|| "rustc".into());
        let mut toolchain = Self { folder: folder.to_owned(), rustc, ..Self::default() };
        toolchain.version = output_of(toolchain.tool(&toolchain.rustc).arg("-vV"))?;
        let host = toolchain.version.lines().find_map(|line| line.strip_prefix("host: "));
        toolchain.target = target.or(host).context("rustc -vV names no host")?.to_owned();

        let settings = config.target(&toolchain.target).context(BAD_CONFIGURATION)?;
        (toolchain.flags, toolchain.linker) = (settings.rustflags.unwrap_or_default().flags, settings.linker);
        if let Some(runner) = settings.runner.filter(|_| target.is_some()) {
            toolchain.runner = [runner.path.into()].into_iter().chain(runner.args).collect();
        }
        if toolchain.target == WASM {
            toolchain.flags.push("-Ctarget-feature=+simd128".to_owned());
        }
        toolchain.ask_about_target()?;
        Ok(toolchain)
    }

    fn ask_about_target(&mut self) -> Result<()> {
        let questions = ["--print=target-libdir", "--print=file-names", "--print=cfg"];
        let answers = output_of(self.rustc().args(["-", "--crate-name=model", "--crate-type=bin"]).args(questions))?;
        let (mut lines, target) = (answers.lines(), &self.target);
        let is_installed = lines.next().is_some_and(|libraries| Path::new(libraries).is_dir());
        ensure!(is_installed, "Rust's target {target} is not installed\n  help: rustup target add {target}");
        self.executable_suffix = lines.next().and_then(|name| name.strip_prefix("model")).unwrap_or("").to_owned();
        self.cfg = lines.map(str::to_owned).collect();
        Ok(())
    }

    /// All that compiled code depends on besides its sources.
    pub fn key(&self) -> impl Hash {
        (&self.version, &self.target, &self.flags, &self.linker, &self.cfg)
    }

    /// The name of `source` with the ending of the target's executables in place of its own.
    pub fn executable_name(&self, source: &Path) -> OsString {
        OsString::from_iter([source.file_stem().unwrap_or_default(), self.executable_suffix.as_ref()])
    }

    fn tool(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder).stdin(Stdio::null());
        command
    }

    pub fn cargo(&self, subcommand: &str) -> Command {
        let mut command = self.tool(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
        // This variable outranks cargo's other sources of flags even when it is empty, so cargo uses just those of the key.
        command.args([subcommand, "--target", &self.target]).env("CARGO_ENCODED_RUSTFLAGS", self.flags.join("\x1f"));
        command
    }

    /// A rustc command with the flags that cargo would add.
    pub fn rustc(&self) -> Command {
        let mut command = self.tool(&self.rustc);
        command.args(["--target", &self.target]);
        if let Some(linker) = &self.linker {
            command.arg(OsString::from_iter(["-Clinker=".as_ref(), linker.as_os_str()]));
        }
        command.args(&self.flags);
        command
    }
}

/// What cargo's configuration and its variables say about compiling in `folder`, as text.
pub fn settings(folder: &Path) -> Result<String> {
    let config = serde_json::to_value(Config::load_with_cwd(folder).context(BAD_CONFIGURATION)?)?;
    let is_for_target = |(name, _): &(OsString, _)| {
        let name = name.to_string_lossy();
        name.starts_with("CARGO_TARGET_") && (name.ends_with("_RUSTFLAGS") || name.ends_with("_LINKER"))
    };
    let variables = BTreeMap::from_iter(env::vars_os().filter(is_for_target));
    Ok(format!("{} {} {variables:?}", config["build"]["rustflags"], config["target"]))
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
