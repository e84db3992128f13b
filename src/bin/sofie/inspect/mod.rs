//! `sofie inspect`: what a model has, and what it becomes.

mod html;
mod json;
mod text;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueHint};
use sofie::{Attribute, Generator, InitializedTensor, Operator, RModel, ValueInfo};
use sofie_base::element::Counted;
use sofie_codegen::Summary;
use sofie_core::Survey;
use sofie_core::transforms::suggested_states;

use crate::build;
use crate::model::{self, ModelArguments};

const EXAMPLES: &str = "\
Examples:
  sofie inspect model.onnx                          inputs, outputs, operators, cost and all that is unsupported
  sofie inspect model.onnx --dim batch=1 --steps    the memory for fixed sizes, and the steps after fusion
  sofie inspect model.onnx --html model.html        the fused graph and the memory plan, on one page
  sofie inspect model.onnx --ir lowered             the compiler's own form of the model

A model that cannot be compiled is described as far as possible, and the exit status is 1.";

/// Describe a model: its inputs and outputs, its operators, its cost and its memory
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Inspect {
    /// Also list the model's weights and nodes, with the names that --keep and --only take
    #[arg(long, conflicts_with = "json")]
    nodes: bool,
    /// Also list the steps of the generated code
    #[arg(long, conflicts_with = "json")]
    steps: bool,
    /// Print JSON, which has the steps and the memory plan too
    #[arg(long)]
    json: bool,
    /// Also write a self-contained page with the fused graph, the cost of each step and the memory plan
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    html: Option<PathBuf>,
    /// Print only the IR after a phase (lowered, simplified, transformed, fused, selected) or after a pass
    #[arg(long, value_name = "PHASE", conflicts_with_all = ["json", "html", "nodes", "steps"])]
    ir: Option<String>,
    #[command(flatten)]
    model: ModelArguments,
}

/// All that is known of a model.
struct Report<'a> {
    /// The name of its file.
    name: String,
    model: &'a RModel,
    survey: Survey,
    /// What it compiles to, or why it does not.
    summary: Result<Summary>,
}

impl Inspect {
    pub fn execute(self) -> Result<()> {
        let generator = self.model.generator()?;
        if let Some(phase) = &self.ir {
            return Ok(write!(io::stdout().lock(), "{:#}", generator.program_after(phase)?)?);
        }
        self.html.iter().try_for_each(|page| model::check_output(&generator, page))?;
        let name = self.model.model.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let report = Report::of(name, &generator)?;
        if let (Some(page), Ok(summary)) = (&self.html, &report.summary) {
            build::write(page, &[html::page(&report, summary).as_bytes()])?;
        }
        let mut out = io::BufWriter::new(io::stdout().lock());
        match self.json {
            true => writeln!(out, "{:#}", json::value(&report))?,
            false => text::write_overview(&mut out, &report)?,
        }
        if self.nodes {
            writeln!(out, "\n{}", report.model)?;
        }
        if let (true, Ok(summary)) = (self.steps, &report.summary) {
            text::write_steps(&mut out, summary)?;
        }
        out.flush()?;
        report.summary.map(drop)
    }
}

impl<'a> Report<'a> {
    fn of(name: String, generator: &'a Generator) -> Result<Self> {
        let survey = generator.survey()?;
        let summary = model::compile(generator).map(|compiled| compiled.summary().clone());
        Ok(Self { name, model: generator.model(), survey, summary })
    }

    /// The name and the type of each input and of each output: as inferred if the model compiles, and else as declared.
    fn ports(&self) -> [Vec<(String, String)>; 2] {
        let declared = |value: &ValueInfo| {
            (value.name.clone(), value.value_type.as_ref().map_or_else(|| "?".to_owned(), ToString::to_string))
        };
        match &self.summary {
            Ok(summary) => [summary.inputs.clone(), summary.outputs.clone()],
            Err(_) => {
                [self.model.inputs().map(declared).collect(), self.model.graph.outputs.iter().map(declared).collect()]
            }
        }
    }

    /// How many numbers the initializers and the `Constant` nodes have, in every graph and function.
    fn weight_count(&self) -> usize {
        let in_functions = self.model.functions.iter().map(|function| count_weights(&[], &function.operators));
        count_weights(self.model.weights(), &self.model.graph.operators) + in_functions.sum::<usize>()
    }

