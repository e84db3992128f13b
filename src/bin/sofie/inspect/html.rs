//! The report as one page, without scripts or links. The templates escape all that they are given.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use sofie_codegen::{BlockSummary, Source, Summary};

use super::{Report, bytes};

/// The height of a row in pixels, which `page.css` has too.
const ROW: usize = 26;
/// The width of the drawing beside the rows.
const GUTTER: usize = 110;
/// The size of a picture of memory, in its own units.
const PICTURE: [f64; 2] = [1000.0, 260.0];

pub fn page(report: &Report, summary: &Summary) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width";
                title { (report.name) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { (report.name) }
                dl {
                    @for (title, lines) in report.overview().iter().skip(1).filter(|(_, lines)| !lines.is_empty()) {
                        dt { (title) }
                        dd { @for line in lines { div { (line) } } }
                    }
                }
                (memory(summary))
                (graph(summary))
            }
        }
    };
    page.into_string()
}

/// A row for each input and each step, and beside them a line from each to those that read it.
fn graph(summary: &Summary) -> Markup {
    let Summary { inputs, steps, .. } = summary;
    let rows = inputs.len() + steps.len();
    let middle = |source| match source {
        Source::Input(input) => input * ROW + ROW / 2,
        Source::Step(step) => (inputs.len() + step) * ROW + ROW / 2,
    };
    let x = GUTTER - 10;
    let line = |from: usize, to: usize| {
        // The further a line goes, the more it bends, so that it passes those of the steps between.
        let bend = x as f64 - 125.0 * (1.0 - (ROW as f64 / (to - from) as f64).powf(0.3));
        format!("M{x} {from}C{bend:.0} {from} {bend:.0} {to} {x} {to}")
    };
    let cost = |at: usize| steps[at].flops.estimate() as f64;
    let most = (0..steps.len()).map(cost).fold(1.0, f64::max);
    html! {
        h2 { "Steps" }
        p {
            "They run from top to bottom, and a line joins each to those whose results it reads. "
            @if summary.flops.fixed().is_none() { "The bars take every open size as middling." }
        }
        .graph {
            svg width=(GUTTER) height=(rows * ROW) role="img" aria-label="Which step reads which" {
                @for (at, step) in steps.iter().enumerate() {
                    @for &source in &step.sources { path d=(line(middle(source), middle(Source::Step(at)))) {} }
                }
                @for row in 0..rows { circle .input[row < inputs.len()] cx=(x) cy=(row * ROW + ROW / 2) r="4" {} }
            }
            table {
                thead { tr { th .number { "step" } th { "kernel" } th { "writes" } th { "FLOPs" } th .nodes { "nodes" } } }
                @for (name, ty) in inputs { tr { td {} (cell("input")) (cell(ty)) td {} (cell(name)) } }
                @for (at, step) in steps.iter().enumerate() {
                    tr {
                        td .number { (at) }
                        (cell(&step.kernel))
                        (cell(&step.outputs.join(", ")))
                        td .cost title=(step.flops) style=(format!("--cost: {:.1}%", 100.0 * cost(at) / most)) {
                            (step.flops)
                        }
                        (cell(&step.nodes.join(", ")))
                    }
                }
            }
        }
    }
}

/// A text that is too long for its cell shows when the pointer rests on it.
fn cell(text: &str) -> Markup {
    html! { td title=(text) { (text) } }
}

fn memory(summary: &Summary) -> Markup {
    let end = summary.blocks.iter().map(|block| block.offset + block.bytes).max().unwrap_or(0);
    html! {
        h2 { "Memory" }
        @if end > 0 {
            p { "The arena: steps run to the right, and offsets down to " (bytes(end)) ". Each box is a tensor." }
            (picture(summary, &summary.blocks, end, |block| format!("{} at {}", bytes(block.bytes), block.offset)))
        }
        @if summary.buffers > 0 {
            p { "Tensors whose sizes vary share buffers, here one to a row. With --dim they move to the arena." }
            (picture(summary, &summary.growing, summary.buffers, |block| format!("buffer {}", block.offset)))
        }
        @if end == 0 && summary.buffers == 0 { p { "No tensor is stored between the inputs and the outputs." } }
    }
}

/// `blocks` over the steps, in a memory of this `depth`.
fn picture(summary: &Summary, blocks: &[BlockSummary], depth: usize, place: fn(&BlockSummary) -> String) -> Markup {
    let ([width, height], steps) = (PICTURE, summary.steps.len().max(1));
    let across = |step: usize| format!("{:.2}", step as f64 * width / steps as f64);
    let down = |offset: usize| format!("{:.2}", offset as f64 * height / depth as f64);
    html! {
        svg .memory viewBox=(format!("0 0 {width} {}", height + 18.0)) role="img" aria-label="Memory over time" {
            rect .frame width=(width) height=(height) {}
            @for (at, block) in blocks.iter().enumerate() {
                rect x=(across(block.first)) width=(across(block.last + 1 - block.first))
                    y=(down(block.offset)) height=(down(block.bytes.max(1)))
                    fill=(format!("hsl({} 55% 62%)", at * 137 % 360)) {
                    title { (block.name) ": " (place(block)) ", steps " (block.first) " to " (block.last) }
                }
            }
            @for step in (0..steps).step_by(steps.div_ceil(20)) { text x=(across(step)) y=(height + 14.0) { (step) } }
        }
    }
}
