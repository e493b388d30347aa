//! `raftconf migrate`.

mod accounts;
mod copying;
mod dumps;
mod other_servers;
mod proxy;
mod removals;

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

/// A pass over 10,000 configs takes far longer than anything that other tests wait for.
const PATIENCE: std::time::Duration = harness::PATIENCE.saturating_mul(5);

pub struct Migration {
    process: Child,
    lines: BufReader<ChildStdout>,
    said: String,
}

impl Migration {
    pub fn start(from: &[SocketAddr], to: &[SocketAddr], flags: &[&str]) -> Result<Self> {
        let mut command = Command::new(BINARY);
        command.env_clear().args(["migrate", "--interval", "50ms"]).args(flags);
        command.args(["--from", &from.iter().join(",")]).env("RAFTCONF_SERVER", to.iter().join(","));
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn()?;
        let lines = BufReader::new(process.stdout.take().context("no pipe")?);
        Ok(Self { process, lines, said: String::new() })
    }

    /// Waits for the next line with these words.
    pub async fn says(&mut self, words: &str) -> Result<()> {
        loop {
            // A read that times out empties the string that it was given.
            let mut line = String::new();
            let read = timeout(PATIENCE, self.lines.read_line(&mut line)).await;
            self.said += &line;
            ensure!(matches!(read, Ok(Ok(1..))), "it has not said {words:?}, but:\n{}", self.said);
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

    /// It must end with this code, having said all these words. Returns all that it has said.
    pub async fn ends(mut self, code: i32, words: &[&str]) -> Result<String> {
        timeout(PATIENCE, self.lines.read_to_string(&mut self.said)).await??;
        let output = self.process.wait_with_output().await?;
        let said = self.said + str::from_utf8(&output.stderr)?;
        let has_words = words.iter().all(|words| said.contains(words));
        ensure!(
            output.status.code() == Some(code) && has_words,
            "expected {code} and {words:?}; got {} and:\n{said}",
            output.status
        );
        Ok(said)
    }
}

/// One of each thing that is carried.
async fn rich_source() -> Result<Cluster> {
    let cluster = started(1, &[]).await?;
    let http = &cluster[0].http();
    call(http, "POST /v2/console/namespace?namespaceId=dev&namespaceName=开发&namespaceDesc=d")
        .done()
        .await?;
    create_namespace(http, "empty").await?;
    let notes =
        "type=yaml&appName=shop&desc=a+%26+b&config_tags=a,b&use=u&effect=e&schema=s&encryptedDataKey=k%3D";
    publish(http, &format!("tenant=dev&group=G&dataId=app&{notes}"), "\u{feff}a: +%\r\n").await?;
    publish(http, "tenant=dev&group=G&dataId=app&betaIps=10.0.0.1,10.0.0.2&encryptedDataKey=b", "beta")
        .await?;
    publish(http, "tenant=never-created&group=G&dataId=名", "x").await?;
    http.write("plain.json", "{}").await?;
    Ok(cluster)
}

/// All that a migration carries.
async fn carried(http: &Http) -> Result<Vec<Value>> {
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
