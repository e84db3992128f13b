//! The report for a terminal.

use std::io::{self, Write};

use sofie_codegen::Summary;

use super::{Report, readable};

pub fn write_overview(out: &mut impl Write, report: &Report) -> io::Result<()> {
    for (title, lines) in report.overview() {
        for (at, line) in lines.iter().enumerate() {
            writeln!(out, "{:13}{}", if at == 0 { title } else { "" }, printable(line))?;
        }
    }
    Ok(())
}

pub fn write_steps(out: &mut impl Write, summary: &Summary) -> io::Result<()> {
    let mut rows = vec![["kernel", "precision", "FLOPs", "writes", "nodes"].map(String::from)];
    rows.extend(summary.steps.iter().map(|step| {
        [
            step.kernel.clone(),
            step.precision.clone(),
            readable(&step.flops),
            step.outputs.join(", "),
            step.nodes.join(", "),
        ]
    }));
    let [a, b, c] = [0, 2, 3].map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    writeln!(out)?;
    for (at, [kernel, precision, flops, writes, nodes]) in rows.iter().enumerate() {
        let number = at.checked_sub(1).map_or("step".to_owned(), |number| number.to_string());
        writeln!(
            out,
            "{}",
            printable(&format!("{number:>4}  {kernel:a$}  {precision:9}  {flops:>b$}  {writes:c$}  {nodes}"))
        )?;
    }
    Ok(())
}

/// The text with its control characters escaped, so that a model's names cannot steer the terminal.
fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.to_string() }).collect()
}
