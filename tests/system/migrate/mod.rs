//! `raftconf migrate`.

mod accounts;
mod copying;
mod other_servers;
mod proxy;
mod removals;
mod services;
mod sql_dumps;

use std::net::SocketAddr;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use harness::{Cluster, Http, Signal};
use itertools::Itertools;
use rustix::process::{Pid, kill_process};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStdout, Command};
use tokio::time::timeout;

use crate::call::{call, create_namespace, publish};
use crate::{BINARY, started};

/// A pass over 10,000 configs takes far longer than the default timeout of the harness.
const PASS_TIMEOUT: std::time::Duration = harness::WAIT_TIMEOUT.saturating_mul(5);

pub struct Migration {
    process: Child,
    lines: BufReader<ChildStdout>,
    printed: String,
}

impl Migration {
    pub fn start(from: &[SocketAddr], to: &[SocketAddr], flags: &[&str]) -> Result<Self> {
        let mut command = Command::new(BINARY);
        command.env_clear().args(["migrate", "--interval", "50ms"]).args(flags);
        command.args(["--from", &from.iter().join(",")]).env("RAFTCONF_SERVER", to.iter().join(","));
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn()?;
        let lines = BufReader::new(process.stdout.take().context("no pipe")?);
        Ok(Self { process, lines, printed: String::new() })
    }

    /// Waits for the next line of stdout that contains `words`.
    pub async fn wait_for_line(&mut self, words: &str) -> Result<()> {
        loop {
            // Use a new string, because `read_line` empties its buffer when it is cancelled.
            let mut line = String::new();
            let read = timeout(PASS_TIMEOUT, self.lines.read_line(&mut line)).await;
            self.printed += &line;
            ensure!(matches!(read, Ok(Ok(1..))), "expected {words:?} in:\n{}", self.printed);
            if line.contains(words) {
                return Ok(());
            }
        }
    }

    pub fn interrupt(self) -> Result<Self> {
        kill_process(
            self.process.id().and_then(|id| Pid::from_raw(id as i32)).context("it has ended")?,
            Signal::INT,
        )?;
        Ok(self)
    }

    /// Waits for the process to exit, and checks its exit code and that it printed all `words`. Returns all
    /// that it printed.
    pub async fn ends(mut self, code: i32, words: &[&str]) -> Result<String> {
        timeout(PASS_TIMEOUT, self.lines.read_to_string(&mut self.printed)).await??;
        let output = self.process.wait_with_output().await?;
        let printed = self.printed + str::from_utf8(&output.stderr)?;
        let has_words = words.iter().all(|words| printed.contains(words));
        ensure!(
            output.status.code() == Some(code) && has_words,
            "expected {code} and {words:?}; got {} and:\n{printed}",
            output.status
        );
        Ok(printed)
    }
}

/// Starts a node that has one example of everything that a migration copies.
async fn populated_source() -> Result<Cluster> {
    let cluster = started(1, &[]).await?;
    let http = &cluster[0].http();
    call(http, "POST /v2/console/namespace?namespaceId=dev&namespaceName=开发&namespaceDesc=d")
        .done()
        .await?;
    create_namespace(http, "empty").await?;
    let metadata =
        "type=yaml&appName=shop&desc=a+%26+b&config_tags=a,b&use=u&effect=e&schema=s&encryptedDataKey=k%3D";
    publish(http, &format!("tenant=dev&group=G&dataId=app&{metadata}"), "\u{feff}a: +%\r\n").await?;
    publish(http, "tenant=dev&group=G&dataId=app&betaIps=10.0.0.1,10.0.0.2&encryptedDataKey=b", "beta")
        .await?;
    publish(http, "tenant=never-created&group=G&dataId=名", "x").await?;
    http.write("plain.json", "{}").await?;
    Ok(cluster)
}

/// Reads everything that a migration copies, for comparison between two servers.
async fn migrated_state(http: &Http) -> Result<Vec<Value>> {
    let mut all = vec![call(http, "GET /v2/console/namespace/list").bare().await?];
    let page = call(http, "GET /v1/cs/configs?search=blur&tenant=*").bare().await?;
    for item in page["pageItems"].as_array().context("no page")? {
        let key = ["tenant", "group", "dataId"]
            .map(|name| format!("{name}={}", item[name].as_str().unwrap()))
            .join("&");
        let config = call(http, format!("GET /v1/cs/configs?show=all&{key}")).bare().await?;
        let fields = [
            "tenant",
            "dataId",
            "content",
            "type",
            "appName",
            "desc",
            "configTags",
            "use",
            "effect",
            "schema",
            "encryptedDataKey",
        ];
        all.push(fields.iter().map(|field| config[field].clone()).collect());
        let beta =
            call(http, format!("GET /v1/cs/configs?beta=true&{key}")).wrapped(Some("query beta ok")).await?;
        all.push(
            ["content", "betaIps", "encryptedDataKey"].iter().map(|field| beta[field].clone()).collect(),
        );
    }
    Ok(all)
}
