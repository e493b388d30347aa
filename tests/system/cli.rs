//! Runs a CLI command without a terminal, and with only the environment variables that the test sets.

use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::process::{Output, Stdio};

use anyhow::{Result, ensure};
use harness::{Node, with_timeout};
use itertools::Itertools;
use serde_json::Value;
use tokio::process::{Child, Command};

use crate::BINARY;

pub struct Cli(Command);

/// `line` has the arguments, separated by single spaces.
pub fn cli<'a>(servers: impl IntoIterator<Item = &'a Node>, line: &str) -> Cli {
    let mut command = Command::new(BINARY);
    command.env_clear().kill_on_drop(true).args(line.split(' ')).stdin(Stdio::null());
    command.env("RAFTCONF_SERVER", servers.into_iter().map(|node| node.listen).join(","));
    Cli(command)
}

impl Cli {
    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.0.arg(argument);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    pub fn with_password(self, password: &str) -> Self {
        self.env("RAFTCONF_PASSWORD", password)
    }

    pub fn stdin(mut self, bytes: impl AsRef<[u8]>) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes.as_ref()).and_then(|()| file.rewind()).unwrap();
        self.0.stdin(file);
        self
    }

    /// Expects exit code 0 and `words` on stdout or stderr. Returns the output of both.
    pub async fn says(self, words: &str) -> Result<String> {
        self.ends(0, words).await
    }

    pub async fn fails(self, words: &str) -> Result<String> {
        self.ends(1, words).await
    }

    pub async fn json(self) -> Result<Value> {
        let output = self.arg("--json").output().await?;
        ensure!(!output.stdout.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(serde_json::from_slice(&output.stdout)?)
    }

    /// Expects success, and returns stdout.
    pub async fn stdout(mut self) -> Result<String> {
        let output = self.output().await?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    pub async fn ends(mut self, code: i32, words: &str) -> Result<String> {
        let output = self.output().await?;
        let printed = String::from_utf8([output.stdout, output.stderr].concat())?;
        ensure!(
            output.status.code() == Some(code) && printed.contains(words),
            "{:?} ended with {}:\n{printed}",
            self.0.as_std().get_args(),
            output.status
        );
        Ok(printed)
    }

    pub fn spawn(mut self) -> Result<Child> {
        Ok(self.0.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?)
    }

    async fn output(&mut self) -> Result<Output> {
        Ok(with_timeout("a command", self.0.output()).await??)
    }
}
