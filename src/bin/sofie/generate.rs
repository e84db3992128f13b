//! `sofie generate`

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use sofie::Generator;

use crate::model::{self, ModelArguments};
use crate::targets::{Name, package};

const EXAMPLES: &str = "\
Examples:
  sofie generate model.onnx -o src/model.rs              then declare `mod model;` and depend on sofie-runtime
  sofie generate model.onnx -o model.rs --dim batch=1    a model of fixed sizes needs no heap
  sofie generate model.onnx --crate model                a crate that needs nothing else of sofie";

/// Write a model as Rust source, with its weights in a file beside it
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Generate {
    /// The source file. The weights get the same name with the extension .weights [default: the model's name, .rs]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write a complete crate in this folder, with its own copy of the runtime
    #[arg(long = "crate", value_name = "DIR", conflicts_with_all = ["output", "print_features"])]
    package: Option<PathBuf>,
    /// The name of that crate [default: the model's name]
    #[arg(long, requires = "package")]
    name: Option<Name>,
    /// Print the features of sofie-runtime that the code needs, one to a line
    #[arg(long)]
    print_features: bool,
    /// Print the features and the names of the inputs and outputs as JSON, for `sofie verify`
    #[arg(long, hide = true, conflicts_with_all = ["package", "print_features"])]
    print_interface: bool,
    #[command(flatten)]
    model: ModelArguments,
}

impl Generate {
    pub fn execute(self) -> Result<()> {
        if let Some(folder) = &self.package {
            let name = self.name.unwrap_or_else(|| Name::of_file(&self.model.model));
            return package::write_to(folder, &name, &model::compile(&self.model.embedding_generator()?)?);
        }
        let generator = self.model.generator()?;
        let beside = || Path::new(self.model.model.file_name().unwrap_or_default()).with_extension("rs");
        let output = self.output.unwrap_or_else(beside);
        model::check_output(&generator, &output)?;
        model::check_output(&generator, &output.with_extension("weights"))?;
        let compiled = model::compile(&generator)?;
        Generator::write_compiled(&compiled, &output)?;
        model::mention_weights(&compiled, &output.with_extension("weights"));
        if self.print_features {
            compiled.summary().features.iter().for_each(|feature| println!("{feature}"));
        }
        if self.print_interface {
            let (inputs, outputs) = compiled.ports();
            let [inputs, outputs] = [inputs, outputs].map(|ports| Vec::from_iter(ports.iter().map(|port| &port.name)));
            println!("{}", serde_json::json!([compiled.summary().features, inputs, outputs]));
        }
        Ok(())
    }
}
