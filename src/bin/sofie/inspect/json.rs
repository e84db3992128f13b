//! The report for programs. Members may be added, but none is renamed or removed.

use serde_json::{Map, Value, json};
use sofie::Dim;
use sofie_codegen::{Source, StepSummary, Summary};

use super::{Report, domain_name};

pub fn value(report: &Report) -> Value {
    let [inputs, outputs] = report
        .ports()
        .map(|ports| Value::from_iter(ports.iter().map(|(name, ty)| json!({ "name": name, "type": ty }))));
    let opsets = report.model.opsets.iter().map(|(domain, &version)| (domain_name(domain).to_owned(), version.into()));
    let unsupported = report.survey.unsupported.iter();
    let mut value = json!({
        "model": report.name,
        "opsets": Map::from_iter(opsets),
        "inputs": inputs,
        "outputs": outputs,
        "operators": report.survey.operators,
        "unsupported": Value::from_iter(
            unsupported.map(|found| json!({ "operator": found.name, "count": found.count, "first_node": found.first }))
        ),
        "weight_count": report.weight_count(),
    });
    match &report.summary {
        Ok(summary) => compiled(summary).into_iter().for_each(|(key, fact)| value[key] = fact),
        Err(error) => value["error"] = format!("{error:#}").into(),
    }
    value
}

fn compiled(summary: &Summary) -> [(&str, Value); 11] {
    let blocks = summary.blocks.iter().map(|block| {
        json!({
            "name": block.name,
            "offset": block.offset,
            "bytes": block.bytes,
            "first_step": block.first,
            "last_step": block.last,
        })
    });
    [
        ("parameters", json!(summary.parameters)),
        ("states", summary.states.iter().map(|(name, ty)| json!({ "name": name, "type": ty })).collect()),
        ("state_bytes", size(&summary.state_bytes)),
        ("stream", summary.stream.as_ref().map(|stream| json!({ "size": stream.size, "delay": stream.delay })).into()),
        ("flops", size(&summary.flops)),
        ("weight_bytes", summary.weight_bytes.into()),
        ("arena_bytes", summary.arena_bytes.into()),
        ("buffers", summary.buffers.into()),
        ("features", json!(summary.features)),
        ("steps", summary.steps.iter().map(step).collect()),
        ("arena", blocks.collect()),
    ]
}

fn step(step: &StepSummary) -> Value {
    let sources = step.sources.iter().map(|source| match source {
        Source::Input(input) => json!({ "input": input }),
        Source::Step(step) => json!({ "step": step }),
    });
    json!({
        "kernel": step.kernel,
        "precision": step.precision,
        "nodes": step.nodes,
        "reads": Value::from_iter(sources),
        "writes": step.outputs,
        "flops": size(&step.flops),
    })
}

/// A number, or a formula as a string.
fn size(dim: &Dim) -> Value {
    dim.fixed().map_or_else(|| dim.to_string().into(), Value::from)
}