    /// The facts for people, each under its title. A fact may have several lines, or none.
    fn overview(&self) -> Vec<(&'static str, Vec<String>)> {
        let [inputs, outputs] =
            self.ports().map(|ports| ports.iter().map(|(name, ty)| format!("{name}: {ty}")).collect());
        let opsets = self.model.opsets.iter().map(|(domain, version)| format!("{} {version}", domain_name(domain)));
        let operators = self.survey.operators.iter().map(|(name, count)| format!("{count} {name}"));
        let unsupported = self
            .survey
            .unsupported
            .iter()
            .map(|operator| format!("{} {}, first at node \"{}\"", operator.count, operator.name, operator.first));
        let mut facts = vec![
            ("model", vec![self.name.clone()]),
            ("opsets", listed(opsets)),
            ("inputs", inputs),
            ("outputs", outputs),
            ("operators", listed(operators)),
            ("unsupported", unsupported.collect()),
        ];
        if let Ok(summary) = &self.summary {
            let growing = (summary.buffers > 0).then(|| format!("{}, growing with the sizes", summary.buffers));
            let stream = summary
                .stream
                .iter()
                .map(|stream| format!("along {}, with a delay of {}", stream.size, Counted(stream.delay, " frames")));
            facts.extend([
                ("state", self.state(summary)),
                ("stream", stream.collect()),
                ("parameters", listed(summary.parameters.iter().cloned())),
                ("steps", vec![summary.steps.len().to_string()]),
                ("FLOPs", vec![readable(&summary.flops)]),
                (
                    "weights",
                    vec![format!(
                        "{}, from {}",
                        bytes(summary.weight_bytes),
                        readable(Counted(self.weight_count(), " numbers"))
                    )],
                ),
                ("arena", vec![bytes(summary.arena_bytes)]),
                ("buffers", growing.into_iter().collect()),
                ("features", listed(summary.features.iter().map(ToString::to_string))),
            ]);
        }
        facts
    }

    /// The size of the states, or the options that would make some of the inputs states.
    fn state(&self, summary: &Summary) -> Vec<String> {
        if !summary.states.is_empty() {
            let size = summary.state_bytes.to_usize().map_or_else(|| format!("{} bytes", summary.state_bytes), bytes);
            let (all, copied) = (Counted(summary.states.len(), " tensors"), summary.copied_states.len());
            return vec![format!("{size}, in {all}, of which a call copies {copied}")];
        }
        let option = |(input, output): (String, String)| {
            format!("--state '{}'", format!("{input}={output}").replace('\'', r"'\''"))
        };
        let options: Vec<String> = suggested_states(self.model).into_iter().map(option).collect();
        Vec::from_iter(
            (!options.is_empty()).then(|| format!("none, but the session could keep some with {}", options.join(" "))),
        )
    }
}

fn count_weights(initializers: &[InitializedTensor], nodes: &[Operator]) -> usize {
    let count = |tensor: &InitializedTensor| tensor.shape().iter().product::<usize>();
    let in_attribute = |node: &Operator, attribute: &Attribute| match attribute {
        Attribute::Graph(graph) => count_weights(&graph.initializers, &graph.operators),
        Attribute::Tensor(tensor) if node.op_type == "Constant" => count(tensor),
        Attribute::Floats(numbers) if node.op_type == "Constant" => numbers.len(),
        _ => 0,
    };
    let in_nodes =
        nodes.iter().flat_map(|node| node.attributes.values().map(|attribute| in_attribute(node, attribute)));
    initializers.iter().map(count).chain(in_nodes).sum()
}

fn domain_name(domain: &str) -> &str {
    if domain.is_empty() { "ai.onnx" } else { domain }
}

/// The items with commas between them, on as few lines as fit a terminal.
fn listed(items: impl Iterator<Item = String>) -> Vec<String> {
    const WIDTH: usize = 88;
    let mut lines: Vec<String> = Vec::new();
    for item in items {
        match lines.last_mut() {
            Some(line) if line.len() + item.len() < WIDTH => line.extend([", ", &item]),
            _ => lines.push(item),
        }
    }
    lines
}

/// A count or a formula, with the digits of each long number in groups of three. Digits in a name stay as they are.
fn readable(count: impl ToString) -> String {
    let text = count.to_string();
    let grouped = |piece: &str| {
        let (word, end) = piece.split_at(piece.find([' ', '*', ',', ')', '(']).unwrap_or(piece.len()));
        word.parse()
            .ok()
            .filter(|&number| number >= 10_000)
            .map_or(piece.to_owned(), |number| format!("{}{end}", indicatif::HumanCount(number)))
    };
    text.split_inclusive([' ', '*', ',', ')', '(']).map(grouped).collect()
}

fn bytes(count: usize) -> String {
    match count {
        ..1024 => Counted(count, " bytes").to_string(),
        _ => format!("{} bytes ({})", readable(count), indicatif::HumanBytes(count as u64)),
    }
}
