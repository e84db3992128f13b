//! Runs a process that may fail in any way, or never end.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use wait_timeout::ChildExt;

/// What the command prints on stdout. It goes through files named after `log`, which unlike pipes never fill up.
pub fn output_of(command: &mut Command, log: &Path, timeout: Duration) -> Result<String> {
    let (stdout, stderr) = (log.with_extension("out"), log.with_extension("err"));
    command.stdin(Stdio::null()).stdout(File::create(&stdout)?).stderr(File::create(&stderr)?);
    let mut child = command.spawn().with_context(|| format!("cannot start {}", command.get_program().display()))?;
    let Some(status) = child.wait_timeout(timeout)? else {
        child.kill()?;
        child.wait()?;
        bail!("still running after {} s", timeout.as_secs_f64());
    };
    let complaint = String::from_utf8_lossy(&fs::read(stderr)?).trim().to_owned();
    match status.code() {
        Some(0) => Ok(fs::read_to_string(stdout)?),
        Some(1) => bail!("{}", complaint.strip_prefix("error: ").unwrap_or(&complaint)),
        _ => bail!("crashed with {status}: {complaint}"),
    }
}
