//! Measures a model's latency.

use std::format;
use std::hint::black_box;
use std::io::{self, Write};
use std::prelude::rust_2024::*;
use std::time::{Duration, Instant};

use super::profile::Profile;
use crate::{Error, Model, Value};

/// Reading the clock takes tens of nanoseconds, so calls are timed in batches that last at least this long.
const SHORTEST_SAMPLE: Duration = Duration::from_micros(10);
const FEWEST_SAMPLES: usize = 5;

/// Times in microseconds.
pub struct Report {
    median: f64,
    p99: f64,
    fastest: f64,
    first_result: f64,
    calls: usize,
    batch: usize,
    profile: Profile,
}

/// Calls a model that has run once for about `duration`, on each of `inputs` in turn.
pub fn measure(
    model: &mut dyn Model,
    inputs: &[Vec<Value<'_>>],
    duration: Duration,
    first_result: Duration,
) -> Result<Report, Error> {
    // The inputs fit a cache that is empty, so one that grows is cut back before each call.
    let grows = model.truncate(0).is_ok();
    let mut turns = inputs.iter().cycle();
    let mut sample = |model: &mut dyn Model, batch: usize| {
        let start = Instant::now();
        for inputs in turns.by_ref().take(batch) {
            if grows {
                model.truncate(0)?;
            }
            model.run_values(black_box(inputs))?;
        }
        Ok::<_, Error>(start.elapsed())
    };
    let (mut batch, warm_up) = (1, Instant::now());
    while warm_up.elapsed() < duration / 20 {
        batch *= if sample(model, batch)? < SHORTEST_SAMPLE { 2 } else { 1 };
    }
    let warm = model.profile().to_vec();
    let (mut times, start) = (Vec::new(), Instant::now());
    while times.len() < FEWEST_SAMPLES || start.elapsed() < duration {
        times.push(sample(model, batch)?);
    }
    times.sort_unstable();
    let percentile = |percent: usize| times[times.len() * percent / 100].as_secs_f64() * 1e6 / batch as f64;
    Ok(Report {
        median: percentile(50),
        p99: percentile(99),
        fastest: percentile(0),
        first_result: first_result.as_secs_f64() * 1e6,
        calls: times.len() * batch,
        batch,
        profile: Profile::between(&warm, model.profile(), times.len() * batch),
    })
}

impl Report {
    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        let report = nojson::object(|f| {
            f.member("median_us", self.median)?;
            f.member("p99_us", self.p99)?;
            f.member("min_us", self.fastest)?;
            f.member("first_result_us", self.first_result)?;
            f.member("calls", self.calls)?;
            f.member("calls_per_sample", self.batch)?;
            if self.profile.is_empty() { Ok(()) } else { f.member("steps", &self.profile) }
        });
        writeln!(out, "{report}")
    }

    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let times = [
            ("median", self.median),
            ("99th percentile", self.p99),
            ("fastest", self.fastest),
            ("first result", self.first_result),
        ];
        times.iter().try_for_each(|(label, time)| writeln!(out, "{label:<16}{:>12}", readable(*time)))?;
        write!(out, "{:<16}{:>9}", "calls", self.calls)?;
        if self.batch > 1 { writeln!(out, ", timed {} at a time", self.batch) } else { writeln!(out) }?;
        if self.profile.is_empty() { Ok(()) } else { self.profile.write_text(out) }
    }
}

pub fn readable(microseconds: f64) -> String {
    match microseconds {
        ..1e3 => format!("{microseconds:.3} µs"),
        ..1e6 => format!("{:.3} ms", microseconds / 1e3),
        _ => format!("{:.3} s ", microseconds / 1e6),
    }
}
