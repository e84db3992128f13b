//! Where the time of a benchmark went, step by step.

use std::io::{self, Write};
use std::prelude::rust_2024::*;
use std::{fmt, format};

use super::bench::readable;
use crate::StepTime;

/// The steps that ran, in the order of the source. It is empty for code that was generated without profiling.
pub struct Profile(Vec<Step>);

/// The means for one call of the model.
struct Step {
    number: usize,
    nodes: &'static str,
    kernel: &'static str,
    microseconds: f64,
    share: f64,
    flops: f64,
    calls: f64,
}

impl Profile {
    /// What the steps have cost between two readings, during which the model was called `runs` times.
    pub fn between(before: &[StepTime], after: &[StepTime], runs: usize) -> Self {
        let pairs = || before.iter().zip(after);
        let total: f64 = pairs().map(|(before, after)| after.seconds - before.seconds).sum();
        let step = |(number, (before, after)): (usize, (&StepTime, &StepTime))| Step {
            number,
            nodes: after.name,
            kernel: after.kernel,
            microseconds: (after.seconds - before.seconds) * 1e6 / runs as f64,
            share: (after.seconds - before.seconds) / total.max(f64::MIN_POSITIVE),
            flops: (after.flops - before.flops) / runs as f64,
            calls: (after.calls - before.calls) as f64 / runs as f64,
        };
        Self(pairs().enumerate().map(step).filter(|step| step.calls > 0.0).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let width = self.0.iter().map(|step| step.kernel.chars().count()).max().unwrap_or(0);
        writeln!(out, "\nstep         time   share  GFLOP/s  {:width$}  nodes", "kernel")?;
        for step @ Step { number, nodes, kernel, .. } in &self.0 {
            let (time, percent) = (readable(step.microseconds), step.share * 100.0);
            let speed = if step.flops > 0.0 { format!("{:.1}", step.gflops()) } else { String::new() };
            writeln!(out, "{number:>4} {time:>12} {percent:>6.1}% {speed:>8}  {kernel:width$}  {nodes}")?;
        }
        Ok(())
    }
}

impl Step {
    fn gflops(&self) -> f64 {
        if self.microseconds > 0.0 { self.flops / self.microseconds / 1e3 } else { 0.0 }
    }
}

impl nojson::DisplayJson for Profile {
    fn fmt(&self, f: &mut nojson::JsonFormatter<'_, '_>) -> fmt::Result {
        f.array(|f| f.elements(&self.0))
    }
}

impl nojson::DisplayJson for Step {
    fn fmt(&self, f: &mut nojson::JsonFormatter<'_, '_>) -> fmt::Result {
        f.object(|f| {
            f.member("step", self.number)?;
            f.member("nodes", self.nodes)?;
            f.member("kernel", self.kernel)?;
            f.member("mean_us", self.microseconds)?;
            f.member("share", self.share)?;
            f.member("flops", self.flops)?;
            f.member("gflops", self.gflops())?;
            f.member("calls", self.calls)
        })
    }
}
