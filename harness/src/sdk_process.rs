//! Drives a program of `tests/clients`, which wraps a real client. The README there has the protocol.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use crate::config::GROUP;
use crate::wait::WAIT_TIMEOUT;

const LOG_FILE: &str = "stderr.log";
const LOG_LINES_SHOWN: usize = 15;

pub struct SdkProcess {
    /// The client's name in error messages.
    pub name: String,
    commands: ChildStdin,
    lines: Lines<BufReader<ChildStdout>>,
    callbacks: VecDeque<Value>,
    process: Child,
    dir: TempDir,
}

impl SdkProcess {
    pub async fn python(servers: &[SocketAddr]) -> Result<Self> {
        Self::python_with(&servers.iter().map(ToString::to_string).collect::<Vec<_>>(), json!({})).await
    }

    pub async fn python_with(servers: &[String], settings: Value) -> Result<Self> {
        let command = python("SDK_PYTHON", include_str!("../../tests/clients/python/sdk.py"))?;
        Self::start("python", command, servers, settings).await
    }

    pub async fn python_for_naming(servers: &[String], settings: Value) -> Result<Self> {
        let command = python("SDK_PYTHON", include_str!("../../tests/clients/python/sdk_naming.py"))?;
        Self::start("python", command, servers, settings).await
    }

    /// The 1.x release, which uses HTTP and long polls.
    pub async fn python_1x(servers: &[String], settings: Value) -> Result<Self> {
        let command = python("POLLING_SDK_PYTHON", include_str!("../../tests/clients/python/sdk_1x.py"))?;
        Self::start("python-1x", command, servers, settings).await
    }

    /// A program that the scripts have built. `name` is the program and its version, as in `java-2.5.2`.
    pub async fn built(name: &str, servers: &[String], settings: Value) -> Result<Self> {
        let built = std::env::var_os("TEST_CLIENTS")
            .context("TEST_CLIENTS names no folder with the client programs; the scripts set it")?;
        Self::start(name, Command::new(Path::new(&built).join(name).join("run")), servers, settings).await
    }

    async fn start(name: &str, mut command: Command, servers: &[String], settings: Value) -> Result<Self> {
        let dir = tempfile::Builder::new().prefix("raftconf-client-").tempdir()?;
        command.args([&servers.join(","), GROUP]).arg(dir.path()).arg(settings.to_string());
        command.current_dir(dir.path()).env("TMPDIR", dir.path()).env("no_proxy", "*");
        // The Go SDK has no setting for the CA of its login request, and reads this variable.
        command.envs(settings["tls"]["ca_file"].as_str().map(|file| ("SSL_CERT_FILE", file)));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(File::create(dir.path().join(LOG_FILE))?);
        let mut process = command.process_group(0).spawn().with_context(|| format!("cannot run {name}"))?;
        let (commands, output) = process.stdin.take().zip(process.stdout.take()).context("no pipes")?;
        let lines = BufReader::new(output).lines();
        let mut sdk = Self { name: name.into(), commands, lines, callbacks: VecDeque::new(), process, dir };
        sdk.result().await?;
        Ok(sdk)
    }

    pub fn pid(&self) -> Result<u32> {
        self.process.id().with_context(|| format!("{} has ended", self.name))
    }

    /// Returns an empty string for an absent config.
    pub async fn get(&mut self, data_id: &str) -> Result<String> {
        Ok(serde_json::from_value(self.run(json!({"do": "get", "data_id": data_id})).await?)?)
    }

    pub async fn publish(&mut self, data_id: &str, content: &str) -> Result<bool> {
        Ok(self.run(json!({"do": "publish", "data_id": data_id, "content": content})).await? == true)
    }

    pub async fn remove(&mut self, data_id: &str) -> Result<bool> {
        Ok(self.run(json!({"do": "remove", "data_id": data_id})).await? == true)
    }

    pub async fn listen(&mut self, data_id: &str) -> Result<()> {
        self.run(json!({"do": "listen", "data_id": data_id})).await.map(drop)
    }

    /// Waits for the next listener callback, and returns its content.
    pub async fn next_content(&mut self) -> Result<String> {
        let mut line = match self.callbacks.pop_front() {
            Some(line) => line,
            None => self.next_line().await?,
        };
        Ok(serde_json::from_value(line["heard"].take())?)
    }

    pub async fn run(&mut self, command: Value) -> Result<Value> {
        self.commands.write_all(format!("{command}\n").as_bytes()).await?;
        self.result().await
    }

    async fn result(&mut self) -> Result<Value> {
        loop {
            match self.next_line().await? {
                line if line.get("heard").is_some() => self.callbacks.push_back(line),
                line if line.get("error").is_some() => bail!("{} raised {}", self.name, line["error"]),
                mut line => return Ok(line["result"].take()),
            }
        }
    }

    /// The timeout is doubled, because a long poll on a hung node takes most of a minute to time out.
    async fn next_line(&mut self) -> Result<Value> {
        match tokio::time::timeout(2 * WAIT_TIMEOUT, self.lines.next_line()).await {
            Ok(Ok(Some(line))) => serde_json::from_str(&line).context(line),
            Ok(_) => bail!("{} has ended:\n{}", self.name, self.log_tail()),
            Err(_) => bail!("timed out waiting for {}:\n{}", self.name, self.log_tail()),
        }
    }

    fn log_tail(&self) -> String {
        let log = fs::read_to_string(self.dir.path().join(LOG_FILE)).unwrap_or_default();
        let lines: Vec<_> = log.lines().filter(|line| !line.starts_with("\tat ")).collect();
        lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n")
    }
}

/// Kills the whole process group, because the 1.x Python SDK starts a child process.
impl Drop for SdkProcess {
    fn drop(&mut self) {
        if let Some(group) = self.process.id().and_then(|id| Pid::from_raw(id as i32)) {
            kill_process_group(group, Signal::KILL).ok();
        }
    }
}

fn python(variable: &str, script: &str) -> Result<Command> {
    let python = std::env::var_os(variable)
        .with_context(|| format!("{variable} names no Python with the Nacos SDK; the scripts set it"))?;
    let mut command = Command::new(python);
    command.args(["-c", script]);
    Ok(command)
}
