//! Prints verdicts as they come, and counts them.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use indicatif::ProgressBar;

use super::case::{Case, Outcome};

pub struct Report {
    expected_failures: BTreeSet<String>,
    verbose: bool,
    verdicts: Mutex<Vec<Verdict>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Passed,
    Ran,
    Failed,
    FailedAsExpected,
    PassedUnexpectedly,
}

impl Report {
    /// In the list of expected failures, `#` starts a comment.
    pub fn new(expected_failures: Option<&Path>, verbose: bool) -> Result<Self> {
        let read = |path: &Path| fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()));
        let list = expected_failures.map(read).transpose()?.unwrap_or_default();
        let names = list.lines().filter_map(|line| line.split('#').next()).map(|name| name.trim().to_owned());
        Ok(Self { expected_failures: names.collect(), verbose, verdicts: Mutex::default() })
    }

    pub fn record(&self, bar: &ProgressBar, case: &Case, outcome: Result<Outcome>) {
        let name = case.name.escape_debug();
        let (verdict, line) = match (outcome, self.expected_failures.contains(&case.name)) {
            (Ok(Outcome::Agrees), false) => (Verdict::Passed, format!("ok {name}")),
            (Ok(Outcome::NothingToCompare), false) => (Verdict::Ran, format!("ran {name}")),
            (Ok(_), true) => (Verdict::PassedUnexpectedly, format!("FAIL {name}: it passes, but is listed as failing")),
            (Err(error), true) => (Verdict::FailedAsExpected, format!("expected {name}: {error:#}")),
            (Err(error), false) => (Verdict::Failed, format!("FAIL {name}: {error:#}")),
        };
        // A reader that has left must not stop the cases from being saved.
        let _ = bar.suspend(|| match verdict {
            Verdict::Failed | Verdict::PassedUnexpectedly => writeln!(io::stderr(), "{line}"),
            _ if self.verbose => writeln!(io::stdout(), "{line}"),
            _ => Ok(()),
        });
        self.verdicts.lock().unwrap_or_else(PoisonError::into_inner).push(verdict);
    }

    pub fn finish(self) -> Result<ExitCode> {
        let verdicts = self.verdicts.into_inner().unwrap_or_else(PoisonError::into_inner);
        let count = |wanted| verdicts.iter().filter(|&&verdict| verdict == wanted).count();
        let mut summary = format!("{} of {} cases pass", count(Verdict::Passed), verdicts.len());
        for (verdict, words) in [
            (Verdict::Ran, "ran with no outputs to compare"),
            (Verdict::FailedAsExpected, "failed as expected"),
            (Verdict::PassedUnexpectedly, "passed unexpectedly"),
            (Verdict::Failed, "failed"),
        ] {
            if count(verdict) > 0 {
                summary += &format!(", {} {words}", count(verdict));
            }
        }
        let _ = writeln!(io::stdout(), "{summary}");
        Ok(if count(Verdict::Failed) + count(Verdict::PassedUnexpectedly) == 0 {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}
