//! Where the time of a benchmark went, step by step.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::prelude::rust_2024::*;
use std::{fmt, format};

use super::bench::readable;
use crate::StepTime;

const DEAREST: usize = 10;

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

    /// The totals by kernel, the dearest steps of a long model, and then all steps in their order.
    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let mut totals = BTreeMap::<&str, (Step, usize)>::new();
        for step in &self.0 {
            let kernel = step.kernel.split(' ').next().unwrap_or_default();
            let empty = Step { kernel, microseconds: 0.0, share: 0.0, flops: 0.0, ..*step };
            let (total, count) = totals.entry(kernel).or_insert((empty, 0));
            total.microseconds += step.microseconds;
            total.share += step.share;
            total.flops += step.flops;
            *count += 1;
        }
        let mut totals: Vec<_> = totals.into_values().collect();
        totals.sort_by(|(a, _), (b, _)| b.share.total_cmp(&a.share));
        writeln!(out, "\nsteps        time   share  GFLOP/s  kernel")?;
        totals.iter().try_for_each(|(total, count)| writeln!(out, "{count:>4} {}  {}", total.costs(), total.kernel))?;

        let mut steps: Vec<&Step> = self.0.iter().collect();
        if steps.len() > DEAREST {
            steps.sort_by(|a, b| b.share.total_cmp(&a.share));
            writeln!(out, "\nThe {DEAREST} dearest steps:")?;
            write_steps(out, &steps[..DEAREST])?;
            steps.sort_by_key(|step| step.number);
        }
        writeln!(out, "\nAll steps:")?;
        write_steps(out, &steps)
    }
}

fn write_steps(out: &mut impl Write, steps: &[&Step]) -> io::Result<()> {
    let width = steps.iter().map(|step| step.kernel.chars().count()).max().unwrap_or(0);
    writeln!(out, "step         time   share  GFLOP/s  {:width$}  nodes", "kernel")?;
    steps.iter().try_for_each(|step| {
        writeln!(out, "{:>4} {}  {:width$}  {}", step.number, step.costs(), step.kernel, step.nodes)
    })
}

impl Step {
    /// Its time, its share and its speed, as three columns.
    fn costs(&self) -> String {
        let speed = if self.flops > 0.0 { format!("{:.1}", self.gflops()) } else { String::new() };
        format!("{:>12} {:>6.1}% {speed:>8}", readable(self.microseconds), self.share * 100.0)
    }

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
