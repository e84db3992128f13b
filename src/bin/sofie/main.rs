//! The `sofie` command: its subcommands and its exit status.

mod build;
mod cache;
mod custom;
mod derivatives;
mod generate;
mod inspect;
mod model;
mod progress;
mod run;
mod targets;
mod verify;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

const EXAMPLES: &str = "\
Examples:
  sofie run model.onnx --input x.npy       compile a model, run it and print the result
  sofie generate model.onnx -o model.rs    write Rust source to put in your own crate
  sofie build model.onnx -o model          compile a standalone executable

Environment:
  SOFIE_BUILD_DIR    where the compiled runtime is kept [default: sofie in your cache folder]
  SOFIE_ISA          makes a compiled model use this instruction set, such as avx2 or portable
  SOFIE_NO_AMX       keeps a compiled model from using AMX for bf16 and int8

The exit status is 0 on success, 1 for a refused model or input, and 2 for wrong usage.";

/// Turns an ONNX model into Rust source ahead of time
#[derive(Parser)]
#[command(name = "sofie", version, after_help = EXAMPLES)]
enum Command {
    Run(run::Run),
    Generate(generate::Generate),
    Build(build::Build),
    Inspect(inspect::Inspect),
    Verify(verify::Verify),
    Bench(run::Bench),
    #[command(hide = true)]
    PythonModule(targets::module::PythonModule),
    /// Print a script that completes sofie's options in a shell
    #[command(after_help = "Example:\n  sofie completions bash > ~/.local/share/bash-completion/completions/sofie")]
    Completions {
        /// The shell to write for
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Run(command) => command.execute(),
        Command::Generate(command) => command.execute().map(|()| ExitCode::SUCCESS),
        Command::Build(command) => command.execute().map(|()| ExitCode::SUCCESS),
        Command::Inspect(command) => command.execute().map(|()| ExitCode::SUCCESS),
        Command::Verify(command) => command.execute(),
        Command::Bench(command) => command.execute(),
        Command::PythonModule(command) => command.execute().map(|()| ExitCode::SUCCESS),
        Command::Completions { shell } => print_completions(shell).map(|()| ExitCode::SUCCESS),
    };
    result.unwrap_or_else(|error| {
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "sofie", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
