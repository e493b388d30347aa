//! Drives the official Python SDK, through `python_sdk.py` or `polling_sdk.py`.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use crate::{GROUP, in_time};

pub struct PythonSdk {
    commands: ChildStdin,
    lines: Lines<BufReader<ChildStdout>>,
    heard: VecDeque<Value>,
    process: Child,
    _dir: TempDir,
}

impl PythonSdk {
    pub async fn connect(servers: &[SocketAddr]) -> Result<Self> {
        Self::connect_with(&servers.iter().map(ToString::to_string).collect::<Vec<_>>(), json!({})).await
    }

    /// See the script for the settings.
    pub async fn connect_with(servers: &[String], settings: Value) -> Result<Self> {
        Self::start("SDK_PYTHON", include_str!("../python_sdk.py"), servers, settings).await
    }

    /// The 1.x release, which uses HTTP and long polls.
    pub async fn connect_polling(server: SocketAddr, settings: Value) -> Result<Self> {
        Self::start("POLLING_SDK_PYTHON", include_str!("../polling_sdk.py"), &[server.to_string()], settings)
            .await
    }

    async fn start(variable: &str, script: &str, servers: &[String], settings: Value) -> Result<Self> {
        let python = std::env::var_os(variable)
            .with_context(|| format!("{variable} names no Python with the Nacos SDK; the scripts set it"))?;
        let dir = tempfile::tempdir()?;
        let mut command = Command::new(python);
        command.args(["-c", script, &servers.join(","), GROUP]).arg(dir.path()).arg(settings.to_string());
        command.env("TMPDIR", dir.path()).env("no_proxy", "*");
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0).spawn()?;
        let (commands, output) = process.stdin.take().zip(process.stdout.take()).context("no pipes")?;
        let lines = BufReader::new(output).lines();
        let mut sdk = Self { commands, lines, heard: VecDeque::new(), process, _dir: dir };
        sdk.result().await?;
        Ok(sdk)
    }

    pub fn pid(&self) -> Result<u32> {
        self.process.id().context("the Python SDK's process has ended")
    }

    /// Empty for an absent config.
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

    /// The content that a listener is called with next.
    pub async fn next_heard(&mut self) -> Result<String> {
        let mut line = match self.heard.pop_front() {
            Some(line) => line,
            None => self.next_line().await?,
        };
        Ok(serde_json::from_value(line["heard"].take())?)
    }

    async fn run(&mut self, command: Value) -> Result<Value> {
        self.commands.write_all(format!("{command}\n").as_bytes()).await?;
        self.result().await
    }

    async fn result(&mut self) -> Result<Value> {
        loop {
            match self.next_line().await? {
                line if line.get("heard").is_some() => self.heard.push_back(line),
                line if line.get("error").is_some() => bail!("the Python SDK raised {}", line["error"]),
                mut line => return Ok(line["result"].take()),
            }
        }
    }

    async fn next_line(&mut self) -> Result<Value> {
        let line = in_time("the Python SDK", self.lines.next_line()).await??;
        Ok(serde_json::from_str(&line.context("the Python SDK's process has ended")?)?)
    }
}

/// The 1.x release starts a process of its own.
impl Drop for PythonSdk {
    fn drop(&mut self) {
        if let Some(group) = self.process.id().and_then(|id| Pid::from_raw(id as i32)) {
            kill_process_group(group, Signal::KILL).ok();
        }
    }
}
