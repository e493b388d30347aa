//! Real, unmodified Nacos clients against three nodes with auth on. Their wrapper programs are in
//! `tests/clients`.

mod connection_settings;
mod discovery;
mod dubbo;
mod faults;
pub mod pairs;
mod parsers;
mod retries;
mod sdk_calls;
mod sentinel;
pub mod spring;
mod terraform;

use anyhow::{Result, ensure};
use harness::{Cluster, SdkProcess};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::access::{PASSWORD, started_with_auth, user};
use crate::call::with;

pub const USER: &str = "shop";

/// One version of one program.
#[derive(Clone, Copy)]
pub struct Client {
    pub program: &'static str,
    version: &'static str,
}

/// Returns the current versions of these programs, and with `ALL_CLIENTS=1` the older ones too.
pub fn clients(programs: &[&str]) -> Vec<Client> {
    let ages = ["current", if std::env::var_os("ALL_CLIENTS").is_some() { "older" } else { "current" }];
    let rows =
        include_str!("../../clients/versions.tsv").lines().filter_map(|line| line.split('\t').next_tuple());
    let chosen = rows.filter(|(program, _, age)| programs.contains(program) && ages.contains(age));
    let chosen = chosen.map(|(program, version, _)| Client { program, version }).collect_vec();
    assert!(programs.iter().all(|program| chosen.iter().any(|client| client.program == *program)));
    chosen
}

impl Client {
    pub fn name(self) -> String {
        format!("{}-{}", self.program, self.version)
    }

    /// Whether this client is `program` at `version` or later.
    fn is_at_least(self, program: &str, version: &[u32]) -> bool {
        self.program == program
            && self.version.split('.').map(|part| part.parse::<u32>().unwrap()).ge(version.iter().copied())
    }

    fn speaks_grpc(self) -> bool {
        self.is_at_least("java", &[2]) || self.program == "go-v2"
    }

    /// Starts the client, which logs in as [`USER`].
    pub async fn start(self, servers: &[String], settings: Value) -> Result<SdkProcess> {
        SdkProcess::built(&self.name(), servers, with(login(), settings)).await
    }
}

fn login() -> Value {
    json!({"username": USER, "password": PASSWORD})
}

/// Starts three nodes on which [`USER`] may read and write the group G of the default namespace.
async fn cluster_with_user(flags: &[&str]) -> Result<Cluster> {
    let cluster = started_with_auth(3, flags).await?;
    user(&cluster[0].http(), USER, &[("rw", ":G:*")]).await?;
    Ok(cluster)
}

pub fn addresses(cluster: &Cluster) -> Vec<String> {
    cluster.nodes.iter().map(|node| node.listen.to_string()).collect()
}

/// Waits until the listener receives `content`. Other values are skipped, because some SDKs also call a
/// listener with the content it already has, or with empty content at startup.
pub async fn wait_for_content(sdk: &mut SdkProcess, content: &str) -> Result<()> {
    while sdk.next_content().await? != content {}
    Ok(())
}

/// Like `assert_eq!`, but the error names the client.
fn ensure_eq<T: PartialEq<U> + std::fmt::Debug, U: std::fmt::Debug>(
    found: T,
    expected: U,
    sdk: &SdkProcess,
) -> Result<()> {
    ensure!(found == expected, "{} gives {found:?}, not {expected:?}", sdk.name);
    Ok(())
}
