use std::process::Command;

use anyhow::{Context, Result, ensure};

/// Runs a program to its end, and returns what it printed.
pub fn run(program: &str, arguments: &[&str]) -> Result<String> {
    let output =
        Command::new(program).args(arguments).output().with_context(|| format!("cannot run {program}"))?;
    let text = String::from_utf8([output.stdout, output.stderr].concat())?;
    ensure!(output.status.success(), "`{program} {}` failed: {}", arguments.join(" "), text.trim());
    Ok(text)
}
